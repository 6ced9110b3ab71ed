//! Actions on the task's folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use std::collections::HashMap;
use std::path::Path;

use bid_core::checks::alters_checks;
use bid_core::ledger::{Patch, Purpose};
use bid_core::snapshot::{Change, HardLinks, Node, OnLaterEdit, ProjectCopy, Workspace};
use bid_core::task::Event;
use bid_core::{Digest, IoContext, Result};

use super::{ActionResult, Driver};
use crate::{blocking, lock};

const OUTSIDE_NAMED: usize = 10;

impl Driver {
    pub(super) fn in_workdir<T>(&self, work: impl FnOnce(&Workspace) -> Result<T>) -> Result<T> {
        lock(&self.pin).get_or_insert_with(|| self.runner.collector.pin());
        self.runner.in_folder(&self.spec, self.spec.workdir(), work)
    }

    pub(super) fn snapshot(&self) -> Result<Digest> {
        self.in_workdir(|workspace| workspace.capture())
    }

    pub(super) fn prepare_folder(&self) -> Result<()> {
        let dir = &self.spec.dir;
        if !self.spec.managed || dir.exists() {
            return Ok(());
        }
        let mode = Permissions::from_mode(0o777 & !self.spec.settings.umask.0);
        blocking(|| fs::create_dir_all(dir).and_then(|()| fs::set_permissions(dir, mode))).at("create", dir)
    }

    pub(super) fn apply_patch(&self) -> ActionResult {
        let Some(patch) = self.handle.read(|task| task.ledger.pending.clone()) else { return Ok(Vec::new()) };
        if !patch.purpose.is_task_work() {
            return Ok(vec![self.runner.write_patch(&self.spec, &patch).0]);
        }
        let links = if patch.purpose == Purpose::Edit { HardLinks::Split } else { HardLinks::Keep };
        Ok(vec![Event::PatchApplied { skipped: self.in_workdir(|folder| folder.apply(&patch.changes, links))? }])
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
        Ok(vec![Event::CheckInputsInspected { changed, outside: self.changed_outside()? }])
    }

    /// The files that git would keep, and that were changed in the copy of a repository but not in the task's subfolder.
    fn changed_outside(&self) -> Result<Vec<String>> {
        let spec = &self.spec;
        let Some(mut copy) = spec.project_copy(&[]).filter(|_| spec.dir != spec.top()) else { return Ok(Vec::new()) };
        if spec.unpacked.is_some() {
            copy = ProjectCopy::without_original(spec.work_top());
        }
        let (folder, mut outside) = (spec.dir.strip_prefix(spec.top()).unwrap_or(&spec.dir), Vec::new());
        let is_history =
            |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".git ("));
        let beyond = blocking(|| copy.leftovers(&HashMap::new()));
        for path in beyond.iter().filter(|path| !path.starts_with(folder) && !is_history(path)) {
            let is_ignored =
                self.runner.in_folder(spec, spec.work_top(), |top| top.is_ignored(&path.as_path().into()))?;
            outside.extend((!is_ignored).then(|| path.display().to_string()));
            if outside.len() == OUTSIDE_NAMED {
                break;
            }
        }
        Ok(outside)
    }
}
