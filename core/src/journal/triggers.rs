//! Triggers, by name. Their firings are no rows here: each is the key of the task that it started.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Journal;
use crate::{Error, Result};

pub(super) const MIGRATION: &str = "CREATE TABLE triggers (name TEXT PRIMARY KEY, body BLOB NOT NULL);";

impl Journal {
    /// Each by its name. One that cannot be read keeps no other from being.
    pub fn triggers<T: DeserializeOwned>(&self) -> Result<Vec<(String, Result<T>)>> {
        let rows: Vec<(String, Vec<u8>)> = self.reader.with(|db| {
            // A file that is only being examined may be of an earlier format.
            if !db.table_exists(None, "triggers")? {
                return Ok(Vec::new());
            }
            db.prepare("SELECT name, body FROM triggers ORDER BY name")?.query_map([], |row| row.try_into())?.collect()
        })?;
        let read = |body: &[u8]| serde_json::from_slice(body).map_err(|error| self.reader.damaged(error));
        Ok(rows.into_iter().map(|(name, body)| (name, read(&body))).collect())
    }

    pub fn put_trigger(&self, name: &str, trigger: &impl Serialize) -> Result<()> {
        let (name, body) = (name.to_owned(), serde_json::to_vec(trigger).map_err(Error::internal)?);
        self.writer
            .commit(move |change| change.execute("REPLACE INTO triggers VALUES (?, ?)", params![name, body]).map(drop))
    }

    /// Returns whether there was one.
    pub fn remove_trigger(&self, name: &str) -> Result<bool> {
        let exists = self.reader.with(|db| db.prepare("SELECT 1 FROM triggers WHERE name = ?")?.exists([name]))?;
        let name = name.to_owned();
        self.writer.commit(move |change| change.execute("DELETE FROM triggers WHERE name = ?", [&name]).map(drop))?;
        Ok(exists)
    }
}
