//! A task's comings and goings: settling it on this Runner, packing its copy, and handing it to the queue.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use bid_core::api::Wait;
use bid_core::journal::Epoch;
use bid_core::outcome::{Outcome, Reason};
use bid_core::snapshot::{Change, HardLinks, OnLaterEdit, ProjectCopy, Reach, Workspace, compare};
use bid_core::spec::{Packed, Spec};
use bid_core::task::{Action, Event, LeftBehind, Placed, Task, decide};
use bid_core::{Code, Digest, IoContext, Result, create_private_dir};
use jiff::Timestamp;

use super::{ActionResult, Driver, Halt};
use crate::cluster::Cluster;
use crate::cluster::offer::Machine;
use crate::supervisor::Lease;
use crate::tasks::Handle;
use crate::{Runner, blocking, lock};

const PAUSE: Duration = Duration::from_millis(250);
const LEFT_NAMED: usize = 100;

impl Driver {
    /// Makes a task from another Runner this one's: its files, its executors and its secrets.
    pub(super) async fn arrive(&mut self) -> Result<(), Halt> {
        let (Some(cluster), task) = (self.runner.cluster.clone(), self.handle.task()) else { return Ok(()) };
        if !task.is_settled_on(&cluster.name) {
            Lease::end_all_but_steps(&self.runner.home.runs(task.id)).await?;
            lock(&self.pin).get_or_insert_with(|| self.runner.collector.pin());
            let placed = blocking(|| place(&self.runner, &cluster, &task)).map_err(|error| match error.code {
                Code::InvalidConfig | Code::UnknownExecutor | Code::InvalidSetting | Code::GrantExceeded => {
                    let summary = format!("The Runner {} cannot run it: {}.", cluster.name, error.message);
                    Outcome::needs_recovery(Reason::ExecutorUnavailable, summary, error.hint).into()
                }
                _ => Halt::from(error),
            })?;
            self.record_with_retry(|task, now| {
                Ok(if task.is_settled_on(&cluster.name) { Vec::new() } else { task.arrival(placed.clone(), now) })
            })
            .await?;
            self.spec = self.handle.read(|task| task.spec.clone());
        }
        if self.handle.read(|task| task.is_away() && !task.state.is_final())
            && let Ok(machine) = blocking(|| Machine::of_runner(&self.runner.home))
        {
            self.runner.tasks.keep_secrets(self.handle.id, &self.spec, &machine.env);
        }
        Ok(())
    }

    pub(super) fn pack(&self) -> ActionResult {
        lock(&self.pin).get_or_insert_with(|| self.runner.collector.pin());
        self.prepare_folder()?;
        let top = self.runner.in_folder(&self.spec, self.spec.work_top(), |top| top.capture())?;
        Ok(vec![Event::Packed(Packed { top, workdir: self.snapshot()? })])
    }

    /// Names what its folder here holds beyond `snapshot` and what it was unpacked from, if that has changed.
    pub(super) fn left_behind(&self, snapshot: Digest) -> Result<Option<Event>> {
        let (task, spec) = (self.handle.task(), &self.spec);
        let (Some(runner), true) = (task.runner(), task.is_away() && !spec.is_in_place()) else { return Ok(None) };
        let copy = ProjectCopy::without_original(spec.work_top());
        let mut paths = blocking(|| copy.unrecorded(&self.runner.objects, spec.workdir(), snapshot))?;
        paths.truncate(LEFT_NAMED);
        let earlier = task.whereabouts.left.iter().find(|left| left.runner == runner);
        let is_news = earlier.map_or(&[][..], |left| &left.paths) != paths;
        Ok(is_news
            .then(|| Event::LeftBehind(LeftBehind { runner: runner.into(), folder: spec.workdir().into(), paths })))
    }

    /// Whether it has never had a turn, and so may as well wait for whichever Runner is free first.
    pub(super) fn may_queue_for_any_runner(&self) -> bool {
        self.epoch == Epoch::default() && self.handle.read(|task| task.can_leave() && task.snapshots.is_empty())
    }

    /// Waits until no task of another Runner works in its folder, and keeps them out.
    pub(super) async fn hold_folder(&self) -> Result<(), Halt> {
        let (Some(cluster), true) = (&self.runner.cluster, self.spec.is_in_place()) else { return Ok(()) };
        let (id, is_shared) = (self.handle.id, self.runner.shares_folder(&self.spec)?);
        while let Some(holder) = blocking(|| cluster.store.hold_folder(id, self.epoch, &self.spec.dir, is_shared))? {
            self.handle.set_waiting(Some(Wait::Queue { behind: Some(holder) }));
            while blocking(|| cluster.store.folder_holder(&self.spec.dir, is_shared))? == Some(holder) {
                tokio::time::sleep(PAUSE).await;
            }
        }
        Ok(())
    }
}

/// Prepares this machine for the task, and gives the entry that says so.
pub(super) fn place(runner: &Runner, cluster: &Cluster, task: &Task) -> Result<Placed> {
    let lease = cluster.lease.as_secs() as u16;
    let mut placed = Placed { runner: cluster.name.clone(), lease, surroundings: None, snapshot: None };
    if task.spec.runner.as_ref() != Some(&cluster.name) {
        if task.closing || task.state.is_final() {
            return Ok(placed);
        }
        placed.surroundings = Some(Machine::of_runner(&runner.home)?.surroundings(runner, task.id, &task.spec)?);
        task.spec_after(&placed).require_granted()?;
    }
    let spec = task.spec_after(&placed);
    let has_work = task.ledger.mark() > 0 || task.holds_folder() || task.whereabouts.packed.is_some();
    let has_files = spec.copy.is_some() || spec.managed && has_work;
    if has_files {
        unpack(runner, task, &spec)?;
    }
    if (has_files || task.holds_folder()) && !task.snapshots.is_empty() {
        placed.snapshot = Some(runner.in_folder(&spec, spec.workdir(), |folder| folder.capture())?);
    }
    Ok(placed)
}

/// Brings the task's folder to what its entries say that it holds.
fn unpack(runner: &Runner, task: &Task, spec: &Spec) -> Result<()> {
    let top = spec.work_top();
    top.parent().map_or(Ok(()), create_private_dir)?;
    fs::create_dir_all(spec.workdir()).at("create", top)?;
    let write = |folder: &Workspace, changes: &[Change]| {
        runner.objects.fetch(changes.iter().flat_map(Change::digests))?;
        folder.apply(&folder.plan(changes, OnLaterEdit::Overwrite)?.changes, HardLinks::Split).map(drop)
    };
    let is_new = spec.unpacked.is_some() && !ProjectCopy::without_original(top).is_stamped();
    // A managed folder at home is the user's to add to, so it is not put back as it was.
    if let Some(Packed { top: packed, workdir }) = if spec.managed { spec.unpacked } else { task.whereabouts.packed } {
        runner.objects.fetch(Reach::default().beyond(&runner.objects, &[], &[packed, workdir])?.objects)?;
        let changes = |now: Digest| compare(&runner.objects, now, packed);
        runner.in_folder(spec, top, |top| write(top, &changes(top.capture()?)?))?;
    }
    if is_new && !spec.managed {
        ProjectCopy::without_original(top).stamp_again()?;
    }
    // Work that it carries from an earlier iteration is merged in by a step of its own.
    let mut own = if task.ledger.carried.is_empty() { task.ledger.since(0) } else { Vec::new() };
    // What it made here and removed elsewhere is no change overall, and must still go.
    let last_changes = BTreeMap::from_iter(task.ledger.all().iter().map(|change| (&change.path, change)));
    let is_gone = |change: &&Change| change.after.is_none() && own.iter().all(|it| it.path != change.path);
    let gone = Vec::from_iter(last_changes.into_values().filter(|_| spec.managed).filter(is_gone).cloned());
    own.extend(gone);
    own.sort_by(|a, b| a.path.cmp(&b.path));
    runner.in_folder(spec, spec.workdir(), |folder| write(folder, &own))
}

/// Whether the task is at home, and may not run there.
pub(super) fn must_leave(task: &Task) -> bool {
    !task.is_away() && task.spec.mobility.as_ref().is_some_and(|mobility| !mobility.suits_home)
}

/// Hands the task to the queue as soon as it must leave, or this Runner is draining, and it can. It never returns.
pub(super) async fn hand_over_when_due(runner: &Runner, handle: &Handle, epoch: Epoch) {
    let (Some(cluster), Some(mobility)) = (&runner.cluster, handle.read(|task| task.spec.mobility.clone())) else {
        return std::future::pending().await;
    };
    let (mut changes, mut draining) = (handle.changes(), cluster.is_draining.subscribe());
    loop {
        changes.mark_unchanged();
        let is_unwanted = *draining.borrow_and_update() && mobility.on.as_ref() != Some(&cluster.name);
        let task = handle.task();
        if task.can_leave()
            && !task.spec.held
            && (is_unwanted || must_leave(&task) && task.is_settled_on(&cluster.name))
        {
            let wants_slot =
                task.snapshots.is_empty() || matches!(decide(&task, Timestamp::now()), Action::Start { .. });
            if hand_over(runner, handle, epoch, wants_slot).is_err() {
                tokio::time::sleep(PAUSE).await;
                continue;
            }
        }
        drop(task);
        tokio::select! {
            _ = changes.changed() => {}
            _ = draining.changed() => {}
        }
    }
}

pub(super) fn hand_over(runner: &Runner, handle: &Handle, epoch: Epoch, wants_slot: bool) -> Result<()> {
    let Some(cluster) = &runner.cluster else { return Ok(()) };
    blocking(|| cluster.store.release(handle.id, epoch, wants_slot))?;
    handle.set_holder(blocking(|| runner.journal.holder(handle.id))?);
    cluster.intake.due.notify_one();
    Ok(())
}
