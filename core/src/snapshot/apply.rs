//! Writing a plan to the folder. Every step looks before it acts, so a plan that was
//! interrupted at any point is finished by applying it again.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use super::change::is_folder;
use super::{Change, Node, RelPath, Workspace};
use crate::{Digest, IoContext, Result};

#[derive(Clone, Copy)]
pub(super) enum PendingWrite<'a> {
    /// Lets us work inside a folder that is about to change anyway.
    Unlock(&'a Change),
    Remove(&'a Change),
    Write(&'a Change),
    SetMode(&'a Change),
}

/// Deletions come last, except those that make way for a file to become a folder or the reverse.
pub(super) fn steps(changes: &[Change]) -> Vec<PendingWrite<'_>> {
    let swaps = |change: &&Change| {
        change.before.is_some() && change.after.is_some() && is_folder(&change.before) != is_folder(&change.after)
    };
    let swapped: BTreeSet<_> = changes.iter().filter(swaps).map(|change| &change.path).collect();
    let removals = changes.iter().rev().filter(|change| change.after.is_none() || swaps(change));
    let (early, late): (Vec<_>, Vec<_>) =
        removals.partition(|change| swaps(change) || change.path.ancestors().any(|folder| swapped.contains(&folder)));
    let unlocks = changes.iter().filter(|change| is_folder(&change.before)).map(PendingWrite::Unlock);
    unlocks
        .chain(early.into_iter().map(PendingWrite::Remove))
        .chain(changes.iter().filter(|change| change.after.is_some()).map(PendingWrite::Write))
        .chain(late.into_iter().map(PendingWrite::Remove))
        .chain(changes.iter().rev().filter(|change| is_folder(&change.after)).map(PendingWrite::SetMode))
        .collect()
}

impl Workspace<'_> {
    /// Returns the paths that somebody changed since the plan was made. Those are left alone.
    pub fn apply(&self, changes: &[Change]) -> Result<Vec<RelPath>> {
        let mut skipped = BTreeSet::new();
        for step in steps(changes) {
            skipped.extend(self.perform(step)?);
        }
        let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.as_path().parent()).collect();
        for folder in folders.into_iter().map(|folder| self.root.join(folder)).filter(|folder| folder.is_dir()) {
            File::open(&folder).and_then(|folder| folder.sync_all()).at("sync", &folder)?;
        }
        Ok(Vec::from_iter(skipped))
    }

    /// Returns the step's path if it had to be skipped.
    pub(super) fn perform(&self, step: PendingWrite) -> Result<Option<RelPath>> {
        let (PendingWrite::Unlock(change)
        | PendingWrite::Remove(change)
        | PendingWrite::Write(change)
        | PendingWrite::SetMode(change)) = step;
        let path = self.absolute(&change.path);
        let now = self.inspect(&change.path, &mut self.objects.batch())?;
        let holds = |node: &Option<Node>| now == *node || is_folder(&now) && is_folder(node);
        let set_mode = |mode| fs::set_permissions(&path, Permissions::from_mode(mode)).at("set the mode of", &path);
        let in_place = match (step, &now, &change.after) {
            (PendingWrite::Unlock(_), Some(Node::Folder { mode }), _) if mode & 0o700 != 0o700 => {
                set_mode(mode | 0o700).map(|()| true)?
            }
            (PendingWrite::SetMode(_), Some(Node::Folder { .. }), Some(Node::Folder { mode })) => {
                set_mode(*mode).map(|()| true)?
            }
            (PendingWrite::Unlock(_) | PendingWrite::SetMode(_), ..) | (PendingWrite::Remove(_), None, _) => true,
            _ if holds(&change.after) => true,
            (PendingWrite::Remove(_), ..) if holds(&change.before) => {
                remove(&path, is_folder(&now)).at("remove", &path)?
            }
            (PendingWrite::Write(_), _, Some(node)) => {
                let cleared = now.is_none() && is_folder(&change.before) != is_folder(&change.after);
                let reachable = change
                    .path
                    .ancestors()
                    .all(|folder| fs::symlink_metadata(self.absolute(&folder)).is_ok_and(|metadata| metadata.is_dir()));
                let free = reachable && (cleared || holds(&change.before) && !is_folder(&now));
                if free {
                    self.write(&path, node)?;
                }
                free
            }
            _ => false,
        };
        Ok((!in_place).then(|| change.path.clone()))
    }

    fn write(&self, path: &Path, node: &Node) -> Result<()> {
        // The name depends only on the path, so a repeat reuses what a crash left behind.
        let name = Digest::of(path.as_os_str().as_encoded_bytes()).short();
        let staged = path.with_file_name(format!(".bid-{name}.tmp"));
        fs::remove_file(&staged).ok();
        let staging = match node {
            Node::Folder { .. } => return fs::create_dir(path).at("create", path),
            Node::Unstored { .. } => return Ok(()),
            Node::Link { target } => symlink(target.as_path(), &staged),
            Node::File { digest, mode } => write_synced(&staged, &self.objects.get(*digest)?, *mode),
        };
        let written = staging.and_then(|()| fs::rename(&staged, path));
        if written.is_err() {
            fs::remove_file(&staged).ok();
        }
        written.at("write", path)
    }
}

fn write_synced(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(bytes)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    file.sync_all()
}

/// False for a folder that has gained a file.
fn remove(path: &Path, is_folder: bool) -> io::Result<bool> {
    match if is_folder { fs::remove_dir(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
        result => result.map(|()| true),
    }
}
