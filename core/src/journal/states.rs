//! Shared states. Their entries are leaves of the same tree as tasks'.

use rusqlite::params;

use super::parameter::values;
use super::store::Store;
use super::{Entry, Fact, Journal, Row};
use crate::{Digest, Result};

pub fn subject(name: &str) -> String {
    // No state has a NUL in its name, and PostgreSQL would not even look for one.
    format!("state:{}", name.replace('\0', " "))
}

impl Journal {
    pub fn states(&self) -> Result<Vec<String>> {
        let sql = "SELECT substr(task, 7) FROM entries WHERE task > 'state:' AND task < 'state;' AND number = 1 ORDER BY task";
        self.store.select(sql, &[], |row| row.get(0))
    }

    /// The number of its last entry, or 0 if there is no such state.
    pub fn state_revision(&self, name: &str) -> Result<u32> {
        self.last_number(&subject(name))
    }

    pub fn state_entries<E: Fact>(&self, name: &str, after: u32, limit: u32) -> Result<Vec<Entry<E>>> {
        self.read(&subject(name), after, limit)
    }

    /// The number of the entry that has this key.
    pub fn emission(&self, name: &str, key: &str) -> Result<Option<u32>> {
        let sql = "SELECT number FROM emissions WHERE state = ? AND key = ?";
        self.store.value(sql, values![name, Digest::of(key).0])
    }

    pub fn append_to_state<E: Fact>(&self, name: &str, entry: &Entry<E>, key: Option<&str>) -> Result<()> {
        let (name, number, row) = (name.to_owned(), entry.number, Row::of(&subject(name), entry)?);
        let key = key.map(Digest::of);
        let writer = match &self.store {
            Store::Sqlite { writer, .. } => writer,
            Store::Postgres(postgres) => return postgres.append_to_state(&name, &subject(&name), &row, key),
        };
        writer.commit(move |change| {
            row.insert(change, &subject(&name))?;
            if let Some(key) = key {
                change.execute("INSERT INTO emissions VALUES (?, ?, ?)", params![name, key.0, number])?;
            }
            Ok(())
        })
    }
}
