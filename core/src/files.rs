//! Making, replacing and removing our own files.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use crate::{IoContext, Result};

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Reads a settings or key file. One that is far too large for that, such as a link to `/dev/zero`, is an error.
pub(crate) fn read_small_text(path: &Path) -> io::Result<String> {
    const LIMIT: u64 = 1 << 20;
    let mut bytes = Vec::with_capacity(4096);
    if fs::File::open(path)?.take(LIMIT + 1).read_to_end(&mut bytes)? as u64 > LIMIT {
        return Err(io::Error::new(ErrorKind::FileTooLarge, "it is over the limit of 1 MiB"));
    }
    io::read_to_string(&bytes[..])
}

/// Reads a file that holds one secret.
pub fn read_secret(path: &Path) -> Result<String> {
    match crate::text::without_bom(&read_small_text(path).at("read", path)?).trim() {
        "" => Err(crate::Error::new(
            crate::Code::InvalidKey,
            format!("{} is empty", path.display()),
            "Put the secret in it.",
        )),
        secret => Ok(secret.into()),
    }
}

/// Reads a file that a project controls. `None` unless it is a plain file that we may read, of at most `limit` bytes.
pub(crate) fn read_plain_file(path: &Path, limit: u64) -> Option<Vec<u8>> {
    // Opening a pipe would wait for a writer.
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= limit)?;
    let mut bytes = Vec::new();
    fs::File::open(path).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Makes a file or a folder durable. On macOS a network share refuses the full flush, and takes the plain one.
pub(crate) fn sync(file: &fs::File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if rustix::io::Errno::from_io_error(&error) == Some(rustix::io::Errno::NOTSUP) => {
            Ok(rustix::fs::fsync(file)?)
        }
        synced => synced,
    }
}

/// Replaces `path` in one step with a synced file that only its owner can read.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        sync(file.as_file())?;
        file.persist(path)?;
        sync(&fs::File::open(folder)?)
    };
    write().at("write", path)
}

pub fn remove_tree(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(folder);
            fs::remove_dir_all(folder).at("remove", folder)
        }
        result => result.at("remove", folder),
    }
}

/// A copy has the project's read-only folders too.
fn unlock(folder: &Path) {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).ok();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).for_each(|entry| unlock(&entry.path()));
}
