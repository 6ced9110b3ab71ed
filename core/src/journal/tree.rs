//! The RFC 6962 tree whose leaves are the entries, in the order that they were written.

use rusqlite::{Connection, params};
use tlog_tiles::{Hash, HashReader};

use super::Journal;
use crate::{Result, TaskId};

/// An entry's exact bytes, and its content's.
pub struct Leaf {
    pub index: u64,
    pub body: String,
    pub content: Option<String>,
}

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

impl Journal {
    pub fn size(&self) -> Result<u64> {
        let sql = "SELECT coalesce(max(position), 0) FROM entries";
        self.reader.with(|db| db.query_row(sql, [], |row| row.get(0))).map(i64::cast_unsigned)
    }

    pub fn root(&self, size: u64) -> Result<Hash> {
        self.reader.with(|db| tlog_tiles::tree_hash(size, &StoredHashes(db)).map_err(unreadable))
    }

    pub fn inclusion(&self, index: u64, size: u64) -> Result<Vec<Hash>> {
        self.reader.with(|db| tlog_tiles::prove_record(size, index, &StoredHashes(db)).map_err(unreadable))
    }

    pub fn consistency(&self, old_size: u64, size: u64) -> Result<Vec<Hash>> {
        self.reader.with(|db| tlog_tiles::prove_tree(size, old_size, &StoredHashes(db)).map_err(unreadable))
    }

    /// Those of the task's entries that are among the first `size`.
    pub fn leaves(&self, task: TaskId, size: u64) -> Result<Vec<Leaf>> {
        let leaf = |row: &rusqlite::Row| {
            Ok(Leaf { index: row.get::<_, i64>(0)?.cast_unsigned(), body: row.get(1)?, content: row.get(2)? })
        };
        self.reader.with(|db| {
            db.prepare_cached(
                "SELECT position - 1, CAST(body AS TEXT), CAST(bytes AS TEXT) FROM entries LEFT JOIN blobs
                 ON blobs.task = entries.task AND digest = unhex(CAST(body AS TEXT) ->> 'content')
                 WHERE entries.task = ? AND position <= ? ORDER BY number",
            )?
            .query_map(params![task.to_string(), size.cast_signed()], leaf)?
            .collect()
        })
    }

    /// Works the whole tree out again from the entries.
    pub(super) fn examine_tree(&self) -> Result<()> {
        let altered = self.reader.with(|db| {
            let mut select = db.prepare("SELECT body FROM entries ORDER BY position")?;
            for (index, body) in (0..).zip(select.query_map([], |row| row.get::<_, Vec<u8>>(0))?) {
                let hashes = tlog_tiles::stored_hashes(index, &body?, &StoredHashes(db)).map_err(unreadable)?;
                let positions = Vec::from_iter((tlog_tiles::stored_hash_count(index)..).take(hashes.len()));
                if StoredHashes(db).read_hashes(&positions).map_err(unreadable)? != hashes {
                    return Ok(Some(index));
                }
            }
            Ok(None)
        })?;
        altered.map_or(Ok(()), |index| Err(self.reader.damaged(format!("leaf {index} of its hash tree is altered"))))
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
        journal.writer.database.with(fill).unwrap();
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
