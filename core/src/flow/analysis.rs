//! Reading a flow without running it: crash behaviour, a drawing, assertions, and what a change weakens.

use serde::Serialize;

use super::{Condition, FlowDefinition, Gate, Safety, StepAction, StepSpec, graph};
use crate::regex;

#[derive(Serialize)]
pub struct Assertion {
    pub claim: String,
    /// A way to the step that breaks the claim.
    pub counterexample: Option<Vec<String>>,
}

pub fn after_a_crash<T>(work: &StepAction<T>) -> &'static str {
    match work {
        StepAction::Call(call) => match (call.safety, &call.reconcile) {
            (Safety::ReadOnly | Safety::Idempotent, _) => "it is run again",
            (Safety::SideEffect, Some(_)) => "its reconciler is asked, and the task halts if that cannot tell",
            (Safety::SideEffect, None) => "the task halts until you say whether it happened",
        },
        StepAction::Agent(_) => "the same task goes on",
        StepAction::Emit(_) => "it is sent again, and its key has it applied once",
        _ => "it goes on waiting",
    }
}

/// Lines of text, with every character escaped that Mermaid could take for its own.
pub(crate) fn mermaid_label(lines: impl Iterator<Item = String>) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-.,".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    Vec::from_iter(lines.map(|line| String::from_iter(line.chars().map(escape)))).join("<br>")
}

impl FlowDefinition {
    /// The gates that are passed whenever `position` runs.
    fn guards(&self, position: usize) -> Vec<&Gate> {
        graph::certain(&self.steps, position).0.into_iter().filter_map(|step| self.steps[step].gate.as_ref()).collect()
    }

    /// Conditions are taken to go either way, so a claim that holds is certain, and one that fails may be a false alarm.
    pub fn test(&self, claim: &str) -> Result<Assertion, String> {
        let forms =
            r#"an assertion reads "every path to STEP passes M of N approvals" or "every path to STEP passes STEP""#;
        let parts = regex!(r"^every path to (\S+) passes (?:(\d{1,4})(?: of (\d{1,4}))? approvals?|(\S+))$")
            .captures(claim.trim())
            .ok_or(forms)?;
        let find = |name: &str| self.position(name).ok_or(format!("there is no step `{name}`"));
        let (target, number) =
            (find(&parts[1])?, |part| parts.get(part).and_then(|digits| digits.as_str().parse::<usize>().ok()));
        let (ran, succeeded) = graph::certain(&self.steps, target);
        let enough =
            |gate: &&Gate| Some(gate.need) >= number(2) && number(3).is_none_or(|seats| gate.approvers.len() <= seats);
        let holds = match parts.get(4) {
            Some(other) => succeeded.contains(&find(other.as_str())?),
            None => self.guards(target).iter().any(enough),
        };
        let stop = |position: usize| {
            let StepSpec { name, gate, .. } = &self.steps[position];
            match gate {
                _ if !ran.contains(&position) => format!("{name} (skipped)"),
                _ if position != target && !succeeded.contains(&position) => format!("{name} (failed)"),
                Some(gate) => format!("{name} ({} of {})", gate.need, gate.approvers.len()),
                None => name.clone(),
            }
        };
        let path = || graph::earlier(&self.steps, target).into_iter().chain([target]).map(stop).collect();
        Ok(Assertion { claim: claim.into(), counterexample: (!holds).then(path) })
    }

    pub fn weakened_since(&self, old: &Self) -> Vec<String> {
        let dropped = old.assertions.iter().filter(|claim| !self.assertions.contains(claim));
        let mut found: Vec<_> = dropped.map(|claim| format!("the assertion {claim:?} is gone")).collect();
        for (position, step) in self.steps.iter().enumerate() {
            let (name, guards) = (&step.name, self.guards(position));
            let renamed =
                || old.steps.iter().position(|earlier| earlier.work == step.work && step.work != StepAction::Nothing);
            let safety = |step: &StepSpec| step.work.call().map(|call| call.safety);
            let Some(earlier) = old.position(name).or_else(renamed) else {
                let can_change_things = safety(step).is_some_and(|safety| safety != Safety::ReadOnly)
                    || matches!(step.work, StepAction::Agent(_));
                if can_change_things && guards.is_empty() && old.steps.iter().any(|earlier| earlier.gate.is_some()) {
                    found.push(format!("{name} is new, can change things, and passes no gate"));
                }
                continue;
            };
            for lost in
                old.guards(earlier).into_iter().filter(|gate| !guards.iter().any(|own| own.is_as_strict_as(gate)))
            {
                let now = match guards.last().map(ToString::to_string) {
                    Some(now) if now == lost.to_string() => "the same names with another key".into(),
                    now => now.unwrap_or("no approval".into()),
                };
                found.push(format!("{name} needed {lost}, and now needs {now}"));
            }
            let lost = |was: &&Condition| {
                step.condition.as_ref().is_none_or(|now| (&now.state, &now.holds) != (&was.state, &was.holds))
            };
            found.extend(
                old.steps[earlier].condition.as_ref().filter(lost).map(|was| format!("{name} no longer needs {was}")),
            );
            if let (Some(Safety::SideEffect), Some(now @ (Safety::ReadOnly | Safety::Idempotent))) =
                (safety(&old.steps[earlier]), safety(step))
            {
                found.push(format!("{name} was a side effect, and is now {now}, so it can be repeated"));
            }
        }
        found
    }

    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        for (id, step) in self.steps.iter().enumerate() {
            let notes = [
                Some(step.name.clone()),
                step.when.as_ref().map(|when| format!("when {when}")),
                step.gate.as_ref().map(ToString::to_string),
                step.condition.as_ref().map(ToString::to_string),
            ];
            let label = mermaid_label(notes.into_iter().flatten());
            lines.push(if step.gate.is_some() {
                format!("s{id}{{{{\"{label}\"}}}}")
            } else {
                format!("s{id}[\"{label}\"]")
            });
            lines.extend(step.after.iter().map(|from| {
                format!("s{from} {} s{id}", if step.needs.contains(from) { "-->|succeeded|" } else { "-->" })
            }));
            lines.extend(step.repeat.iter().map(|repeat| {
                format!("s{id} -.->|at most {} rounds| s{}", repeat.times, repeat.body.first().unwrap_or(&id))
            }));
        }
        lines.join("\n  ") + "\n"
    }
}
