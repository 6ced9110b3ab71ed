//! An isolated task's copy: making it, carrying earlier work into it, and leading the task's programs there.

use std::path::Path;

use bid_adapters::git::Git;
use bid_core::api::Wait;
use bid_core::config::Variables;
use bid_core::git::Repository;
use bid_core::ledger::{Patch, Purpose};
use bid_core::outcome::{Outcome, Reason};
use bid_core::snapshot::{Change, HardLinks, OnLaterEdit, ProjectCopy};
use bid_core::spec::{Origin, Spec};
use bid_core::task::{Event, Task};
use bid_core::{IoContext, Result};

use super::{ActionResult, Driver, Halt};
use crate::blocking;
use crate::commands::stack::{self, Stack};

impl Driver {
    /// A task that starts over does so on the project as it is now, unless its copy holds work.
    pub(super) fn needs_copy(&self) -> bool {
        if self.spec.copy.is_none() || self.handle.read(|task| task.is_away()) {
            return false;
        }
        let task = self.handle.task();
        let is_spent =
            || task.has_stale_copy() && task.ledger.unapplied().is_empty() && self.runner.leftovers(&task).is_empty();
        task.copied.is_none() || !self.spec.workdir().exists() || is_spent()
    }

    pub(super) fn make_copy(&self) -> ActionResult {
        // A Runner may have died between making this iteration and telling the one before.
        let earlier = self.spec.previous.as_ref().map(|previous| self.runner.tasks.load_if_readable(previous.id));
        if let Some(earlier) = earlier.transpose()?.flatten() {
            self.runner.record(&earlier, |task| Ok(task.continue_in(self.handle.id)))?;
        }
        if let Some(previous) = self.spec.previous.as_ref().filter(|previous| previous.keeps_copy)
            && self.handle.read(|task| task.copied.is_none())
            && self.spec.workdir().exists()
        {
            return Ok(vec![Event::Copied { origin: previous.origin.clone(), is_adopted: true }]);
        }
        self.handle.set_waiting(Some(Wait::Copy));
        let origin = blocking(|| self.copy_project());
        self.handle.set_waiting(None);
        if self.handle.read(|task| task.closing) {
            return Ok(Vec::new());
        }
        Ok(vec![Event::Copied { origin: origin?, is_adopted: false }])
    }

    /// Copies the project with the work of the isolated task that this one follows, if the project lacks that.
    fn copy_project(&self) -> Result<Origin, Halt> {
        let spec = &self.spec;
        let mut stack = Stack::default();
        if let Some(after) = spec.after.map(|after| self.runner.tasks.load_if_readable(after)).transpose()?.flatten() {
            stack = stack::down_from(&self.runner, self.runner.winner_or(after)?.id)?;
        }
        if stack.tasks.last().is_some_and(|below| below.read(|task| task.spec.dir != spec.dir)) {
            stack = Stack::default();
        }
        let below = stack.tasks.last().map(|below| below.task());
        let stacked_on = below.as_ref().map(|below| below.id);
        // Its own copy is the better start: that has the packages that it installed too.
        let has_copy =
            |it: &Task| it.continued_by.is_none() && self.runner.has_files_of(it) && it.spec.workdir().exists();
        if let Some(below) = below.filter(|it| has_copy(it) && !spec.checks_out_base) {
            self.copy_from(below.spec.work_top())?;
            return Ok(Origin { base: below.origin.base.clone(), stacked_on });
        }
        let copy = self.copy_from(spec.top())?;
        if let Some(base) = spec.base.as_ref().filter(|_| spec.checks_out_base) {
            Git { folder: spec.work_top().into(), env: spec.own_variables() }.check_out(base)?;
            copy.stamp_again()?;
        }
        spec.workdir().metadata().at("find", &spec.dir)?;
        if let Some(below) = stacked_on {
            let plan = self.in_workdir(|workspace| workspace.plan(&stack.changes, OnLaterEdit::Merge))?;
            if !plan.conflicts.is_empty() {
                let summary = format!("It was to build on {below}, whose work does not merge with the project.");
                return Err(Outcome::failed(Reason::DependencyNotCompleted, summary).into());
            }
            self.in_workdir(|workspace| workspace.apply(&plan.changes, HardLinks::Split))?;
        }
        Ok(Origin { base: Repository::at(spec.work_top()).and_then(|repository| repository.head()), stacked_on })
    }

    fn copy_from<'a>(&'a self, original: &'a Path) -> Result<ProjectCopy<'a>> {
        let copy = ProjectCopy { original, copy: self.spec.work_top(), private: &[] };
        let private = &self.runner.private_paths(&self.spec);
        ProjectCopy { private, ..copy }.make(|| self.handle.read(|task| task.closing))?;
        Ok(copy)
    }

    /// Merges an earlier iteration's work into the copy. Where markers cannot show a conflict, that work's version stands.
    pub(super) fn carry(&self, mut carried: Vec<Change>) -> ActionResult {
        let mut plan = self.in_workdir(|workspace| workspace.plan(&carried, OnLaterEdit::Mark))?;
        carried.retain(|change| plan.conflicts.contains(&change.path));
        plan.changes.extend(self.in_workdir(|workspace| workspace.plan(&carried, OnLaterEdit::Overwrite))?.changes);
        plan.changes.sort_by(|a, b| a.path.cmp(&b.path));
        plan.changes.dedup();
        let conflicts =
            plan.marked.iter().chain(&plan.conflicts).chain(&plan.unstored).map(ToString::to_string).collect();
        Ok(vec![
            Event::Carried { conflicts },
            Event::PatchClaimed(Patch { purpose: Purpose::Edit, changes: plan.changes }),
        ])
    }
}

/// Puts the copy ahead of the original, for editable installs in environments that lie outside the project.
pub fn import_from_copy(spec: &Spec, env: &mut Variables) {
    let (Some(copy), Some(path)) = (spec.project_copy(&[]), spec.env.get("PATH")) else { return };
    let imports = blocking(|| copy.editable_imports(path));
    if !imports.is_empty() {
        let imports = imports.iter().map(|folder| folder.to_string_lossy());
        let all = Vec::from_iter(env.get("PYTHONPATH").map(Into::into).into_iter().chain(imports));
        env.set("PYTHONPATH", all.join(":"));
    }
}
