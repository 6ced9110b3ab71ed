//! Keeping `docs/task.md` and `docs/todo.md` of an `init` project in step with its task.

use bid_core::snapshot::HardLinks;
use bid_core::task::Task;
use bid_core::team::LoopEvent;
use bid_core::team::checklist::{self, PLAN_FILE, REQUEST_FILE};
use bid_core::{Error, Result};

use crate::Runner;

impl Runner {
    /// The user's edit to the plan, if there is one that has not been taken up.
    pub(crate) fn checklist_edit(&self, task: &Task) -> Result<Option<LoopEvent>> {
        let Some(task) = task.planned().filter(|task| checklist::is_ours(task, PLAN_FILE)) else { return Ok(None) };
        let opened = self.in_folder(task.spec, &task.spec.dir, |project| Ok(project.open(PLAN_FILE)))?;
        Ok(opened.ok().and_then(|(_, text)| checklist::edit(&task, &text?)))
    }

    /// Takes up an edit if there is one, and otherwise writes the files. Doing either twice is harmless.
    pub(crate) fn sync_checklist(&self, task: &Task) -> Result<LoopEvent> {
        if let Some(edit) = self.checklist_edit(task)? {
            return Ok(edit);
        }
        let task = &task.planned().ok_or_else(|| Error::internal("a task with no plan has no checklist"))?;
        let (text, shown, mut own) = (checklist::plan(task), &task.state.shown, Vec::new());
        for (name, content) in [(REQUEST_FILE, checklist::request(task)), (PLAN_FILE, text.clone())] {
            let may_replace = |current: &String| checklist::is_signed(current) || shown.text.as_ref() == Some(current);
            self.in_folder(task.spec, &task.spec.dir, |project| {
                match project.open(name) {
                    Ok((path, current)) if current.as_ref().is_none_or(may_replace) => {
                        let plan =
                            project.plan_write(&path, current.as_ref().map(String::as_bytes), content.into_bytes())?;
                        project.apply(&plan.changes, HardLinks::Split)?;
                    }
                    _ => own.push(name.to_owned()),
                }
                Ok(())
            })?;
        }
        Ok(LoopEvent::ChecklistShown { text, own })
    }
}
