//! Keeping the snapshot store under its budget.

use std::collections::HashSet;

use super::tree;
use crate::journal::Objects;
use crate::{Code, Digest, Result};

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
    let mut kept = Kept { objects, digests: HashSet::new(), trees: HashSet::new(), bytes: 0 };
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
    objects.retain(&kept.digests)
}

struct Kept<'a> {
    objects: &'a Objects,
    digests: HashSet<Digest>,
    /// Apart from `digests`, because a file can have the same bytes as a tree.
    trees: HashSet<Digest>,
    bytes: u64,
}

impl Kept<'_> {
    /// Keeps all of these, or none if that would pass the budget.
    fn admit(&mut self, files: &[Digest], snapshots: &[Digest], budget: u64) -> Result<bool> {
        let (mut wanted, mut trees) = (HashSet::<Digest>::from_iter(files.iter().copied()), HashSet::new());
        let mut pending = snapshots.to_vec();
        while let Some(digest) = pending.pop() {
            if self.trees.contains(&digest) || !trees.insert(digest) {
                continue;
            }
            let (members, pieces) = match tree::load_with_pieces(self.objects, digest) {
                Err(error) if error.code == Code::SnapshotMissing => continue,
                loaded => loaded?,
            };
            wanted.insert(digest);
            wanted.extend(pieces);
            wanted.extend(members.values().filter_map(|member| member.node.digest()));
            pending.extend(members.values().filter_map(|member| member.tree));
        }
        let mut bytes = self.bytes;
        for digest in wanted.difference(&self.digests) {
            bytes += self.objects.size_of(*digest)?.unwrap_or(0);
        }
        if bytes > budget && bytes > self.bytes {
            return Ok(false);
        }
        self.bytes = bytes;
        self.digests.extend(wanted);
        self.trees.extend(trees);
        Ok(true)
    }
}
