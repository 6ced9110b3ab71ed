//! Opening a SQLite file of ours: synced on every commit, versioned, and never reset.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::{Code, Error, IoContext, Result};

pub struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Database {
    /// `migrations[n]` takes the file from format `n` to format `n + 1`.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self> {
        OpenOptions::new().create(true).append(true).mode(0o600).open(path).at("open", path)?;
        let (database, format) = Self::of(path, Connection::open(path), migrations.len())?;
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

    /// Checks the file's structure without changing or creating anything. `None` if it holds nothing yet.
    pub fn examine(path: &Path, newest: usize) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        // An ordinary reader would write the files that go with the write-ahead log.
        let at_rest = !path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0);
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let address = format!("file:{escaped}?immutable={}", u8::from(at_rest));
        let connection =
            Connection::open_with_flags(address, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI);
        let (database, format) = Self::of(path, connection, newest)?;
        match database.with(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)))? {
            verdict if verdict == "ok" => Ok((format > 0).then_some(database)),
            verdict => Err(database.damaged(verdict)),
        }
    }

    /// With its format, which is no later than `newest`.
    fn of(path: &Path, connection: rusqlite::Result<Connection>, newest: usize) -> Result<(Self, usize)> {
        let connection = Mutex::new(connection.map_err(|error| explain(path, &error))?);
        let database = Self { path: path.to_owned(), connection };
        let (format, tables) = database.with(|db| {
            let format: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok((format as usize, db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, u32>(0))?))
        })?;
        if format > newest {
            let message = format!("{} has format {format}; this bidctl reads up to {newest}", path.display());
            return Err(Error::new(Code::JournalTooNew, message, "Upgrade bidctl. The file was left as it is."));
        }
        if format == 0 && tables > 0 {
            return Err(database.damaged("it is some other program's database"));
        }
        Ok((database, format))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.connection.lock().unwrap_or_else(PoisonError::into_inner)).map_err(|error| self.explain(&error))
    }

    pub fn explain(&self, error: &rusqlite::Error) -> Error {
        explain(&self.path, error)
    }

    /// A second connection, which does not wait for this one's syncs and sees only what they have finished.
    pub fn reader(&self) -> Result<Self> {
        let connection = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        Ok(Self { path: self.path.clone(), connection: Mutex::new(connection.map_err(|error| self.explain(&error))?) })
    }

    /// Gives freed pages back to the disk and empties the write-ahead log, which still holds deleted bytes.
    pub fn compact(&self) -> Result<()> {
        self.with(|db| {
            db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
            db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
        })
    }

    pub fn drop_caches(&self) -> Result<()> {
        self.with(|db| {
            db.flush_prepared_statement_cache();
            db.execute_batch("PRAGMA shrink_memory")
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
        Some(ErrorCode::ConstraintViolation) => {
            Error::new(Code::Conflict, message, "Another write came first. Try again.")
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => damaged(path, error),
        Some(_) => Error::new(Code::Io, message, "Check the disk's free space and the file's permissions."),
    }
}
