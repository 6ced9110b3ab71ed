//! Making a store in an empty database, and finding out whether one is fit for use.

use super::Postgres;
use crate::journal::parameter::values;
use crate::keys::PublicKey;
use crate::{Code, Error, Result};

const FORMAT: u32 = 1;
const SCHEMA: &str = concat!(include_str!("schema.sql"), include_str!("functions.sql"));
const OLDEST_SERVER: u32 = 130_000;

/// The settings that the guarantees rest on, with the values that would void them.
const UNSAFE: [(&str, &[&str], &str); 5] = [
    ("fsync", &["off"], "a crash of the server could lose claims, and their effects would be repeated"),
    ("synchronous_commit", &["off"], "a crash of the server could lose claims, and their effects would be repeated"),
    ("full_page_writes", &["off"], "a power cut could leave its pages torn"),
    ("transaction_read_only", &["on"], "it is a standby, or may not be written"),
    ("transaction_isolation", &["repeatable read", "serializable"], "a write would not see the one that it waited for"),
];

pub(super) struct Header {
    pub audit_key: String,
    pub is_importing: bool,
}

impl Postgres {
    /// Refuses a server on which a commit could be forgotten, or that cannot hold a store.
    pub fn require_safe(&self) -> Result<()> {
        let setting = |name: &str| -> Result<String> {
            Ok(self.select("SELECT current_setting(?)", values![name], |row| row.get(0))?.pop().unwrap_or_default())
        };
        let refuse = |problem: String, hint: String| {
            Err(Error::new(Code::UnsafeStore, format!("the database {} {problem}", self.address()), hint))
        };
        if setting("server_version_num")?.parse().is_ok_and(|version: u32| version < OLDEST_SERVER) {
            return refuse("is too old".into(), "Use PostgreSQL 13 or later.".into());
        }
        if setting("server_encoding")? != "UTF8" {
            return refuse("is not in UTF-8".into(), "Make one with `createdb -T template0 -E UTF8`.".into());
        }
        for (name, values, harm) in UNSAFE {
            let value = setting(name)?;
            if values.contains(&value.as_str()) {
                let name = if name.starts_with("transaction") { format!("default_{name}") } else { name.into() };
                let hint = format!("Return `{name}` to its default for the server, the database and the user.");
                return refuse(format!("has {name} = {value}, so {harm}"), hint);
            }
        }
        Ok(())
    }

    /// Whether it has standbys that may lack its last commits. Failing over to one of those forgets claims.
    pub fn has_lagging_standbys(&self) -> Result<bool> {
        let sql = "SELECT FROM pg_stat_replication
                   WHERE current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') = 'local'";
        Ok(self.execute(sql, &[])? > 0)
    }

    pub(super) fn header(&self) -> Result<Option<Header>> {
        if self.execute("SELECT WHERE to_regclass('store') IS NOT NULL", &[])? == 0 {
            return Ok(None);
        }
        let format = self.select("SELECT format FROM store", &[], |row| row.get::<u32>(0))?.pop().unwrap_or_default();
        if format > FORMAT {
            let message =
                format!("the database {} has format {format}; this bidctl reads up to {FORMAT}", self.address());
            return Err(Error::new(Code::JournalTooNew, message, "Upgrade bidctl. The database was left as it is."));
        }
        let read = |row: &super::Cells| Ok(Header { audit_key: row.get(0)?, is_importing: row.get(1)? });
        Ok(self.select("SELECT audit_key, is_importing FROM store", &[], read)?.pop())
    }

    /// Makes the store, unless it is there, with the key that `audit_key` gives. Returns whether it did.
    pub fn initialize(&self, audit_key: impl FnOnce() -> Result<PublicKey>) -> Result<bool> {
        self.require_safe()?;
        if self.header()?.is_some() {
            return Ok(false);
        }
        let key = hex::encode(audit_key()?.to_string());
        let script =
            format!("{SCHEMA} INSERT INTO store VALUES ({FORMAT}, convert_from(from_hex('{key}'), 'UTF8'), false);");
        match self.server.run(&script) {
            Ok(()) => Ok(true),
            // Another machine may have been first.
            Err(failure) => self.header()?.map(|_| false).ok_or_else(|| failure.explain(self.address())),
        }
    }

    /// The key that signs for a store which is ready for Runners.
    pub fn audit_key(&self) -> Result<PublicKey> {
        let (problem, hint) = match self.header()? {
            Some(Header { audit_key, is_importing: false }) => return audit_key.parse(),
            Some(_) => {
                ("holds an import that has not finished", "Run `bidctl store import` again, where it was begun.")
            }
            None => (
                "holds no store",
                "Run `bidctl store init`, or `bidctl store import` to bring this home's tasks along.",
            ),
        };
        Err(Error::new(Code::InvalidSetting, format!("the database {} {problem}", self.address()), hint))
    }
}
