//! What is known of a task's work, whoever did it. It is confirmed only if something failed before it and passes now.

use std::fmt;

use super::{CheckStatus, Checks};
use crate::ledger::Ledger;
use crate::outcome::{Outcome, Reason};
use crate::spec::Spec;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    /// This check failed before the work, and all of them pass now.
    CheckCured(String),
    /// The Worker's examples failed before the work and pass now, as do any checks.
    ExamplesCured,
    /// The same, but other calls that were right before give something else now.
    OtherCallsChanged,
    /// A check that failed passes now, but these files, which it runs, were changed.
    CheckInputsChanged(Vec<String>),
    /// The checks pass in a copy in which these files, outside the task's folder, were changed too.
    ChangedOutside(Vec<String>),
    PassedBefore,
    /// The checks pass, and nothing ran them before the work, or they had no test to run.
    NoBaseline,
    Untested,
}

impl Evidence {
    pub fn confirms(&self) -> bool {
        matches!(self, Self::CheckCured(_) | Self::ExamplesCured)
    }

    /// The failure that `--confirm` makes of work that this does not confirm.
    pub(crate) fn refusal(&self, spec: &Spec) -> Option<Outcome> {
        if !spec.confirm || self.confirms() {
            return None;
        }
        let outcome = Outcome::failed(Reason::Unconfirmed, format!("--confirm was given, and {self}."));
        Some(outcome.with_hint("Give a --check that fails until the work is done."))
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CheckCured(command) => write!(f, "`{command}` failed before the work, and passes now"),
            Self::ExamplesCured => f.write_str("the model's example failed before the work, and passes now"),
            Self::OtherCallsChanged => f.write_str("the model's example passes now, but other calls changed too"),
            Self::CheckInputsChanged(paths) => {
                write!(f, "the checks pass, but the work changed what they run: {}", paths.join(", "))
            }
            Self::ChangedOutside(paths) => {
                write!(
                    f,
                    "the checks pass, but with changes outside its folder, which `apply` leaves: {}",
                    paths.join(", ")
                )
            }
            Self::PassedBefore => f.write_str("the checks pass, but they passed before the work too"),
            Self::NoBaseline => f.write_str("the checks pass, but they were not seen to fail before the work"),
            Self::Untested => f.write_str("nothing tested the work"),
        }
    }
}

impl Checks {
    /// What the checks show of the files as they are now.
    pub(crate) fn evidence(&self, ledger: &Ledger) -> Evidence {
        if !matches!(self.status(), CheckStatus::Passed) {
            return Evidence::Untested;
        }
        let failed = self.baseline.iter().find(|check| check.failed());
        match (failed, &self.changed_inputs) {
            _ if !self.changed_outside.is_empty() => Evidence::ChangedOutside(self.changed_outside.clone()),
            (_, Some(paths)) if !paths.is_empty() => Evidence::CheckInputsChanged(paths.clone()),
            // A check that mends itself, or that passes by chance, confirms no work.
            (Some(check), Some(_)) if ledger.has_work() && !self.baseline_is_stale => {
                Evidence::CheckCured(check.command.clone())
            }
            (None, _) if self.baseline.len() == self.results.len() && self.baseline.iter().all(|it| it.passed()) => {
                Evidence::PassedBefore
            }
            _ => Evidence::NoBaseline,
        }
    }
}
