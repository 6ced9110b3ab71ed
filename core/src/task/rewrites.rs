//! When a task's changes may be undone, redone, restored, applied or rolled back, and what each of those writes.

use super::{Instruction, Task};
use crate::ledger::Purpose;
use crate::outcome::State;
use crate::snapshot::{Change, net, reversed};
use crate::team::History;
use crate::{Code, Error, Result};

impl Task {
    /// Refuses a task that may still write to its folder.
    pub fn require_stopped(&self, purpose: Purpose) -> Result<()> {
        let interrupted =
            self.run.is_some() || self.ledger.pending.as_ref().is_some_and(|patch| patch.purpose.is_task_work());
        let is_paused = self.state == State::NeedsRecovery || self.state == State::Pending && self.spec.held;
        if self.state.is_final() || is_paused && !interrupted {
            return self.require_files_at_home(&purpose.to_string());
        }
        Err(self.cannot(&purpose.to_string()))
    }

    /// Refuses a task whose undo, apply or the like has left the project's files half changed.
    pub fn require_whole(&self) -> Result<()> {
        let Some(purpose) = self.ledger.unfinished() else { return Ok(()) };
        let hint = match self.ledger.failure {
            Some(_) => format!("Repeat the {purpose} to finish it."),
            None => "Wait for that to finish.".into(),
        };
        Err(Error::new(Code::WrongState, format!("the {purpose} of {} is unfinished", self.id), hint))
    }

    /// Why the ledger lacks some of the task's changes, if it does.
    pub fn unrecorded(&self) -> Option<&str> {
        let is_interrupted = self.run.is_some() && self.state == State::NeedsRecovery;
        self.unrecorded.as_deref().or(is_interrupted.then_some("the folder has not been compared since its last run"))
    }

    /// Refuses to say that a task changed nothing when that is not known.
    pub fn require_known(&self, changes: &[Change]) -> Result<()> {
        let (Some(cause), []) = (self.unrecorded(), changes) else { return Ok(()) };
        let message = format!("what {} changed is not known: {cause}", self.id);
        Err(Error::new(Code::SnapshotMissing, message, format!("Look at {} yourself.", self.spec.workdir().display())))
    }

    /// The states that an `init` project has passed through. Any other task has none.
    pub fn history(&self) -> &History {
        static NONE: History = History::new();
        self.work.plan().and_then(|plan| plan.history.as_ref()).unwrap_or(&NONE)
    }

    /// The state that a rollback returns to.
    pub fn rollback_target(&self, instruction: &Instruction) -> Result<usize> {
        self.history().find(instruction.to.as_deref().unwrap_or_default())
    }

    /// The changes that `purpose` asks for, before they are fitted to the folder as it is now.
    pub fn wanted_changes(&self, purpose: Purpose, instruction: &Instruction) -> Result<Vec<Change>> {
        let refuse =
            |problem: &str, hint: &str| Err(Error::new(Code::WrongState, format!("{} {problem}", self.id), hint));
        let (ledger, isolated) = (&self.ledger, self.spec.copy.is_some());
        self.require_known(ledger.all())?;
        match (purpose, &ledger.undone) {
            (Purpose::Undo | Purpose::Apply | Purpose::Rollback, Some(_)) => {
                refuse("is undone already", "`task redo` brings its changes back.")
            }
            (Purpose::Undo, None) if isolated && ledger.applied.is_empty() => {
                refuse("was never applied", "The project does not have its changes.")
            }
            (Purpose::Undo, None) => Ok(reversed(&if isolated { net(&ledger.applied) } else { ledger.since(0) })),
            (Purpose::Redo, Some(undo)) => Ok(reversed(undo)),
            (Purpose::Redo, None) => refuse("is not undone", "There is nothing to bring back."),
            (Purpose::Apply, None) if !isolated => {
                refuse("was not isolated", "Its changes are in the project already.")
            }
            (Purpose::Apply, None) if self.continued_by.is_some() && ledger.applied.is_empty() => {
                Err(self.cannot("apply"))
            }
            (Purpose::Apply, None) if ledger.unapplied().is_empty() && !ledger.applied.is_empty() => {
                refuse("was applied already", "`task undo` takes its changes out again.")
            }
            (Purpose::Apply, None) => Ok(ledger.unapplied()),
            (Purpose::Rollback, None) => Ok(self.history().way_back(self.rollback_target(instruction)?, ledger)),
            _ => instruction.paths.iter().map(|path| self.last_reverted(path)).collect(),
        }
    }

    fn last_reverted(&self, path: &str) -> Result<Change> {
        let named =
            |change: &&Change| change.before.is_some() && change.path.to_string() == path.trim_start_matches("./");
        let change =
            self.ledger.reverted.iter().rfind(named).and_then(|change| reversed(std::slice::from_ref(change)).pop());
        change.ok_or_else(|| {
            Error::new(
                Code::InvalidRequest,
                format!("{} reverted no file {path}", self.id),
                "Name it from the project's top, as `task status` lists it.",
            )
        })
    }
}
