//! What is known of a task's work, whoever did it. It is confirmed only if something failed before it and passes now.

use std::fmt;

use super::checks::CheckStatus;
use super::{Action, Outcome, Program, Reason, Task};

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
    PassedBefore,
    /// The checks pass, and nothing ran them before the work, or they had no test to run.
    NoBaseline,
    Untested,
}

impl Evidence {
    pub fn confirms(&self) -> bool {
        matches!(self, Self::CheckCured(_) | Self::ExamplesCured)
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
            Self::PassedBefore => f.write_str("the checks pass, but they passed before the work too"),
            Self::NoBaseline => f.write_str("the checks pass, but they were not seen to fail before the work"),
            Self::Untested => f.write_str("nothing tested the work"),
        }
    }
}

impl Task {
    /// What the files as they are now have been shown to do.
    pub fn evidence(&self) -> Evidence {
        let by_checks = self.evidence_of_checks();
        let regressed = matches!(self.check_status(), CheckStatus::Failed(_) | CheckStatus::Next(_));
        let is_tampered = matches!(by_checks, Evidence::CheckInputsChanged(_));
        if !by_checks.confirms() && !regressed && !is_tampered && self.loop_state.examples_pass() {
            let changed_others = self.loop_state.accepted().any(|item| item.changed_other_calls);
            return if changed_others { Evidence::OtherCallsChanged } else { Evidence::ExamplesCured };
        }
        by_checks
    }

    pub(crate) fn evidence_of_checks(&self) -> Evidence {
        if !matches!(self.check_status(), CheckStatus::Passed) {
            return Evidence::Untested;
        }
        let failed = self.baseline.iter().find(|check| check.failed());
        match (failed, &self.changed_check_inputs) {
            (_, Some(paths)) if !paths.is_empty() => Evidence::CheckInputsChanged(paths.clone()),
            // A check that mends itself, or that passes by chance, confirms no work.
            (Some(check), Some(_)) if self.has_work() && !self.baseline_is_stale => {
                Evidence::CheckCured(check.command.clone())
            }
            (None, _) if self.baseline.len() == self.checks.len() && self.baseline.iter().all(|it| it.passed()) => {
                Evidence::PassedBefore
            }
            _ => Evidence::NoBaseline,
        }
    }

    /// Runs the next check that has not been run before the work. Once the work has begun it is too late.
    pub(crate) fn take_baseline(&self) -> Option<Action> {
        let command = self.spec.checks.get(self.baseline.len()).filter(|_| !self.work_began)?;
        Some(Action::Launch(Program::Baseline { command: command.clone() }))
    }

    /// Looks for changes to what the checks run, if that has not been done for the files as they are now.
    pub(crate) fn inspect_check_inputs(&self) -> Option<Action> {
        if self.checks.is_empty() || self.changed_check_inputs.is_some() {
            return None;
        }
        Some(Action::InspectCheckInputs(self.ledger.since(self.baseline_mark)))
    }

    /// The failure that `--confirm` makes of work that nothing confirms.
    pub(crate) fn unconfirmed(&self) -> Option<Outcome> {
        let evidence = self.evidence();
        if !self.spec.confirm || evidence.confirms() {
            return None;
        }
        let outcome = Outcome::failed(Reason::Unconfirmed, format!("--confirm was given, and {evidence}."));
        Some(Outcome { hint: Some("Give a --check that fails until the work is done.".into()), ..outcome })
    }
}
