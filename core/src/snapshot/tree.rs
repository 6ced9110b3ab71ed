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

pub fn load(objects: &Objects, digest: Option<Digest>) -> Result<Tree> {
    let Some(digest) = digest else { return Ok(Tree::new()) };
    let members: Vec<(RelPath, Member)> = serde_json::from_slice(&objects.get(digest)?).map_err(Error::internal)?;
    Ok(members.into_iter().collect())
}

pub fn save(batch: &mut Batch, tree: &Tree) -> Result<Digest> {
    batch.put(serde_json::to_vec(&Vec::from_iter(tree)).map_err(Error::internal)?)
}

pub fn compare(objects: &Objects, before: Digest, after: Digest) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    compare_below(objects, &RelPath::default(), [Some(before), Some(after)], &mut changes)?;
    Ok(changes)
}

/// Every stored file of a snapshot.
pub fn files(objects: &Objects, snapshot: Digest) -> Result<Vec<(RelPath, Digest)>> {
    let mut changes = Vec::new();
    compare_below(objects, &RelPath::default(), [None, Some(snapshot)], &mut changes)?;
    Ok(changes.into_iter().filter_map(|change| Some((change.path, change.after?.digest()?))).collect())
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
