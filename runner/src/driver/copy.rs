//! An isolated task's copy: making it, and leading the task's programs into it.

use bid_core::IoContext;
use bid_core::api::Wait;
use bid_core::config::Variables;
use bid_core::task::Event;

use super::{ActionResult, Driver};
use crate::blocking;

impl Driver {
    /// A task that starts over does so on the project as it is now, unless its copy holds work.
    pub(super) fn needs_copy(&self) -> bool {
        if self.spec.copy.is_none() {
            return false;
        }
        let task = self.handle.task();
        let is_spent =
            || task.has_stale_copy() && !task.has_unapplied_work() && self.runner.leftovers(&task).is_empty();
        task.copied.is_none() || !self.spec.workdir().exists() || is_spent()
    }

    pub(super) fn make_copy(&self) -> ActionResult {
        let private = blocking(|| self.runner.private_paths(&self.spec));
        let Some(copy) = self.spec.project_copy(&private) else { return Ok(Vec::new()) };
        let is_closing = || self.handle.read(|task| task.closing);
        self.handle.set_waiting(Some(Wait::Copy));
        let made = blocking(|| copy.make(is_closing));
        self.handle.set_waiting(None);
        if is_closing() {
            return Ok(Vec::new());
        }
        made?;
        // The task's own folder is missing from it if that has gone from the repository.
        blocking(|| self.spec.workdir().metadata()).at("copy", &self.spec.dir)?;
        Ok(vec![Event::Copied])
    }

    /// Puts the copy ahead of the original, for editable installs in environments that lie outside the project.
    pub(super) fn import_from_copy(&self, env: &mut Variables) {
        let (Some(copy), Some(path)) = (self.spec.project_copy(&[]), self.spec.env.get("PATH")) else { return };
        let imports = blocking(|| copy.editable_imports(path));
        if !imports.is_empty() {
            let imports = imports.iter().map(|folder| folder.to_string_lossy());
            let all = Vec::from_iter(env.get("PYTHONPATH").map(Into::into).into_iter().chain(imports));
            env.set("PYTHONPATH", all.join(":"));
        }
    }
}
