//! Giving out ids, and taking them away.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError, RwLock};

use bid_core::journal::Journal;
use bid_core::{Result, TaskCode};

use crate::lock;

#[derive(Default)]
pub struct Admission {
    gate: RwLock<()>,
    /// Given out, and perhaps not yet in the journal.
    reserved: Mutex<HashSet<TaskCode>>,
}

pub struct Reservation<'a> {
    pub code: TaskCode,
    admission: &'a Admission,
}

impl Admission {
    /// For work that depends on which tasks exist. Every submission that was let through earlier is on disk.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        let _gate = self.gate.write().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    /// For submissions that cannot clash, so that they share a sync.
    pub fn alongside<T>(&self, work: impl FnOnce() -> T) -> T {
        let _gate = self.gate.read().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    pub fn reserve(&self, journal: &Journal) -> Result<Reservation<'_>> {
        let mut reserved = lock(&self.reserved);
        let code = journal.unused_code(&reserved)?;
        reserved.insert(code);
        Ok(Reservation { code, admission: self })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(&self.admission.reserved).remove(&self.code);
    }
}
