//! Each file's search terms, kept by the digest of its content. It is only a cache, and may be deleted at any time.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rusqlite::{OptionalExtension, params};

use super::database::Database;
use crate::source::terms::Counts;
use crate::{Digest, Result};

const MIGRATIONS: &[&str] = &["CREATE TABLE terms (digest BLOB NOT NULL UNIQUE, counts BLOB NOT NULL);"];

pub struct TermIndex(Database);

impl TermIndex {
    pub fn open(path: &Path) -> Result<Self> {
        // Each search opens it, and two that both found it new would both make its table.
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        Database::open(path, MIGRATIONS).map(Self)
    }

    /// In one transaction, since locking the file costs more than a lookup.
    pub fn get(&self, digests: impl Iterator<Item = Digest>) -> Result<Vec<Option<Counts>>> {
        let read = |row: &rusqlite::Row| Ok(Counts::from_bytes(row.get_ref(0)?.as_blob()?));
        self.0.with(|db| {
            let reading = db.transaction()?;
            let mut select = reading.prepare_cached("SELECT counts FROM terms WHERE digest = ?")?;
            digests.map(|digest| select.query_row([digest.0], read).optional()).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_that_start_together_share_a_new_index() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("index.db");
        let texts = ["one", "two", "three", "four", "five", "six"];
        std::thread::scope(|scope| {
            for text in texts {
                scope.spawn(move || {
                    TermIndex::open(path).unwrap().put(&[(Digest::of(text), Counts::of(text))]).unwrap()
                });
            }
        });
        let stored = |text| TermIndex::open(path).unwrap().get([Digest::of(text)].into_iter()).unwrap().remove(0);
        assert!(texts.iter().all(|text| stored(text) == Some(Counts::of(text))));
        TermIndex::clear(path).unwrap();
        assert_eq!(stored(&"one"), None);
    }
}
