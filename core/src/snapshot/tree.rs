//! Stored folders, and reading snapshots back.

use std::collections::{BTreeMap, BTreeSet};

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

/// The members that are files, links and folders.
fn load(objects: &Objects, digest: Option<Digest>) -> Result<Tree> {
    let Some(digest) = digest else { return Ok(Tree::new()) };
    let (mut tree, _) = load_with_pieces(objects, digest)?;
    tree.remove(&NOTES.into());
    Ok(tree)
}

/// The whole tree, and the other objects that it is stored in.
pub fn load_with_pieces(objects: &Objects, digest: Digest) -> Result<(Tree, Vec<Digest>)> {
    let members = |bytes: &[u8]| serde_json::from_slice::<Vec<(RelPath, Member)>>(bytes).map_err(Error::internal);
    let bytes = objects.get(digest)?;
    if bytes.starts_with(b"[") {
        return Ok((Tree::from_iter(members(&bytes)?), Vec::new()));
    }
    let Pieces { pieces } = serde_json::from_slice(&bytes).map_err(Error::internal)?;
    let mut all = Vec::new();
    for piece in &pieces {
        all.extend(members(&objects.get(*piece)?)?);
    }
    Ok((Tree::from_iter(all), pieces))
}

pub fn save(batch: &mut Batch, tree: &Tree) -> Result<Digest> {
    let members = Vec::from_iter(tree);
    if members.len() <= WHOLE_UP_TO {
        return put(batch, &members);
    }
    let ends_piece = |(name, _): &(&RelPath, &Member)| {
        Digest::of(name.as_path().as_os_str().as_encoded_bytes()).0[0].is_multiple_of(MEMBERS_A_PIECE)
    };
    let pieces = members.split_inclusive(ends_piece).map(|piece| put(batch, &piece)).collect::<Result<_>>()?;
    put(batch, &Pieces { pieces })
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
    let (old, new) = (load(objects, trees[0])?, load(objects, trees[1])?);
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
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
