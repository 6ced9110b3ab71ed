//! Reading git repositories. Git itself is never run, since a repository's config can name programs for it to start.

mod config;
mod head;
mod index;
mod objects;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use config::{GitSettings, GitUser, detach_config};
pub use head::Base;
pub use index::Tracked;

use crate::files::read_plain_file;
use crate::{Code, Digest, Error};

/// Whether this names a repository. It is case-blind, as the usual file system on macOS is.
pub fn is_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

#[derive(Debug, Clone)]
pub struct Repository {
    /// The top of its work tree.
    pub root: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds the objects and the config. Only a linked worktree's is another folder than `git_dir`.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose work tree starts at `folder`.
    pub fn at(folder: &Path) -> Option<Self> {
        let dot_git = folder.join(".git");
        let git_dir = match fs::metadata(&dot_git).ok()?.is_dir() {
            true => dot_git.canonicalize().ok()?,
            false => follow(&dot_git, "gitdir: ")?,
        };
        let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        let is_whole = git_dir.join("HEAD").exists() && common_dir.join("objects").is_dir();
        is_whole.then(|| Self { root: folder.into(), git_dir, common_dir })
    }

    /// Changes when its config or its hooks do, which are what can make git run a program.
    pub fn settings_fingerprint(&self) -> Digest {
        let hooks = fs::read_dir(self.common_dir.join("hooks")).into_iter().flatten().flatten();
        let mut files = Vec::from_iter(hooks.map(|hook| hook.path()));
        files.retain(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
        files.push(self.common_dir.join("config"));
        files.sort();
        let facts = files.iter().map(|file| format!("{file:?} {:?}", read_plain_file(file, 1 << 20).map(Digest::of)));
        Digest::of(String::from_iter(facts))
    }

    /// The nearest repository that holds `folder`. The search ends at any of `ceilings`.
    pub fn around(folder: &Path, ceilings: &[PathBuf]) -> Option<Self> {
        folder.ancestors().take_while(|above| ceilings.iter().all(|ceiling| ceiling != above)).find_map(Self::at)
    }
}

/// Reads a file that holds `prefix` and then a path, which may be relative to that file.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read_plain_file(file, 8192)?;
    let path = OsStr::from_bytes(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    file.parent()?.join(path).canonicalize().ok()
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    let message = format!("could not read {}: {cause}", path.display());
    Error::new(Code::Io, message, "BID reads it to see what git ignores. Mend it so that `git status` works.")
}
