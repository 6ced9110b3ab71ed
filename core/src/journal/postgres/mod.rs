//! A journal in PostgreSQL, which several Runners share. The database alone decides who may write what.

mod import;
mod inbox;
mod objects;
mod ownership;
mod runners;
mod server;
mod setup;
mod writer;
mod writes;

use std::sync::Arc;

use rusqlite::types::ValueRef;

pub use inbox::Letter;
pub(super) use objects::OBJECTS_AT_ONCE;
pub use ownership::{Epoch, Holder, Moved};
pub use runners::{Membership, RunnerRow};
pub use server::{Cell, Failure, Server};
use writer::Writer;

use super::store::Cells;
use crate::journal::parameter::Parameter;
use crate::{Code, Error, Result};

/// A statement that is safe to repeat is sent so often, if its connection keeps breaking.
const TRIES: u32 = 3;

pub struct Postgres {
    server: Arc<dyn Server>,
    /// `None` for a program that only sets the store up, or examines it.
    member: Option<Member>,
}

struct Member {
    name: String,
    session: i64,
    writer: Writer,
}

/// What another Runner has done. It may go unheard, so it only shortens a wait.
#[derive(Debug, PartialEq)]
pub enum News {
    Entries,
    Queue,
    Inbox,
    Reply,
    Runners,
    Triggers,
}

impl Postgres {
    pub fn new(server: Arc<dyn Server>) -> Self {
        Self { server, member: None }
    }

    pub fn address(&self) -> &str {
        self.server.address()
    }

    pub fn listen(&self, hear: impl Fn(News) + Send + Sync + 'static) -> Result<()> {
        let me = self.member()?.name.clone();
        let read = move |payload: &str| match payload.split_once(' ').unwrap_or((payload, "")) {
            ("entries", writer) if writer != me => hear(News::Entries),
            ("inbox", runner) if runner == me => hear(News::Inbox),
            ("reply", _) => hear(News::Reply),
            ("queue", _) => hear(News::Queue),
            ("runners", _) => hear(News::Runners),
            ("triggers", _) => hear(News::Triggers),
            _ => {}
        };
        self.server.listen("LISTEN bid", Box::new(read));
        Ok(())
    }

    fn member(&self) -> Result<&Member> {
        self.member.as_ref().ok_or_else(|| Error::internal("only a Runner writes to a shared store"))
    }

    pub(super) fn runner(&self) -> Result<&str> {
        Ok(&self.member()?.name)
    }

    /// For a statement that is safe to repeat.
    pub(super) fn select<T>(
        &self,
        sql: &str,
        parameters: &[&dyn Parameter],
        read: impl Fn(&Cells) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.query(TRIES, sql, parameters, read)
    }

    /// Likewise.
    fn execute(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<usize> {
        Ok(self.select(sql, parameters, |_| Ok(()))?.len())
    }

    fn query<T>(
        &self,
        mut tries: u32,
        sql: &str,
        parameters: &[&dyn Parameter],
        read: impl Fn(&Cells) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let (sql, parameters) =
            (server::numbered(sql), Vec::from_iter(parameters.iter().map(|parameter| parameter.cell())));
        let rows = loop {
            match self.server.query(&sql, &parameters) {
                Err(failure) if failure.leaves_doubt() && tries > 1 => tries -= 1,
                outcome => break outcome.map_err(|failure| failure.explain(self.address()))?,
            }
        };
        let read = |row: &Vec<Cell>| read(&Cells(row.iter().map(ValueRef::from).collect()));
        rows.iter().map(read).collect::<Result<_, _>>().map_err(|error| self.damaged(error))
    }

    pub(super) fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!("the database {} is damaged: {cause}", self.address());
        Error::new(Code::JournalDamaged, message, "It was left as it is. Restore it from a backup.")
    }
}
