//! Group commit: writes that arrive during one sync share the next.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};

use rusqlite::Connection;

use super::database::Database;
use crate::{Error, Result};

type Write = Box<dyn Fn(&Connection) -> rusqlite::Result<()> + Send>;

pub struct Commits {
    pub database: Database,
    waiting: Mutex<Vec<(Write, SyncSender<rusqlite::Result<()>>)>>,
}

impl Commits {
    pub fn to(database: Database) -> Self {
        Self { database, waiting: Mutex::default() }
    }

    /// Returns once all that `write` did is on disk. After an error none of it is.
    pub fn commit(&self, write: impl Fn(&Connection) -> rusqlite::Result<()> + Send + 'static) -> Result<()> {
        let (waiting, (reply, outcome)) =
            (|| self.waiting.lock().unwrap_or_else(PoisonError::into_inner), sync_channel(1));
        let is_first = {
            let mut waiting = waiting();
            waiting.push((Box::new(write), reply));
            waiting.len() == 1
        };
        // The first to wait writes for all that gather before the database is free.
        if is_first {
            let outcomes = self.database.with(|db| {
                let (writes, replies): (Vec<_>, Vec<_>) = std::mem::take(&mut *waiting()).into_iter().unzip();
                let together = writes.len() > 1 && transact(db, &writes).is_ok();
                // One write's fault must not fail the others.
                let outcomes = writes.iter().map(|write| if together { Ok(()) } else { transact(db, [write]) });
                Ok(Vec::from_iter(replies.into_iter().zip(outcomes)))
            })?;
            // Only now, so that the next group is written while this one's threads are woken.
            for (reply, outcome) in outcomes {
                reply.send(outcome).ok();
            }
        }
        outcome.recv().map_err(Error::internal)?.map_err(|error| self.database.explain(&error))
    }
}

fn transact<'a>(db: &mut Connection, writes: impl IntoIterator<Item = &'a Write>) -> rusqlite::Result<()> {
    let change = db.transaction()?;
    writes.into_iter().try_for_each(|write| write(&change))?;
    change.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_leaves_nothing_and_spares_its_group() {
        let folder = tempfile::tempdir().unwrap();
        let commits =
            &Commits::to(Database::open(&folder.path().join("db"), &["CREATE TABLE t (n CHECK (n < 100));"]).unwrap());
        let outcomes = std::thread::scope(|scope| {
            let gather = |_: &mut Connection| {
                let writers = ["(1)", "(2); INSERT INTO t VALUES (100)", "(4)"].map(|values| {
                    scope.spawn(move || {
                        commits.commit(move |db| db.execute_batch(&format!("INSERT INTO t VALUES {values}")))
                    })
                });
                while commits.waiting.lock().unwrap().len() < writers.len() {
                    std::thread::yield_now();
                }
                Ok(writers)
            };
            commits.database.with(gather).unwrap().map(|writer| writer.join().unwrap().is_ok())
        });
        assert_eq!(outcomes, [true, false, true]);
        assert_eq!(
            commits.database.with(|db| db.query_row("SELECT sum(n) FROM t", [], |row| row.get::<_, u8>(0))).unwrap(),
            5
        );
    }
}
