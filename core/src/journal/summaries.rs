//! One row for each task at rest, so that a list needs no replay. Any row can be dropped and made again.

use rusqlite::{Connection, params};

use super::Journal;
use super::parameter::values;
use super::store::Store;
use crate::{Digest, Result, TaskId};

/// The triggers keep a summary from outliving the content that it was made from, whoever removes or alters that.
pub(super) const MIGRATION: &str = "
    CREATE TABLE summaries (task TEXT PRIMARY KEY, checksum BLOB NOT NULL, body BLOB NOT NULL);
    CREATE TRIGGER blob_deleted AFTER DELETE ON blobs BEGIN DELETE FROM summaries WHERE task = old.task; END;
    CREATE TRIGGER blob_altered AFTER UPDATE ON blobs BEGIN DELETE FROM summaries WHERE task = old.task; END;
    CREATE TRIGGER entry_deleted AFTER DELETE ON entries BEGIN DELETE FROM summaries WHERE task = old.task; END;
    CREATE TRIGGER entry_altered AFTER UPDATE ON entries BEGIN DELETE FROM summaries WHERE task = old.task; END;
";

pub struct Summary {
    /// The number of the last entry that it covers.
    pub revision: u32,
    /// Names the program that made it. Another may make something else of the same entries.
    pub build: Digest,
    pub body: Vec<u8>,
}

/// Drops the task's summary, and stores the new one if the task has not moved on from it.
pub(super) fn replace(db: &Connection, task: &str, summary: Option<&Summary>) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM summaries WHERE task = ?")?.execute([task])?;
    summary.map_or(Ok(()), |summary| insert(db, task, summary))
}

fn insert(db: &Connection, task: &str, summary: &Summary) -> rusqlite::Result<()> {
    db.prepare_cached(
        "INSERT OR REPLACE INTO summaries SELECT ?1, ?2, ?3 WHERE ?4 = (SELECT max(number) FROM entries WHERE task = ?1)",
    )?
    .execute(params![task, checksum(summary.build, &summary.body), summary.body, summary.revision])?;
    Ok(())
}

pub(super) fn checksum(build: Digest, body: &[u8]) -> [u8; 32] {
    Digest::of([&build.0, body].concat()).0
}

impl Journal {
    /// The task's summary, if `build` made it and it is undamaged.
    pub fn summary(&self, task: TaskId, build: Digest) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT checksum, body FROM summaries WHERE task = ?";
        let rows: Vec<(Vec<u8>, Vec<u8>)> =
            self.store.select(sql, values![task.to_string()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.into_iter().find(|(stored, body)| *stored == checksum(build, body)).map(|(_, body)| body))
    }

    /// Stores summaries that were made by replaying. That of a task which has moved on since is passed over.
    pub fn keep_summaries(&self, summaries: Vec<(TaskId, Summary)>) -> Result<()> {
        match &self.store {
            Store::Sqlite { writer, .. } => writer.commit(move |change| {
                summaries.iter().try_for_each(|(task, summary)| insert(change, &task.to_string(), summary))
            }),
            Store::Postgres(postgres) => postgres.keep_summaries(&summaries),
        }
    }

    pub fn drop_summary(&self, task: TaskId) -> Result<()> {
        match &self.store {
            Store::Sqlite { writer, .. } => writer.commit(move |change| replace(change, &task.to_string(), None)),
            Store::Postgres(postgres) => postgres.drop_summary(task),
        }
    }
}
