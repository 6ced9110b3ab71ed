//! Everything durable, and all SQL. It stores entries for ids and names, and does not know what they mean.

mod commits;
mod database;
mod details;
mod entry;
mod grants;
mod objects;
mod parameter;
mod postgres;
mod states;
mod store;
mod summaries;
mod term_index;
mod tree;
mod triggers;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use commits::Commits;
use database::Database;
pub use details::{Count, Details, Filter, Spending};
use entry::Row;
pub use entry::{Entry, Fact};
pub use grants::GRANTS;
pub use objects::{Batch, Objects, Scan};
use parameter::{Parameter, values};
pub use postgres::{Cell, Epoch, Failure, Holder, Letter, Membership, Moved, News, Postgres, RunnerRow, Server};
pub use states::subject as state_subject;
use store::Store;
pub use summaries::Summary;
pub use term_index::TermIndex;
pub use tree::Leaf;

use crate::{Code, Digest, Error, Result, TaskCode, TaskId, TaskRef};

const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE entries (
        position INTEGER PRIMARY KEY, task TEXT NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL,
        UNIQUE (task, number));
    CREATE TABLE hashes (position INTEGER PRIMARY KEY, hash BLOB NOT NULL);
    CREATE TABLE blobs (task TEXT NOT NULL, digest BLOB NOT NULL, bytes BLOB NOT NULL, UNIQUE (task, digest));
    CREATE TABLE tasks (
        position INTEGER PRIMARY KEY, code TEXT NOT NULL, iteration INTEGER NOT NULL, key BLOB UNIQUE,
        state TEXT NOT NULL, unsettled INTEGER NOT NULL, workspace BLOB, parent TEXT, UNIQUE (code, iteration));
    CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;
    CREATE INDEX tasks_by_state ON tasks (state, position);
    CREATE INDEX unsettled_tasks ON tasks (position) WHERE unsettled;
    CREATE INDEX tasks_by_workspace ON tasks (workspace, position) WHERE workspace IS NOT NULL;
    CREATE TABLE budgets (link BLOB PRIMARY KEY, tokens REAL NOT NULL, cost_usd REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE emissions (state TEXT, key BLOB, number INTEGER NOT NULL, PRIMARY KEY (state, key)) WITHOUT ROWID;
",
    summaries::MIGRATION,
    details::MIGRATION,
    triggers::MIGRATION,
];

pub const FORMAT: usize = MIGRATIONS.len();

pub const DELETED: &str = "deleted";
/// Beyond the position of any task.
const END: i64 = 1 << 62;

/// What the tasks under a grant have used between them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Spent {
    pub tokens: u64,
    pub cost_usd: f64,
}

/// What the index keeps of a task, so that it can be found without replaying every task.
#[derive(Default)]
pub struct Listing {
    pub state: &'static str,
    /// Whether a starting Runner has anything to do for it.
    pub unsettled: bool,
    pub key: Option<Digest>,
    /// The folder that `init` made it for.
    pub workspace: Option<PathBuf>,
    pub parent: Option<TaskId>,
    /// What the entries add to its grants' budgets. Deleting the task refunds nothing.
    pub charges: Vec<(Digest, Spent)>,
    /// What lists show of it after the entries. One that is under way has none.
    pub summary: Option<Summary>,
    /// Given when it is submitted, and whenever it changes at rest.
    pub details: Option<Details>,
    pub routing: Routing,
}

/// What a shared store keeps of a task, to pass it between Runners.
#[derive(Debug, Default, PartialEq)]
pub struct Routing {
    /// What a Runner must have to take it, in words that only Runners read. `None` while it cannot move.
    pub needs: Option<String>,
    /// Whether it must get a Runner even if none has a free slot.
    pub is_urgent: bool,
    /// Whether the entries hand it back to the Runner that it was submitted to.
    pub goes_home: bool,
    pub holds_folder: bool,
}

pub struct Journal {
    store: Store,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::open(path, MIGRATIONS)?;
        // The log may reach 32 MB before it is copied back. Commits rewrite the same index pages, and each is copied once.
        database
            .with(|db| db.execute_batch("PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 33554432;"))?;
        Ok(Self { store: Store::Sqlite { reader: database.reader()?, writer: Commits::to(database) } })
    }

    pub fn shared(postgres: Arc<Postgres>) -> Self {
        Self { store: Store::Postgres(postgres) }
    }

    /// Opens the journal only to read it, once its structure and its tree are found sound. `None` if it holds nothing.
    pub fn examine(path: &Path, snapshots: &Path) -> Result<Option<Self>> {
        Database::examine(snapshots, objects::MIGRATIONS.len())?;
        let Some(reader) = Database::examine(path, FORMAT)? else { return Ok(None) };
        // That second connection is read-only too, and is never used.
        let journal = Self { store: Store::Sqlite { writer: Commits::to(reader.reader()?), reader } };
        journal.examine_tree()?;
        Ok(Some(journal))
    }

    /// Reads every entry against its digest, and returns how many the tasks have.
    pub fn read_all<OfTask: Fact, OfState: Fact>(&self) -> Result<usize> {
        self.states()?.iter().try_for_each(|name| self.state_entries::<OfState>(name, 0, u32::MAX).map(drop))?;
        let count = |task| Ok(self.entries::<OfTask>(task, 0, u32::MAX)?.len());
        self.list(None, None, u32::MAX)?.into_iter().map(count).sum()
    }

    /// Adds `entries` to a task whose last entry is number `revision`, and returns once they are all on disk.
    /// After an error none of them is. If the task has moved on from `revision`, the error is a conflict.
    /// A driver gives the `epoch` in which it got the task, and is refused once the task has changed hands.
    pub fn append<E: Fact>(
        &self,
        task: TaskId,
        revision: u32,
        epoch: Option<Epoch>,
        entries: &[Entry<E>],
        listing: Listing,
    ) -> Result<()> {
        if !(revision + 1..).zip(entries).all(|(number, entry)| entry.number == number) {
            return Err(Error::internal(format!("the entries of {task} do not follow on from {revision}")));
        }
        let id = task.to_string();
        let rows = entries.iter().map(|entry| Row::of(&id, entry)).collect::<Result<Vec<_>>>()?;
        let writer = match &self.store {
            Store::Sqlite { writer, .. } => writer,
            Store::Postgres(postgres) => return postgres.append(task, &rows, &listing, epoch),
        };
        writer.commit(move |change| {
            rows.iter().try_for_each(|row| row.insert(change, &id))?;
            let (state, key) = (listing.state, listing.key.map(|key| key.0));
            let (workspace, parent) = (listing.workspace.as_deref().map(folder_key), listing.parent.map(|id| id.to_string()));
            change
                .prepare_cached(
                    "INSERT INTO tasks (code, iteration, key, state, unsettled, workspace, parent) VALUES (?, ?, ?, ?, ?, ?, ?)
                     ON CONFLICT (code, iteration) DO UPDATE SET state = excluded.state, unsettled = excluded.unsettled",
                )?
                .execute(params![task.code.to_string(), task.iteration, key, state, listing.unsettled, workspace, parent])?;
            summaries::replace(change, &id, listing.summary.as_ref())?;
            listing.details.iter().try_for_each(|details| details::store(change, task, details))?;
            for (link, spent) in &listing.charges {
                change.execute(
                    "INSERT INTO budgets VALUES (?1, ?2, ?3)
                     ON CONFLICT DO UPDATE SET tokens = tokens + ?2, cost_usd = cost_usd + ?3",
                    params![link.0, spent.tokens as f64, spent.cost_usd],
                )?;
            }
            Ok(())
        })
    }

    /// The number of a task's last entry, or 0 if it has none.
    pub fn revision(&self, task: TaskId) -> Result<u32> {
        self.last_number(&task.to_string())
    }

    fn last_number(&self, subject: &str) -> Result<u32> {
        let sql = "SELECT coalesce(max(number), 0) FROM entries WHERE task = ?";
        Ok(self.store.value(sql, values![subject])?.unwrap_or(0))
    }

    /// Who drives the task.
    pub fn holder(&self, task: TaskId) -> Result<Holder> {
        match &self.store {
            Store::Sqlite { .. } => Ok(Holder::default()),
            Store::Postgres(postgres) => postgres.holder(task),
        }
    }

    /// Up to `limit` of a task's entries after number `after`, each checked against its digest.
    pub fn entries<E: Fact>(&self, task: TaskId, after: u32, limit: u32) -> Result<Vec<Entry<E>>> {
        self.read(&task.to_string(), after, limit)
    }

    pub fn spent(&self, link: Digest) -> Result<Spent> {
        let read = |row: &store::Cells| Ok(Spent { tokens: row.get::<f64>(0)? as u64, cost_usd: row.get(1)? });
        let sql = "SELECT tokens, cost_usd FROM budgets WHERE link = ?";
        Ok(self.store.select(sql, values![link.0], read)?.pop().unwrap_or_default())
    }

    /// Of the tasks that `task` dispatched, at any depth. Newest first.
    pub fn unsettled_below(&self, task: TaskId) -> Result<Vec<TaskId>> {
        let id = self.store.dialect("format('%s-%03d', below.code, below.iteration)", "below.id");
        let sql = format!(
            "WITH RECURSIVE below AS (SELECT * FROM tasks WHERE parent = ? UNION SELECT tasks.* FROM tasks
             JOIN below ON tasks.parent = {id}) SELECT code, iteration FROM below WHERE unsettled ORDER BY position DESC"
        );
        self.ids(&sql, values![task.to_string()])
    }

    pub fn resolve(&self, task: TaskRef) -> Result<TaskId> {
        let sql =
            "SELECT code, iteration FROM tasks WHERE code = ?1 AND iteration = coalesce(?2, iteration) AND state != ?3
                   ORDER BY iteration DESC LIMIT 1";
        self.ids(sql, values![task.code.to_string(), task.iteration, DELETED])?.pop().ok_or_else(|| {
            Error::new(Code::UnknownTask, format!("there is no task {task}"), "`bidctl task list` shows the tasks.")
        })
    }

    /// The task that was submitted with this key, even if it has been deleted.
    pub fn with_key(&self, key: Digest) -> Result<Option<TaskId>> {
        Ok(self.ids("SELECT code, iteration FROM tasks WHERE key = ?", values![key.0])?.pop())
    }

    /// Of this Runner's tasks, since the same path on another machine is another folder.
    pub fn newest_in(&self, workspace: &Path) -> Result<Option<TaskId>> {
        let home = match &self.store {
            Store::Sqlite { .. } => "",
            Store::Postgres(postgres) => postgres.runner()?,
        };
        let column = self.store.dialect("''", "home");
        let sql = format!(
            "SELECT code, iteration FROM tasks WHERE workspace = ? AND {column} = ? ORDER BY position DESC LIMIT 1"
        );
        Ok(self.ids(&sql, values![folder_key(workspace), home])?.pop())
    }

    /// A code that no task has ever had.
    pub fn unused_code(&self, reserved: &HashSet<TaskCode>) -> Result<TaskCode> {
        let start = fastrand::u32(..TaskCode::COUNT);
        for code in (start..start + TaskCode::COUNT).map(TaskCode::nth).filter(|code| !reserved.contains(code)) {
            if self
                .ids("SELECT code, iteration FROM tasks WHERE code = ? LIMIT 1", values![code.to_string()])?
                .is_empty()
            {
                return Ok(code);
            }
        }
        Err(Error::new(Code::TooLarge, "every task code has been used", "Point BID_HOME at a new folder."))
    }

    /// Newest first, starting below `before`.
    pub fn list(&self, state: Option<&str>, before: Option<TaskId>, limit: u32) -> Result<Vec<TaskId>> {
        let (test, state) = state.map_or(("!=", DELETED), |state| ("=", state));
        let sql = format!(
            "SELECT code, iteration FROM tasks WHERE state {test} ? AND position <
             coalesce((SELECT position FROM tasks WHERE code = ? AND iteration = ?), {END})
             ORDER BY position DESC LIMIT ?"
        );
        self.ids(&sql, values![state, before.map(|id| id.code.to_string()), before.map(|id| id.iteration), limit])
    }

    /// Oldest first.
    pub fn unsettled(&self) -> Result<Vec<TaskId>> {
        self.ids("SELECT code, iteration FROM tasks WHERE unsettled ORDER BY position", &[])
    }

    /// Appends a tombstone to each task, which must be at the revision given with it, and drops its content.
    /// Its key's digest stays, so that the key stays used.
    pub fn delete(&self, tasks: &[(TaskId, u32)]) -> Result<()> {
        let mut tombstones = Vec::new();
        for &(task, revision) in tasks {
            tombstones.push((task, Row::tombstone(&task.to_string(), revision + 1)?));
        }
        let writer = match &self.store {
            Store::Sqlite { writer, .. } => writer,
            Store::Postgres(postgres) => return postgres.delete(&tombstones),
        };
        writer.commit(move |change| {
            for (task, tombstone) in &tombstones {
                tombstone.insert(change, &task.to_string())?;
                details::forget(change, *task)?;
                change.execute("DELETE FROM blobs WHERE task = ?", [task.to_string()])?;
                change.execute(
                    "UPDATE tasks SET state = ?, unsettled = 0, workspace = NULL WHERE code = ? AND iteration = ?",
                    params![DELETED, task.code.to_string(), task.iteration],
                )?;
            }
            Ok(())
        })?;
        self.compact()
    }

    pub fn drop_caches(&self) -> Result<()> {
        let Store::Sqlite { reader, writer } = &self.store else { return Ok(()) };
        reader.drop_caches().and_then(|()| writer.database.drop_caches())
    }

    /// Leaves everything in the one file, where a copy will find it.
    pub fn compact(&self) -> Result<()> {
        let Store::Sqlite { reader, writer } = &self.store else { return Ok(()) };
        // A read that is under way would keep the log from being emptied.
        reader.with(|_| Ok(writer.database.compact()))?
    }

    fn ids(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<TaskId>> {
        let rows: Vec<(String, u32)> = self.store.select(sql, parameters, |row| Ok((row.get(0)?, row.get(1)?)))?;
        let id = |(code, iteration)| format!("{code}-{iteration}").parse().map_err(|error| self.store.damaged(error));
        rows.into_iter().map(id).collect()
    }
}

fn folder_key(folder: &Path) -> [u8; 32] {
    Digest::of(folder.as_os_str().as_encoded_bytes()).0
}
