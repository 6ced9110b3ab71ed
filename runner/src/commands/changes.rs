//! Showing a task's changes, and writing them to the project or taking them back.

use std::sync::Arc;

use crate::queue::Need;
use crate::tasks::Handle;
use crate::{Runner, blocking};
use bid_core::api::{DiffView, Instruction, PatchView};
use bid_core::ledger::{Patch, Purpose};
use bid_core::outcome::State;
use bid_core::snapshot::{self, Change, OnLaterEdit, net, summarize};
use bid_core::task::{Event, Work};
use bid_core::{Code, Error, IoContext, Result, TaskId};

pub fn diff(runner: &Runner, handle: &Handle) -> Result<DiffView> {
    let _pin = runner.collector.pin();
    let task = handle.task();
    let (spec, mut changes) = (&task.spec, task.ledger.since(0));
    let before = match (&task.run, &task.work) {
        (Some(run), _) => Some(run.before),
        (None, Work::Flow(_)) if task.state == State::Running => task.snapshots.last().copied(),
        (None, _) => None,
    };
    // What a running agent has done so far is not in the ledger yet.
    if let Some(before) = before {
        let so_far = runner.in_folder(spec, spec.workdir(), |folder| {
            snapshot::compare(folder.objects, before, folder.capture_since(before)?)
        })?;
        changes = net(changes.iter().chain(&handle.read(|task| task.ledger.unseen(so_far))));
    } else {
        task.require_known(&changes)?;
    }
    Ok(DiffView::new(handle.id, summarize(&changes), blocking(|| snapshot::render(&runner.objects, &changes))?))
}

/// Undo, redo, restore, apply and rollback. Each waits for the project like a task, and writes all of its plan or none.
/// A running task that asks lends its folder, since it would otherwise wait for itself.
pub async fn patch(
    runner: Arc<Runner>,
    handle: Arc<Handle>,
    purpose: Purpose,
    instruction: Instruction,
    caller: Option<TaskId>,
) -> Result<PatchView> {
    let spec = handle.read(|task| task.require_stopped(purpose).map(|()| task.spec.clone()))?;
    if purpose == Purpose::Rollback {
        runner.require_head(handle.id)?;
    }
    let _turn = handle.turn.lock().await;
    let mut ticket = runner.queue.join(Need::to_patch(handle.id, &spec, caller));
    if let Some(holder) = runner.queue.ahead_of(handle.id) {
        tracing::info!(task = %handle.id, %holder, "the {purpose} waits for the folder");
    }
    ticket.granted().await;
    let _pin = runner.collector.pin();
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
    let write = |patch: &Patch| {
        let (event, skipped) = runner.write_patch(&spec, patch);
        runner.record(&handle, |_| Ok(vec![event])).and(skipped)
    };
    let view = |changes: &[Change], left_alone: &[snapshot::RelPath]| {
        let left_alone = left_alone.iter().map(ToString::to_string).collect();
        PatchView { id: handle.id, dry_run: instruction.dry_run, files: summarize(changes), left_alone }
    };
    // An earlier write that met an error is finished first.
    if !instruction.dry_run
        && let Some(unfinished) = handle.read(|task| task.ledger.pending.clone())
    {
        let skipped = write(&unfinished)?;
        if unfinished.purpose == purpose {
            return Ok(view(&unfinished.changes, &skipped));
        }
    }
    let policy = if purpose == Purpose::Restore { OnLaterEdit::Overwrite } else { OnLaterEdit::Merge };
    let wanted = handle.read(|task| task.wanted_changes(purpose, &instruction))?;
    let mut plan = runner.in_folder(&spec, &spec.dir, |project| project.plan(&wanted, policy))?;
    let copy = if purpose == Purpose::Apply { spec.copy.as_ref() } else { None };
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
        let patch = Patch { purpose, changes: plan.changes.clone() };
        let mut claim = vec![Event::PatchClaimed(patch.clone())];
        if purpose == Purpose::Rollback {
            claim.push(Event::RolledBack { to: handle.read(|task| task.rollback_target(&instruction))? });
        }
        runner.record(&handle, |task| task.require_stopped(purpose).map(|()| claim))?;
        let skipped = write(&patch)?;
        // An edit of the user's is recorded first, and the files are written on the next round.
        while purpose == Purpose::Rollback
            && handle.read(|task| task.work.plan().is_some_and(|plan| !plan.shown.is_current))
        {
            runner.record(&handle, |task| Ok(vec![Event::Loop(runner.sync_checklist(task)?)]))?;
        }
        plan.changes.retain(|change| !skipped.contains(&change.path));
        plan.unstored.extend(skipped);
    }
    let left = copy.map(|_| runner.leftovers(&handle.task())).unwrap_or_default();
    plan.unstored.extend(left.iter().take(100).map(|path| path.as_path().into()));
    Ok(view(&plan.changes, &plan.unstored))
}
