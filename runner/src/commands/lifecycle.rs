//! Moving a task on: dispatch, respond, recover, retry, reassign and close. The rules are [`Task`]'s.

use std::sync::Arc;

use bid_core::api::{Instruction, Submission};
use bid_core::config::Config;
use bid_core::outcome::State;
use bid_core::spec::Spec;
use bid_core::task::{Task, Transition};
use bid_core::{Code, Error, Result};

use super::team;
use crate::tasks::Handle;
use crate::{Runner, blocking, driver};

/// Records the transition, and sets the task moving.
pub(super) fn proceed(
    runner: &Arc<Runner>,
    handle: &Arc<Handle>,
    instruction: &Instruction,
    transition: Transition,
) -> Result<()> {
    runner.require_head(handle.id)?;
    super::takeover::adopt_edits(runner, handle)?;
    let new_team = match &transition {
        Transition::Reassign(team) | Transition::Resume { team, .. } => Some((**team).clone()),
        _ => None,
    };
    runner.record_at(handle, |task, now| {
        let events = task.transition(transition.clone(), instruction, now)?;
        // Before the entries, so that a driver that is already watching finds the secrets.
        let team = new_team.clone().unwrap_or_else(|| task.spec.team.clone());
        runner.tasks.keep_secrets(task.id, &Spec { team, ..Spec::clone(&task.spec) }, &instruction.env);
        Ok(events)
    })?;
    driver::wake(runner, handle);
    Ok(())
}

pub fn dispatch(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, Transition::Dispatch)
}

pub fn respond(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, Transition::Respond)
}

pub fn recover(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, Transition::Recover)
}

pub fn retry(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, Transition::Retry)
}

pub fn reassign(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    let missing = || Error::new(Code::InvalidRequest, "no executor is named", "Give one with --executor.");
    let executor = Some(instruction.executor.clone().ok_or_else(missing)?);
    let submission = Submission { executor, env: instruction.env.clone(), ..Submission::default() };
    let mut team = blocking(|| team::team(&Config::load(&runner.home.config)?, &submission, None))?;
    if handle.read(|task| task.spec.conversation.is_some()) {
        team = super::tools::alone(&team)?;
    }
    proceed(runner, handle, instruction, Transition::Reassign(Box::new(team)))
}

/// Returns once the task's processes are gone, or once it is clear that only a Runner which is down can end them.
pub async fn close(runner: &Arc<Runner>, handle: &Arc<Handle>) -> Result<()> {
    runner.record(handle, Task::close)?;
    driver::wake(runner, handle);
    let is_stranded = |task: &Task| {
        let owner = runner.cluster.as_ref().zip(handle.holder().runner);
        task.needs().is_none() && owner.is_some_and(|(cluster, name)| cluster.is_down(&name))
    };
    handle.until(|task| !task.closing || is_stranded(task)).await;
    Ok(())
}

/// Closes whatever is running or queued on this Runner. The queued go first, so that none starts in a folder just given up.
pub async fn close_active(runner: &Arc<Runner>) -> Result<()> {
    for state in [State::Pending, State::Running] {
        let mut closing = tokio::task::JoinSet::new();
        for handle in runner.tasks.readable(blocking(|| runner.tasks.list(Some(state), None, u32::MAX))?)? {
            // Another Runner will take a guest that is not running.
            let is_spared = handle.read(|task| task.spec.held || task.is_away() && task.can_leave());
            if !is_spared && !handle.holder().is_elsewhere {
                let runner = runner.clone();
                closing.spawn(async move { close(&runner, &handle).await });
            }
        }
        for closed in closing.join_all().await {
            match closed {
                // It ended by itself meanwhile.
                Err(error) if error.code == Code::WrongState => {}
                closed => closed?,
            }
        }
    }
    Ok(())
}
