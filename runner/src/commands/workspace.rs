//! The task that `init` made for a folder: finding it, and setting it going again.

use std::path::Path;
use std::sync::Arc;

use bid_core::api::{Instruction, Submission};
use bid_core::config::Config;
use bid_core::task::{Event, Resumption, State, Task};
use bid_core::{Code, Error, Result};

use super::{lifecycle, team};
use crate::tasks::Handle;
use crate::{Runner, blocking};

pub fn find(runner: &Runner, dir: &Path) -> Result<Arc<Handle>> {
    let newest = dir.canonicalize().ok().map(|dir| blocking(|| runner.journal.newest_in(&dir))).transpose()?.flatten();
    let hint = "Plan one with `bidctl init PROMPT`, or give `bidctl run` a prompt.";
    runner.task(
        newest.ok_or_else(|| Error::new(Code::UnknownTask, format!("{} has no planned task", dir.display()), hint))?,
    )
}

/// Goes on with the plan as it stands, whatever stopped it.
pub fn resume(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    let task = handle.read(Task::clone);
    let is_finished =
        task.state == State::Completed && task.ledger.undone.is_none() && runner.checklist_edit(&task)?.is_none();
    match task.state {
        State::NeedsRecovery => lifecycle::recover(runner, handle, instruction),
        State::Running | State::InputRequired => Ok(()),
        State::Pending if !task.spec.held => Ok(()),
        _ if is_finished => Ok(()),
        _ => {
            let submission = Submission { env: instruction.env.clone(), ..Submission::default() };
            let team = team::team(&Config::load(&runner.home.config)?, &submission, Some(&task.spec.team))?;
            lifecycle::proceed(runner, handle, instruction, |now| match now.revision == task.revision {
                true => Ok(Event::Resumed(Resumption::Reassign(Box::new(team)))),
                false => Err(super::wrong_state(now, "resume", "It changed just now. Try again.")),
            })
        }
    }
}
