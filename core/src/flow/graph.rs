//! What is certain about the order of a flow's steps, whichever way its conditions go.

use std::collections::BTreeSet;

use super::StepSpec;

/// Every step that is over before `position` begins.
pub fn earlier(steps: &[StepSpec], position: usize) -> BTreeSet<usize> {
    closure(steps, position, |step| &step.after)
}

fn closure(steps: &[StepSpec], position: usize, edges: fn(&StepSpec) -> &BTreeSet<usize>) -> BTreeSet<usize> {
    let mut found = edges(&steps[position]).clone();
    for candidate in (0..position).rev() {
        if found.contains(&candidate) {
            found.extend(edges(&steps[candidate]));
        }
    }
    found
}

/// If `position` runs: the steps that have certainly run, itself included, and the earlier ones that certainly succeeded.
pub fn certain(steps: &[StepSpec], position: usize) -> (BTreeSet<usize>, BTreeSet<usize>) {
    let mut succeeded = closure(steps, position, |step| &step.needs);
    let mut ran: BTreeSet<_> = succeeded.iter().copied().chain([position]).collect();
    for candidate in earlier(steps, position) {
        let step = &steps[candidate];
        if step.when.is_none() && step.needs.is_subset(&succeeded) {
            ran.insert(candidate);
            succeeded.extend((!step.may_fail).then_some(candidate));
        }
    }
    (ran, succeeded)
}
