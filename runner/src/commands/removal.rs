//! Removing what BID keeps about finished tasks. Deliverables are never touched.

use std::path::{Path, PathBuf};

use bid_core::api::{Instruction, Removal};
use bid_core::snapshot::{self, Node};
use bid_core::task::Task;
use bid_core::{Code, Error, Result, TaskCode, TaskId, TaskRef, remove_tree, text};

use crate::supervisor::Lease;
use crate::tasks::Writer;
use crate::{Runner, blocking};

impl Runner {
    /// Work in a private copy that `apply` does not carry, by its paths from the task's folder.
    pub(crate) fn leftovers(&self, task: &Task) -> Vec<PathBuf> {
        let Some(copy) =
            task.spec.project_copy(&[]).filter(|_| self.has_files_of(task) && !self.has_passed_on_copy(task))
        else {
            return Vec::new();
        };
        let folder = task.spec.dir.strip_prefix(task.spec.top()).unwrap_or(Path::new(""));
        // Without the snapshot, which may have been collected, more is compared with the project.
        let base = task.snapshots.first().and_then(|base| blocking(|| snapshot::files(&self.objects, *base)).ok());
        let base = base.into_iter().flatten().map(|(path, digest)| (path, Node::File { digest, mode: 0 }));
        let undone =
            task.ledger.reverted.iter().filter_map(|change| Some((change.path.clone(), change.before.clone()?)));
        let changed = task.ledger.all().iter().filter_map(|change| Some((change.path.clone(), change.after.clone()?)));
        let recorded =
            base.chain(undone).chain(changed).map(|(path, node)| (folder.join(path.as_path()), node)).collect();
        blocking(|| copy.leftovers_from(folder, &recorded))
    }

    /// Whether the next iteration works in the same place.
    fn has_passed_on_copy(&self, task: &Task) -> bool {
        self.find(task.id.next().into()).is_ok_and(|next| next.read(|next| next.spec.copy == task.spec.copy))
    }

    fn require_delivered(&self, task: &Task) -> Result<()> {
        let discard = "or give --discard-unapplied to throw it away.";
        let (what, hint) = match (&task.spec.copy, self.leftovers(task)) {
            _ if task.has_unapplied_work() => {
                (String::new(), format!("Run `bidctl task apply {}` first, {discard}", task.id))
            }
            (Some(copy), left) if !left.is_empty() => {
                let paths: Vec<_> = left.iter().map(|path| path.to_string_lossy()).collect();
                (
                    format!(": {}", text::one_line(&paths.join(", "), 300)),
                    format!("Take it from {}, {discard}", copy.display()),
                )
            }
            (Some(_), _) if let Some(left) = task.whereabouts.left.first() => {
                (format!(". {left}"), format!("Take it from there, {discard}"))
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::WrongState, format!("{} has work that is not in the project yet{what}", task.id), hint))
    }
}

/// Deletes a whole chain's records. Its entries stay, without their content, so its code and its key are never reused.
pub async fn delete(runner: &Runner, code: TaskCode, instruction: &Instruction) -> Result<Removal> {
    let check =
        Instruction { dry_run: true, discard_unapplied: instruction.discard_unapplied, ..Instruction::default() };
    let mut tasks = blocking(|| delete_chain(runner, code, &check))?;
    if !instruction.dry_run {
        // Some agents find a session by its folder, so that must still be there.
        let chain = Vec::from_iter(runner.tasks.readable(tasks)?.iter().map(|handle| handle.task()));
        runner.delete_chains_sessions(&chain).await;
        tasks = blocking(|| delete_chain(runner, code, instruction))?;
    }
    runner.collector.collect_if_due(runner);
    Ok(Removal { tasks, dry_run: instruction.dry_run })
}

fn delete_chain(runner: &Runner, code: TaskCode, instruction: &Instruction) -> Result<Vec<TaskId>> {
    let head = runner.journal.resolve(TaskRef { code, iteration: None })?;
    let chain: Vec<_> = (1..=head.iteration).map(|iteration| TaskId { code, iteration }).collect();
    let handles = runner.tasks.readable(chain.clone())?;
    // None of them can be retried or undone from here on.
    let writers = handles.iter().map(|handle| handle.writer()).collect::<Result<Vec<_>>>()?;
    for id in &chain {
        let task = handles.iter().find(|handle| handle.id == *id).map(|handle| handle.task());
        require_deletable(runner, *id, task.as_deref(), instruction.discard_unapplied)?;
    }
    if instruction.dry_run {
        return Ok(chain);
    }
    // The files go first: a crash in between leaves a task that can be deleted again.
    for id in &chain {
        if handles.iter().all(|handle| handle.id != *id) {
            Lease::stop_all(&runner.home.runs(*id));
        }
        remove_diagnostics(runner, *id)?;
    }
    let revision = |id: &TaskId| match handles.iter().find(|handle| handle.id == *id) {
        Some(handle) => Ok((*id, handle.task().revision)),
        None => Ok((*id, runner.journal.revision(*id)?)),
    };
    runner.admission.alone(|| {
        runner.require_head(head)?;
        runner.records.remove(code)?;
        runner.journal.delete(&chain.iter().map(revision).collect::<Result<Vec<_>>>()?)
    })?;
    writers.into_iter().for_each(Writer::retire);
    runner.note_change();
    runner.collector.request();
    Ok(chain)
}

/// `task` is `None` if it is damaged. Nothing drives such a task, and its copy may hold anything.
fn require_deletable(runner: &Runner, id: TaskId, task: Option<&Task>, discards_work: bool) -> Result<()> {
    let copy = runner.home.copies().join(id.to_string());
    match task {
        Some(task) if !task.state.is_final() => {
            Err(task.wrong_state("delete", &format!("Close it first, with `bidctl task close {id}`.")))
        }
        // A patch that has failed for good must not keep the task for ever.
        Some(task) if discards_work && task.ledger.failure.is_none() => task.require_whole(),
        _ if discards_work => Ok(()),
        Some(task) if task.spec.copy.is_some() && !runner.has_files_of(task) => Err(Error::new(
            Code::RunnerDown,
            format!("the copy of {id} is on a Runner that is down, and may hold work"),
            "Start that Runner and try again, or give --discard-unapplied.",
        )),
        Some(task) => task.require_whole().and_then(|()| runner.require_delivered(task)),
        None if copy.exists() => Err(Error::new(
            Code::WrongState,
            format!("{id} is damaged, and its private copy may hold work"),
            format!("Take what you need from {}, then give --discard-unapplied.", copy.display()),
        )),
        None => Ok(()),
    }
}

/// Drops finished tasks' run logs, and the private copies whose work has been applied.
pub fn clean(runner: &Runner, dry_run: bool) -> Result<Removal> {
    let mut tasks = Vec::new();
    if !dry_run {
        remove_tree(&runner.home.searches())?;
        remove_traces_of_deleted(runner)?;
    }
    for id in runner.journal.list(None, None, u32::MAX)? {
        if !runner.home.runs(id).exists() && !runner.home.copies().join(id.to_string()).exists() {
            continue;
        }
        let Some(handle) = runner.tasks.load_if_readable(id)? else { continue };
        // It cannot be retried while its folders go. One that was deleted just now needs no cleaning.
        let Ok(_writer) = handle.writer() else { continue };
        let task = handle.task();
        if task.state.is_final() && runner.require_delivered(&task).is_ok() {
            if !dry_run && !runner.has_files_of(&task) {
                remove_diagnostics(runner, id)?;
            } else if !dry_run {
                remove_tree(&runner.home.runs(id))?;
                let has_copy = task.spec.copy.is_some() && !runner.has_passed_on_copy(&task);
                task.spec.work_top().parent().filter(|_| has_copy).map_or(Ok(()), remove_tree)?;
            }
            tasks.push(id);
        }
    }
    Ok(Removal { tasks, dry_run })
}

/// For the tasks that other Runners deleted while this one was down.
fn remove_traces_of_deleted(runner: &Runner) -> Result<()> {
    let folders = runner.cluster.iter().flat_map(|_| [runner.home.all_runs(), runner.home.copies()]);
    let entries = folders.flat_map(std::fs::read_dir).flatten().flatten();
    for id in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<TaskId>().ok()) {
        let is_gone = runner.journal.resolve(id.into()).is_err_and(|error| error.code == Code::UnknownTask);
        if is_gone && runner.journal.revision(id)? > 0 {
            remove_local_traces(runner, id)?;
        }
    }
    Ok(())
}

/// For a task that another Runner has deleted.
pub fn remove_local_traces(runner: &Runner, id: TaskId) -> Result<()> {
    remove_diagnostics(runner, id)?;
    runner.records.remove(id.code)
}

fn remove_diagnostics(runner: &Runner, id: TaskId) -> Result<()> {
    remove_tree(&runner.home.runs(id))?;
    remove_tree(&runner.home.copies().join(id.to_string()))
}
