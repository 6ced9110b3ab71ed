//! Each file's search terms, kept by the digest of its content. It is only a cache, and may be deleted at any time.

use std::path::Path;

use rusqlite::{OptionalExtension, params};

use super::database::Database;
use crate::source::terms::Counts;
use crate::{Digest, Result};

const MIGRATIONS: &[&str] = &["CREATE TABLE terms (digest BLOB NOT NULL UNIQUE, counts BLOB NOT NULL);"];

pub struct TermIndex(Database);

impl TermIndex {
    pub fn open(path: &Path) -> Result<Self> {
        Database::open(path, MIGRATIONS).map(Self)
    }

    pub fn get(&self, digest: Digest) -> Result<Option<Counts>> {
        let read = |row: &rusqlite::Row| Ok(Counts::from_bytes(row.get_ref(0)?.as_blob()?));
        self.0.with(|db| {
            db.prepare_cached("SELECT counts FROM terms WHERE digest = ?")?.query_row([digest.0], read).optional()
        })
    }

    pub fn put(&self, entries: &[(Digest, Counts)]) -> Result<()> {
        self.0.with(|db| {
            let change = db.transaction()?;
            for (digest, counts) in entries {
                let mut insert = change.prepare_cached("INSERT OR IGNORE INTO terms VALUES (?, ?)")?;
                insert.execute(params![digest.0, counts.to_bytes()])?;
            }
            change.commit()
        })
    }

    /// Empties the index at `path`, if there is one.
    pub fn clear(path: &Path) -> Result<()> {
        if !path.exists() {
            return Ok(());
        }
        let index = Self::open(path)?;
        index.0.with(|db| db.execute("DELETE FROM terms", []))?;
        index.0.compact()
    }
}
