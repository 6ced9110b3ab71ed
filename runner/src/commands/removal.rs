//! Removing what BID keeps about finished tasks. Deliverables are never touched.

use std::path::Path;
use std::sync::atomic::Ordering;

use bid_core::api::{Instruction, Removal};
use bid_core::{Code, Error, IoContext, Result, TaskCode, TaskId, TaskRef};

use super::wrong_state;
use crate::{Runner, blocking, lock};

/// Deletes a whole chain's records. Its entries stay, without their content, so its code is never reused.
pub fn delete(runner: &Runner, code: TaskCode, instruction: &Instruction) -> Result<Removal> {
    let tasks = blocking(|| {
        let _admission = lock(&runner.admission);
        let head = runner.journal.resolve(TaskRef { code, iteration: None })?;
        let chain: Vec<_> = (1..=head.iteration).map(|iteration| TaskId { code, iteration }).collect();
        let handles = chain.iter().map(|id| runner.task(*id)).collect::<Result<Vec<_>>>()?;
        for handle in &handles {
            handle.read(|task| match task {
                _ if !task.state.is_final() || task.ledger.pending.is_some() => {
                    Err(wrong_state(task, "delete", "Close it first."))
                }
                _ if task.has_unapplied_work() && !instruction.discard_unapplied => Err(Error::new(
                    Code::WrongState,
                    format!("{} has work that is not in the project yet", task.id),
                    "Run `bidctl task apply` first, or give --discard-unapplied to throw it away.",
                )),
                _ => Ok(()),
            })?;
        }
        if !instruction.dry_run {
            // The files go first: a crash in between leaves a task that can be deleted again.
            chain.iter().try_for_each(|id| remove_diagnostics(runner, *id))?;
            runner.remove_records(code)?;
            runner.journal.delete(&chain)?;
            handles.iter().for_each(|handle| handle.retire());
            runner.collection_due.store(true, Ordering::Relaxed);
        }
        Ok(chain)
    })?;
    runner.collect_if_due();
    Ok(Removal { tasks, dry_run: instruction.dry_run })
}

/// Drops finished tasks' run logs, and the private copies whose work has been applied.
pub fn clean(runner: &Runner, dry_run: bool) -> Result<Removal> {
    let mut tasks = Vec::new();
    for id in blocking(|| runner.journal.list(None, None, u32::MAX))? {
        if !runner.home.runs(id).exists() && !runner.home.copies().join(id.to_string()).exists() {
            continue;
        }
        // Under the task's lock, so that it cannot be retried while its folders go.
        let cleaned = blocking(|| {
            runner.task(id)?.read(|task| match task.state.is_final() && !task.has_unapplied_work() {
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

pub fn remove_tree(folder: &Path) -> Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.at("remove", folder),
    }
}
