//! Isolated tasks that were built on one another with `--after`.

use std::sync::Arc;

use bid_core::snapshot::Change;
use bid_core::task::Task;
use bid_core::{Code, Result, TaskId, TaskRef};

use crate::Runner;
use crate::tasks::Handle;

/// Work that a task was built on and that the project lacks, the oldest first.
#[derive(Default)]
pub struct Stack {
    pub tasks: Vec<Arc<Handle>>,
    pub changes: Vec<Change>,
    /// The task beneath these that no longer exists.
    pub deleted: Option<TaskId>,
}

pub fn beneath(runner: &Runner, task: &Task) -> Result<Stack> {
    task.origin.stacked_on.map_or_else(|| Ok(Stack::default()), |below| down_from(runner, below))
}

/// The same, with the work of `top` itself.
pub fn down_from(runner: &Runner, top: TaskId) -> Result<Stack> {
    let (mut stack, mut next) = (Stack::default(), Some(top));
    while let Some(id) = next {
        let (handle, head) = match (runner.find(id.into()), runner.find(TaskRef { code: id.code, iteration: None })) {
            (Err(error), _) if error.code == Code::UnknownTask => return Ok(Stack { deleted: Some(id), ..stack }),
            (handle, head) => (handle?, head?),
        };
        // A later iteration carries its work, so that one says whether the work has arrived.
        if head.read(|task| task.spec.copy.is_none() || task.ledger.not_in_project().is_empty()) {
            break;
        }
        let task = handle.task();
        stack.changes.splice(..0, task.ledger.not_in_project());
        stack.tasks.insert(0, handle);
        next = task.origin.stacked_on;
    }
    Ok(stack)
}

/// The tasks beneath `task` whose work its apply carried to the project.
pub fn delivered_by(runner: &Runner, task: &Task) -> Result<Vec<Arc<Handle>>> {
    let (mut delivered, mut next) = (Vec::new(), task.origin.stacked_on);
    while let Some(below) = next.map(|id| runner.tasks.load_if_readable(id)).transpose()?.flatten() {
        next = below.read(|below| below.origin.stacked_on);
        if below.read(|below| below.ledger.delivered_by() == Some(task.id)) {
            delivered.push(below);
        }
    }
    Ok(delivered)
}
