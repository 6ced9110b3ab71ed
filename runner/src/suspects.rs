//! Finding a task that kills the Runner, by an abort or by using up its memory, each time that it is resumed.
//!
//! After a Runner has died, the next one keeps a file for a task for as long as it is computing for that task, and not
//! while it waits. A file that is left behind is a strike against the task, at the revision that it had.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use bid_core::{Home, Result, TaskId, create_private_dir, remove_tree};
use serde::{Deserialize, Serialize};

use crate::tasks::Handle;

/// Fewer could be chance, as any task may be at work when the Runner is killed.
const STRIKES_TO_SET_ASIDE: u32 = 3;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Strikes {
    revision: u32,
    count: u32,
}

pub struct Suspects {
    /// `None` if the last Runner stopped in good order.
    folder: Option<PathBuf>,
    strikes: HashMap<TaskId, Strikes>,
}

/// Marks a task as being worked on, until it is dropped.
pub struct Mark(PathBuf);

impl Suspects {
    /// Must come before the spool is opened, since a socket that was left behind is the sign of a death.
    pub fn open(home: &Home) -> Self {
        let folder = home.suspects();
        let read = |entry: fs::DirEntry| {
            Some((
                entry.file_name().to_str()?.parse().ok()?,
                serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?,
            ))
        };
        let strikes = fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(read).collect();
        let renew = || -> Result<bool> {
            remove_tree(&folder)?;
            if !home.socket().exists() {
                return Ok(false);
            }
            create_private_dir(&folder).map(|()| true)
        };
        let is_watching =
            renew().inspect_err(|error| tracing::warn!(%error, "cannot watch for a task that kills the Runner"));
        Self { folder: is_watching.unwrap_or(false).then_some(folder), strikes }
    }

    pub fn is_guilty(&self, handle: &Handle) -> bool {
        self.against(handle).count >= STRIKES_TO_SET_ASIDE
    }

    pub fn mark(&self, handle: &Handle) -> Option<Mark> {
        let path = self.folder.as_ref()?.join(handle.id.to_string());
        let so_far = self.against(handle);
        fs::write(&path, serde_json::to_vec(&Strikes { count: so_far.count + 1, ..so_far }).ok()?).ok()?;
        Some(Mark(path))
    }

    /// Runs `work` with the task marked whenever it is not waiting.
    pub fn watch<T>(&self, handle: &Handle, work: impl Future<Output = T>) -> impl Future<Output = T> {
        // An `async fn` would hold room for `work` twice, in every waiting task.
        let mut work = Box::pin(work);
        std::future::poll_fn(move |context| {
            let _mark = self.mark(handle);
            work.as_mut().poll(context)
        })
    }

    fn against(&self, handle: &Handle) -> Strikes {
        let revision = handle.read(|task| task.revision);
        let earlier = self.strikes.get(&handle.id).filter(|strikes| strikes.revision == revision);
        earlier.copied().unwrap_or(Strikes { revision, count: 0 })
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}
