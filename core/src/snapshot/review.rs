//! Changes as a reviewer wants them: file by file, with renames and modes told apart from edits.

use serde::Serialize;
use similar::TextDiff;

use super::{Change, Node, count_lines, net, render};
use crate::journal::Objects;
use crate::{Digest, Result};

/// Each deleted file is compared with each new one, so edited renames are looked for only among a few small files.
const MOST_COMPARISONS: usize = 400;
const LARGEST_COMPARED: usize = 100_000;
const SIMILAR_ENOUGH: f32 = 0.5;

/// One file's whole change.
pub struct FileEdit {
    change: Change,
    renamed_from: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FileReview {
    pub path: String,
    pub kind: ReviewKind,
    pub renamed_from: Option<String>,
    /// The old mode and the new, in octal, if they differ.
    pub modes: Option<[String; 2]>,
    /// Why there are no lines to show.
    pub remark: Option<&'static str>,
    pub added: usize,
    pub removed: usize,
    /// Differs whenever the change does.
    pub version: Digest,
    /// From the first hunk on.
    pub hunks: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewKind {
    New,
    Edited,
    Renamed,
    Deleted,
}

pub fn file_edits(objects: &Objects, changes: &[Change]) -> Result<Vec<FileEdit>> {
    let file = |node: &Option<Node>| node.clone().filter(|node| !matches!(node, Node::Folder { .. }));
    let whole = |steps: &[Change]| Change {
        path: steps[0].path.clone(),
        before: file(&steps[0].before),
        after: file(&steps[steps.len() - 1].after),
    };
    let mut changes = Vec::from_iter(net(changes).chunk_by(|a, b| a.path == b.path).map(whole));
    changes.retain(|change| change.before != change.after);
    let mut deleted = Vec::from_iter(changes.extract_if(.., |change| change.after.is_none()));
    let compares = deleted.len() * changes.iter().filter(|change| change.before.is_none()).count() <= MOST_COMPARISONS;
    let mut edits = Vec::new();
    for change in changes {
        let origin = if change.before.is_none() { origin(objects, &change, &deleted, compares)? } else { None };
        edits.push(match origin.map(|position| deleted.swap_remove(position)) {
            Some(old) => {
                FileEdit { change: Change { before: old.before, ..change }, renamed_from: Some(old.path.to_string()) }
            }
            None => FileEdit { change, renamed_from: None },
        });
    }
    edits.extend(deleted.into_iter().map(|change| FileEdit { change, renamed_from: None }));
    edits.sort_by(|a, b| a.change.path.as_path().cmp(b.change.path.as_path()));
    Ok(edits)
}

/// The position of the deleted file that a new one was made from.
fn origin(objects: &Objects, new: &Change, deleted: &[Change], compares: bool) -> Result<Option<usize>> {
    let content = |node: &Option<Node>| node.as_ref().and_then(Node::digest).filter(|digest| *digest != Digest::of(""));
    let Some(digest) = content(&new.after).filter(|_| !deleted.is_empty()) else { return Ok(None) };
    let same = deleted.iter().position(|old| content(&old.before) == Some(digest));
    if same.is_some() || !compares {
        return Ok(same);
    }
    let (bytes, mut best) = (objects.get(digest)?, (SIMILAR_ENOUGH, None));
    for (position, old) in deleted.iter().enumerate() {
        let old = content(&old.before).map(|digest| objects.get(digest)).transpose()?.unwrap_or_default();
        if old.len().max(bytes.len()) <= LARGEST_COMPARED {
            let likeness = TextDiff::from_lines(&old[..], &bytes[..]).ratio();
            best = if likeness > best.0 { (likeness, Some(position)) } else { best };
        }
    }
    Ok(best.1)
}

impl FileEdit {
    pub fn path(&self) -> String {
        self.change.path.to_string()
    }

    pub fn review(&self, objects: &Objects) -> Result<FileReview> {
        let Change { before, after, .. } = &self.change;
        let bytes = render(objects, std::slice::from_ref(&self.change))?;
        let patch = String::from_utf8_lossy(&bytes);
        let (counts, start) = (count_lines(&patch), patch.find("\n@@"));
        let is_unstored = [before, after].iter().any(|node| matches!(node, Some(Node::Unstored { .. })));
        Ok(FileReview {
            path: self.path(),
            kind: match (before, after) {
                _ if self.renamed_from.is_some() => ReviewKind::Renamed,
                (None, _) => ReviewKind::New,
                (_, None) => ReviewKind::Deleted,
                _ => ReviewKind::Edited,
            },
            renamed_from: self.renamed_from.clone(),
            modes: mode(before).zip(mode(after)).filter(|(old, new)| old != new).map(Into::into),
            remark: match start {
                Some(_) => None,
                None if is_unstored => Some("It is too large to store, or cannot be read."),
                None if patch.contains("\nBinary files ") => Some("It is a binary file."),
                None if before.is_some() && after.is_some() => Some("Its content is the same."),
                None => Some("It is empty."),
            },
            added: counts.iter().map(|count| count.added).sum(),
            removed: counts.iter().map(|count| count.removed).sum(),
            version: Digest::of(&bytes),
            hunks: start.map(|start| patch[start + 1..].to_owned()),
        })
    }
}

fn mode(node: &Option<Node>) -> Option<String> {
    match node.as_ref()? {
        Node::File { mode, .. } => Some(format!("{mode:o}")),
        Node::Link { .. } => Some("link".into()),
        Node::Folder { .. } | Node::Unstored { .. } => None,
    }
}
