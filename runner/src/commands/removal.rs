//! Removing what BID keeps about finished tasks. Deliverables are never touched.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use bid_core::api::{Instruction, Removal};
use bid_core::snapshot::ProjectCopy;
use bid_core::task::Task;
use bid_core::{Code, Error, Result, TaskCode, TaskId, TaskRef, remove_tree, text};

use super::wrong_state;
use crate::{Runner, blocking};

impl Runner {
    /// Work in a private copy that `apply` does not carry: ignored files and commits.
    pub(crate) fn leftovers(&self, task: &Task) -> Vec<PathBuf> {
        let Some(copy) = &task.spec.copy else { return Vec::new() };
        let tracked =
            task.ledger.all().iter().chain(&task.ledger.reverted).map(|change| change.path.as_path().to_owned());
        let copy = ProjectCopy { project: &task.spec.dir, copy, private: &[] };
        // The folder is made just before the copy starts, and copies keep their older times.
        let made = copy.copy.parent().and_then(|folder| folder.metadata().and_then(|folder| folder.modified()).ok());
        made.map(|made| blocking(|| copy.leftovers(made, &tracked.collect()))).unwrap_or_default()
    }

    fn require_delivered(&self, task: &Task) -> Result<()> {
        let discard = "or give --discard-unapplied to throw it away.";
        let (what, hint) = match (&task.spec.copy, self.leftovers(task)) {
            _ if task.has_unapplied_work() => (String::new(), format!("Run `bidctl task apply` first, {discard}")),
            (Some(copy), left) if !left.is_empty() => {
                let paths: Vec<_> = left.iter().map(|path| path.to_string_lossy()).collect();
                (
                    format!(": {}", text::one_line(&paths.join(", "), 300)),
                    format!("Take it from {}, {discard}", copy.display()),
                )
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::WrongState, format!("{} has work that is not in the project yet{what}", task.id), hint))
    }
}

/// Deletes a whole chain's records. Its entries stay, without their content, so its code is never reused.
pub fn delete(runner: &Runner, code: TaskCode, instruction: &Instruction) -> Result<Removal> {
    let remove = || {
        let head = runner.journal.resolve(TaskRef { code, iteration: None })?;
        let chain: Vec<_> = (1..=head.iteration).map(|iteration| TaskId { code, iteration }).collect();
        let handles = chain.iter().map(|id| runner.task(*id)).collect::<Result<Vec<_>>>()?;
        for handle in &handles {
            handle.read(|task| match task {
                _ if !task.state.is_final() || task.ledger.pending.is_some() => {
                    Err(wrong_state(task, "delete", "Close it first."))
                }
                _ if instruction.discard_unapplied => Ok(()),
                _ => runner.require_delivered(task),
            })?;
        }
        if !instruction.dry_run {
            // The files go first: a crash in between leaves a task that can be deleted again.
            chain.iter().try_for_each(|id| remove_diagnostics(runner, *id))?;
            runner.remove_records(code)?;
            runner.journal.delete(&chain)?;
            handles.iter().for_each(|handle| handle.retire());
            runner.note_change();
            runner.collection_due.store(true, Ordering::Relaxed);
        }
        Ok::<_, Error>(chain)
    };
    let tasks = blocking(|| runner.admission.alone(remove))?;
    runner.collect_if_due();
    Ok(Removal { tasks, dry_run: instruction.dry_run })
}

/// Drops finished tasks' run logs, and the private copies whose work has been applied.
pub fn clean(runner: &Runner, dry_run: bool) -> Result<Removal> {
    let mut tasks = Vec::new();
    if !dry_run {
        blocking(|| remove_tree(&runner.home.searches()))?;
    }
    for id in blocking(|| runner.journal.list(None, None, u32::MAX))? {
        if !runner.home.runs(id).exists() && !runner.home.copies().join(id.to_string()).exists() {
            continue;
        }
        // Under the task's lock, so that it cannot be retried while its folders go.
        let cleaned = blocking(|| {
            runner.task(id)?.read(|task| match task.state.is_final() && runner.require_delivered(task).is_ok() {
                true if !dry_run => remove_diagnostics(runner, id).map(|()| true),
                finished => Ok(finished),
            })
        })?;
        tasks.extend(cleaned.then_some(id));
    }
    Ok(Removal { tasks, dry_run })
}

fn remove_diagnostics(runner: &Runner, id: TaskId) -> Result<()> {
    remove_tree(&runner.home.runs(id))?;
    remove_tree(&runner.home.copies().join(id.to_string()))
}
