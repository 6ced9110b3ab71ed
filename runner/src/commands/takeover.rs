//! Handing a stopped task's folder to the user, and counting what they change there as the task's work.

use bid_core::api::AttachView;
use bid_core::run::Role;
use bid_core::snapshot::{Change, compare};
use bid_core::task::{Event, Task};
use bid_core::{Code, Digest, Error, IoContext, Result};

use crate::tasks::Handle;
use crate::{Runner, blocking};

pub fn attach(runner: &Runner, handle: &Handle) -> Result<AttachView> {
    runner.require_head(handle.id)?;
    handle.read(Task::require_can_attach)?;
    adopt_edits(runner, handle)?;
    let task = handle.task();
    let cwd = task.spec.workdir().to_owned();
    if !cwd.is_dir() {
        let message = format!("{} no longer exists", cwd.display());
        return Err(Error::new(Code::MissingFolder, message, task.cannot("attach to").hint));
    }
    let mut view = AttachView { id: task.id, argv: Vec::new(), cwd, env: task.spec.repointed(task.spec.env.clone()) };
    let session = task.work.agent().and_then(|agent| agent.session.as_ref()).filter(|_| !task.sessions.is_empty());
    if let Some((agent, session)) = task.executor(Role::Solo).agent().zip(session)
        && let Some(invocation) =
            blocking(|| runner.agent_context(&task, agent).interactive(&session.id)).at("start", &agent.argv[0])?
    {
        view.argv = invocation.argv;
        view.env.0.extend(agent.env.0.clone());
    }
    let _pin = runner.collector.pin();
    let base = runner.in_folder(&task.spec, task.spec.workdir(), |folder| folder.capture())?;
    runner.record(handle, |task| task.require_can_attach().map(|()| vec![Event::Attached { base }]))?;
    Ok(view)
}

/// Records the end of an `attach`. After that, in the project itself, nobody can tell whose an edit is.
pub fn detach(runner: &Runner, handle: &Handle) -> Result<()> {
    record_edits(runner, handle, true)
}

/// Records what the user has changed in a stopped task's copy.
pub fn adopt_edits(runner: &Runner, handle: &Handle) -> Result<()> {
    record_edits(runner, handle, false)
}

fn record_edits(runner: &Runner, handle: &Handle, detaches: bool) -> Result<()> {
    let (_pin, task) = (runner.collector.pin(), handle.task());
    let ends_attach = detaches && task.is_attached;
    let Some((changes, snapshot)) = edits(runner, &task, ends_attach)? else { return Ok(()) };
    if changes.is_empty() && !ends_attach {
        return Ok(());
    }
    let event = Event::UserEdited { changes, snapshot };
    runner.record(handle, |now| Ok(Vec::from_iter((now.revision == task.revision).then(|| event.clone()))))
}

/// The changes since the task's last snapshot, where they can only be the user's.
pub fn edits(runner: &Runner, task: &Task, is_attached: bool) -> Result<Option<(Vec<Change>, Digest)>> {
    let is_its_own =
        is_attached || task.spec.copy.is_some() && runner.has_files_of(task) && task.spec.workdir().is_dir();
    let is_settled = task.require_can_attach().is_ok() && task.unrecorded().is_none() && task.ledger.pending.is_none();
    let Some(&last) = task.snapshots.last().filter(|_| is_its_own && is_settled) else { return Ok(None) };
    let compared = runner.in_folder(&task.spec, task.spec.workdir(), |folder| {
        let changes = compare(folder.objects, last, folder.capture_since(last)?)?;
        Ok((task.ledger.unseen(changes), folder.capture()?))
    });
    match compared {
        // What cannot be compared any more still keeps the copy from being discarded.
        Err(error) if error.code == Code::SnapshotMissing => Ok(None),
        compared => compared.map(Some),
    }
}
