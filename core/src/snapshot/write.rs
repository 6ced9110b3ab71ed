//! Putting one file or link in place, so that a crash at any point can be made good.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use xattr::FileExt;

use crate::Digest;
use crate::files::sync;

/// What becomes of a file's other names when it is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HardLinks {
    /// They get the new content too.
    Keep,
    /// They keep the old content. They may lie outside the project, where a model must not write.
    Split,
}

pub fn file(path: &Path, bytes: &[u8], mode: u32, links: HardLinks) -> io::Result<()> {
    let old = fs::symlink_metadata(path).ok().filter(Metadata::is_file);
    match &old {
        Some(old) if old.nlink() > 1 && links == HardLinks::Keep => overwrite(path, old, bytes, mode)?,
        _ => replace(path, |staged| {
            let file = File::options().write(true).create_new(true).mode(0o600).open(staged)?;
            old.iter().for_each(|old| inherit(&file, path, old));
            fill(&file, bytes, mode)
        })?,
    }
    mark_whole(path);
    Ok(())
}

pub fn link(path: &Path, target: &Path) -> io::Result<()> {
    replace(path, |staged| symlink(target, staged))
}

/// Whether we began to overwrite this file and did not finish, so that what it holds is nobody's work.
pub fn is_torn(path: &Path) -> bool {
    beside(path, "torn").exists()
}

pub fn mark_whole(path: &Path) {
    fs::remove_file(beside(path, "torn")).ok();
}

/// The name depends only on the path, so a repeat finds what a crash left behind.
fn beside(path: &Path, extension: &str) -> PathBuf {
    path.with_file_name(format!(".bid-{}.{extension}", Digest::of(path.as_os_str().as_encoded_bytes()).short()))
}

fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let staged = beside(path, "tmp");
    fs::remove_file(&staged).ok();
    let written = make(&staged).and_then(|()| fs::rename(&staged, path));
    if written.is_err() {
        fs::remove_file(&staged).ok();
    }
    written
}

fn overwrite(path: &Path, old: &Metadata, bytes: &[u8], mode: u32) -> io::Result<()> {
    mark_whole(path);
    File::create_new(beside(path, "torn"))?;
    sync(&File::open(path.parent().unwrap_or(path))?)?;
    if old.mode() & 0o200 == 0 {
        fs::set_permissions(path, Permissions::from_mode(old.mode() | 0o200))?;
    }
    let file = File::options().write(true).open(path)?;
    // On a full disk, the room that it took is needed to roll back.
    fill(&file, bytes, mode).inspect_err(|_| drop(file.set_len(old.len())))
}

/// Takes over the owner and the extended attributes, as far as we are allowed to.
fn inherit(file: &File, path: &Path, old: &Metadata) {
    fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid()))).ok();
    for name in xattr::list(path).into_iter().flatten() {
        if let Ok(Some(value)) = xattr::get(path, &name) {
            file.set_xattr(&name, &value).ok();
        }
    }
}

fn fill(mut file: &File, bytes: &[u8], mode: u32) -> io::Result<()> {
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    // Only its owner may set a file's mode, even to what it is.
    if file.metadata()?.mode() & 0o7777 != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    sync(file)
}
