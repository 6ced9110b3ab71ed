//! The two databases that a journal can be kept in, and the one way to read either.

use std::sync::Arc;

use rusqlite::params_from_iter;
use rusqlite::types::{FromSql, ValueRef};

use super::commits::Commits;
use super::database::Database;
use super::parameter::Parameter;
use super::postgres::Postgres;
use crate::{Error, Result};

#[expect(clippy::large_enum_variant, reason = "a Runner has one")]
pub(super) enum Store {
    Sqlite { reader: Database, writer: Commits },
    Postgres(Arc<Postgres>),
}

/// One row of a result.
pub(super) struct Cells<'a>(pub Vec<ValueRef<'a>>);

impl Cells<'_> {
    pub fn get<T: FromSql>(&self, column: usize) -> rusqlite::Result<T> {
        Ok(T::column_result(*self.0.get(column).ok_or(rusqlite::Error::InvalidColumnIndex(column))?)?)
    }
}

impl Store {
    pub fn select<T>(
        &self,
        sql: &str,
        parameters: &[&dyn Parameter],
        read: impl Fn(&Cells) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        match self {
            Self::Sqlite { reader, .. } => reader.with(|db| {
                let mut statement = db.prepare_cached(sql)?;
                let width = statement.column_count();
                let read = |row: &rusqlite::Row| {
                    read(&Cells((0..width).map(|column| row.get_ref(column)).collect::<Result<_, _>>()?))
                };
                statement
                    .query_map(params_from_iter(parameters.iter().map(|parameter| parameter.cell())), read)?
                    .collect()
            }),
            Self::Postgres(postgres) => postgres.select(sql, parameters, read),
        }
    }

    /// The first column of the first row, if there is one.
    pub fn value<T: FromSql>(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Option<T>> {
        Ok(self.select(sql, parameters, |row| row.get(0))?.into_iter().next())
    }

    /// Picks a piece of SQL, for the few things that the two say differently.
    pub fn dialect(&self, sqlite: &'static str, postgres: &'static str) -> &'static str {
        match self {
            Self::Sqlite { .. } => sqlite,
            Self::Postgres(_) => postgres,
        }
    }

    /// A table of entries in which `bytes` is their content.
    pub fn entries_with_content(&self) -> &'static str {
        self.dialect(
            "entries LEFT JOIN blobs ON blobs.task = entries.task AND digest = unhex(CAST(body AS TEXT) ->> 'content')",
            "entries",
        )
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        match self {
            Self::Sqlite { reader, .. } => reader.damaged(cause),
            Self::Postgres(postgres) => postgres.damaged(cause),
        }
    }
}
