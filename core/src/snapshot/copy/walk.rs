//! Listing what goes into a copy. Measuring one and making one follow the same steps.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::Path;

use super::ProjectCopy;
use super::pointers::is_environment;
use crate::git::{Repository, is_git};
use crate::snapshot::caches::is_cache;
use crate::snapshot::{DEEPEST, listing};
use crate::{Code, Error, IoContext, Result};

/// What a linked worktree shares with the rest of its repository.
const SHARED: [&str; 10] =
    ["objects", "refs", "packed-refs", "reftable", "config", "hooks", "info", "shallow", "rr-cache", "lfs"];
/// What ties a repository to other work trees, or to a git that is running. Submodules bring their own.
const TIES: [&str; 6] = ["worktrees", "modules", "commondir", "gitdir", "locked", "index.lock"];

pub enum Step<'a> {
    Enter(&'a Path),
    File {
        from: &'a Path,
        to: &'a Path,
        metadata: &'a Metadata,
        in_environment: bool,
    },
    Link {
        from: &'a Path,
        to: &'a Path,
    },
    Leave {
        to: &'a Path,
        metadata: &'a Metadata,
    },
    /// A `.git` folder is complete.
    Detach(&'a Path),
}

type Visit<'a> = dyn FnMut(Step) -> Result<()> + 'a;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Project,
    Environment,
    Git,
}

impl ProjectCopy<'_> {
    pub(super) fn walk(&self, visit: &mut Visit) -> Result<()> {
        self.folder(self.original, self.copy, Place::Project, &|_| true, visit)
    }

    fn folder(
        &self,
        from: &Path,
        to: &Path,
        place: Place,
        takes: &dyn Fn(&OsStr) -> bool,
        visit: &mut Visit,
    ) -> Result<()> {
        if to.components().count() - self.copy.components().count() > DEEPEST {
            let message = format!("{} has folders nested more than {DEEPEST} deep", self.original.display());
            return Err(Error::new(Code::TooLarge, message, "Remove those folders, or work without --isolate."));
        }
        let is_out_of_reach = |kind| matches!(kind, ErrorKind::PermissionDenied | ErrorKind::NotFound);
        let members = match listing::list(from) {
            Err(error) if is_out_of_reach(error.kind()) && from != self.original => return Ok(()),
            members => members.at("list", from)?,
        };
        visit(Step::Enter(to))?;
        for (name, metadata) in members {
            let name = name.as_path().as_os_str();
            let (source, target) = (from.join(name), to.join(name));
            if self.private.contains(&source) || !takes(name) {
                continue;
            }
            if is_git(name) && place != Place::Git {
                Repository::at(from).map_or(Ok(()), |repository| self.repository(&repository, &target, visit))?;
            } else if metadata.is_symlink() {
                visit(Step::Link { from: &source, to: &target })?;
            } else if metadata.is_file() {
                let in_environment = place == Place::Environment;
                visit(Step::File { from: &source, to: &target, metadata: &metadata, in_environment })?;
            // A Python environment can be tagged as a cache, but checks cannot run without it.
            } else if metadata.is_dir() && is_environment(&source) {
                self.folder(&source, &target, Place::Environment, &|_| true, visit)?;
            } else if metadata.is_dir() && !is_cache(&source) {
                self.folder(&source, &target, place, &|_| true, visit)?;
            }
        }
        visit(Step::Leave { to, metadata: &from.metadata().at("inspect", from)? })
    }

    /// Gives the copy a repository of its own, even where the original's `.git` only points to one elsewhere.
    fn repository(&self, repository: &Repository, to: &Path, visit: &mut Visit) -> Result<()> {
        let Repository { git_dir, common_dir, .. } = repository;
        let is_shared = |name: &OsStr| git_dir != common_dir && SHARED.iter().any(|shared| name == *shared);
        if git_dir != common_dir {
            self.folder(common_dir, to, Place::Git, &is_shared, visit)?;
        }
        self.folder(git_dir, to, Place::Git, &|name| !is_shared(name) && TIES.iter().all(|tie| name != *tie), visit)?;
        visit(Step::Detach(to))
    }
}
