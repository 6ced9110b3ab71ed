//! Every change that a task made to files, in order. Diff, rework, undo and apply all read this.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::snapshot::{Change, Node, RelPath, net, summarize};
use crate::spec::Spec;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Edit,
    Rework,
    Undo,
    Redo,
    Restore,
    Apply,
    Rollback,
}

impl Purpose {
    /// True for what the task does where it works; false for what the user asks of it afterwards.
    pub fn is_task_work(self) -> bool {
        matches!(self, Self::Edit | Self::Rework)
    }
}

/// Changes that we write ourselves.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Patch {
    pub purpose: Purpose,
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    changes: Vec<Change>,
    /// An earlier iteration's work, until it is in this one's copy.
    pub carried: Vec<Change>,
    /// Claimed, and perhaps partly written.
    pub pending: Option<Patch>,
    /// Why the pending patch could be neither finished nor taken back. It then waits for the user.
    pub failure: Option<String>,
    /// Where the changes start that must be taken back before anything else happens.
    pub revert_from: Option<usize>,
    /// Changes to protected paths, which are taken back next.
    pub trespass: Vec<Change>,
    /// Those that could not be.
    pub unrestored: Vec<String>,
    /// What reworks, undos and restores overwrote.
    pub reverted: Vec<Change>,
    /// The undo in force.
    pub undone: Option<Vec<Change>>,
    /// What `apply` wrote to the project.
    pub applied: Vec<Change>,
    applied_up_to: usize,
    /// The task whose apply carried this one's work along, and how much had been applied before that.
    delivery: Option<(TaskId, usize)>,
    /// The paths that the task's executors changed, as against its checks.
    worked_on: BTreeSet<RelPath>,
}

impl Ledger {
    /// The present position, to measure later changes from.
    pub fn mark(&self) -> usize {
        self.changes.len()
    }

    pub fn all(&self) -> &[Change] {
        &self.changes
    }

    pub fn since(&self, mark: usize) -> Vec<Change> {
        let carried = if mark == 0 { &self.carried[..] } else { &[] };
        net(carried.iter().chain(self.changes.iter().skip(mark)))
    }

    /// Whether the folder holds any change by the task's executors.
    pub fn has_work(&self) -> bool {
        self.since(0).iter().any(|change| self.worked_on.contains(&change.path))
    }

    pub(crate) fn note_work(&mut self, changes: &[Change]) {
        self.worked_on.extend(changes.iter().map(|change| change.path.clone()));
    }

    pub fn unapplied(&self) -> Vec<Change> {
        self.since(self.applied_up_to)
    }

    /// What the project lacks of the work: what was never applied, or all of it after an undo.
    pub fn not_in_project(&self) -> Vec<Change> {
        if self.undone.is_some() { self.since(0) } else { self.unapplied() }
    }

    pub fn delivered_by(&self) -> Option<TaskId> {
        self.delivery.map(|(task, _)| task)
    }

    pub(crate) fn note_delivery(&mut self, by: TaskId, stands: bool) {
        if stands {
            self.delivery = Some((by, self.applied_up_to));
            self.applied_up_to = self.mark();
        } else if let Some((_, before)) = self.delivery {
            self.applied_up_to = before;
        }
    }

    /// Takes over a copy that holds the carried work already.
    pub(crate) fn adopt_carried(&mut self) {
        self.changes.append(&mut self.carried);
    }

    /// A flow and a task of its own can both have seen the same change.
    pub fn unseen(&self, mut changes: Vec<Change>) -> Vec<Change> {
        let latest: HashMap<_, _> = self.changes.iter().map(|change| (&change.path, change)).collect();
        changes.retain(|change| latest.get(&change.path) != Some(&change));
        changes
    }

    pub(crate) fn add(&mut self, changes: Vec<Change>, forbidden: bool) {
        if forbidden && !changes.is_empty() {
            self.revert_from = Some(self.mark());
        }
        self.changes.extend(changes);
    }

    /// Marks a run's changes to protected paths for taking back, and lists those files.
    pub(crate) fn note_protected(&mut self, changes: &[Change], spec: &Spec) -> Vec<String> {
        if spec.protect.is_empty() {
            return Vec::new();
        }
        let protected = spec.protected();
        let is_covered = |change: &&Change| {
            let is_folder =
                [&change.before, &change.after].iter().any(|node| matches!(node, Some(Node::Folder { .. })));
            protected.covers(&change.path.to_string()) || is_folder && protected.covers_folder(&change.path.to_string())
        };
        self.trespass = changes.iter().filter(is_covered).cloned().collect();
        summarize(&self.trespass).into_iter().map(|file| file.path).collect()
    }

    pub(crate) fn is_restoring_protected(&self) -> bool {
        !self.trespass.is_empty() && self.revert_from.is_none()
    }

    /// The undo, apply or the like that has been claimed and is not complete.
    pub fn unfinished(&self) -> Option<Purpose> {
        self.pending.as_ref().map(|patch| patch.purpose).filter(|purpose| !purpose.is_task_work())
    }

    pub(crate) fn take_pending(&mut self) -> Option<Patch> {
        self.failure = None;
        self.pending.take()
    }

    pub(crate) fn settle(&mut self, skipped: &[RelPath]) -> Option<Patch> {
        let mut patch = self.take_pending()?;
        patch.changes.retain(|change| !skipped.contains(&change.path));
        let changes = patch.changes.iter().cloned();
        if matches!(patch.purpose, Purpose::Rework | Purpose::Undo | Purpose::Restore | Purpose::Rollback) {
            self.reverted.extend(changes.clone());
        }
        match patch.purpose {
            Purpose::Edit => self.changes.extend(changes),
            Purpose::Rework | Purpose::Rollback => {
                self.changes.extend(changes);
                self.revert_from = None;
                let is_left = |old: &Change| !old.only_folders() && patch.changes.iter().all(|it| it.path != old.path);
                self.unrestored.extend(self.trespass.drain(..).filter(is_left).map(|change| change.path.to_string()));
            }
            Purpose::Undo => self.undone = Some(changes.collect()),
            Purpose::Redo => self.undone = None,
            Purpose::Restore => {}
            Purpose::Apply => {
                self.applied.extend(changes);
                self.delivery = None;
                self.applied_up_to = self.mark();
            }
        }
        Some(patch)
    }

    /// Work that was undone no longer counts once the task starts over.
    pub(crate) fn restart(&mut self) {
        *self = Self { reverted: std::mem::take(&mut self.reverted), ..Self::default() };
    }
}
