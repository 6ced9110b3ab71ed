//! Names that differ only in case or in Unicode form. A Mac's disk takes them for one file.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::RelPath;

/// The names that folders list. They are kept for one plan, so that a large folder is read once.
#[derive(Default)]
pub struct Spellings(HashMap<PathBuf, HashSet<OsString>>);

impl Spellings {
    /// Whether the folder of a path that exists lists it under exactly that name.
    pub fn is_exact(&mut self, path: &Path) -> bool {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return true };
        if self.0.get(folder).is_some_and(|names| names.contains(name)) || tells_case_apart(folder, name) {
            return true;
        }
        let Ok(entries) = fs::read_dir(folder) else { return true };
        let names = HashSet::from_iter(entries.flatten().map(|entry| entry.file_name()));
        let is_listed = names.contains(name);
        self.0.insert(folder.into(), names);
        is_listed
    }

    /// Whether the disk has something at `path`, under another spelling of its name.
    pub fn is_taken_by_twin(&mut self, path: &Path) -> bool {
        path.symlink_metadata().is_ok() && !self.is_exact(path)
    }

    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
        if let Some((names, name)) = path.parent().and_then(|folder| self.0.get_mut(folder)).zip(path.file_name()) {
            names.remove(name);
        }
    }
}

/// Whether the disk has this ASCII name and not the same in the other case, which spares listing the folder.
fn tells_case_apart(folder: &Path, name: &OsStr) -> bool {
    let upper = name.to_ascii_uppercase();
    let other = if upper == name { name.to_ascii_lowercase() } else { upper };
    let exists = |name: &OsStr| folder.join(name).symlink_metadata().is_ok();
    name.is_ascii() && !exists(&other) && exists(name)
}

/// The same for any two paths that some disk takes for one.
pub fn folded(path: &RelPath) -> String {
    path.to_string().nfkd().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfkd().collect()
}
