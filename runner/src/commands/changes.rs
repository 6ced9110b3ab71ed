//! Showing a task's changes, and writing them to the project or taking them back.

use std::sync::Arc;

use bid_core::api::{DiffView, Instruction, PatchView};
use bid_core::snapshot::{self, Change, OnLaterEdit, net, reversed, summarize};
use bid_core::task::{Event, Patch, Purpose, State, Task};
use bid_core::{Code, Error, IoContext, Result};

use super::wrong_state;
use crate::queue::Need;
use crate::tasks::Handle;
use crate::{Runner, blocking};

pub fn diff(runner: &Runner, handle: &Handle) -> Result<DiffView> {
    let (spec, mut changes, before) = handle.read(|task| {
        (
            task.spec.clone(),
            task.ledger.since(0),
            task.run
                .as_ref()
                .map(|run| run.before)
                .or(task.spec.flow().and(task.snapshots.last().copied()))
                .filter(|_| task.state == State::Running),
        )
    });
    // What a running agent has done so far is not in the ledger yet.
    if let Some(before) = before {
        let so_far = runner.in_folder(&spec, spec.workdir(), |folder| {
            snapshot::compare(folder.objects, before, folder.capture_since(before)?)
        })?;
        changes = net(changes.iter().chain(&handle.read(|task| task.ledger.unseen(so_far))));
    }
    Ok(DiffView {
        id: handle.id,
        files: summarize(&changes),
        patch: blocking(|| snapshot::render(&runner.objects, &changes))?,
    })
}

/// Undo, redo, restore, apply and rollback. Each waits for the project like a task, and writes all of its plan or none.
pub async fn patch(
    runner: Arc<Runner>,
    handle: Arc<Handle>,
    purpose: Purpose,
    instruction: Instruction,
) -> Result<PatchView> {
    let spec = handle.read(|task| require_stopped(task, purpose).map(|()| task.spec.clone()))?;
    if purpose == Purpose::Rollback {
        runner.require_head(handle.id)?;
    }
    let _turn = handle.turn.lock().await;
    let mut ticket = runner.queue.join(Need::to_patch(handle.id, &spec));
    ticket.granted().await;
    if spec.managed && !instruction.dry_run {
        std::fs::create_dir_all(&spec.dir).at("create", &spec.dir)?;
    }
    if !spec.dir.is_dir() && !spec.managed {
        return Err(Error::new(
            Code::MissingFolder,
            format!("{} no longer exists", spec.dir.display()),
            "Put the folder back first.",
        ));
    }
    let write = |changes: &[Change]| {
        let skipped = runner.in_folder(&spec, &spec.dir, |project| project.apply(changes))?;
        runner.record(&handle, |_| Ok(vec![Event::PatchApplied { skipped: skipped.clone() }])).map(|()| skipped)
    };
    let view = |changes: &[Change], left_alone: &[snapshot::RelPath]| {
        let left_alone = left_alone.iter().map(ToString::to_string).collect();
        PatchView { id: handle.id, dry_run: instruction.dry_run, files: summarize(changes), left_alone }
    };
    // An earlier write that met an error is finished first.
    if let Some(unfinished) = handle.read(|task| task.ledger.pending.clone()).filter(|_| !instruction.dry_run) {
        let skipped = write(&unfinished.changes)?;
        if unfinished.purpose == purpose {
            return Ok(view(&unfinished.changes, &skipped));
        }
    }
    let policy = if purpose == Purpose::Restore { OnLaterEdit::Overwrite } else { OnLaterEdit::Merge };
    let wanted = handle.read(|task| wanted(task, purpose, &instruction))?;
    let mut plan = runner.in_folder(&spec, &spec.dir, |project| project.plan(&wanted, policy))?;
    let copy = spec.copy.as_ref().filter(|_| purpose == Purpose::Apply);
    let conflict = |problem: &str, paths: &[snapshot::RelPath], hint: String| {
        let paths: Vec<_> = paths.iter().map(ToString::to_string).collect();
        let message = format!("cannot {purpose} {}: {problem}: {}", handle.id, paths.join(", "));
        Err(Error::new(Code::Conflict, message, format!("Nothing was changed. {hint}, and try again.")))
    };
    if !plan.conflicts.is_empty() {
        let source = copy.map_or("`task diff` shows what the task did".into(), |copy| {
            format!("The task's versions are in {}", copy.display())
        });
        return conflict(
            "these were changed since, and do not merge",
            &plan.conflicts,
            format!("{source}. Settle those files by hand"),
        );
    }
    if let Some(copy) = copy {
        // Applying without these would report work as delivered that is still only in the copy.
        plan.unstored.retain(|path| {
            let (ours, theirs) = (copy.join(path.as_path()), spec.dir.join(path.as_path()));
            (ours.exists() || theirs.exists()) && !blocking(|| snapshot::same_content(&ours, &theirs))
        });
        if !plan.unstored.is_empty() {
            return conflict(
                "these are too large to store",
                &plan.unstored,
                format!("Make them by hand as they are in {}", copy.display()),
            );
        }
    }
    if !instruction.dry_run {
        let mut claim = vec![Event::PatchClaimed(Patch { purpose, changes: plan.changes.clone() })];
        if purpose == Purpose::Rollback {
            claim.push(Event::RolledBack { to: handle.read(|task| destination(task, &instruction))? });
        }
        runner.record(&handle, |task| require_stopped(task, purpose).map(|()| claim))?;
        let skipped = write(&plan.changes)?;
        // An edit of the user's is recorded first, and the files are written on the next round.
        while purpose == Purpose::Rollback && handle.read(|task| !task.loop_state.shown.is_current) {
            runner.record(&handle, |task| Ok(vec![Event::Loop(runner.sync_checklist(task)?)]))?;
        }
        plan.changes.retain(|change| !skipped.contains(&change.path));
        plan.unstored.extend(skipped);
    }
    let left = copy.map(|_| handle.read(|task| runner.leftovers(task))).unwrap_or_default();
    plan.unstored.extend(left.iter().take(100).map(|path| path.as_path().into()));
    Ok(view(&plan.changes, &plan.unstored))
}

fn require_stopped(task: &Task, purpose: Purpose) -> Result<()> {
    let interrupted =
        task.run.is_some() || task.ledger.pending.as_ref().is_some_and(|patch| patch.purpose.is_task_work());
    let is_paused = task.state == State::NeedsRecovery || task.state == State::Pending && task.spec.held;
    if task.state.is_final() || is_paused && !interrupted {
        return Ok(());
    }
    Err(wrong_state(task, &purpose.to_string(), "Wait for it to end, or close it first."))
}

fn destination(task: &Task, instruction: &Instruction) -> Result<usize> {
    task.history.find(instruction.to.as_deref().unwrap_or_default())
}

fn wanted(task: &Task, purpose: Purpose, instruction: &Instruction) -> Result<Vec<Change>> {
    let refuse = |problem: &str, hint: &str| Err(Error::new(Code::WrongState, format!("{} {problem}", task.id), hint));
    let (ledger, isolated) = (&task.ledger, task.spec.copy.is_some());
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
        (Purpose::Apply, None) if !isolated => refuse("was not isolated", "Its changes are in the project already."),
        (Purpose::Apply, None) if !task.has_unapplied_work() && !ledger.applied.is_empty() => {
            refuse("was applied already", "`task undo` takes its changes out again.")
        }
        (Purpose::Apply, None) => Ok(ledger.unapplied()),
        (Purpose::Rollback, None) => Ok(task.history.way_back(destination(task, instruction)?, ledger)),
        _ => instruction.paths.iter().map(|path| last_reverted(task, path)).collect(),
    }
}

fn last_reverted(task: &Task, path: &str) -> Result<Change> {
    let named = |change: &&Change| change.before.is_some() && change.path.to_string() == path.trim_start_matches("./");
    let change =
        task.ledger.reverted.iter().rfind(named).and_then(|change| reversed(std::slice::from_ref(change)).pop());
    change.ok_or_else(|| {
        Error::new(
            Code::InvalidRequest,
            format!("{} reverted no file {path}", task.id),
            "Name it from the project's top, as `task status` lists it.",
        )
    })
}
