//! Talking to a task: a message to one that is under way, or the next iteration of one that has stopped.

use std::sync::Arc;

use bid_core::api::{Instruction, Submission};
use bid_core::spec::{Previous, Team};
use bid_core::task::{Event, Task};
use bid_core::{Code, Error, Result, text};

use super::{lifecycle, stack, submit, takeover};
use crate::tasks::Handle;
use crate::{Runner, driver};

const REBASE: &str = "Bring the earlier work up to date with the project. It has been merged into the project as it is now. \
    Settle what did not merge, and mend what the merge has broken.";

/// Why a chain goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Sequel {
    Handoff,
    Rebase,
}

/// Starts the next iteration of a chain, in the same folder or copy.
pub async fn handoff(
    runner: &Arc<Runner>,
    from: &Arc<Handle>,
    submission: &Submission,
    sequel: Sequel,
) -> Result<Arc<Handle>> {
    runner.require_ours(from)?;
    takeover::adopt_edits(runner, from)?;
    let mut submission = submission.clone();
    if let Some(mobility) = from.read(|task| task.spec.mobility.clone()).filter(|_| !submission.may_move()) {
        // A folder of the user's is known to be the right one only where the earlier work was done.
        submission.anywhere = mobility.on.is_none() && !from.read(|task| task.spec.is_in_place());
        submission.on = mobility.on;
    }
    let (next, _) = submit::admit(runner, &submission, Some((from, sequel)))?;
    runner.record(from, |task| Ok(task.continue_in(next.id)))?;
    // Its successor has taken over, so it must not be left waiting to be recovered.
    if from.read(|task| !task.state.is_final()) {
        lifecycle::close(runner, from).await?;
    }
    Ok(next)
}

/// Returns the iteration that has the message.
pub async fn send(
    runner: &Arc<Runner>,
    handle: Arc<Handle>,
    instruction: &Instruction,
    base: Submission,
) -> Result<Arc<Handle>> {
    runner.require_head(handle.id)?;
    let message = instruction.message.as_deref().unwrap_or_default();
    let mut has_stopped = false;
    runner.record(&handle, |task| {
        if instruction.sandboxed_caller {
            task.require_no_full_run_ahead()?;
        }
        let events = task.send(message, instruction.interrupt)?;
        has_stopped = events.is_none();
        runner.tasks.keep_secrets(task.id, &task.spec, &instruction.env);
        let is_newly_sandboxed = !has_stopped && instruction.sandboxed_caller && !task.spec.sandboxed_caller;
        Ok(is_newly_sandboxed
            .then_some(Event::CallerSandboxed)
            .into_iter()
            .chain(events.into_iter().flatten())
            .collect())
    })?;
    if has_stopped {
        return handoff(runner, &handle, &Submission { prompt: message.into(), ..base }, Sequel::Handoff).await;
    }
    driver::wake(runner, &handle);
    Ok(handle)
}

pub async fn rebase(runner: &Arc<Runner>, handle: &Arc<Handle>, base: Submission) -> Result<Arc<Handle>> {
    takeover::adopt_edits(runner, handle)?;
    let task = handle.task();
    if task.spec.copy.is_none() || task.ledger.not_in_project().is_empty() {
        let message = format!("{} has no isolated work that the project lacks", task.id);
        return Err(Error::new(Code::WrongState, message, task.cannot("rebase").hint));
    }
    let submission = Submission { prompt: REBASE.into(), title: Some(task.spec.headline()), ..base };
    handoff(runner, handle, &submission, Sequel::Rebase).await
}

/// What the next iteration, with `team`, takes over from `task`. `moves` says that it is to start from another commit.
pub(super) fn recollect(runner: &Runner, task: &Task, team: &Team, sequel: Sequel, moves: bool) -> Result<Previous> {
    let mut view = task.view();
    view.files.truncate(if view.undone { 0 } else { 100 });
    let undone = if view.undone { "The user has undone all its changes. Before that: " } else { "" };
    let is_same_agent = match (team, &task.spec.team) {
        (Team::Solo(new), Team::Solo(old)) => {
            new.name == old.name && new.agent().map(|it| it.kind) == old.agent().map(|it| it.kind)
        }
        _ => false,
    };
    let session = task.work.agent().and_then(|agent| agent.session.clone()).filter(|_| is_same_agent);
    let mut carried = if task.spec.copy.is_some() { task.ledger.not_in_project() } else { Vec::new() };
    // A copy whose work has all been applied is made again, so that it has what the project has gained since.
    let is_spent = || carried.is_empty() && !task.ledger.applied.is_empty() && runner.leftovers(task).is_empty();
    let has_copy = task.copied.is_some() && task.ledger.carried.is_empty() && task.spec.workdir().exists();
    let keeps_copy = has_copy && sequel == Sequel::Handoff && !moves && !is_spent();
    if !keeps_copy {
        carried.splice(..0, stack::beneath(runner, task)?.changes);
    }
    let mut branch = task.branch.clone();
    let is_in_project = task.ledger.undone.is_none() && (task.spec.copy.is_none() || !task.ledger.applied.is_empty());
    if let Some(branch) = branch.as_mut().filter(|_| is_in_project) {
        branch.earlier_work = Some(branch.commit.clone());
    }
    // A rebase has no request of its own.
    let asked = task.spec.previous.as_ref().filter(|it| it.is_rebase).map_or(&task.spec.prompt, |it| &it.request);
    Ok(Previous {
        id: task.id,
        executor: view.executor,
        state: task.state,
        request: text::clip(&[&[asked.trim().to_owned()], &task.spec.messages[..]].concat().join("\n"), 4000),
        summary: format!("{undone}{}{}", view.summary.unwrap_or_default(), task.calls_made()),
        files: view.files,
        answer: view.answer.map(|answer| text::clip(&answer, 8000)),
        session,
        carried,
        keeps_copy,
        is_rebase: sequel == Sequel::Rebase,
        origin: task.origin.clone(),
        branch,
    })
}
