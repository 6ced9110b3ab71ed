//! The paths that a repository tracks.

use super::{GitSettings, Repository, unreadable};
use crate::Result;

/// No table of a real index is larger, so a damaged one cannot ask for all our memory.
const LARGEST_ALLOCATION: usize = 1 << 30;

#[derive(Default)]
pub struct Tracked {
    /// Sorted, and in lower case where case is ignored.
    paths: Vec<Vec<u8>>,
    ignores_case: bool,
}

impl Tracked {
    pub fn read(repository: &Repository, settings: &GitSettings) -> Result<Self> {
        let path = repository.git_dir.join("index");
        let mut tracked = Self { paths: Vec::new(), ignores_case: settings.ignores_case };
        if !path.is_file() {
            return Ok(tracked);
        }
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(LARGEST_ALLOCATION),
            ..Default::default()
        };
        let index = gix_index::File::at(&path, settings.hash(), true, options).map_err(|it| unreadable(&path, it))?;
        tracked.paths = index.entries().iter().map(|entry| tracked.key(entry.path(&index))).collect();
        tracked.paths.sort_unstable();
        Ok(tracked)
    }

    /// Whether `path` is tracked, or is a folder with something tracked in it.
    pub fn covers(&self, path: &[u8]) -> bool {
        let mut key = self.key(path);
        if self.paths.binary_search(&key).is_ok() {
            return true;
        }
        key.push(b'/');
        let first_below = self.paths.partition_point(|tracked| *tracked < key);
        self.paths.get(first_below).is_some_and(|tracked| tracked.starts_with(&key))
    }

    fn key(&self, path: &[u8]) -> Vec<u8> {
        if self.ignores_case { path.to_ascii_lowercase() } else { path.to_vec() }
    }
}

impl GitSettings {
    pub(super) fn hash(&self) -> gix_hash::Kind {
        if self.is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 }
    }
}
