//! An entry is a small, salted record that names its event's kind and the digest of its content. The content
//! is a blob, written in the same transaction. Deleting a task drops its blobs and leaves its entries whole.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::parameter::values;
use super::{DELETED, Journal, tree};

use crate::{Code, Digest, Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Entry<E> {
    /// Counts from 1 within its subject: a task, or a shared state.
    pub number: u32,
    #[cfg_attr(feature = "openapi", schemars(with = "String"))]
    pub at: Timestamp,
    pub event: E,
}

/// What an entry can hold. The journal stores it as JSON, and knows no more of it than its kind.
pub trait Fact: Serialize + DeserializeOwned {
    fn kind(&self) -> &'static str;
}

#[derive(Serialize, Deserialize)]
struct EntryBody {
    task: String,
    number: u32,
    at: Timestamp,
    kind: String,
    content: Option<Digest>,
    salt: String,
}

/// An entry as it is stored.
pub(super) struct Row {
    pub number: u32,
    pub body: Vec<u8>,
    pub content: Option<(Digest, Vec<u8>)>,
}

impl Row {
    /// Refuses an entry that could not be read back, since it would make its whole subject unreadable.
    pub fn of<E: Fact>(subject: &str, entry: &Entry<E>) -> Result<Self> {
        let kind = entry.event.kind();
        let content = serde_json::to_vec(&entry.event).map_err(Error::internal)?;
        if let Err(error) = serde_json::from_slice::<E>(&content) {
            let message =
                format!("an entry of {subject} ({kind}) could not be read back, so it was not written: {error}");
            return Err(Error::new(Code::InvalidRequest, message, "Use data that is nested less deeply."));
        }
        Self::new(subject, entry.number, entry.at, kind, Some((Digest::of(&content), content)))
    }

    pub fn tombstone(subject: &str, number: u32) -> Result<Self> {
        Self::new(subject, number, Timestamp::now(), DELETED, None)
    }

    fn new(subject: &str, number: u32, at: Timestamp, kind: &str, content: Option<(Digest, Vec<u8>)>) -> Result<Self> {
        let (salt, digest) = (uuid::Uuid::new_v4().simple().to_string(), content.as_ref().map(|(digest, _)| *digest));
        let body = EntryBody { task: subject.into(), number, at, kind: kind.into(), content: digest, salt };
        Ok(Self { number, body: serde_json::to_vec(&body).map_err(Error::internal)?, content })
    }

    pub fn insert(&self, db: &Connection, subject: &str) -> rusqlite::Result<()> {
        tree::insert(db, subject, self.number, &self.body)?;
        if let Some((digest, bytes)) = &self.content {
            db.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?
                .execute(params![subject, digest.0, bytes])?;
        }
        Ok(())
    }
}

impl<E: DeserializeOwned> Entry<E> {
    /// From its exact bytes and its content's, if they are those of entry `number` of `subject`.
    pub(crate) fn read(subject: &str, number: u32, body: &[u8], content: Option<&[u8]>) -> Result<Self, String> {
        let faulty = |cause: &dyn std::fmt::Display| format!("entry {number} of {subject} {cause}");
        let body: EntryBody = serde_json::from_slice(body).map_err(|_| faulty(&"is unreadable"))?;
        let is_named = |bytes: &&[u8]| {
            (body.task.as_str(), body.number, body.content) == (subject, number, Some(Digest::of(bytes)))
        };
        let content = content.filter(is_named).ok_or_else(|| faulty(&"is missing or altered"))?;
        let event = serde_json::from_slice(content).map_err(|error| faulty(&format!("is unreadable: {error}")))?;
        Ok(Self { number, at: body.at, event })
    }
}

impl Journal {
    /// Up to `limit` entries after number `after`, each checked against its digest.
    pub(super) fn read<E: DeserializeOwned>(&self, subject: &str, after: u32, limit: u32) -> Result<Vec<Entry<E>>> {
        let entries = self.store.entries_with_content();
        let sql =
            format!("SELECT body, bytes FROM {entries} WHERE entries.task = ? AND number > ? ORDER BY number LIMIT ?");
        let rows = self.store.select(&sql, values![subject, after, limit], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let read = |(number, (body, content)): (u32, (Vec<u8>, Option<Vec<u8>>))| {
            Entry::read(subject, number, &body, content.as_deref()).map_err(|fault| self.store.damaged(fault))
        };
        (after + 1..).zip(rows).map(read).collect()
    }
}
