//! The RFC 6962 tree whose leaves are the entries, in the order that they were written.

use std::cell::RefCell;
use std::collections::HashMap;

use rusqlite::{Connection, params};
use tlog_tiles::{Hash, HashReader};

use super::Journal;
use super::parameter::values;
use super::store::{Cells, Store};
use crate::{Error, Result};

const LEAVES_AT_ONCE: u64 = 2000;

/// An entry's exact bytes, and its content's.
pub struct Leaf {
    pub index: u64,
    pub body: String,
    pub content: Option<String>,
}

/// Reads hashes within a write to SQLite.
struct StoredHashes<'a>(&'a Connection);

impl HashReader for StoredHashes<'_> {
    fn read_hashes(&self, positions: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        let read = |position: &u64| {
            let mut select = self.0.prepare_cached("SELECT hash FROM hashes WHERE position = ?")?;
            select.query_row([position.cast_signed()], |row| row.get(0)).map(Hash)
        };
        positions.iter().map(read).collect::<Result<_, _>>().map_err(|_| tlog_tiles::Error::IndexesNotInTree)
    }
}

fn unreadable(error: tlog_tiles::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(format!("its hash tree is broken: {error}").into())
}

/// The only way that an entry is added, so the tree always covers them all.
pub(super) fn insert(db: &Connection, subject: &str, number: u32, body: &[u8]) -> rusqlite::Result<()> {
    let mut entry = db.prepare_cached("INSERT INTO entries (task, number, body) VALUES (?, ?, ?)")?;
    let index = entry.insert(params![subject, number, body])?.cast_unsigned() - 1;
    let hashes = tlog_tiles::stored_hashes(index, body, &StoredHashes(db)).map_err(unreadable)?;
    for (position, hash) in (tlog_tiles::stored_hash_count(index).cast_signed()..).zip(hashes) {
        db.prepare_cached("INSERT INTO hashes VALUES (?, ?)")?.execute(params![position, hash.0])?;
    }
    Ok(())
}

/// Reads the hashes of either database, and keeps the error that made that fail.
struct CommittedHashes<'a> {
    store: &'a Store,
    known: RefCell<HashMap<u64, Hash>>,
    failure: RefCell<Option<Error>>,
}

impl CommittedHashes<'_> {
    fn load(&self, positions: impl Iterator<Item = u64>) -> Result<()> {
        let missing = Vec::from_iter(positions.filter(|position| !self.known.borrow().contains_key(position)));
        if missing.is_empty() {
            return Ok(());
        }
        let sql = self.store.dialect(
            "SELECT position, hash FROM hashes WHERE position IN (SELECT value FROM json_each(?))",
            "SELECT position, hash FROM hashes WHERE position = ANY (ARRAY (SELECT jsonb_array_elements(?::jsonb)::bigint))",
        );
        let read = |row: &Cells| Ok((row.get::<i64>(0)?.cast_unsigned(), Hash(row.get(1)?)));
        self.known.borrow_mut().extend(self.store.select(
            sql,
            values![serde_json::json!(missing).to_string()],
            read,
        )?);
        Ok(())
    }
}

impl HashReader for CommittedHashes<'_> {
    fn read_hashes(&self, positions: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        self.failure.replace(self.load(positions.iter().copied()).err());
        let known = self.known.borrow();
        positions
            .iter()
            .map(|position| known.get(position).copied().ok_or(tlog_tiles::Error::IndexesNotInTree))
            .collect()
    }
}

impl Journal {
    pub fn size(&self) -> Result<u64> {
        let size = self.store.value::<i64>("SELECT coalesce(max(position), 0) FROM entries", &[])?;
        Ok(size.unwrap_or(0).cast_unsigned())
    }

    pub fn root(&self, size: u64) -> Result<Hash> {
        self.with_hashes(|hashes| tlog_tiles::tree_hash(size, hashes))
    }

    pub fn inclusion(&self, index: u64, size: u64) -> Result<Vec<Hash>> {
        self.with_hashes(|hashes| tlog_tiles::prove_record(size, index, hashes))
    }

    pub fn consistency(&self, old_size: u64, size: u64) -> Result<Vec<Hash>> {
        self.with_hashes(|hashes| tlog_tiles::prove_tree(size, old_size, hashes))
    }

    fn with_hashes<T>(&self, work: impl FnOnce(&CommittedHashes) -> Result<T, tlog_tiles::Error>) -> Result<T> {
        let hashes = CommittedHashes { store: &self.store, known: RefCell::default(), failure: RefCell::default() };
        let broken = |error| self.store.damaged(format!("its hash tree is broken: {error}"));
        work(&hashes).map_err(|error| hashes.failure.take().unwrap_or_else(|| broken(error)))
    }

    /// Those of the subject's entries that are among the first `size`.
    pub fn leaves(&self, subject: impl std::fmt::Display, size: u64) -> Result<Vec<Leaf>> {
        let leaf = |row: &Cells| {
            let text =
                |bytes| String::from_utf8(bytes).map_err(|error| rusqlite::types::FromSqlError::Other(error.into()));
            let content = row.get::<Option<Vec<u8>>>(2)?.map(text).transpose()?;
            Ok(Leaf { index: row.get::<i64>(0)?.cast_unsigned(), body: text(row.get(1)?)?, content })
        };
        let entries = self.store.entries_with_content();
        let sql = format!(
            "SELECT position - 1, body, bytes FROM {entries} WHERE entries.task = ? AND position <= ? ORDER BY number"
        );
        self.store.select(&sql, values![subject.to_string(), size.cast_signed()], leaf)
    }

    /// Works the whole tree out again from the entries.
    pub fn examine_tree(&self) -> Result<()> {
        for first in (0..self.size()?).step_by(LEAVES_AT_ONCE as usize) {
            let sql = "SELECT body FROM entries WHERE position > ? ORDER BY position LIMIT ?";
            let page = values![first.cast_signed(), LEAVES_AT_ONCE.cast_signed()];
            let bodies = self.store.select(sql, page, |row| row.get::<Vec<u8>>(0))?;
            let altered = self.with_hashes(|stored| {
                let [from, to] = [first, first + bodies.len() as u64].map(tlog_tiles::stored_hash_count);
                stored.read_hashes(&Vec::from_iter(from..to))?;
                for (index, body) in (first..).zip(&bodies) {
                    let hashes = tlog_tiles::stored_hashes(index, body, stored)?;
                    let positions = Vec::from_iter((tlog_tiles::stored_hash_count(index)..).take(hashes.len()));
                    if stored.read_hashes(&positions)? != hashes {
                        return Ok(Some(index));
                    }
                }
                Ok(None)
            })?;
            if let Some(index) = altered {
                return Err(self.store.damaged(format!("leaf {index} of its hash tree is altered")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ct_merkle::mem_backed_tree::MemoryBackedTree;

    use super::*;
    use crate::TaskCode;

    fn journal_of(folder: &tempfile::TempDir, leaves: &[Vec<u8>]) -> Journal {
        let (journal, task) = (Journal::open(&folder.path().join("journal.db")).unwrap(), TaskCode::nth(0).first());
        let fill = |db: &mut Connection| {
            (1..).zip(leaves).try_for_each(|(number, leaf)| insert(db, &task.to_string(), number, leaf))
        };
        let Store::Sqlite { writer, .. } = &journal.store else { unreachable!() };
        writer.database.with(fill).unwrap();
        journal
    }

    /// The test vectors of Certificate Transparency's reference implementation.
    #[test]
    fn the_roots_are_the_published_ones() {
        let leaves =
            ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"];
        let roots = [
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
            "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
            "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
            "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
            "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
            "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
            "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
            "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
        ];
        let folder = tempfile::tempdir().unwrap();
        let journal = journal_of(&folder, &leaves.map(|leaf| hex::decode(leaf).unwrap()));
        (0..).zip(roots).for_each(|(size, root)| assert_eq!(hex::encode(journal.root(size).unwrap().0), root));
    }

    #[test]
    fn every_proof_is_the_one_that_an_independent_implementation_gives() {
        let (folder, leaves) = (tempfile::tempdir().unwrap(), Vec::from_iter((0..40).map(|n| vec![n; n.into()])));
        let (journal, mut other) = (journal_of(&folder, &leaves), MemoryBackedTree::<sha2::Sha256, Vec<u8>>::new());
        let bytes = |proof: Result<Vec<Hash>>| Vec::from_iter(proof.unwrap().iter().flat_map(|hash| hash.0));
        for (size, leaf) in (1..).zip(leaves) {
            other.push(leaf);
            assert_eq!(journal.root(size).unwrap().0[..], other.root().as_bytes()[..]);
            for index in 0..size {
                assert_eq!(bytes(journal.inclusion(index, size)), other.prove_inclusion(index as usize).as_bytes());
                let added = other.prove_consistency(index as usize);
                assert_eq!(bytes(journal.consistency(size - index, size)), added.as_bytes());
            }
        }
        journal.examine_tree().unwrap();
    }
}
