//! Finding every object that snapshots are made of, so that they can be taken to another machine.

use std::collections::HashSet;

use super::tree;
use crate::journal::Objects;
use crate::{Code, Digest, Result};

#[derive(Default)]
pub struct Reach {
    pub objects: HashSet<Digest>,
    /// Apart from `objects`, because a file can have the same bytes as a tree.
    trees: HashSet<Digest>,
}

impl Reach {
    /// What `files` and `snapshots` add to this. A tree that has been collected adds nothing.
    pub fn beyond(&self, objects: &Objects, files: &[Digest], snapshots: &[Digest]) -> Result<Self> {
        let (mut found, mut level) = (Self::default(), snapshots.to_vec());
        found.objects.extend(files);
        while !level.is_empty() {
            level.retain(|digest| !self.trees.contains(digest) && found.trees.insert(*digest));
            objects.fetch(level.iter().copied())?;
            for digest in std::mem::take(&mut level) {
                let (members, pieces) = match tree::load_with_pieces(objects, digest) {
                    Err(error) if error.code == Code::SnapshotMissing => continue,
                    loaded => loaded?,
                };
                found.objects.extend(pieces.into_iter().chain([digest]));
                found.objects.extend(members.values().filter_map(|member| member.node.digest()));
                level.extend(members.values().filter_map(|member| member.tree));
            }
        }
        found.objects.retain(|digest| !self.objects.contains(digest));
        Ok(found)
    }

    pub fn extend(&mut self, more: Self) {
        self.objects.extend(more.objects);
        self.trees.extend(more.trees);
    }
}
