//! The content-addressed store behind snapshots. It is a file of its own so that storing a large project
//! never holds up a journal write.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{OptionalExtension, params};

use super::database::Database;
use super::postgres::{OBJECTS_AT_ONCE, Postgres};
use crate::{Code, Digest, Error, Result, TaskId};

pub(super) const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE objects (digest BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL);
    CREATE TABLE scans (folder BLOB NOT NULL UNIQUE, fingerprint BLOB, tree BLOB NOT NULL, files BLOB NOT NULL);
",
    // From format 2 on, a large folder's tree may be in pieces. The tables are the same.
    "",
];

const BATCH_BYTES: usize = 8 << 20;

/// What a snapshot noted about one folder, so that the next can skip what is unchanged.
pub struct Scan {
    pub folder: PathBuf,
    pub fingerprint: Option<Digest>,
    pub tree: Digest,
    pub files: Vec<u8>,
}

pub struct Objects {
    database: Database,
    /// Asked for whatever this machine lacks.
    shared: Option<Arc<Postgres>>,
}

impl Objects {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { database: Database::open(path, MIGRATIONS)?, shared: None })
    }

    pub fn backed_by(self, shared: Option<Arc<Postgres>>) -> Self {
        Self { shared, ..self }
    }

    /// Puts these objects where other Runners find them, for as long as `task` exists. Collected ones are passed over.
    pub fn share(&self, task: TaskId, digests: &[Digest]) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        for digests in digests.chunks(OBJECTS_AT_ONCE) {
            let (mut objects, mut size) = (Vec::new(), 0);
            for digest in shared.use_objects(task, digests)? {
                let Some(bytes) = self.stored(digest)? else { continue };
                size += bytes.len();
                objects.push((digest, bytes));
                if size > BATCH_BYTES {
                    shared.put_objects(&std::mem::take(&mut objects))?;
                    size = 0;
                }
            }
            shared.put_objects(&objects)?;
        }
        Ok(())
    }

    /// Fetches those of these objects that only the shared store has.
    pub fn fetch(&self, digests: impl IntoIterator<Item = Digest>) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let (mut missing, mut batch) = (Vec::new(), self.batch());
        for digest in digests {
            missing.extend(self.size_of(digest)?.is_none().then_some(digest));
        }
        for digests in missing.chunks(OBJECTS_AT_ONCE) {
            let mut sizes = shared.object_sizes(digests)?.into_iter().peekable();
            while sizes.peek().is_some() {
                let (mut part, mut size) = (Vec::new(), 0);
                while let Some((digest, bytes)) = sizes.next_if(|_| size < BATCH_BYTES) {
                    part.push(digest);
                    size += bytes;
                }
                shared.objects(&part)?.into_iter().try_for_each(|bytes| batch.put(bytes).map(drop))?;
            }
        }
        if missing.is_empty() { Ok(()) } else { batch.commit() }
    }

    fn stored(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.lookup("SELECT bytes FROM objects WHERE digest = ?", &digest.0)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { store: self, objects: Vec::new(), scans: Vec::new(), bytes: 0 }
    }

    pub fn put(&self, bytes: Vec<u8>) -> Result<Digest> {
        let mut batch = self.batch();
        let digest = batch.put(bytes)?;
        batch.commit().map(|()| digest)
    }

    pub fn get(&self, digest: Digest) -> Result<Vec<u8>> {
        let stored = match self.stored(digest)? {
            None => self.fetch([digest]).and_then(|()| self.stored(digest))?,
            stored => stored,
        };
        match stored {
            Some(bytes) if Digest::of(&bytes) == digest => Ok(bytes),
            Some(_) => Err(self.database.damaged(format!("object {digest} is altered"))),
            None => Err(Error::new(
                Code::SnapshotMissing,
                format!("the snapshot store no longer holds {}", digest.short()),
                "Old snapshots are collected once the store is past `snapshots.budget_mb`.",
            )),
        }
    }

    pub fn size_of(&self, digest: Digest) -> Result<Option<u64>> {
        Ok(self.lookup::<u32>("SELECT length(bytes) FROM objects WHERE digest = ?", &digest.0)?.map(u64::from))
    }

    /// The tree that the last snapshot found in `folder`, if it still has the same fingerprint.
    pub fn unchanged(&self, folder: &Path, fingerprint: Digest) -> Result<Option<Digest>> {
        let sql = "SELECT tree FROM scans WHERE folder = ? AND fingerprint = ?";
        let key = params![folder.as_os_str().as_bytes(), fingerprint.0];
        self.database.with(|db| db.prepare_cached(sql)?.query_row(key, |row| row.get(0).map(Digest)).optional())
    }

    /// What the last snapshot of `folder` noted about its files.
    pub fn scan(&self, folder: &Path) -> Result<Option<Vec<u8>>> {
        self.lookup("SELECT files FROM scans WHERE folder = ?", folder.as_os_str().as_bytes())
    }

    pub fn disk_bytes(&self) -> Result<u64> {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        self.database.with(|db| db.query_row(sql, [], |row| row.get(0))).map(i64::unsigned_abs)
    }

    /// Drops every other object. Nothing may be taking a snapshot meanwhile.
    pub fn retain(&self, keep: &HashSet<Digest>) -> Result<()> {
        self.database.with(|db| {
            let change = db.transaction()?;
            let all: Vec<[u8; 32]> = change
                .prepare("SELECT digest FROM objects")?
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            for digest in all.into_iter().filter(|digest| !keep.contains(&Digest(*digest))) {
                change.prepare_cached("DELETE FROM objects WHERE digest = ?")?.execute([digest])?;
            }
            // A scan vouches that its files are stored, which may no longer be true.
            change.execute("DELETE FROM scans", [])?;
            change.commit()
        })?;
        self.database.compact()
    }

    pub fn drop_caches(&self) -> Result<()> {
        self.database.drop_caches()
    }

    pub fn compact(&self) -> Result<()> {
        self.database.compact()
    }

    fn lookup<T: rusqlite::types::FromSql>(&self, sql: &str, key: &[u8]) -> Result<Option<T>> {
        self.database.with(|db| db.prepare_cached(sql)?.query_row([key], |row| row.get(0)).optional())
    }
}

/// Gathers writes so that many files share one sync.
pub struct Batch<'a> {
    store: &'a Objects,
    objects: Vec<(Digest, Vec<u8>)>,
    scans: Vec<Scan>,
    bytes: usize,
}

impl Batch<'_> {
    pub fn put(&mut self, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        if self.store.size_of(digest)?.is_none() {
            self.bytes += bytes.len();
            self.objects.push((digest, bytes));
        }
        if self.bytes > BATCH_BYTES {
            self.commit()?;
        }
        Ok(digest)
    }

    /// Reads an object, whether it has been committed or not.
    pub fn get(&self, digest: Digest) -> Result<Vec<u8>> {
        match self.objects.iter().rfind(|(own, _)| *own == digest) {
            Some((_, bytes)) => Ok(bytes.clone()),
            None => self.store.get(digest),
        }
    }

    pub fn put_scan(&mut self, scan: Scan) {
        self.scans.push(scan);
    }

    pub fn commit(&mut self) -> Result<()> {
        self.bytes = 0;
        self.store.database.with(|db| {
            let change = db.transaction()?;
            for (digest, bytes) in self.objects.drain(..) {
                change
                    .prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?
                    .execute(params![digest.0, bytes])?;
            }
            for Scan { folder, fingerprint, tree, files } in self.scans.drain(..) {
                let mut insert = change.prepare_cached("INSERT OR REPLACE INTO scans VALUES (?, ?, ?, ?)")?;
                insert.execute(params![
                    folder.as_os_str().as_bytes(),
                    fingerprint.map(|digest| digest.0),
                    tree.0,
                    files
                ])?;
            }
            change.commit()
        })
    }
}
