//! Actions on the task's folder.

use std::fs;

use bid_core::checks::alters_checks;
use bid_core::ledger::{Patch, Purpose};
use bid_core::snapshot::{Change, Node, OnLaterEdit, ProjectCopy, Workspace};
use bid_core::task::Event;
use bid_core::{Digest, IoContext, Result, remove_tree};

use super::{ActionResult, Driver};
use crate::{blocking, lock};

impl Driver {
    pub(super) fn in_workdir<T>(&self, work: impl FnOnce(&Workspace) -> Result<T>) -> Result<T> {
        lock(&self.pin).get_or_insert_with(|| self.runner.collector.pin());
        self.runner.in_folder(&self.spec, self.spec.workdir(), work)
    }

    pub(super) fn snapshot(&self) -> Result<Digest> {
        self.in_workdir(|workspace| workspace.capture())
    }

    pub(super) fn prepare_folder(&self, first_start: bool) -> Result<()> {
        let dir = &self.spec.dir;
        if self.spec.managed {
            fs::create_dir_all(dir).at("create", dir)?;
        }
        let Some(copy) = &self.spec.copy else { return Ok(()) };
        // A task that starts over does so on the project as it is now, unless its copy holds work.
        let is_spent = self
            .handle
            .read(|task| task.starts_over && !task.has_unapplied_work() && self.runner.leftovers(task).is_empty());
        if first_start || is_spent || !copy.exists() {
            // What is here before the first start is half a copy, left by a crash.
            blocking(|| remove_tree(copy))?;
            blocking(|| ProjectCopy { project: dir, copy, private: &self.runner.private_paths(&self.spec) }.make())?;
        }
        Ok(())
    }

    pub(super) fn apply_patch(&self) -> ActionResult {
        let Some(patch) = self.handle.read(|task| task.ledger.pending.clone()) else { return Ok(Vec::new()) };
        let root = if patch.purpose.is_task_work() { self.spec.workdir() } else { &self.spec.dir };
        Ok(vec![Event::PatchApplied {
            skipped: self.runner.in_folder(&self.spec, root, |folder| folder.apply(&patch.changes))?,
        }])
    }

    pub(super) fn revert(&self, changes: &[Change]) -> ActionResult {
        let plan = self.in_workdir(|workspace| workspace.plan(changes, OnLaterEdit::Leave))?;
        Ok(vec![Event::PatchClaimed(Patch { purpose: Purpose::Rework, changes: plan.changes })])
    }

    pub(super) fn inspect_check_inputs(&self, changes: &[Change]) -> ActionResult {
        let text = |node: &Option<Node>| -> Result<Option<String>> {
            let bytes =
                node.as_ref().and_then(Node::digest).map(|digest| self.runner.objects.get(digest)).transpose()?;
            Ok(node.as_ref().map(|_| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()))
        };
        let mut changed = Vec::new();
        for change in changes.iter().filter(|change| !change.only_folders()) {
            let path = change.path.to_string();
            let alters = blocking(|| -> Result<bool> {
                Ok(alters_checks(
                    &self.spec.checks,
                    &path,
                    text(&change.before)?.as_deref(),
                    text(&change.after)?.as_deref(),
                ))
            });
            changed.extend(alters?.then_some(path));
        }
        changed.dedup();
        Ok(vec![Event::CheckInputsInspected { changed }])
    }
}
