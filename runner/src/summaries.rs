//! The rows of lists and boards. A task that is not in memory is read from the summary table, without a replay.

use std::path::Path;
use std::sync::Arc;

use bid_core::journal::{Journal, Summary};
use bid_core::task::TaskView;
use bid_core::{Code, Digest, Error, Result, TaskId};

use crate::tasks::{Handle, Tasks};

pub struct Summaries {
    journal: Arc<Journal>,
    tasks: Arc<Tasks>,
    build: Digest,
}

impl Summaries {
    pub fn new(journal: Arc<Journal>, tasks: Arc<Tasks>, build: Digest) -> Self {
        Self { journal, tasks, build }
    }

    /// Rows are tied to the size and time of `program`, so that an upgrade never shows what an older one made.
    pub fn build_of(program: &Path) -> Digest {
        let stamp = program.metadata().and_then(|file| Ok(format!("{} {:?}", file.len(), file.modified()?)));
        // A program that has just been replaced cannot be told from another, so it shares no rows.
        Digest::of(stamp.unwrap_or_else(|_| uuid::Uuid::new_v4().to_string()))
    }

    /// Only for a task at rest. The row of one that is under way also depends on what it waits for in this Runner.
    pub fn of(&self, view: &TaskView) -> Result<Summary> {
        let body = serde_json::to_vec(view).map_err(Error::internal)?;
        Ok(Summary { revision: view.revision, build: self.build, body })
    }

    /// A row for each of `ids` that has not been deleted. `live` gives that of a task in memory.
    /// A task with no readable summary is replayed, and gets one.
    pub fn rows(&self, ids: Vec<TaskId>, live: impl Fn(&Handle) -> TaskView) -> Result<Vec<TaskView>> {
        let mut rows = Vec::new();
        let mut made = Vec::new();
        for id in ids {
            if let Some(handle) = self.tasks.in_memory(id) {
                rows.push(live(&handle));
                continue;
            }
            if let Ok(Some(body)) = self.journal.summary(id, self.build)
                && let Ok(row) = serde_json::from_slice(&body)
            {
                rows.push(row);
                continue;
            }
            match self.tasks.load(id) {
                Ok(handle) => {
                    rows.push(live(&handle));
                    let task = handle.task();
                    if !task.state.is_active() {
                        made.push((id, self.of(&task.view())?));
                    }
                }
                Err(error) if error.code == Code::JournalDamaged => rows.push(TaskView::damaged(id, error)),
                Err(error) if error.code == Code::UnknownTask => {}
                Err(error) => return Err(error),
            }
        }
        // A full disk must not keep the user from the list, which is how they find what to delete.
        if !made.is_empty()
            && let Err(error) = self.journal.keep_summaries(made)
        {
            tracing::warn!(%error, "could not store the tasks' summaries");
        }
        Ok(rows)
    }
}
