//! Seeing and reversing changes to a project folder.
//!
//! A snapshot is a tree of content-addressed objects kept outside the folder. Comparing two gives
//! [`Change`]s. Every write to a project, be it an edit, a rework, an undo or an apply, is a list of
//! changes that is planned first, journalled, and then applied in a way that is safe to repeat.

mod apply;
mod caches;
mod capture;
mod change;
mod collect;
mod copy;
mod ignore;
mod listing;
mod merge;
mod open;
mod path;
mod plan;
mod reach;
mod render;
pub mod review;
mod spelling;
mod stamp;
#[cfg(test)]
mod tests;
mod tree;
mod watch;
mod write;

use std::fs::{self, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use caches::{TAG_FILE, is_in_cache};
pub use change::{Change, ChangeKind, FileChange, Node, net, reversed, summarize};
pub use collect::{Holdings, collect};
pub use copy::{ProjectCopy, same_content};
pub use merge::{has_markers, merge_text};
pub use path::RelPath;
pub use plan::{OnLaterEdit, Plan};
pub use reach::Reach;
pub use render::{LineCount, count_lines, render};
pub use tree::{compare, files};
pub use watch::Watch;
pub use write::HardLinks;

use spelling::Spellings;

use crate::git::GitUser;
use crate::journal::{Batch, Objects};
use crate::{Digest, IoContext, Result};

/// How many folders deep a snapshot or a copy goes. Only a runaway script makes a deeper tree.
const DEEPEST: usize = 200;

/// A project folder and the store that holds its history.
pub struct Workspace<'a> {
    pub root: &'a Path,
    pub objects: &'a Objects,
    pub max_file_bytes: u64,
    /// BID's own folders and keys, should the project contain them.
    pub private: &'a [PathBuf],
    pub git: &'a GitUser,
    /// A snapshot whose ignore rules stand in for git's, in a folder that was brought here without its repository.
    pub rules: Option<Digest>,
    /// The submitter's, for the files and folders that we create.
    pub umask: u32,
}

impl Workspace<'_> {
    fn absolute(&self, path: &RelPath) -> PathBuf {
        self.root.join(path.as_path())
    }

    /// Whether the folders on the way to `path` exist under exactly those names, and none is a link.
    fn is_reachable(&self, path: &RelPath, spellings: &mut Spellings) -> bool {
        let mut folders = path.ancestors().map(|folder| self.absolute(&folder));
        folders.all(|folder| folder.symlink_metadata().is_ok_and(|it| it.is_dir()) && spellings.is_exact(&folder))
    }

    /// What is at exactly `path` now, with its bytes stored.
    fn inspect(&self, path: &RelPath, batch: &mut Batch, spellings: &mut Spellings) -> Result<Option<Node>> {
        if !self.is_reachable(path, spellings) {
            return Ok(None);
        }
        let absolute = self.absolute(path);
        match fs::symlink_metadata(&absolute) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(_) if !spellings.is_exact(&absolute) => Ok(None),
            metadata => self.store(&absolute, &metadata.at("inspect", &absolute)?, batch),
        }
    }

    /// `None` if the path has gone since it was listed.
    fn store(&self, path: &Path, metadata: &Metadata, batch: &mut Batch) -> Result<Option<Node>> {
        let mode = metadata.mode() & 0o7777;
        let unstored = Node::Unstored { size: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) };
        if metadata.is_dir() {
            return Ok(Some(Node::Folder { mode }));
        }
        if metadata.is_symlink() {
            return Ok(fs::read_link(path).ok().map(|target| Node::Link { target: target.as_path().into() }));
        }
        if !metadata.is_file() || metadata.len() > self.max_file_bytes {
            return Ok(Some(unstored));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        match fs::File::open(path).and_then(|file| file.take(self.max_file_bytes + 1).read_to_end(&mut bytes)) {
            Ok(size) if size as u64 > self.max_file_bytes => Ok(Some(unstored)),
            Err(error) if is_out_of_reach(&error) => Ok(Some(unstored)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => {
                read.at("read", path)?;
                Ok(Some(Node::File { digest: batch.put(bytes)?, mode }))
            }
        }
    }
}

/// Whether a path may not be read, or is too long to be.
fn is_out_of_reach(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidFilename)
}
