//! The Runners of a store, and their leases. Those run on the database's clock.

use std::time::Duration;

use jiff::Timestamp;

use super::writer::Writer;
use super::{Member, Postgres};
use crate::journal::parameter::values;
use crate::{Code, Digest, Error, Result};

/// What a Runner says of itself as it joins.
pub struct Membership {
    pub name: String,
    /// Tells its home from another that uses the same name.
    pub home: String,
    pub lease: Duration,
    /// Names the program, whose summaries are kept while any Runner uses it.
    pub build: Digest,
    pub offer: String,
}

#[derive(Debug, Clone)]
pub struct RunnerRow {
    pub name: String,
    pub is_up: bool,
    pub is_draining: bool,
    pub seen: Timestamp,
    pub offer: String,
}

pub(super) fn replaced(name: &str) -> Error {
    let message = format!("another Runner has started as {name}");
    Error::new(Code::RunnerStopped, message, "Give each Runner a `runner.name` of its own.")
}

impl Postgres {
    /// Starts a session under the Runner's name. Whatever an earlier one still has on its way is refused from now on.
    pub fn join(mut self, Membership { name, home, lease, build, offer }: Membership) -> Result<Self> {
        let sql = "INSERT INTO runners VALUES (?1, ?2, 1, 0, make_interval(secs => ?3), now(), now(), false, ?4, ?5)
                   ON CONFLICT (name) DO UPDATE SET home = ?2, session = runners.session + 1, serial = 0,
                       lease = excluded.lease, seen = now(), steady_since = now(), build = ?4, offer = ?5
                   WHERE runners.home = ?2 OR runners.seen + runners.lease < now() RETURNING session";
        let joined = self.select(sql, values![name, home, lease.as_secs_f64(), build.0, offer], |row| row.get(0))?;
        let Some(&session) = joined.first() else {
            let message = format!("the Runner of another home is using the name {name}");
            let hint = "Run `bidctl config set runner.name NAME`. If that Runner has just gone for good, wait for its lease to pass.";
            return Err(Error::new(Code::InvalidSetting, message, hint));
        };
        self.execute("DELETE FROM summaries WHERE build NOT IN (SELECT build FROM runners)", &[])?;
        self.execute("DELETE FROM inbox WHERE sent < now() - interval '1 day'", &[])?;
        self.execute("SELECT pg_notify('bid', 'runners')::text", &[])?;
        self.member = Some(Member { writer: Writer::start(self.server.clone(), name.clone(), session), name, session });
        Ok(self)
    }

    pub fn renew(&self) -> Result<()> {
        let Member { name, session, .. } = self.member()?;
        let renewed = self.select("SELECT renew(?, ?)", values![name, session], |row| row.get::<bool>(0))?;
        if renewed == [true] { Ok(()) } else { Err(replaced(name)) }
    }

    pub fn set_offer(&self, offer: &str) -> Result<()> {
        let Member { name, session, .. } = self.member()?;
        self.execute("UPDATE runners SET offer = ? WHERE name = ? AND session = ?", values![offer, name, session])
            .map(drop)
    }

    pub fn runners(&self) -> Result<Vec<RunnerRow>> {
        let sql = "SELECT name, seen + lease >= now(), is_draining, (extract(epoch FROM seen) * 1000)::bigint, offer
                   FROM runners ORDER BY name";
        self.select(sql, &[], |row| {
            let seen = Timestamp::from_millisecond(row.get(3)?).unwrap_or_default();
            Ok(RunnerRow { name: row.get(0)?, is_up: row.get(1)?, is_draining: row.get(2)?, seen, offer: row.get(4)? })
        })
    }

    /// For each Runner and state, how many tasks that have not ended it has. Queued tasks have no Runner.
    pub fn loads(&self) -> Result<Vec<(Option<String>, String, u32)>> {
        let sql = "SELECT owner, state, count(*) FROM tasks WHERE unsettled GROUP BY 1, 2";
        self.select(sql, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }

    /// Returns whether there is such a Runner.
    pub fn set_draining(&self, name: &str, is_draining: bool) -> Result<bool> {
        let sql = "UPDATE runners SET is_draining = (? = 1) WHERE name = ? RETURNING pg_notify('bid', 'runners')::text";
        Ok(self.execute(sql, values![is_draining, name])? > 0)
    }
}
