//! What an item's work did to the checks. Only failures that are new since before the item count against it.

use crate::checks::{CheckResult, CheckStatus};
use crate::outcome::Reason;
use crate::run::Program;
use crate::team::LoopAction;
use crate::team::worker::Turn;

const FAILURE_BYTES: usize = 1500;

#[derive(Debug, PartialEq, Eq)]
pub enum CheckEffect {
    None,
    /// A check or a test that failed passes now.
    Cured,
    /// The same tests fail, but in another way, so the work touched them without mending them.
    Disturbed(String),
    Blamed {
        failure: String,
        cause: Reason,
    },
}

/// The error is the check that has yet to be run. `is_proven` says whether an example speaks for the work.
pub fn effect(turn: Turn, is_proven: bool) -> Result<CheckEffect, Box<LoopAction>> {
    let before = turn.checks_before();
    match turn.task.checks.status() {
        CheckStatus::Next(command) => Err(LoopAction::Launch(Program::Check { command: command.into() }).into()),
        CheckStatus::NoChecks => Ok(CheckEffect::None),
        CheckStatus::Passed if before.iter().any(CheckResult::failed) => Ok(CheckEffect::Cured),
        CheckStatus::Passed => Ok(CheckEffect::None),
        CheckStatus::Failed(check) => {
            let earlier = before.iter().chain(&turn.task.checks.baseline).find(|old| old.command == check.command);
            let mut effect = of_failure(check, earlier, turn.is_last_item() && !is_proven);
            if let CheckEffect::Blamed { failure, .. } | CheckEffect::Disturbed(failure) = &mut effect {
                *failure = failure.replace(&format!("{}/", turn.task.spec.workdir().display()), "");
            }
            Ok(effect)
        }
    }
}

/// The last item must make some headway, since the task cannot complete while a check fails.
fn of_failure(check: &CheckResult, earlier: Option<&CheckResult>, must_cure: bool) -> CheckEffect {
    let failure = check.news_since(earlier, FAILURE_BYTES);
    let blamed = CheckEffect::Blamed { failure: failure.clone(), cause: check.reason() };
    let Some(earlier) = earlier else { return if must_cure { blamed } else { CheckEffect::None } };
    let (old, new) = (earlier.failed_tests(), check.failed_tests());
    // When the tests could not even be loaded before, every failure has a new name, and none is the work's fault.
    let is_comparable = !old.is_empty() && !new.is_empty() && !old.is_disjoint(&new);
    if earlier.passed() || is_comparable && !new.is_subset(&old) {
        blamed
    } else if is_comparable && new.len() < old.len() {
        CheckEffect::Cured
    } else if must_cure {
        blamed
    } else if is_comparable && !check.reads_like(earlier) {
        CheckEffect::Disturbed(failure)
    } else {
        CheckEffect::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{Exit, RunResult};

    #[test]
    fn only_new_failures_count() {
        let run = |output: &str| {
            let result = RunResult::new(Exit::Code(i32::from(!output.is_empty())));
            CheckResult { command: "t".into(), result: RunResult { output: output.into(), ..result } }
        };
        let cases = [
            ("", "FAILED a", false, "Blamed"),
            ("FAILED a", "FAILED a\nFAILED b", false, "Blamed"),
            ("FAILED a\nFAILED b", "FAILED b", true, "Cured"),
            ("FAILED a in 1s", "FAILED a in 2s", false, "None"),
            ("FAILED a", "FAILED a", true, "Blamed"),
            ("FAILED a - stub", "FAILED a - wrong", false, "Disturbed"),
            ("ERROR test_a.py", "FAILED test_a.py::b", false, "None"),
            ("main.c is missing", "util.c is missing", false, "None"),
            ("main.c is missing", "util.c is missing", true, "Blamed"),
        ];
        for (before, after, must_cure, expected) in cases {
            let effect = of_failure(&run(after), Some(&run(before)), must_cure);
            assert!(format!("{effect:?}").starts_with(expected), "{before} to {after}: {effect:?}");
        }
    }
}
