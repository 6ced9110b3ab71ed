//! Requests that only another Runner can carry out, and its replies. Each is begun at most once.

use super::{Member, Postgres};
use crate::Result;
use crate::journal::parameter::values;

pub struct Letter {
    pub id: String,
    pub request: Vec<u8>,
    /// An earlier session of this Runner began it, and gave no reply.
    pub was_interrupted: bool,
}

impl Postgres {
    pub fn post(&self, id: &str, runner: &str, request: &[u8]) -> Result<()> {
        let sql = "INSERT INTO inbox VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING
                   RETURNING pg_notify('bid', 'inbox ' || ?2)::text";
        self.execute(sql, values![id, runner, request]).map(drop)
    }

    /// Every request to this Runner that has no reply yet. Once given here, one can no longer be withdrawn.
    pub fn letters(&self) -> Result<Vec<Letter>> {
        let Member { name, session, .. } = self.member()?;
        let sql = "WITH new AS (UPDATE inbox SET taken_in = ?2 WHERE runner = ?1 AND taken_in IS NULL RETURNING *)
                   SELECT id, request, false FROM new UNION ALL
                   SELECT id, request, taken_in < ?2 FROM inbox WHERE runner = ?1 AND taken_in <= ?2 AND reply IS NULL";
        self.select(sql, values![name, session], |row| {
            Ok(Letter { id: row.get(0)?, request: row.get(1)?, was_interrupted: row.get(2)? })
        })
    }

    pub fn answer(&self, id: &str, reply: &[u8]) -> Result<()> {
        let sql = "UPDATE inbox SET reply = ? WHERE id = ? RETURNING pg_notify('bid', 'reply')::text";
        self.execute(sql, values![reply, id]).map(drop)
    }

    pub fn reply(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT reply FROM inbox WHERE id = ? AND reply IS NOT NULL";
        Ok(self.select(sql, values![id], |row| row.get(0))?.pop())
    }

    /// Removes a request and its reply. Returns whether it is certain that the request was never begun.
    pub fn withdraw(&self, id: &str) -> Result<bool> {
        let sql = "DELETE FROM inbox WHERE id = ? RETURNING taken_in IS NULL";
        Ok(self.select(sql, values![id], |row| row.get::<bool>(0))? == [true])
    }
}
