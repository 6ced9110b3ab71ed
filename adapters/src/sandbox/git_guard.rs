//! Watching the repositories in the folders that a command may write. What is put in a `.git` runs later, unconfined.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bid_core::git::{Repository, is_git};
use bid_core::run::SeenRepository;
use bid_core::{Digest, IoContext, Result};

/// Every `.git` in `folders`, and the folders that those point to. Nothing that a command can write hides one.
pub fn repositories(folders: &[PathBuf], private: &[PathBuf]) -> Vec<SeenRepository> {
    let (mut pending, mut found) = (folders.to_vec(), Vec::new());
    while let Some(folder) = pending.pop() {
        // A folder that cannot be listed may still be entered.
        let Ok(entries) = fs::read_dir(&folder) else {
            found.push(folder.join(".git"));
            continue;
        };
        for entry in entries.flatten() {
            if is_git(&entry.file_name()) {
                found.push(entry.path());
                let elsewhere = Repository::at(&folder).into_iter().flat_map(|it| [it.git_dir, it.common_dir]);
                found.extend(elsewhere.filter(|path| folders.iter().any(|top| path.starts_with(top) && path != top)));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !private.contains(&entry.path()) {
                pending.push(entry.path());
            }
        }
    }
    found.sort();
    found.dedup();
    let seen = |path: &PathBuf| {
        let file = path.symlink_metadata().ok()?;
        Some(SeenRepository {
            path: path.as_path().into(),
            inode: file.ino(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    };
    found.iter().filter_map(seen).collect()
}

/// Whether one of the repositories has gone from its place, or another has been put there.
pub fn any_replaced(before: &[SeenRepository], now: &[SeenRepository]) -> bool {
    // Some file systems give a file a new inode number whenever they please.
    let is_same = |old: &SeenRepository, new: &SeenRepository| {
        old.path == new.path && (old.inode == new.inode || old.changed == new.changed)
    };
    before.iter().any(|old| !now.iter().any(|new| is_same(old, new)))
}

/// Renames each `.git` that is new, so that git does not take it for one. Returns the new names.
pub fn disable_new(before: &[SeenRepository], now: &[SeenRepository]) -> Result<Vec<PathBuf>> {
    let is_new = |new: &&SeenRepository| before.iter().all(|old| old.path != new.path && old.inode != new.inode);
    let new = now.iter().filter(is_new).map(|new| new.path.as_path());
    let disable = |path: &Path| {
        let mut names = (1..).map(|number| path.with_file_name(format!(".git-disabled-{number}")));
        let aside = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
        fs::rename(path, &aside).at("disable", path).map(|()| aside)
    };
    new.filter(|path| path.file_name().is_some_and(is_git)).map(disable).collect()
}

/// Changes when anything in these repositories does. The index is left out, because
/// commands that only read, such as `git status`, refresh it.
pub fn fingerprint(repositories: &[SeenRepository]) -> Digest {
    let mut pending = Vec::from_iter(repositories.iter().map(|seen| seen.path.as_path().to_owned()));
    let mut facts = Vec::new();
    while let Some(path) = pending.pop() {
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_dir() => {
                pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()))
            }
            Ok(file) if !path.ends_with("index") => {
                facts.push(format!("{path:?} {} {}.{}", file.len(), file.ctime(), file.ctime_nsec()))
            }
            _ => {}
        }
    }
    facts.sort();
    facts.dedup();
    Digest::of(facts.join("\n"))
}
