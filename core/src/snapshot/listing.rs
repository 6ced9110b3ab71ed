//! Listing folders with their members' metadata, which is most of a snapshot's time.

use std::fs::{self, Metadata};
use std::io::{ErrorKind, Result};
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use super::RelPath;

/// How many listings are worth holding in memory together.
pub const AT_ONCE: usize = 64;
/// Fewer folders are listed sooner than a thread starts.
const FEWEST_A_THREAD: usize = 4;
const THREADS: usize = 4;

pub type FolderEntries = Vec<(RelPath, Metadata)>;

pub fn list(folder: &Path) -> Result<FolderEntries> {
    let mut members = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            metadata => members.push((Path::new(&entry.file_name()).into(), metadata?)),
        }
    }
    Ok(members)
}

pub fn list_each(folders: &[&Path]) -> Vec<Result<FolderEntries>> {
    let in_turn = |share: &[&Path]| Vec::from_iter(share.iter().copied().map(list));
    let mut shares = folders.chunks(folders.len().div_ceil(THREADS).max(FEWEST_A_THREAD));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let others = Vec::from_iter(shares.map(|share| scope.spawn(move || in_turn(share))));
        let others = others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        in_turn(own).into_iter().chain(others).collect()
    })
}
