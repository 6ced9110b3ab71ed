//! Which Runner drives which task, the queue between them, and the folders that they take turns in.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::{Member, Postgres};
use crate::journal::parameter::values;
use crate::journal::store::Cells;
use crate::{Result, TaskId};

/// Rises whenever a task changes hands. An append that names an earlier one is refused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Epoch(i64);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Holder {
    pub epoch: Epoch,
    pub is_elsewhere: bool,
    /// `None` while the task is queued, and where there is only one Runner.
    pub runner: Option<String>,
}

/// A subject to which another Runner has added entries.
pub struct Moved {
    /// `None` for a shared state.
    pub task: Option<TaskId>,
    /// The number of the last of those entries.
    pub revision: u32,
    pub is_ours: bool,
    pub is_from_here: bool,
    pub state: String,
}

fn task_id(row: &Cells, column: usize) -> rusqlite::Result<TaskId> {
    row.get::<String>(column)?.parse().map_err(|error| rusqlite::types::FromSqlError::Other(Box::new(error)).into())
}

fn folder_path(folder: &Path) -> String {
    folder.join("").to_string_lossy().into_owned()
}

impl Postgres {
    pub(in crate::journal) fn holder(&self, task: TaskId) -> Result<Holder> {
        let me = self.runner()?;
        let read = |row: &Cells| {
            let runner: Option<String> = row.get(0)?;
            Ok(Holder { epoch: Epoch(row.get(1)?), is_elsewhere: runner.as_deref() != Some(me), runner })
        };
        let holders = self.select("SELECT owner, epoch FROM tasks WHERE id = ?", values![task.to_string()], read)?;
        Ok(holders.into_iter().next().unwrap_or_default())
    }

    /// This Runner's unsettled tasks, oldest first.
    pub fn owned(&self) -> Result<Vec<(TaskId, Epoch)>> {
        let sql = "SELECT id, epoch FROM tasks WHERE unsettled AND owner = ? ORDER BY position";
        self.select(sql, values![self.runner()?], |row| Ok((task_id(row, 0)?, Epoch(row.get(1)?))))
    }

    /// What other Runners have added to since the tree had `size` leaves, and the size that it has now.
    pub fn moved_since(&self, size: u64) -> Result<(Vec<Moved>, u64)> {
        let sql =
            "SELECT id, revision, coalesce(owner = ?1, false), coalesce(home = ?1, false), coalesce(state, ''), newest
                   FROM (SELECT task, max(position) AS newest, max(number) FILTER (WHERE runner <> ?1) AS revision
                         FROM entries WHERE position > ?2 GROUP BY task) AS added
                   LEFT JOIN tasks ON id = task ORDER BY newest";
        let read = |row: &Cells| {
            let task = row.get::<Option<String>>(0)?.and_then(|id| id.parse().ok());
            let (is_ours, is_from_here, state) = (row.get(2)?, row.get(3)?, row.get(4)?);
            let moved =
                row.get::<Option<u32>>(1)?.map(|revision| Moved { task, revision, is_ours, is_from_here, state });
            Ok((moved, row.get::<i64>(5)?.cast_unsigned()))
        };
        let all = self.select(sql, values![self.runner()?, size.cast_signed()], read)?;
        let size = all.last().map_or(size, |(_, newest)| *newest);
        Ok((all.into_iter().filter_map(|(moved, _)| moved).collect(), size))
    }

    /// The different needs of the tasks that this Runner could take, each with whether such a task waits for a slot.
    pub fn available_needs(&self) -> Result<Vec<(String, bool)>> {
        let sql = "SELECT DISTINCT needs, wants_slot FROM available(?)";
        self.select(sql, values![self.runner()?], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Takes up to `most` tasks whose needs are among `met`. After an error, [`owned`](Self::owned) tells whether it did.
    pub fn acquire(&self, met: &[&str], for_slots: bool, most: u32) -> Result<Vec<(TaskId, Epoch)>> {
        let Member { name, session, .. } = self.member()?;
        let parameters = values![name, session, json!(met).to_string(), for_slots, most];
        self.query(1, "SELECT * FROM acquire(?, ?, ?::jsonb, ? = 1, ?)", parameters, |row| {
            Ok((task_id(row, 0)?, Epoch(row.get(1)?)))
        })
    }

    /// Puts a task in the queue, unless it has changed hands already.
    pub fn release(&self, task: TaskId, epoch: Epoch, wants_slot: bool) -> Result<()> {
        self.commit(&json!({"write": "release", "task": task, "epoch": epoch, "wants_slot": wants_slot})).map(drop)
    }

    /// Reserves `folder` until an append says that the task holds none. Gives the task that is in the way, if one is.
    pub fn hold_folder(&self, task: TaskId, epoch: Epoch, folder: &Path, is_shared: bool) -> Result<Option<TaskId>> {
        let path = folder_path(folder);
        let write = json!({"write": "hold_folder", "task": task, "epoch": epoch, "path": path, "is_shared": is_shared});
        self.commit(&write)?.map(|holder| holder.parse()).transpose()
    }

    /// The task of another Runner that is working in `folder`.
    pub fn folder_holder(&self, folder: &Path, is_shared: bool) -> Result<Option<TaskId>> {
        let sql = "SELECT holder FROM folder_holder(?, ?, ? = 1) AS holder WHERE holder IS NOT NULL";
        Ok(self.select(sql, values![self.runner()?, folder_path(folder), is_shared], |row| task_id(row, 0))?.pop())
    }
}
