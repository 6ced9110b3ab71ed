//! Moving a SQLite journal into an empty store. Every leaf keeps its bytes and its place, so every proof stays valid.

use std::sync::Arc;

use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use super::Postgres;
use super::writes::storable;
use crate::journal::Journal;
use crate::journal::database::Database;
use crate::journal::parameter::values;
use crate::journal::store::Store;
use crate::keys::PublicKey;
use crate::{Code, Error, Result};

const PAGE_BYTES: usize = 4 << 20;

/// Each table of the store, and the query that gives its rows from SQLite.
const TABLES: [(&str, &str); 10] = [
    (
        "entries",
        "SELECT position, entries.task, number, body, bytes FROM entries LEFT JOIN blobs
         ON blobs.task = entries.task AND digest = unhex(CAST(body AS TEXT) ->> 'content')",
    ),
    ("hashes", "SELECT * FROM hashes"),
    ("tasks", "SELECT *, format('%s-%03d', code, iteration) AS id, ?1 AS home, ?1 AS owner, 0 AS epoch FROM tasks"),
    ("budgets", "SELECT * FROM budgets"),
    ("emissions", "SELECT * FROM emissions"),
    ("triggers", "SELECT name, CAST(json_set(CAST(body AS TEXT), '$.runner', ?1) AS BLOB) AS body FROM triggers"),
    ("details", "SELECT * FROM details"),
    ("spending", "SELECT * FROM spending"),
    ("requests", "SELECT rowid AS position, request FROM requests"),
    ("unindexed", "SELECT * FROM unindexed"),
];

impl Postgres {
    /// Copies all of `source`, whose tasks become those of `runner`. After an error it can be run again.
    pub fn import(self: &Arc<Self>, source: &Journal, runner: &str, audit_key: &PublicKey) -> Result<()> {
        let Store::Sqlite { reader, .. } = &source.store else { return Err(Error::internal("it is shared already")) };
        self.initialize(|| Ok(audit_key.clone()))?;
        let (copy, size) = (Journal::shared(self.clone()), source.size()?);
        let is_ready = self.header()?.is_some_and(|header| !header.is_importing);
        if is_ready && size > 0 && copy.size()? >= size && copy.root(size)? == source.root(size)? {
            return Ok(());
        }
        let begin = "UPDATE store SET is_importing = true, audit_key = ? WHERE (is_importing OR NOT EXISTS (SELECT FROM entries)
                     AND NOT EXISTS (SELECT FROM triggers)) AND NOT EXISTS (SELECT FROM runners WHERE seen + lease > now())
                     RETURNING format";
        if self.execute(begin, values![audit_key.to_string()])? == 0 {
            let message = format!("the database {} is in use, and two journals cannot be made one", self.address());
            let hint = "Import into an empty database. Or join this one without these tasks, from a new BID_HOME.";
            return Err(Error::new(Code::Conflict, message, hint));
        }
        self.execute(&format!("TRUNCATE {}", TABLES.map(|(table, _)| table).join(", ")), &[])?;
        for (table, query) in TABLES {
            self.copy_table(reader, table, query, runner)?;
        }
        self.execute("SELECT setval(pg_get_serial_sequence('tasks', 'position'), max(position)) FROM tasks", &[])?;
        copy.examine_tree()?;
        if copy.size()? != size || copy.root(size)? != source.root(size)? {
            return Err(self.damaged("its tree is not the one that was imported"));
        }
        self.execute("UPDATE store SET is_importing = false", &[]).map(drop)
    }

    fn copy_table(&self, source: &Database, table: &str, query: &str, runner: &str) -> Result<()> {
        let insert = format!("INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, ?::jsonb)");
        let send =
            |page: &[String]| self.query(1, &insert, values![format!("[{}]", page.join(","))], |_| Ok(())).map(drop);
        source.with(|db| {
            let mut select = db.prepare(query)?;
            let names = Vec::from_iter(select.column_names().map(str::to_owned));
            let parameters = vec![runner; select.parameter_count()];
            let (mut rows, mut page, mut bytes) =
                (select.query(rusqlite::params_from_iter(parameters))?, Vec::new(), 0);
            while let Some(row) = rows.next()? {
                let field = |(column, name): (usize, &String)| Ok((name.clone(), as_json(row.get_ref(column)?)));
                let record =
                    Value::Object(names.iter().enumerate().map(field).collect::<rusqlite::Result<Map<_, _>>>()?);
                page.push(record.to_string());
                bytes += page.last().map_or(0, String::len);
                if bytes > PAGE_BYTES {
                    if let Err(error) = send(&std::mem::take(&mut page)) {
                        return Ok(Err(error));
                    }
                    bytes = 0;
                }
            }
            Ok(send(&page))
        })?
    }
}

/// In the form from which PostgreSQL reads a column of any type.
fn as_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => storable(&String::from_utf8_lossy(text)).into(),
        ValueRef::Blob(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
    }
}
