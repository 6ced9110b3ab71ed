//! The snapshots of tasks that can move. An object stays for as long as a task that uses it does.

use serde_json::json;

use super::Postgres;
use crate::journal::parameter::{Parameter, values};
use crate::{Digest, Error, Result, TaskId};

/// PostgreSQL takes up to 65,535 parameters in one statement.
pub(in crate::journal) const OBJECTS_AT_ONCE: usize = 2000;

impl Postgres {
    /// Notes that `task` uses these objects, and gives those that the database lacks.
    pub(in crate::journal) fn use_objects(&self, task: TaskId, digests: &[Digest]) -> Result<Vec<Digest>> {
        let missing = self.commit(&json!({"write": "use_objects", "task": task, "digests": digests}))?;
        let read = |text: &str| hex::FromHex::from_hex(text).map(Digest).map_err(Error::internal);
        missing.unwrap_or_default().split_whitespace().map(read).collect()
    }

    pub(in crate::journal) fn put_objects(&self, objects: &[(Digest, Vec<u8>)]) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let sql =
            format!("INSERT INTO objects VALUES {} ON CONFLICT DO NOTHING", vec!["(?, ?)"; objects.len()].join(", "));
        let parameters = objects.iter().flat_map(|(digest, bytes)| [&digest.0 as &dyn Parameter, bytes]);
        self.execute(&sql, &Vec::from_iter(parameters)).map(drop)
    }

    pub(in crate::journal) fn object_sizes(&self, digests: &[Digest]) -> Result<Vec<(Digest, usize)>> {
        let sql = "SELECT digest, length(bytes)::bigint FROM objects
                   WHERE digest = ANY (ARRAY (SELECT from_hex(jsonb_array_elements_text(?::jsonb))))";
        self.select(sql, values![json!(digests).to_string()], |row| {
            Ok((Digest(row.get(0)?), row.get::<u32>(1)? as usize))
        })
    }

    pub(in crate::journal) fn objects(&self, digests: &[Digest]) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT bytes FROM objects
                   WHERE digest = ANY (ARRAY (SELECT from_hex(jsonb_array_elements_text(?::jsonb))))";
        self.select(sql, values![json!(digests).to_string()], |row| row.get(0))
    }
}
