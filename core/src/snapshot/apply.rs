//! Writing a plan to the folder. Every step looks before it acts, so a plan that was
//! interrupted at any point is finished by applying it again, and taken back by applying its reverse.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;

use super::change::is_folder;
use super::spelling::{Spellings, folded};
use super::write::{self, HardLinks};
use super::{Change, Node, RelPath, Workspace};
use crate::files::sync;
use crate::{IoContext, Result};

#[derive(Clone, Copy)]
pub(super) enum PendingWrite<'a> {
    /// Lets us work inside a folder that is about to change anyway.
    Unlock(&'a Change),
    /// With the path that is written in its place, if that is only another spelling of it.
    Remove(&'a Change, Option<&'a RelPath>),
    Write(&'a Change),
    SetMode(&'a Change),
}

/// Deletions come last, except those that make way: for a file to become a folder or the reverse, or for a name to be
/// spelled in another way.
pub(super) fn steps(changes: &[Change]) -> Vec<PendingWrite<'_>> {
    let created = changes.iter().filter(|change| change.before.is_none());
    let created = HashMap::<_, _>::from_iter(created.map(|change| (folded(&change.path), &change.path)));
    let twin_of = |change: &Change| created.get(&folded(&change.path)).copied();
    let removals = changes.iter().rev().filter(|change| change.after.is_none() || swaps_kind(change));
    let in_the_way = removals.clone().filter(|change| swaps_kind(change) || twin_of(change).is_some());
    let in_the_way = BTreeSet::from_iter(in_the_way.map(|change| &change.path));
    let (early, late): (Vec<_>, Vec<_>) = removals.partition(|change| {
        in_the_way.contains(&change.path) || change.path.ancestors().any(|folder| in_the_way.contains(&folder))
    });
    let unlocks = changes.iter().filter(|change| is_folder(&change.before)).map(PendingWrite::Unlock);
    unlocks
        .chain(early.into_iter().map(|change| PendingWrite::Remove(change, twin_of(change))))
        .chain(changes.iter().filter(|change| change.after.is_some()).map(PendingWrite::Write))
        .chain(late.into_iter().map(|change| PendingWrite::Remove(change, None)))
        .chain(changes.iter().rev().filter(|change| is_folder(&change.after)).map(PendingWrite::SetMode))
        .collect()
}

fn swaps_kind(change: &Change) -> bool {
    change.before.is_some() && change.after.is_some() && is_folder(&change.before) != is_folder(&change.after)
}

pub(super) struct Writer<'a> {
    workspace: &'a Workspace<'a>,
    links: HardLinks,
    spellings: Spellings,
}

impl Workspace<'_> {
    /// Returns the paths that somebody changed since the plan was made. Those are left alone.
    pub fn apply(&self, changes: &[Change], links: HardLinks) -> Result<Vec<RelPath>> {
        let (mut writer, mut skipped) = (Writer::new(self, links), BTreeSet::new());
        for step in steps(changes) {
            skipped.extend(writer.perform(step)?);
        }
        let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.as_path().parent()).collect();
        for folder in folders.into_iter().map(|folder| self.root.join(folder)).filter(|folder| folder.is_dir()) {
            File::open(&folder).and_then(|folder| sync(&folder)).at("sync", &folder)?;
        }
        Ok(Vec::from_iter(skipped))
    }

    /// Takes back however much of a plan has been written.
    pub fn roll_back(&self, changes: &[Change]) -> Result<()> {
        let mut back = super::reversed(changes);
        back.reverse();
        self.apply(&back, HardLinks::Keep).map(drop)
    }
}

impl<'a> Writer<'a> {
    pub fn new(workspace: &'a Workspace<'a>, links: HardLinks) -> Self {
        Self { workspace, links, spellings: Spellings::default() }
    }

    /// Returns the step's path if it had to be skipped.
    pub fn perform(&mut self, step: PendingWrite) -> Result<Option<RelPath>> {
        let (PendingWrite::Unlock(change)
        | PendingWrite::Remove(change, _)
        | PendingWrite::Write(change)
        | PendingWrite::SetMode(change)) = step;
        let path = self.workspace.absolute(&change.path);
        let now = self.workspace.inspect(&change.path, &mut self.workspace.objects.batch(), &mut self.spellings)?;
        let holds = |node: &Option<Node>| now == *node || is_folder(&now) && is_folder(node);
        let set_mode = |mode| fs::set_permissions(&path, Permissions::from_mode(mode)).at("set the mode of", &path);
        let in_place = match (step, &now, &change.after) {
            (PendingWrite::Unlock(_), Some(Node::Folder { mode }), _) if mode & 0o700 != 0o700 => {
                set_mode(mode | 0o700).map(|()| true)?
            }
            (PendingWrite::SetMode(_), Some(Node::Folder { .. }), Some(Node::Folder { mode }))
                if now != change.after =>
            {
                set_mode(*mode).map(|()| true)?
            }
            (PendingWrite::Unlock(_) | PendingWrite::SetMode(_), ..) | (PendingWrite::Remove(..), None, _) => true,
            _ if holds(&change.after) => {
                write::mark_whole(&path);
                true
            }
            (PendingWrite::Remove(_, twin), ..) if holds(&change.before) => self.remove(change, twin)?,
            (PendingWrite::Write(_), _, Some(node)) => {
                let is_cleared = now.is_none() && is_folder(&change.before) != is_folder(&change.after);
                let is_as_planned = !is_folder(&now) && (holds(&change.before) || write::is_torn(&path));
                let is_free = (is_cleared || is_as_planned)
                    && self.workspace.is_reachable(&change.path, &mut self.spellings)
                    && !self.spellings.is_taken_by_twin(&path);
                if is_free {
                    self.write(&change.path, node)?;
                }
                is_free
            }
            _ => false,
        };
        Ok((!in_place).then(|| change.path.clone()))
    }

    fn write(&self, path: &RelPath, node: &Node) -> Result<()> {
        let path = self.workspace.absolute(path);
        let written = match node {
            Node::Folder { .. } => fs::create_dir(&path),
            Node::Unstored { .. } => Ok(()),
            Node::Link { target } => write::link(&path, target.as_path()),
            Node::File { digest, mode } => write::file(&path, &self.workspace.objects.get(*digest)?, *mode, self.links),
        };
        written.at("write", &path)
    }

    /// False for a folder that has gained a file. If such a folder is in the way of its `twin`, it is renamed.
    fn remove(&mut self, change: &Change, twin: Option<&RelPath>) -> Result<bool> {
        let path = self.workspace.absolute(&change.path);
        self.spellings.forget(&path);
        let removed = if is_folder(&change.before) { fs::remove_dir(&path) } else { fs::remove_file(&path) };
        match (removed, twin.map(|twin| self.workspace.absolute(twin))) {
            (Ok(()), _) => Ok(true),
            (Err(error), _) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error).at("remove", &path),
            (Err(_), Some(twin)) if self.spellings.is_taken_by_twin(&twin) => {
                self.spellings = Spellings::default();
                fs::rename(&path, &twin).map(|()| true).at("rename", &path)
            }
            (Err(_), _) => Ok(false),
        }
    }
}
