//! Listing folders with their members' metadata, which is most of a snapshot's time.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use super::RelPath;

/// How many listings are worth holding in memory together.
pub const AT_ONCE: usize = 64;
/// Fewer folders are listed sooner than a thread starts.
const FEWEST_A_THREAD: usize = 4;
const THREADS: usize = 4;

pub type FolderEntries = Vec<(RelPath, Metadata)>;

pub fn list(folder: &Path) -> io::Result<FolderEntries> {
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

/// Gives `visit` each folder's position and its listing, in order. Other threads list the next ones meanwhile.
pub fn visit_each<E>(
    folders: &[&Path],
    mut visit: impl FnMut(usize, io::Result<FolderEntries>) -> Result<(), E>,
) -> Result<(), E> {
    let threads = THREADS.min(folders.len() / FEWEST_A_THREAD);
    if threads == 0 {
        return folders.iter().enumerate().try_for_each(|(position, folder)| visit(position, list(folder)));
    }
    thread::scope(|scope| {
        let mut shares = Vec::new();
        for first in 0..threads {
            let (sender, listings) = mpsc::channel();
            scope.spawn(move || folders[first..].iter().step_by(threads).try_for_each(|it| sender.send(list(it)).ok()));
            shares.push(listings);
        }
        // A share ends early only if its thread has panicked, and the scope then panics too.
        let listings = shares.iter().cycle().map_while(|share| share.recv().ok());
        listings.enumerate().try_for_each(|(position, listing)| visit(position, listing))
    })
}
