//! Moving a task on: dispatch, respond, recover, retry, reassign and close.

use std::sync::Arc;

use bid_core::api::{Instruction, Submission};
use bid_core::config::{Config, Permission};
use bid_core::task::{Answer, Event, QuestionKind, Resumption, Spec, State, Task};
use bid_core::{Code, Error, Result, limits};
use jiff::Timestamp;

use super::{team, wrong_state};
use crate::tasks::Handle;
use crate::{Runner, driver};

/// Records the event that `decide` allows, and sets the task moving.
pub(super) fn proceed(
    runner: &Arc<Runner>,
    handle: &Arc<Handle>,
    instruction: &Instruction,
    decide: impl FnOnce(&Task) -> Result<Event>,
) -> Result<()> {
    runner.require_head(handle.id)?;
    runner.record(handle, |task| {
        if task.closing || task.ledger.pending.as_ref().is_some_and(|patch| !patch.purpose.is_task_work()) {
            return Err(Error::new(
                Code::WrongState,
                format!("{} is being closed, undone or applied", task.id),
                "Wait for that to finish.",
            ));
        }
        let event = decide(task)?;
        let mut spec = task.spec.clone();
        let refuse =
            |problem: &str| Err(Error::new(Code::WrongState, format!("{} {problem}", task.id), "Submit a new task."));
        let mut attestation = None;
        match &event {
            Event::Resumed(Resumption::Reassign(_)) if spec.flow().is_some() => {
                return refuse("is a flow, and has no executor");
            }
            Event::Resumed(Resumption::Reassign(team)) => {
                spec.team.clone_from(team);
                spec.grant.limits().require_for(&spec)?;
            }
            Event::Responded { answer: Answer::Approved, .. }
                if task.question().is_some_and(|asked| asked.kind == QuestionKind::Permission) =>
            {
                spec.grant.limits().require_for(&Spec { permission: Permission::Full, ..spec.clone() })?;
            }
            Event::Resumed(Resumption::Retry) if spec.flow().is_some_and(|flow| task.effects.is_spent(flow)) => {
                return refuse("was not approved, and that is final");
            }
            Event::Resumed(Resumption::Recover) => attestation = task.attestation(instruction)?,
            _ => {}
        }
        runner.tasks.keep_secrets(task.id, &spec, &instruction.env);
        let newly_sandboxed = instruction.sandboxed_caller && !spec.sandboxed_caller;
        Ok(newly_sandboxed.then_some(Event::CallerSandboxed).into_iter().chain(attestation).chain([event]).collect())
    })?;
    driver::wake(runner, handle);
    Ok(())
}

/// As in AgentBC, dispatching also starts a stopped task again.
pub fn dispatch(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, |task| match task.state {
        State::Pending if task.spec.held => Ok(Event::Dispatched),
        State::NeedsRecovery => recovery(task),
        State::Failed => Ok(Event::Resumed(Resumption::Retry)),
        _ => Err(wrong_state(task, "dispatch", "It has been dispatched already.")),
    })
}

pub fn respond(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    let text = instruction.answer.as_deref().unwrap_or_default();
    limits::require_at_most("the answer", text.len(), limits::PROMPT_BYTES)?;
    proceed(runner, handle, instruction, |task| {
        let (question, answer) = task.read_answer(instruction.input.as_deref(), text, Timestamp::now())?;
        Ok(Event::Responded { question: question.id.clone(), answer })
    })
}

pub fn recover(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, recovery)
}

fn recovery(task: &Task) -> Result<Event> {
    match task.state {
        State::NeedsRecovery if task.ledger.undone.is_none() => Ok(Event::Resumed(Resumption::Recover)),
        State::NeedsRecovery => {
            Err(wrong_state(task, "recover", "Its work was undone. `task redo` it first, or `task retry` it."))
        }
        _ => Err(wrong_state(
            task,
            "recover",
            "Only a task that needs recovery can be recovered. `task retry` starts one over.",
        )),
    }
}

pub fn retry(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    proceed(runner, handle, instruction, |task| match task.state {
        State::Failed | State::NeedsRecovery | State::Closed => Ok(Event::Resumed(Resumption::Retry)),
        _ => Err(wrong_state(task, "retry", "Close a live task first. Continue a completed one with `task handoff`.")),
    })
}

pub fn reassign(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    let missing = || Error::new(Code::InvalidRequest, "no executor is named", "Give one with --executor.");
    let executor = Some(instruction.executor.clone().ok_or_else(missing)?);
    let submission = Submission { executor, env: instruction.env.clone(), ..Submission::default() };
    let team = team::team(&Config::load(&runner.home.config)?, &submission, None)?;
    proceed(runner, handle, instruction, |task| match task.state {
        State::Running => Err(wrong_state(task, "reassign", "Close it first: two executors never work on one task.")),
        State::Completed => Err(wrong_state(task, "reassign", "Continue it with `task handoff`.")),
        _ => Ok(Event::Resumed(Resumption::Reassign(Box::new(team)))),
    })
}

/// Returns once the task's processes are gone.
pub async fn close(runner: &Arc<Runner>, handle: &Arc<Handle>) -> Result<()> {
    runner.record(handle, |task| match task.state.is_final() {
        true => Err(wrong_state(task, "close", "It has ended already. `task delete` removes its records.")),
        false => Ok(vec![Event::CloseRequested]),
    })?;
    driver::wake(runner, handle);
    handle.until(|task| !task.closing).await;
    Ok(())
}

/// Closes whatever is running or queued. The queued go first, so that none starts in a folder just given up.
pub async fn close_active(runner: &Arc<Runner>) -> Result<()> {
    for state in [State::Pending, State::Running] {
        let mut closing = tokio::task::JoinSet::new();
        for id in runner.journal.list(Some(state), None, u32::MAX)? {
            let (runner, handle) = match runner.task(id) {
                // It was never resumed, so there is nothing to close.
                Err(error) if error.code == Code::JournalDamaged => continue,
                handle => (runner.clone(), handle?),
            };
            if !handle.read(|task| task.spec.held) {
                closing.spawn(async move { close(&runner, &handle).await });
            }
        }
        // A task that ended by itself meanwhile is no failure.
        closing
            .join_all()
            .await
            .into_iter()
            .filter(|result| !matches!(result, Err(error) if error.code == Code::WrongState))
            .collect::<Result<()>>()?;
    }
    Ok(())
}
