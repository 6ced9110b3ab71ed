//! Stored folders, and reading snapshots back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Change, Node, RelPath};
use crate::journal::{Batch, Objects};
use crate::{Digest, Error, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub node: Node,
    /// A folder's own tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<Digest>,
}

pub type Tree = BTreeMap<RelPath, Member>;

/// The member that holds a folder's ignore rules. No file can have this name.
pub const NOTES: &str = "/notes";

/// A folder with more members than this is stored in pieces, so that a change to it stores only one piece again.
const WHOLE_UP_TO: usize = 64;
/// A piece ends after about one name in so many. The name alone decides, so a new member moves no other boundary.
const MEMBERS_A_PIECE: u8 = 32;

/// The stored form of a large folder. A small one, like each piece, is a list of its members.
#[derive(Serialize, Deserialize)]
struct Pieces {
    pieces: Vec<Digest>,
}

/// A stored folder: a small one's members, or a large one's pieces.
#[derive(Default)]
struct Stored {
    members: Tree,
    unread: Vec<Digest>,
}

impl Stored {
    fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(b"[") {
            return Ok(Self { members: Tree::from_iter(parse_members(bytes)?), unread: Vec::new() });
        }
        let Pieces { pieces } = serde_json::from_slice(bytes).map_err(Error::internal)?;
        Ok(Self { members: Tree::new(), unread: pieces })
    }

    fn open(objects: &Objects, digest: Option<Digest>) -> Result<Self> {
        digest.map_or_else(|| Ok(Self::default()), |digest| Self::parse(&objects.get(digest)?))
    }

    /// Its members, without those of the pieces in `skipped`.
    fn take_members(&mut self, objects: &Objects, skipped: &[Digest]) -> Result<Tree> {
        if self.unread.is_empty() {
            return Ok(std::mem::take(&mut self.members));
        }
        let skipped = HashSet::<_>::from_iter(skipped);
        let mut members = Vec::new();
        for piece in self.unread.iter().filter(|piece| !skipped.contains(piece)) {
            members.extend(parse_members(&objects.get(*piece)?)?);
        }
        Ok(Tree::from_iter(members))
    }
}

fn parse_members(bytes: &[u8]) -> Result<Vec<(RelPath, Member)>> {
    serde_json::from_slice(bytes).map_err(Error::internal)
}

/// The whole tree, and the other objects that it is stored in.
pub fn load_with_pieces(objects: &Objects, digest: Digest) -> Result<(Tree, Vec<Digest>)> {
    let mut stored = Stored::open(objects, Some(digest))?;
    Ok((stored.take_members(objects, &[])?, stored.unread))
}

pub fn save(batch: &mut Batch, tree: &Tree) -> Result<Digest> {
    if tree.len() <= WHOLE_UP_TO {
        return put(batch, &Vec::from_iter(tree));
    }
    let pieces = save_pieces(batch, tree)?;
    put(batch, &Pieces { pieces })
}

fn save_pieces(batch: &mut Batch, tree: &Tree) -> Result<Vec<Digest>> {
    let ends_piece = |(name, _): &(&RelPath, &Member)| {
        Digest::of(name.as_path().as_os_str().as_encoded_bytes()).0[0].is_multiple_of(MEMBERS_A_PIECE)
    };
    Vec::from_iter(tree).split_inclusive(ends_piece).map(|piece| put(batch, &piece)).collect()
}

/// Stores the tree with `node` as the file at `path`, or with nothing there. Only the pieces on the way to it are read.
/// `None` if the tree lacks a folder on that way.
pub fn with_node(batch: &mut Batch, tree: Digest, path: &Path, node: Option<Node>) -> Result<Option<Digest>> {
    let mut parts = path.iter();
    let name = RelPath::from(Path::new(parts.next().unwrap_or_default()));
    let Stored { mut members, unread: mut pieces } = Stored::parse(&batch.get(tree)?)?;
    let holder = piece_for(batch, &pieces, &name)?;
    if let Some(piece) = pieces.get(holder) {
        members = Tree::from_iter(parse_members(&batch.get(*piece)?)?);
    }
    if parts.clone().next().is_some() {
        let Some(inner) = members.get_mut(&name).and_then(|folder| folder.tree.as_mut()) else { return Ok(None) };
        let Some(changed) = with_node(batch, *inner, parts.as_path(), node)? else { return Ok(None) };
        *inner = changed;
    } else if let Some(node) = node {
        members.insert(name, Member { node, tree: None });
    } else {
        members.remove(&name);
    }
    if pieces.len() <= 1 {
        return save(batch, &members).map(Some);
    }
    pieces.splice(holder..=holder, save_pieces(batch, &members)?);
    put(batch, &Pieces { pieces }).map(Some)
}

/// The position of the first piece that reaches as far as `name`, or else of the last.
fn piece_for(batch: &Batch, pieces: &[Digest], name: &RelPath) -> Result<usize> {
    let (mut low, mut high) = (0, pieces.len().saturating_sub(1));
    while low < high {
        let middle = low.midpoint(high);
        if parse_members(&batch.get(pieces[middle])?)?.last().is_some_and(|(last, _)| last < name) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}

fn put(batch: &mut Batch, value: &impl Serialize) -> Result<Digest> {
    batch.put(serde_json::to_vec(value).map_err(Error::internal)?)
}

pub fn compare(objects: &Objects, before: Digest, after: Digest) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    compare_below(objects, &RelPath::default(), [Some(before), Some(after)], &mut changes)?;
    Ok(changes)
}

/// Every stored file of a snapshot.
pub fn files(objects: &Objects, snapshot: Digest) -> Result<Vec<(RelPath, Digest)>> {
    Ok(members(objects, snapshot)?.into_iter().filter_map(|(path, node)| Some((path, node.digest()?))).collect())
}

/// Everything in a snapshot, at any depth.
pub fn members(objects: &Objects, snapshot: Digest) -> Result<Vec<(RelPath, Node)>> {
    let mut changes = Vec::new();
    compare_below(objects, &RelPath::default(), [None, Some(snapshot)], &mut changes)?;
    Ok(changes.into_iter().filter_map(|change| Some((change.path, change.after?))).collect())
}

fn compare_below(objects: &Objects, folder: &RelPath, trees: [Option<Digest>; 2], out: &mut Vec<Change>) -> Result<()> {
    if trees[0] == trees[1] {
        return Ok(());
    }
    let (mut old, mut new) = (Stored::open(objects, trees[0])?, Stored::open(objects, trees[1])?);
    let (old, new) = (old.take_members(objects, &new.unread)?, new.take_members(objects, &old.unread)?);
    let mut names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    names.remove(&RelPath::from(NOTES));
    for name in names {
        let (path, members) = (folder.join(name), [old.get(name), new.get(name)]);
        let [before, after] = members.map(|member| member.map(|member| member.node.clone()));
        // What a folder holds is unknown while it cannot be read, which is not the same as empty.
        let readable = !super::change::is_unstored(&before) && !super::change::is_unstored(&after);
        if before != after {
            out.push(Change { path: path.clone(), before, after });
        }
        if readable {
            compare_below(objects, &path, members.map(|member| member.and_then(|member| member.tree)), out)?;
        }
    }
    Ok(())
}
