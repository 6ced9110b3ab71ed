//! The user's checks: commands that we run, so that completion does not rest on an executor's word.

mod advice;
mod evidence;
mod failures;
mod inputs;
mod result;
mod test_count;

pub use advice::with_advice;
pub use evidence::Evidence;
pub use inputs::{alters_checks, is_test_path};
pub use result::CheckResult;
pub use test_count::TestCount;

use crate::ledger::Ledger;
use crate::outcome::Outcome;
use crate::run::Program;
use crate::snapshot::Change;

/// A task's checks, and what they gave before its work and after it.
#[derive(Debug, Clone, Default)]
pub struct Checks {
    commands: Vec<String>,
    /// On the folder as it is now.
    pub results: Vec<CheckResult>,
    /// Before any work was done, and the ledger's position after them.
    pub baseline: Vec<CheckResult>,
    baseline_mark: usize,
    work_began: bool,
    /// Whether the task has started over on top of earlier work, when the user may have mended what made them fail.
    baseline_is_stale: bool,
    /// The changed files that the checks run. `None` until that has been looked into.
    pub changed_inputs: Option<Vec<String>>,
    /// Files that the checks saw changed, and that `apply` does not carry.
    pub changed_outside: Vec<String>,
}

pub enum CheckStatus<'a> {
    NoChecks,
    Next(&'a str),
    Passed,
    Failed(&'a CheckResult),
}

impl Checks {
    pub fn new(commands: Vec<String>) -> Self {
        Self { commands, ..Self::default() }
    }

    pub fn status(&self) -> CheckStatus<'_> {
        match (self.results.iter().find(|check| !check.passed()), self.commands.get(self.results.len())) {
            (Some(failure), _) => CheckStatus::Failed(failure),
            (None, Some(command)) => CheckStatus::Next(command),
            (None, None) if self.results.is_empty() => CheckStatus::NoChecks,
            (None, None) => CheckStatus::Passed,
        }
    }

    /// The outcome of a task whose check still fails.
    pub(crate) fn failure(&self, check: &CheckResult) -> Outcome {
        let is_old =
            self.baseline.iter().any(|old| old.command == check.command && old.reads_like(check) && !old.passed());
        let hint = is_old.then(|| "The check failed in the same way before the work.".into());
        Outcome { hint, ..Outcome::failed(check.reason(), check.explain(3000)) }
    }

    /// The outcome of a task with a check that cannot start, as long as no work has begun.
    pub(crate) fn refusal_to_start(&self) -> Option<Outcome> {
        if self.work_began { None } else { self.baseline.iter().find_map(CheckResult::refusal_to_start) }
    }

    /// The next check that has not been run before the work. Once the work has begun it is too late.
    pub(crate) fn next_baseline(&self) -> Option<Program> {
        if self.work_began {
            return None;
        }
        self.commands.get(self.baseline.len()).map(|command| Program::Baseline { command: command.clone() })
    }

    /// The changes to search for files that the checks run, unless that has been done for the files as they are now.
    pub(crate) fn uninspected(&self, ledger: &Ledger) -> Option<Vec<Change>> {
        (!self.results.is_empty() && self.changed_inputs.is_none()).then(|| ledger.since(self.baseline_mark))
    }

    pub(crate) fn note_baseline(&mut self, result: CheckResult, ledger: &Ledger) {
        self.baseline.push(result);
        self.baseline_mark = ledger.mark();
    }

    pub(crate) fn has_work_begun(&self) -> bool {
        self.work_began
    }

    pub(crate) fn note_work_began(&mut self) {
        self.work_began = true;
    }

    /// Drops what was known of the files, which have changed.
    pub(crate) fn forget_results(&mut self) {
        self.results.clear();
        self.changed_inputs = None;
    }

    /// With none of the task's work left in the folder, the checks can be run before the work again.
    pub(crate) fn start_over(&mut self, ledger: &Ledger) {
        self.baseline_is_stale = ledger.has_work();
        if !self.baseline_is_stale {
            self.baseline.clear();
            self.baseline_mark = ledger.mark();
            self.work_began = false;
        }
    }
}
