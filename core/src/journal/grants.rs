//! The one series of entries about grants. They are leaves of the same tree as tasks'.

use super::store::Store;
use super::{Entry, Fact, Journal, Row};
use crate::Result;

pub const GRANTS: &str = "grants";

impl Journal {
    pub fn grant_entries<E: Fact>(&self, after: u32) -> Result<Vec<Entry<E>>> {
        self.read(GRANTS, after, u32::MAX)
    }

    /// If there is an entry of that number already, the error is a conflict.
    pub fn append_to_grants<E: Fact>(&self, entry: &Entry<E>) -> Result<()> {
        let row = Row::of(GRANTS, entry)?;
        match &self.store {
            Store::Sqlite { writer, .. } => writer.commit(move |change| row.insert(change, GRANTS)),
            Store::Postgres(postgres) => postgres.append_to_state(GRANTS, GRANTS, &row, None),
        }
    }
}
