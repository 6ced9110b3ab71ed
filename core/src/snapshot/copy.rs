//! The private copy that an isolated task works in.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::is_git;
use crate::{IoContext, Result};

/// Copies what the user sees, ignored and uncommitted files included. Build caches that tag themselves
/// as such, like cargo's `target/`, are left out.
pub fn copy_project(project: &Path, copy: &Path, private: &[PathBuf]) -> Result<()> {
    copy_folder(project, copy, (project, copy), private)
}

fn copy_folder(from: &Path, to: &Path, (project, copy): (&Path, &Path), private: &[PathBuf]) -> Result<()> {
    fs::create_dir_all(to).at("create", to)?;
    for entry in fs::read_dir(from).at("list", from)? {
        let entry = entry.at("list", from)?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        let kind = entry.file_type().at("inspect", &source)?;
        if private.contains(&source) {
            continue;
        }
        if kind.is_symlink() {
            let link = fs::read_link(&source).at("read", &source)?;
            // An absolute link into the project would let the task write there.
            symlink(link.strip_prefix(project).map_or(link.clone(), |inner| copy.join(inner)), &target)
                .at("create", &target)?;
        } else if kind.is_dir() && !is_build_cache(&source) {
            copy_folder(&source, &target, (project, copy), private)?;
        } else if kind.is_file() && !points_outside(&source) {
            fs::copy(&source, &target).at("copy", &source)?;
            // Build tools go by modification times.
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            modified.and_then(|time| fs::File::open(&target)?.set_modified(time)).at("copy", &source)?;
        }
    }
    fs::metadata(from).and_then(|metadata| fs::set_permissions(to, metadata.permissions())).at("copy", from)
}

/// A Python environment carries the tag too, but checks cannot run without it.
fn is_build_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists()
}

/// A `.git` file is a pointer to a repository elsewhere, which git in the copy would then change.
fn points_outside(file: &Path) -> bool {
    file.file_name().is_some_and(is_git)
}
