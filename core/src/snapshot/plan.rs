//! Fitting wanted changes to the folder as it is now. Planning writes nothing in the project,
//! and stores every byte that the plan would overwrite.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::change::{is_folder, is_unstored};
use super::merge::{Merged, merge_text};
use super::spelling::{Spellings, folded};
use super::{Change, Node, RelPath, Workspace};
use crate::journal::Batch;
use crate::{IoContext, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnLaterEdit {
    /// Report the path as a conflict.
    Leave,
    /// Merge by lines, and report a conflict where that fails.
    Merge,
    /// Merge by lines, and where that fails write both versions between markers.
    Mark,
    Overwrite,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub conflicts: Vec<RelPath>,
    /// Written with conflict markers.
    pub marked: Vec<RelPath>,
    /// Left alone because the store lacks their bytes.
    pub unstored: Vec<RelPath>,
}

struct Planner<'a> {
    workspace: &'a Workspace<'a>,
    batch: Batch<'a>,
    spellings: Spellings,
    paths: BTreeMap<RelPath, Change>,
    conflicts: BTreeSet<RelPath>,
    marked: BTreeSet<RelPath>,
    unstored: BTreeSet<RelPath>,
}

impl Workspace<'_> {
    pub fn plan(&self, wanted: &[Change], policy: OnLaterEdit) -> Result<Plan> {
        let mut planner = Planner {
            workspace: self,
            batch: self.objects.batch(),
            spellings: Spellings::default(),
            paths: BTreeMap::new(),
            conflicts: Default::default(),
            marked: Default::default(),
            unstored: Default::default(),
        };
        for change in wanted {
            planner.want(change, policy)?;
        }
        planner.keep_occupied_folders()?;
        planner.provide_parents()?;
        planner.refuse_taken_names();
        planner.batch.commit()?;
        let Planner { paths, conflicts, marked, unstored, .. } = planner;
        let applies = |change: &Change| change.before != change.after && !conflicts.contains(&change.path);
        let changes = paths.into_values().filter(applies).collect();
        let [conflicts, marked, unstored] = [conflicts, marked, unstored].map(Vec::from_iter);
        Ok(Plan { changes, conflicts, marked, unstored })
    }

    /// The plan that turns the file at `path`, which held `old`, into `new` and keeps its mode.
    pub fn plan_write(&self, path: &RelPath, old: Option<&[u8]>, new: Vec<u8>) -> Result<Plan> {
        self.plan(&[self.change_to(path, old, new)?], OnLaterEdit::Leave)
    }

    /// That change by itself, with both contents stored.
    pub fn change_to(&self, path: &RelPath, old: Option<&[u8]>, new: Vec<u8>) -> Result<Change> {
        let mode = fs::symlink_metadata(self.absolute(path))
            .map_or(0o666 & !self.umask, |metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o7777);
        let mut batch = self.objects.batch();
        let before = old.map(|bytes| batch.put(bytes.to_vec())).transpose()?.map(|digest| Node::File { digest, mode });
        let after = Some(Node::File { digest: batch.put(new)?, mode });
        batch.commit()?;
        Ok(Change { path: path.clone(), before, after })
    }
}

impl Planner<'_> {
    /// The planned change to `path`, which starts as no change.
    fn slot(&mut self, path: &RelPath) -> Result<&mut Change> {
        use std::collections::btree_map::Entry;
        Ok(match self.paths.entry(path.clone()) {
            Entry::Occupied(slot) => slot.into_mut(),
            Entry::Vacant(slot) => {
                let now = self.workspace.inspect(path, &mut self.batch, &mut self.spellings)?;
                slot.insert(Change { path: path.clone(), before: now.clone(), after: now })
            }
        })
    }

    fn want(&mut self, wanted: &Change, policy: OnLaterEdit) -> Result<()> {
        let now = self.slot(&wanted.path)?.after.clone();
        if now == wanted.after {
            return Ok(());
        }
        if [&now, &wanted.before, &wanted.after].into_iter().any(is_unstored) {
            self.unstored.insert(wanted.path.clone());
            return Ok(());
        }
        if let Some(digest) = wanted.after.as_ref().and_then(Node::digest) {
            // Find out now, and not halfway through, that the bytes were collected.
            self.workspace.objects.get(digest)?;
        }
        let result = if now == wanted.before || policy == OnLaterEdit::Overwrite {
            Some(wanted.after.clone())
        } else if wanted.only_folders() && (is_folder(&now) || now.is_none()) {
            Some(now)
        } else if policy != OnLaterEdit::Leave {
            self.merge(wanted, &now, policy == OnLaterEdit::Mark)?.map(Some)
        } else {
            None
        };
        match result {
            Some(node) => self.slot(&wanted.path)?.after = node,
            None => drop(self.conflicts.insert(wanted.path.clone())),
        }
        Ok(())
    }

    fn merge(&mut self, wanted: &Change, now: &Option<Node>, may_mark: bool) -> Result<Option<Node>> {
        let file = |node: &Option<Node>| match node {
            Some(Node::File { digest, mode }) => Some((*digest, *mode)),
            _ => None,
        };
        let (Some(ours), Some(theirs)) = (file(&wanted.after), file(now)) else { return Ok(None) };
        // Where both sides added the file, they started from nothing.
        let base =
            if wanted.before.is_none() { Some((self.batch.put(Vec::new())?, theirs.1)) } else { file(&wanted.before) };
        let Some((base, mode)) = base.and_then(|base| Some((base.0, sole_change(base.1, ours.1, theirs.1)?))) else {
            return Ok(None);
        };
        if let Some(digest) = sole_change(base, ours.0, theirs.0) {
            return Ok(Some(Node::File { digest, mode }));
        }
        self.batch.commit()?;
        let objects = self.workspace.objects;
        match merge_text(&objects.get(base)?, &objects.get(theirs.0)?, &objects.get(ours.0)?) {
            Some(Merged { bytes, has_markers }) if may_mark || !has_markers => {
                self.marked.extend(has_markers.then(|| wanted.path.clone()));
                Ok(Some(Node::File { digest: self.batch.put(bytes)?, mode }))
            }
            _ => Ok(None),
        }
    }

    /// The planned new paths that the disk already has under another spelling.
    fn taken_names(&mut self) -> Vec<RelPath> {
        let created = self.paths.values().filter(|change| change.before.is_none() && change.after.is_some());
        let is_taken = |path: &RelPath| {
            self.workspace.is_reachable(path, &mut self.spellings)
                && self.spellings.is_taken_by_twin(&self.workspace.absolute(path))
        };
        created.map(|change| change.path.clone()).filter(is_taken).collect()
    }

    /// Writing to a name that is taken would overwrite the other spelling, unless the plan removes that first.
    fn refuse_taken_names(&mut self) {
        let removed = self.paths.values().filter(|change| change.before.is_some() && change.after.is_none());
        let removed = BTreeSet::from_iter(removed.map(|change| folded(&change.path)));
        let taken = self.taken_names();
        self.conflicts.extend(taken.into_iter().filter(|path| !removed.contains(&folded(path))));
    }

    /// A folder goes only if the plan empties it. Ignored files and the user's new ones keep it in place,
    /// or go along with it if only its spelling changes.
    fn keep_occupied_folders(&mut self) -> Result<()> {
        let mut respelled = self.taken_names();
        respelled.retain(|path| is_folder(&self.paths[path].after));
        let respelled = BTreeSet::from_iter(respelled.iter().map(folded));
        let removed = self.paths.values().filter(|change| is_folder(&change.before) && !is_folder(&change.after));
        for folder in removed.map(|change| change.path.clone()).rev().collect::<Vec<_>>() {
            let absolute = self.workspace.absolute(&folder);
            let mut occupied = false;
            for entry in fs::read_dir(&absolute).at("list", &absolute)? {
                let child = folder.join(&Path::new(&entry.at("list", &absolute)?.file_name()).into());
                let stays = self.paths.get(&child).is_none_or(|change| change.after.is_some());
                occupied |= self.conflicts.contains(&child) || stays && !respelled.contains(&folded(&folder));
            }
            if occupied {
                let change = self.slot(&folder)?;
                if std::mem::replace(&mut change.after, change.before.clone()).is_some() {
                    self.conflicts.insert(folder);
                }
            }
        }
        Ok(())
    }

    fn provide_parents(&mut self) -> Result<()> {
        let mode = 0o777 & !self.workspace.umask;
        let written = self.paths.values().filter(|change| change.after.is_some() && change.before != change.after);
        for path in written.map(|change| change.path.clone()).collect::<Vec<_>>() {
            for folder in path.ancestors().collect::<Vec<_>>().iter().rev() {
                let node = self.slot(folder)?.after.get_or_insert(Node::Folder { mode });
                if !matches!(node, Node::Folder { .. }) || self.conflicts.contains(folder) {
                    self.conflicts.insert(path.clone());
                    break;
                }
            }
        }
        Ok(())
    }
}

/// The value to keep when at most one side changed it, or both changed it alike.
fn sole_change<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}
