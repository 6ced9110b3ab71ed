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
    /// `None` until the task has ended.
    pub fn of(task: &Task) -> Option<Self> {
        use Reason::*;
        let (view, step_runs) = (task.state.is_final().then(|| task.view())?, &task.effects().step_runs);
        let was_denied = step_runs.iter().any(|step_run| step_run.verdict() == Some(StepVerdict::Denied));
        let is_confirmed = view.confirmed && view.completion == Some(Completion::Verified);
        let is_spotless = view.tests_changed.is_empty() && view.denied.is_empty() && !task.has_halted;
        Some(match view.reason {
            Some(BudgetExhausted) => Self::Trouble("used up its budget".into()),
            Some(PermissionDenied) => Self::Trouble("was denied a request".into()),
            _ if was_denied => Self::Trouble("was denied an approval".into()),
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
            _ if task.state == State::Closed => Self::Neutral,
            _ if is_confirmed && is_spotless => Self::Clean,
            _ => Self::Unconfirmed,
        })
    }
}
