//! Triggers, by name. Their firings are no rows here: each is the key of the task that it started.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Journal;
use super::parameter::values;
use super::store::Store;
use crate::{Code, Error, Result};

pub(super) const MIGRATION: &str = "CREATE TABLE triggers (name TEXT PRIMARY KEY, body BLOB NOT NULL);";

impl Journal {
    /// Each by its name. One that cannot be read keeps no other from being.
    pub fn triggers<T: DeserializeOwned>(&self) -> Result<Vec<(String, Result<T>)>> {
        // A file that is only being examined may be of an earlier format.
        if let Store::Sqlite { reader, .. } = &self.store
            && !reader.with(|db| db.table_exists(None, "triggers"))?
        {
            return Ok(Vec::new());
        }
        let rows: Vec<(String, Vec<u8>)> =
            self.store
                .select("SELECT name, body FROM triggers ORDER BY name", &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let read = |body: &[u8]| serde_json::from_slice(body).map_err(|error| self.store.damaged(error));
        Ok(rows.into_iter().map(|(name, body)| (name, read(&body))).collect())
    }

    /// Stores what `change` makes of the trigger, or of there being none that can be read. If another writer comes
    /// between, `change` is asked again.
    pub fn change_trigger<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        change: impl Fn(Option<T>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let old = self.trigger(name)?;
            let new = change(old.as_deref().and_then(|body| serde_json::from_slice(body).ok()))?;
            if self.swap_trigger(name, old, Some(serde_json::to_vec(&new).map_err(Error::internal)?))? {
                return Ok(new);
            }
        }
    }

    /// Returns whether there was one.
    pub fn remove_trigger(&self, name: &str) -> Result<bool> {
        while let Some(old) = self.trigger(name)? {
            if self.swap_trigger(name, Some(old), None)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn trigger(&self, name: &str) -> Result<Option<Vec<u8>>> {
        if name.contains('\0') {
            return Ok(None);
        }
        self.store.value("SELECT body FROM triggers WHERE name = ?", values![name])
    }

    /// Returns false, and changes nothing, unless the trigger is still `old`.
    fn swap_trigger(&self, name: &str, old: Option<Vec<u8>>, new: Option<Vec<u8>>) -> Result<bool> {
        let swapped = match &self.store {
            Store::Postgres(postgres) => postgres.swap_trigger(name, old.as_deref(), new.as_deref()),
            Store::Sqlite { writer, .. } => {
                let name = name.to_owned();
                writer.commit(move |change| {
                    change.execute("DELETE FROM triggers WHERE name = ? AND body = ?", params![name, old])?;
                    // One that has been changed meanwhile is still there, and the insert conflicts with it.
                    let insert = "INSERT INTO triggers SELECT ?1, ?2 WHERE ?2 IS NOT NULL";
                    change.execute(insert, params![name, new]).map(drop)
                })
            }
        };
        match swapped {
            Err(error) if error.code == Code::Conflict => Ok(false),
            swapped => swapped.map(|()| true),
        }
    }
}
