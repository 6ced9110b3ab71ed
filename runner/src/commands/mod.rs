//! What users can ask of the Runner.

pub mod branch;
pub mod changes;
mod defaults;
pub mod effects;
pub mod folders;
pub mod follow_up;
pub mod lifecycle;
pub mod logs;
pub mod removal;
pub mod stack;
pub mod submit;
pub mod takeover;
mod team;
mod tools;
pub mod workspace;

use bid_core::{Code, Error, Result, TaskId, TaskRef};

use crate::{Runner, blocking};

impl Runner {
    /// Only the newest iteration of a chain can go on.
    fn require_head(&self, id: TaskId) -> Result<()> {
        let head = blocking(|| self.journal.resolve(TaskRef { code: id.code, iteration: None }))?;
        if head == id {
            return Ok(());
        }
        Err(Error::new(
            Code::WrongState,
            format!("{id} was handed off, and {head} continues it"),
            format!("Use {head}."),
        ))
    }
}
