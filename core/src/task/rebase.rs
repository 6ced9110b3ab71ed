//! Carrying an earlier iteration's work into a new copy of the project.

use super::{Action, Task};
use crate::agent::AgentAction;
use crate::checks::CheckStatus;
use crate::outcome::{Outcome, State, StepResult, StepState};
use crate::run::Program;

impl Task {
    /// What comes before the executor's turn, and for a rebase that merges and passes its checks, in place of it.
    pub(super) fn carrying_action(&self) -> Option<Action> {
        let launch = |program| Some(Action::Agent(AgentAction::Launch(program)));
        if !self.ledger.carried.is_empty() {
            // The checks see the project without the work first, so that the work can be confirmed again.
            return self.checks.next_baseline().map_or(Some(Action::Carry(self.ledger.carried.clone())), launch);
        }
        // A clean merge does not finish work that was left unfinished.
        let is_rebase = self.spec.previous.as_ref().is_some_and(|it| it.is_rebase && it.state == State::Completed);
        if !is_rebase || self.checks.has_work_begun() || !self.spec.conflicts.is_empty() || !self.unread().is_empty() {
            return None;
        }
        match self.checks.status() {
            CheckStatus::Next(command) => return launch(Program::Check { command: command.into() }),
            CheckStatus::Failed(_) => return None,
            CheckStatus::NoChecks | CheckStatus::Passed => {}
        }
        if let Some(changes) = self.checks.uninspected(&self.ledger) {
            return Some(Action::Agent(AgentAction::InspectCheckInputs(changes)));
        }
        let steps = vec![StepResult { id: 1, state: StepState::Done }];
        let merged = Outcome { steps, ..Outcome::completed("Rebased, with no conflict.") };
        Some(Action::Stop(self.checks.evidence(&self.ledger).refusal(&self.spec).unwrap_or(merged)))
    }
}
