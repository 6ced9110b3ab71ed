//! Learning from Linux which of a project's files have been touched. It queues each event before the write returns.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::Errno;

/// Editors and build tools draw on the same limit of watches.
const MOST_FOLDERS: usize = 5000;
/// This ends the reading while a folder is written to without pause.
const MOST_EVENTS: usize = 100_000;

pub struct Events {
    /// `None` once a folder could not be watched.
    queue: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
}

impl Events {
    pub fn open() -> Self {
        Self { queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(), folders: HashMap::new() }
    }

    pub fn is_watching(&self) -> bool {
        self.queue.is_some()
    }

    /// Watches the members of `folder` from now on.
    pub fn add(&mut self, folder: &Path) {
        let Some(queue) = &self.queue else { return };
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let contents = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        match inotify::add_watch(queue, folder, names | contents) {
            Ok(id) if self.folders.len() < MOST_FOLDERS => {
                self.folders.insert(id, folder.into());
            }
            // A snapshot cannot list it either, and its parent tells when that changes.
            Err(Errno::ACCESS | Errno::NOENT) => {}
            _ => self.queue = None,
        }
    }

    /// The files touched since the last call. `None` if a folder was, or if the kernel has lost count.
    pub fn touched(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = Reader::new(self.queue.as_ref()?, &mut buffer);
        let (mut files, mut is_complete) = (BTreeSet::new(), true);
        for _ in 0..MOST_EVENTS {
            let event = match events.next() {
                Err(Errno::AGAIN) => return is_complete.then_some(files),
                event => event.ok()?,
            };
            match (self.folders.get(&event.wd()), event.file_name()) {
                (Some(folder), Some(name)) if !event.events().contains(ReadFlags::ISDIR) => {
                    files.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
                }
                _ => is_complete = false,
            }
        }
        None
    }
}

impl Drop for Events {
    /// Closing the queue waits several milliseconds for the kernel, which the caller's thread may not have.
    fn drop(&mut self) {
        if let Some(queue) = self.queue.take() {
            std::thread::Builder::new().spawn(move || drop(queue)).ok();
        }
    }
}
