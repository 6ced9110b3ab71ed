//! The task that `init` made for a folder: finding it, and setting it going again.

use std::path::Path;
use std::sync::Arc;

use bid_core::api::{Instruction, Submission};
use bid_core::config::Config;
use bid_core::outcome::State;
use bid_core::task::Transition;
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
    let task = handle.task();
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
            let transition = Transition::Resume { team: Box::new(team), revision: task.revision };
            lifecycle::proceed(runner, handle, instruction, transition)
        }
    }
}
