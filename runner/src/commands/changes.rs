//! Showing a task's changes, and writing them to the project or taking them back.

use std::path::Path;
use std::sync::Arc;

use bid_core::api::{DiffView, Instruction, PatchView};
use bid_core::checks::CheckStatus;
use bid_core::git::Repository;
use bid_core::ledger::{Patch, Purpose};
use bid_core::outcome::State;
use bid_core::snapshot::{self, Change, Node, OnLaterEdit, Plan, RelPath, has_markers, net, summarize};
use bid_core::task::{Event, Task};
use bid_core::{Code, Error, IoContext, Result, TaskId};

use super::stack::{self, Stack};
use super::takeover;
use crate::queue::Need;
use crate::tasks::Handle;
use crate::{Runner, blocking};

pub fn diff(runner: &Runner, handle: &Handle) -> Result<DiffView> {
    let _pin = runner.collector.pin();
    let changes = so_far(runner, handle)?;
    Ok(DiffView::new(handle.id, summarize(&changes), blocking(|| snapshot::render(&runner.objects, &changes))?))
}

/// All that the task has changed. The caller holds a pin for as long as it reads their content.
pub fn so_far(runner: &Runner, handle: &Handle) -> Result<Vec<Change>> {
    let task = handle.task();
    let (spec, mut changes) = (&task.spec, task.ledger.since(0));
    let before = match (&task.run, &task.work) {
        (Some(run), _) => Some(run.before),
        (None, work) if work.acts_by_effects() && task.state == State::Running => task.snapshots.last().copied(),
        (None, _) => None,
    };
    // What a running agent has done so far is not in the ledger yet, and nor are the user's edits to a copy.
    if let Some(before) = before.filter(|_| runner.has_files_of(&task)) {
        let so_far = runner.in_folder(spec, spec.workdir(), |folder| {
            snapshot::compare(folder.objects, before, folder.capture_since(before)?)
        })?;
        changes = net(changes.iter().chain(&handle.read(|task| task.ledger.unseen(so_far))));
    } else {
        task.require_known(&changes)?;
        changes = net(changes.iter().chain(&takeover::edits(runner, &task, false)?.unzip().0.unwrap_or_default()));
    }
    Ok(changes)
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
    if let Some(cluster) = &runner.cluster
        && let Some(other) = blocking(|| cluster.store.folder_holder(&spec.dir, runner.shares_folder(&spec)?))?
    {
        let message = format!("{other} is working in {}, on another Runner", spec.dir.display());
        return Err(Error::new(Code::Conflict, message, format!("Try again after `bidctl task wait {other}`.")));
    }
    let _pin = runner.collector.pin();
    if spec.managed && !instruction.dry_run {
        std::fs::create_dir_all(&spec.dir).at("create", &spec.dir)?;
    }
    if !spec.dir.is_dir() && !spec.managed {
        let message = format!("{} no longer exists", spec.dir.display());
        return Err(Error::new(Code::MissingFolder, message, "Put the folder back first."));
    }
    Rewrite { runner: &runner, handle: &handle, purpose, instruction: &instruction }.carry_out()
}

/// One such command, once it has the project to itself.
struct Rewrite<'a> {
    runner: &'a Runner,
    handle: &'a Handle,
    purpose: Purpose,
    instruction: &'a Instruction,
}

impl Rewrite<'_> {
    fn carry_out(&self) -> Result<PatchView> {
        let Self { runner, handle, purpose, instruction } = *self;
        // An earlier write that met an error is finished first.
        if !instruction.dry_run
            && let Some(unfinished) = handle.read(|task| task.ledger.pending.clone())
        {
            let skipped = self.write(&unfinished)?;
            if unfinished.purpose == purpose {
                return Ok(self.view(Plan { changes: unfinished.changes, unstored: skipped, ..Plan::default() }));
            }
        }
        let is_apply = purpose == Purpose::Apply;
        if is_apply {
            takeover::adopt_edits(runner, handle)?;
        }
        let task = handle.task();
        let stack = if is_apply { stack::beneath(runner, &task)? } else { Stack::default() };
        let mut plan = self.plan(&task, &stack)?;
        let warnings = if is_apply { self.warnings(&task, &stack)? } else { Vec::new() };
        if !instruction.dry_run {
            let skipped = self.claim_and_write(Patch { purpose, changes: plan.changes.clone() }, &stack)?;
            plan.changes.retain(|change| !skipped.contains(&change.path));
            plan.unstored.extend(skipped);
        }
        if is_apply {
            plan.unstored.extend(runner.leftovers(&handle.task()).iter().take(100).map(|path| path.as_path().into()));
        }
        Ok(PatchView { warnings, ..self.view(plan) })
    }

    fn plan(&self, task: &Task, stack: &Stack) -> Result<Plan> {
        let (spec, instruction) = (&task.spec, self.instruction);
        let mut wanted = task.wanted_changes(self.purpose, instruction)?;
        if !stack.changes.is_empty() {
            wanted = net(stack.changes.iter().chain(&wanted));
        }
        for kept in &instruction.keep {
            let inner = Path::new(kept.trim_start_matches("./"));
            let inner = inner.strip_prefix(&spec.dir).unwrap_or(inner);
            if wanted.extract_if(.., |change| change.path.as_path().starts_with(inner)).count() == 0 {
                let hint = "Name it from the task's folder, as `task status` lists it.";
                return Err(Error::new(Code::InvalidRequest, format!("{} has no change to {kept}", task.id), hint));
            }
        }
        let policy = match self.purpose {
            Purpose::Restore => OnLaterEdit::Overwrite,
            _ if instruction.markers => OnLaterEdit::Mark,
            _ => OnLaterEdit::Merge,
        };
        let mut plan = self.runner.in_folder(spec, &spec.dir, |project| project.plan(&wanted, policy))?;
        if !plan.conflicts.is_empty() {
            return Err(self.conflict("these were changed since, and do not merge", &plan.conflicts, &self.ways_out()));
        }
        if let Some(copy) = spec.copy.as_ref().filter(|_| self.purpose == Purpose::Apply) {
            for left in &task.whereabouts.left {
                let absent = Vec::from_iter(plan.unstored.iter().filter(|path| left.paths.contains(path)).cloned());
                if !absent.is_empty() {
                    let (folder, runner) = (left.folder.display(), &left.runner);
                    let hint = format!("Copy them from {folder} on the Runner {runner}, and name each with --keep.");
                    return Err(self.conflict("these are too large to store", &absent, &hint));
                }
            }
            // Applying without these would report work as delivered that is still only in the copy.
            plan.unstored.retain(|path| {
                let (ours, theirs) = (copy.join(path.as_path()), spec.dir.join(path.as_path()));
                (ours.exists() || theirs.exists()) && !blocking(|| snapshot::same_content(&ours, &theirs))
            });
            if !plan.unstored.is_empty() {
                let hint = format!("Make them by hand as they are in {}, and try again.", copy.display());
                return Err(self.conflict("these are too large to store", &plan.unstored, &hint));
            }
        }
        Ok(plan)
    }

    fn ways_out(&self) -> String {
        let (id, purpose) = (self.handle.id, self.purpose);
        if purpose == Purpose::Rollback {
            return "Put those files back as the task left them, and try again.".into();
        }
        let mut ways = Vec::new();
        ways.extend(
            (purpose == Purpose::Apply).then(|| format!("`bidctl task rebase {id}` has its executor settle them")),
        );
        ways.extend(
            (!self.instruction.markers).then(|| format!("`bidctl task {purpose} {id} --markers` writes both versions")),
        );
        ways.push(format!("`bidctl task {purpose} {id} --keep PATH` leaves that file as it is"));
        ways.join("; ") + "."
    }

    fn conflict(&self, problem: &str, paths: &[RelPath], hint: &str) -> Error {
        let message = format!("cannot {} {}: {problem}: {}", self.purpose, self.handle.id, names(paths).join(", "));
        Error::new(Code::Conflict, message, format!("Nothing was changed. {hint}"))
    }

    fn warnings(&self, task: &Task, stack: &Stack) -> Result<Vec<String>> {
        let mut warnings = doubts(self.runner, task)?;
        warnings.extend(
            stack.tasks.iter().map(|below| format!("It includes the work of {}, which it was built on.", below.id)),
        );
        let head = blocking(|| Repository::at(task.spec.top())?.head());
        if let Some((base, head)) = task.origin.base.as_ref().zip(head)
            && base.branch != head.branch
            && (base.branch.is_some() || base.commit != head.commit)
        {
            warnings.push(format!("It was made on the branch or commit {base}, and the project is now on {head}."));
        }
        Ok(warnings)
    }

    /// Returns the paths that were left alone.
    fn claim_and_write(&self, patch: Patch, stack: &Stack) -> Result<Vec<RelPath>> {
        let Self { runner, handle, purpose, instruction } = *self;
        let mut claim = vec![Event::PatchClaimed(patch.clone())];
        if purpose == Purpose::Rollback {
            claim.push(Event::RolledBack { to: handle.read(|task| task.rollback_target(instruction))? });
        }
        runner.record(handle, |task| task.require_stopped(purpose).map(|()| claim.clone()))?;
        // The work beneath it comes and goes with it. That is never taken to be in the project while it may not be.
        let delivered = match purpose {
            Purpose::Undo | Purpose::Redo => stack::delivered_by(runner, &handle.task())?,
            _ => stack.tasks.iter().filter(|below| below.read(|task| task.continued_by.is_none())).cloned().collect(),
        };
        let note = |stands| {
            let event = Event::Delivered { by: handle.id, stands };
            delivered.iter().try_for_each(|below| runner.record(below, |_| Ok(vec![event.clone()])))
        };
        if purpose == Purpose::Undo {
            note(false)?;
        }
        let skipped = self.write(&patch)?;
        if purpose != Purpose::Undo {
            note(true)?;
        }
        // An edit of the user's is recorded first, and the files are written on the next round.
        while purpose == Purpose::Rollback
            && handle.read(|task| task.work.plan().is_some_and(|plan| !plan.shown.is_current))
        {
            runner.record(handle, |task| Ok(vec![Event::Loop(runner.sync_checklist(task)?)]))?;
        }
        Ok(skipped)
    }

    fn write(&self, patch: &Patch) -> Result<Vec<RelPath>> {
        let (event, skipped) = self.runner.write_patch(&self.handle.task().spec, patch);
        self.runner.record(self.handle, |_| Ok(vec![event.clone()])).and(skipped)
    }

    fn view(&self, plan: Plan) -> PatchView {
        let view = PatchView::new(self.handle.id, self.instruction.dry_run, &plan.changes);
        PatchView { left_alone: names(&plan.unstored), marked: names(&plan.marked), ..view }
    }
}

fn names(paths: &[RelPath]) -> Vec<String> {
    paths.iter().map(ToString::to_string).collect()
}

/// What the user should know of work that they are about to take.
pub fn doubts(runner: &Runner, task: &Task) -> Result<Vec<String>> {
    let mut doubts = Vec::new();
    match task.checks.status() {
        CheckStatus::Failed(check) => doubts.push(format!("This work failed its checks. {}", check.headline())),
        _ if task.state != State::Completed => {
            doubts.push(format!("This work is unfinished: the task is {}.", task.state))
        }
        CheckStatus::Next(_) => doubts.push("Its checks have not run on this work as it is now.".into()),
        CheckStatus::NoChecks | CheckStatus::Passed => {}
    }
    doubts.extend(stack::beneath(runner, task)?.deleted.map(|below| {
        format!("It was built and checked on the work of {below}, which has been deleted and is not included.")
    }));
    doubts.extend(task.whereabouts.left.iter().map(ToString::to_string));
    let marked = with_markers(runner, &task.ledger.since(0))?;
    doubts.extend((!marked.is_empty()).then(|| format!("These still have conflict markers: {}", marked.join(", "))));
    Ok(doubts)
}

/// The changed files that have gained our conflict markers.
pub fn with_markers(runner: &Runner, changes: &[Change]) -> Result<Vec<String>> {
    let is_marked = |node: &Option<Node>| {
        let digest = node.as_ref().and_then(Node::digest);
        digest.map_or(Ok(false), |digest| blocking(|| runner.objects.get(digest)).map(|bytes| has_markers(&bytes)))
    };
    let mut paths = Vec::new();
    for change in changes {
        paths.extend((is_marked(&change.after)? && !is_marked(&change.before)?).then(|| change.path.to_string()));
    }
    Ok(paths)
}
