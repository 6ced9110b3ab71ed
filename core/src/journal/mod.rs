//! Everything durable, and all SQL.
//!
//! An entry is a small, salted record that names its event's kind and the digest of its content. The content
//! is a blob, written in the same transaction. Deleting a task drops its blobs and leaves its entries whole.

mod database;
mod objects;
mod tree;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use database::Database;
pub use objects::{Batch, Objects};
pub use tree::Leaf;

use crate::task::{Event, State};
use crate::{Code, Digest, Error, Result, TaskCode, TaskId, TaskRef};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE entries (
        position INTEGER PRIMARY KEY, task TEXT NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL,
        UNIQUE (task, number));
    CREATE TABLE hashes (position INTEGER PRIMARY KEY, hash BLOB NOT NULL);
    CREATE TABLE blobs (task TEXT NOT NULL, digest BLOB NOT NULL, bytes BLOB NOT NULL, UNIQUE (task, digest));
    CREATE TABLE tasks (
        position INTEGER PRIMARY KEY, code TEXT NOT NULL, iteration INTEGER NOT NULL, key BLOB UNIQUE,
        state TEXT NOT NULL, unsettled INTEGER NOT NULL, workspace BLOB, UNIQUE (code, iteration));
    CREATE INDEX tasks_by_state ON tasks (state, position);
    CREATE INDEX unsettled_tasks ON tasks (position) WHERE unsettled;
    CREATE INDEX tasks_by_workspace ON tasks (workspace, position) WHERE workspace IS NOT NULL;
"];

pub const FORMAT: usize = MIGRATIONS.len();

const DELETED: &str = "deleted";

#[derive(Serialize, Deserialize)]
struct Body {
    task: TaskId,
    number: u32,
    at: Timestamp,
    kind: String,
    content: Option<Digest>,
    salt: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Counts from 1 within the task.
    pub number: u32,
    pub at: Timestamp,
    pub event: Event,
}

impl Entry {
    /// From its exact bytes and its content's, if they are those of entry `number` of `task`.
    pub(crate) fn read(task: TaskId, number: u32, body: &[u8], content: Option<&[u8]>) -> Result<Self, String> {
        let faulty = |cause: &dyn std::fmt::Display| format!("entry {number} of {task} {cause}");
        let body: Body = serde_json::from_slice(body).map_err(|_| faulty(&"is unreadable"))?;
        let is_named =
            |bytes: &&[u8]| (body.task, body.number, body.content) == (task, number, Some(Digest::of(bytes)));
        let content = content.filter(is_named).ok_or_else(|| faulty(&"is missing or altered"))?;
        let event = serde_json::from_slice(content).map_err(|error| faulty(&format!("is unreadable: {error}")))?;
        Ok(Self { number, at: body.at, event })
    }
}

/// What the index keeps of a task, so that it can be found without replaying every task.
pub struct Listing {
    pub state: State,
    /// Whether a starting Runner has anything to do for it.
    pub unsettled: bool,
    pub key: Option<Digest>,
    /// The folder that `init` made it for.
    pub workspace: Option<PathBuf>,
}

pub struct Journal(Database);

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        Database::open(path, MIGRATIONS).map(Self)
    }

    /// Reads every entry against its digest, changing nothing, and returns how many there are.
    pub fn examine(path: &Path, snapshots: &Path) -> Result<usize> {
        Database::examine(snapshots, objects::MIGRATIONS.len())?;
        let Some(journal) = Database::examine(path, FORMAT)?.map(Self) else { return Ok(0) };
        journal.examine_tree()?;
        journal.list(None, None, u32::MAX)?.into_iter().map(|task| Ok(journal.entries(task, 0)?.len())).sum()
    }

    /// Returns once all of `entries` are on disk. After an error none of them is.
    pub fn append(&self, task: TaskId, entries: &[Entry], listing: &Listing) -> Result<()> {
        let mut rows = Vec::new();
        for entry in entries {
            let content = serde_json::to_vec(&entry.event).map_err(Error::internal)?;
            let digest = Digest::of(&content);
            rows.push((
                entry.number,
                body(task, entry.number, entry.at, entry.event.kind(), Some(digest))?,
                digest,
                content,
            ));
        }
        let id = task.to_string();
        self.0.with(|db| {
            let change = db.transaction()?;
            for (number, body, digest, content) in &rows {
                tree::insert(&change, task, *number, body)?;
                let mut blob = change.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?;
                blob.execute(params![id, digest.0, content])?;
            }
            let (state, key) = (listing.state.to_string(), listing.key.map(|key| key.0));
            change
                .prepare_cached(
                    "INSERT INTO tasks (code, iteration, key, state, unsettled, workspace) VALUES (?, ?, ?, ?, ?, ?)
                     ON CONFLICT (code, iteration) DO UPDATE SET state = excluded.state, unsettled = excluded.unsettled",
                )?
                .execute(params![task.code.to_string(), task.iteration, key, state, listing.unsettled, listing.workspace.as_deref().map(folder_key)])?;
            change.commit()
        })
    }

    /// A task's entries after number `after`, each checked against its digest.
    pub fn entries(&self, task: TaskId, after: u32) -> Result<Vec<Entry>> {
        let rows: Vec<(Vec<u8>, Option<Vec<u8>>)> = self.0.with(|db| {
            db.prepare_cached(
                "SELECT body, bytes FROM entries LEFT JOIN blobs
                 ON blobs.task = entries.task AND digest = unhex(CAST(body AS TEXT) ->> 'content')
                 WHERE entries.task = ? AND number > ? ORDER BY number",
            )?
            .query_map(params![task.to_string(), after], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
        })?;
        let read = |(number, (body, content)): (u32, (Vec<u8>, Option<Vec<u8>>))| {
            Entry::read(task, number, &body, content.as_deref()).map_err(|fault| self.0.damaged(fault))
        };
        (after + 1..).zip(rows).map(read).collect()
    }

    pub fn resolve(&self, task: TaskRef) -> Result<TaskId> {
        let sql = "SELECT code, iteration FROM tasks WHERE code = ?1 AND (?2 IS NULL OR iteration = ?2) AND state != ?3
                   ORDER BY iteration DESC LIMIT 1";
        self.ids(sql, params![task.code.to_string(), task.iteration, DELETED])?.pop().ok_or_else(|| {
            Error::new(Code::UnknownTask, format!("there is no task {task}"), "`bidctl task list` shows the tasks.")
        })
    }

    pub fn with_key(&self, key: Digest) -> Result<Option<TaskId>> {
        Ok(self.ids("SELECT code, iteration FROM tasks WHERE key = ?", [key.0])?.pop())
    }

    pub fn newest_in(&self, workspace: &Path) -> Result<Option<TaskId>> {
        let sql = "SELECT code, iteration FROM tasks WHERE workspace = ? ORDER BY position DESC LIMIT 1";
        Ok(self.ids(sql, [folder_key(workspace)])?.pop())
    }

    /// A code that no task has ever had.
    pub fn unused_code(&self) -> Result<TaskCode> {
        let start = fastrand::u32(..TaskCode::COUNT);
        for code in (start..start + TaskCode::COUNT).map(TaskCode::nth) {
            let taken = self.0.with(|db| {
                db.query_row("SELECT 1 FROM tasks WHERE code = ?", [code.to_string()], |_| Ok(())).optional()
            })?;
            if taken.is_none() {
                return Ok(code);
            }
        }
        Err(Error::new(Code::TooLarge, "every task code has been used", "Point BID_HOME at a new folder."))
    }

    /// Newest first, starting below `before`.
    pub fn list(&self, state: Option<State>, before: Option<TaskId>, limit: u32) -> Result<Vec<TaskId>> {
        let (test, state) = state.map_or(("!=", DELETED.to_owned()), |state| ("=", state.to_string()));
        let sql = format!(
            "SELECT code, iteration FROM tasks WHERE state {test} ? AND position <
             coalesce((SELECT position FROM tasks WHERE code = ? AND iteration = ?), 1 << 62)
             ORDER BY position DESC LIMIT ?"
        );
        self.ids(&sql, params![state, before.map(|id| id.code.to_string()), before.map(|id| id.iteration), limit])
    }

    /// Oldest first.
    pub fn unsettled(&self) -> Result<Vec<TaskId>> {
        self.ids("SELECT code, iteration FROM tasks WHERE unsettled ORDER BY position", [])
    }

    /// Appends a tombstone to each task and drops its content.
    pub fn delete(&self, tasks: &[TaskId]) -> Result<()> {
        let mut tombstones = Vec::new();
        for &task in tasks {
            let sql = "SELECT max(number) + 1 FROM entries WHERE task = ?";
            let number = self.0.with(|db| db.query_row(sql, [task.to_string()], |row| row.get(0)))?;
            tombstones.push((task, number, body(task, number, Timestamp::now(), DELETED, None)?));
        }
        self.0.with(|db| {
            let change = db.transaction()?;
            for (task, number, body) in &tombstones {
                tree::insert(&change, *task, *number, body)?;
                change.execute("DELETE FROM blobs WHERE task = ?", [task.to_string()])?;
                change.execute(
                    "UPDATE tasks SET state = ?, unsettled = 0, key = NULL, workspace = NULL WHERE code = ? AND iteration = ?",
                    params![DELETED, task.code.to_string(), task.iteration],
                )?;
            }
            change.commit()
        })?;
        self.0.compact()
    }

    /// Leaves everything in the one file, where a copy will find it.
    pub fn compact(&self) -> Result<()> {
        self.0.compact()
    }

    fn ids(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<TaskId>> {
        let rows: Vec<(String, u32)> = self.0.with(|db| {
            db.prepare_cached(sql)?.query_map(parameters, |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })?;
        let id = |(code, iteration)| format!("{code}-{iteration}").parse().map_err(|error| self.0.damaged(error));
        rows.into_iter().map(id).collect()
    }
}

fn folder_key(folder: &Path) -> [u8; 32] {
    Digest::of(folder.as_os_str().as_encoded_bytes()).0
}

fn body(task: TaskId, number: u32, at: Timestamp, kind: &str, content: Option<Digest>) -> Result<Vec<u8>> {
    let salt = uuid::Uuid::new_v4().simple().to_string();
    serde_json::to_vec(&Body { task, number, at, kind: kind.to_owned(), content, salt }).map_err(Error::internal)
}
