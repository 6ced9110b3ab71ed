//! Copying and comparing the bytes of files, which may be huge.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;

/// Shares the blocks where the disk can, and otherwise keeps the holes of a sparse file.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if reflink_copy::reflink(from, to).is_ok() {
        return Ok(());
    }
    let (mut source, mut target) = (File::open(from)?, File::create_new(to)?);
    let metadata = source.metadata()?;
    if metadata.blocks() * 512 >= metadata.len() {
        return io::copy(&mut source, &mut target).map(drop);
    }
    let mut position = 0;
    loop {
        let start = match rustix::fs::seek(&source, rustix::fs::SeekFrom::Data(position)) {
            Err(Errno::NXIO) => return target.set_len(metadata.len()),
            start => start?,
        };
        position = rustix::fs::seek(&source, rustix::fs::SeekFrom::Hole(start))?;
        source.seek(SeekFrom::Start(start))?;
        target.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&source).take(position - start), &mut target)?;
    }
}

/// Gives a copy its original's mode and modification time, which build tools go by.
pub fn copy_metadata(original: &Metadata, to: &Path) -> io::Result<()> {
    let file = File::open(to)?;
    file.set_modified(original.modified()?)?;
    file.set_permissions(original.permissions())
}

pub fn can_reflink(file: &Path, folder: &Path) -> bool {
    let trial = folder.join(format!("reflink-{}", uuid::Uuid::new_v4().simple()));
    reflink_copy::reflink(file, &trial).and_then(|()| fs::remove_file(&trial)).is_ok()
}

/// Compares in parts, since these are the files that are too large to store.
pub fn same_content(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let [mut one, mut other] = [File::open(one)?, File::open(other)?].map(BufReader::new);
        loop {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let size = ours.len().min(theirs.len());
            if size == 0 || ours[..size] != theirs[..size] {
                return Ok(ours.is_empty() && theirs.is_empty());
            }
            one.consume(size);
            other.consume(size);
        }
    };
    one.is_file() && other.is_file() && compare().unwrap_or(false)
}
