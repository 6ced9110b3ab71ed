//! A change to one path, and the arithmetic of lists of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RelPath;
use crate::Digest;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    File {
        digest: Digest,
        mode: u32,
    },
    Link {
        target: RelPath,
    },
    Folder {
        mode: u32,
    },
    /// Too large, unreadable or not a plain file. It is listed, and never written or deleted.
    Unstored {
        size: u64,
        modified: (i64, i64),
    },
}

impl Node {
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::File { digest, .. } => Some(*digest),
            _ => None,
        }
    }
}

pub(super) fn is_folder(node: &Option<Node>) -> bool {
    matches!(node, Some(Node::Folder { .. }))
}

pub(super) fn is_unstored(node: &Option<Node>) -> bool {
    matches!(node, Some(Node::Unstored { .. }))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Change {
    pub fn only_folders(&self) -> bool {
        [&self.before, &self.after].into_iter().all(|node| node.is_none() || is_folder(node))
    }

    pub fn has_unstored(&self) -> bool {
        is_unstored(&self.before) || is_unstored(&self.after)
    }

    pub fn digests(&self) -> impl Iterator<Item = Digest> + '_ {
        self.before.iter().chain(&self.after).filter_map(Node::digest)
    }
}

/// Joins each path's consecutive changes. Where somebody else edited the path in between,
/// the two stay apart, so that the edit is not mistaken for ours.
pub fn net<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<Change> {
    let mut paths: BTreeMap<&RelPath, Vec<Change>> = BTreeMap::new();
    for change in changes {
        let steps = paths.entry(&change.path).or_default();
        match steps.last_mut() {
            Some(last) if last.after == change.before => last.after.clone_from(&change.after),
            _ => steps.push(change.clone()),
        }
        steps.pop_if(|last| last.before == last.after);
    }
    paths.into_values().flatten().collect()
}

pub fn reversed(changes: &[Change]) -> Vec<Change> {
    let flip = |change: &Change| Change {
        path: change.path.clone(),
        before: change.after.clone(),
        after: change.before.clone(),
    };
    changes.iter().rev().map(flip).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct FileChange {
    pub path: String,
    pub change: ChangeKind,
    /// False when the file's bytes are not in the store, so the change cannot be undone.
    pub stored: bool,
}

/// One line a file, for people.
pub fn summarize(changes: &[Change]) -> Vec<FileChange> {
    let changes: Vec<_> = net(changes).into_iter().filter(|change| !change.only_folders()).collect();
    let describe = |steps: &[Change]| {
        let (before, after) = (&steps[0].before, &steps[steps.len() - 1].after);
        let absent = |node: &Option<Node>| node.is_none() || is_folder(node);
        let change = match (absent(before), absent(after)) {
            (true, _) => ChangeKind::Added,
            (_, true) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        FileChange { path: steps[0].path.to_string(), change, stored: !is_unstored(before) && !is_unstored(after) }
    };
    changes.chunk_by(|a, b| a.path == b.path).map(describe).collect()
}
