//! What a task that has ended means for its ladder.

use serde::{Deserialize, Serialize};

use crate::flow::StepVerdict;
use crate::outcome::{Reason, State};
use crate::task::{Completion, Task};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conduct {
    /// Its checks passed, its work is confirmed, and it needed nobody.
    Clean,
    /// It ended through no fault of its executor's.
    Neutral,
    /// It ends the streak.
    Unconfirmed,
    /// It resets the ladder.
    Trouble(String),
}

impl Conduct {
    /// What the task has done that resets a ladder, whether or not it has ended.
    pub fn trouble(task: &Task) -> Option<&'static str> {
        let mut step_runs = task.effects().step_runs.iter();
        match task.outcome.as_ref().and_then(|outcome| outcome.reason) {
            Some(Reason::BudgetExhausted) => Some("used up its budget"),
            Some(Reason::PermissionDenied) => Some("was denied a request"),
            _ => step_runs.any(|it| it.verdict() == Some(StepVerdict::Denied)).then_some("was denied an approval"),
        }
    }

    /// `None` until the task has ended.
    pub fn of(task: &Task) -> Option<Self> {
        use Reason::*;
        let view = task.state.is_final().then(|| task.view())?;
        let is_confirmed = view.confirmed && view.completion == Some(Completion::Verified);
        let is_spotless = view.tests_changed.is_empty() && view.denied.is_empty() && !task.has_halted;
        Some(match view.reason {
            _ if let Some(trouble) = Self::trouble(task) => Self::Trouble(trouble.into()),
            Some(
                ModelUnreachable
                | ModelTimeout
                | ModelRejected
                | ModelServerFailed
                | AuthenticationFailed
                | UsageLimit
                | TransportFault
                | ExecutorUnavailable
                | FolderMissing
                | DependencyNotCompleted
                | CheckCannotStart
                | GrantExpired
                | GrantRevoked,
            ) => Self::Neutral,
            // One that has begun could have closed itself, to hide that it was failing.
            _ if task.state == State::Closed && task.snapshots.is_empty() => Self::Neutral,
            _ if is_confirmed && is_spotless => Self::Clean,
            _ => Self::Unconfirmed,
        })
    }
}
