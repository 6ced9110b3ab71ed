//! Opening a SQLite file of ours: synced on every commit, versioned, and never reset.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rusqlite::{Connection, ErrorCode};

use crate::{Code, Error, IoContext, Result};

pub struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Database {
    /// `migrations[n]` takes the file from format `n` to format `n + 1`.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self> {
        OpenOptions::new().create(true).append(true).mode(0o600).open(path).at("open", path)?;
        let connection = Connection::open(path).map_err(|error| explain(path, &error))?;
        let database = Self { path: path.to_owned(), connection: Mutex::new(connection) };
        let (format, tables) = database.with(|db| {
            let format: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok((format as usize, db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, u32>(0))?))
        })?;
        if format > migrations.len() {
            let message =
                format!("{} has format {format}; this bidctl reads up to {}", path.display(), migrations.len());
            return Err(Error::new(Code::JournalTooNew, message, "Upgrade bidctl. The file was left as it is."));
        }
        if format == 0 && tables > 0 {
            return Err(database.damaged("it is some other program's database"));
        }
        database.with(|db| {
            db.execute_batch(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;
                 PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;",
            )?;
            for (from, migration) in migrations.iter().enumerate().skip(format) {
                db.execute_batch(&format!("BEGIN; {migration} PRAGMA user_version = {}; COMMIT;", from + 1))?;
            }
            Ok(())
        })?;
        Ok(database)
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.connection.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|error| explain(&self.path, &error))
    }

    /// Gives freed pages back to the disk and empties the write-ahead log, which still holds deleted bytes.
    pub fn compact(&self) -> Result<()> {
        self.with(|db| {
            db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
            db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
        })
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        damaged(&self.path, cause)
    }
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    let hint = "It was left as it is. Restore it from a backup, or move it and its -wal file away to start afresh.";
    Error::new(Code::JournalDamaged, format!("{} is damaged: {cause}", path.display()), hint)
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let message = format!("could not use {}: {error}", path.display());
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Error::disk_full(message),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => damaged(path, error),
        Some(_) => Error::new(Code::Io, message, "Check the disk's free space and the file's permissions."),
    }
}
