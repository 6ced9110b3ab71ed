//! Keeping the snapshot store under its budget.

use super::Reach;
use crate::journal::Objects;
use crate::{Digest, Result};

/// What one task needs from the store.
#[derive(Default)]
pub struct Holdings {
    /// Its work is unfinished or unapplied, so nothing of it may go.
    pub spared: bool,
    /// Bytes that we took out of the project. The store may have the only copy.
    pub only_copies: Vec<Digest>,
    /// Both sides of its changes, which diff and undo need.
    pub changed: Vec<Digest>,
    pub snapshots: Vec<Digest>,
}

/// Keeps what must be spared, then as many changes as fit, then as many whole snapshots. `tasks` is newest first.
pub fn collect(objects: &Objects, tasks: &[Holdings], budget: u64) -> Result<()> {
    let mut kept = Kept { objects, reach: Reach::default(), bytes: 0 };
    for task in tasks {
        kept.admit(&task.only_copies, &[], u64::MAX)?;
        if task.spared {
            kept.admit(&task.changed, &task.snapshots, u64::MAX)?;
        }
    }
    for task in tasks {
        kept.admit(&task.changed, &[], budget)?;
    }
    for task in tasks {
        if !kept.admit(&[], &task.snapshots, budget)? {
            break;
        }
    }
    objects.retain(&kept.reach.objects)
}

struct Kept<'a> {
    objects: &'a Objects,
    reach: Reach,
    bytes: u64,
}

impl Kept<'_> {
    /// Keeps all of these, or none if that would pass the budget.
    fn admit(&mut self, files: &[Digest], snapshots: &[Digest], budget: u64) -> Result<bool> {
        let (wanted, mut bytes) = (self.reach.beyond(self.objects, files, snapshots)?, self.bytes);
        for digest in &wanted.objects {
            bytes += self.objects.size_of(*digest)?.unwrap_or(0);
        }
        if bytes > budget && bytes > self.bytes {
            return Ok(false);
        }
        self.bytes = bytes;
        self.reach.extend(wanted);
        Ok(true)
    }
}
