//! The private copy that an isolated task works in.

mod content;
mod leftovers;
mod pointers;
mod walk;

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

pub use content::same_content;
use leftovers::Stamps;
use walk::Step;

use crate::git::detach_config;
use crate::{Code, Error, IoContext, Result, create_private_dir, remove_tree};

/// What is left free beside a copy, for its snapshot and the journal: a tenth of its size, and this.
const SPARE_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: u64 = 4096;

pub struct ProjectCopy<'a> {
    /// The project, or the repository that it is a subfolder of.
    pub original: &'a Path,
    pub copy: &'a Path,
    pub private: &'a [PathBuf],
}

impl ProjectCopy<'_> {
    /// Refuses a copy that would not fit on the disk that holds `folder`.
    pub fn require_room(&self, folder: &Path) -> Result<()> {
        let (mut needed, mut has_reflinks) = (0, None);
        self.walk(&mut |step| {
            needed += match step {
                Step::File { from, metadata, .. } if metadata.blocks() > 0 => {
                    let is_shared = *has_reflinks.get_or_insert_with(|| content::can_reflink(from, folder));
                    if is_shared { BLOCK_BYTES / 8 } else { metadata.blocks() * 512 }
                }
                Step::Enter(_) => BLOCK_BYTES,
                _ => 0,
            };
            Ok(())
        })?;
        let disk = rustix::fs::statvfs(folder).map_err(std::io::Error::from).at("measure", folder)?;
        let (needed, free) = (needed + needed / 10 + SPARE_BYTES, disk.f_bavail.saturating_mul(disk.f_frsize));
        if needed <= free {
            return Ok(());
        }
        let (original, folder) = (self.original.display(), folder.display());
        let message =
            format!("a copy of {original} needs {} MB, and {folder} has {} MB free", needed >> 20, free >> 20);
        Err(Error::new(
            Code::DiskFull,
            message,
            "Free some space, as with `bidctl record clean`, or leave out --isolate.",
        ))
    }

    /// Copies what the user sees, ignored and uncommitted files included. Tools' caches are left out, as is whatever
    /// the user may not read. A copy that fails or is cancelled is removed again.
    pub fn make(&self, is_cancelled: impl Fn() -> bool) -> Result<()> {
        self.remove()?;
        self.copy.parent().map_or(Ok(()), create_private_dir)?;
        let mut stamps = Stamps::default();
        let made = self.walk(&mut |step| match is_cancelled() {
            true => Err(Error::new(Code::WrongState, "the copy was cancelled", "Retry the task to make it again.")),
            false => self.perform(step, &mut stamps),
        });
        made.and_then(|()| stamps.save(self)).inspect_err(|_| drop(self.remove()))
    }

    fn remove(&self) -> Result<()> {
        fs::remove_file(Stamps::path(self)).ok();
        remove_tree(self.copy)
    }

    fn perform(&self, step: Step, stamps: &mut Stamps) -> Result<()> {
        match step {
            Step::Enter(to) => fs::create_dir_all(to).at("create", to),
            Step::Leave { to, metadata } => fs::set_permissions(to, metadata.permissions()).at("copy to", to),
            Step::Detach(git_dir) => detach_config(git_dir),
            Step::Link { from, to } => {
                symlink(self.link_target(from)?, to).at("create", to)?;
                stamps.note(self, to)
            }
            Step::File { from, to, metadata, in_environment } => {
                let copied = match self.repointed_file(from, in_environment) {
                    Some(text) => fs::write(to, text),
                    None => content::copy(from, to),
                };
                match copied.and_then(|()| content::copy_metadata(metadata, to)) {
                    // The user may be at work in the folder.
                    Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => Ok(()),
                    copied => copied.at("copy", from).and_then(|()| stamps.note(self, to)),
                }
            }
        }
    }
}
