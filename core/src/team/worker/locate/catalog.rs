//! The files that a search covers. A task keeps its catalog from one search to the next, and reads only what changed.

use std::cell::{Cell, OnceCell};

use super::mentions::Stem;
use super::rank::FileKind;
use crate::journal::Objects;
use crate::snapshot::{self, Node, TAG_FILE};
use crate::source::terms::Counts;
use crate::{Digest, Result, regex};

/// The memory that files' terms may take. Those of further files are read from the index for each search.
const KEPT_BYTES: usize = 16 << 20;
/// With more changes than this, listing the files anew is quicker than moving them along.
const MOST_UPDATED: usize = 200;

pub struct File {
    pub path: String,
    pub digest: Digest,
    pub(super) kind: FileKind,
    pub(super) stem: Stem,
    /// Among equals, hidden files and then deeper ones come later.
    pub(super) depth: (bool, usize),
    pub(super) terms: OnceCell<Counts>,
}

#[derive(Default)]
pub struct Catalog {
    snapshot: Option<Digest>,
    left_out: Vec<&'static str>,
    /// The folders that are tagged as caches, each with its slash.
    tagged: Vec<String>,
    /// Sorted by path.
    files: Vec<File>,
    kept_bytes: Cell<usize>,
}

impl File {
    fn new(path: String, digest: Digest) -> Self {
        let depth = (path.starts_with('.'), path.matches('/').count());
        Self { kind: FileKind::of(&path), stem: Stem::of(&path), depth, path, digest, terms: OnceCell::new() }
    }
}

impl Catalog {
    /// Lists the files of a snapshot, so ignored, linked and unreadable ones are left out, as are tools' caches.
    pub fn update(&mut self, objects: &Objects, snapshot: Digest, left_out: Vec<&'static str>) -> Result<()> {
        // An old snapshot that cannot be read has been collected.
        let changes = self.snapshot.take().and_then(|old| snapshot::compare(objects, old, snapshot).ok());
        // What a folder holds is not compared while it cannot be read.
        let is_wide = |change: &snapshot::Change| change.has_unstored() || change.path.as_path().ends_with(TAG_FILE);
        match changes {
            Some(changes)
                if left_out == self.left_out && changes.len() <= MOST_UPDATED && !changes.iter().any(is_wide) =>
            {
                for change in changes {
                    self.set(change.path.to_string(), change.after.as_ref().and_then(Node::digest));
                }
            }
            _ => *self = Self::of(objects, snapshot, left_out)?,
        }
        self.snapshot = Some(snapshot);
        Ok(())
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn digest_of(&self, path: &str) -> Option<Digest> {
        self.position(path).ok().map(|at| self.files[at].digest)
    }

    /// Keeps a file's terms for the next search, if there is room.
    pub(super) fn keep(&self, file: &File, terms: Counts) {
        let kept_bytes = self.kept_bytes.get() + terms.bytes();
        if kept_bytes <= KEPT_BYTES && file.terms.set(terms).is_ok() {
            self.kept_bytes.set(kept_bytes);
        }
    }

    fn of(objects: &Objects, snapshot: Digest, left_out: Vec<&'static str>) -> Result<Self> {
        let mut all =
            Vec::from_iter(snapshot::files(objects, snapshot)?.iter().map(|(path, it)| (path.to_string(), *it)));
        all.sort();
        let tagged = all.iter().filter_map(|(path, _)| path.strip_suffix(TAG_FILE));
        let tagged = tagged.filter(|folder| folder.ends_with('/')).map(str::to_owned).collect();
        let catalog = Self { left_out, tagged, ..Self::default() };
        let files = all.into_iter().filter(|(path, _)| catalog.covers(path)).map(|(path, it)| File::new(path, it));
        Ok(Self { files: files.collect(), ..catalog })
    }

    fn covers(&self, path: &str) -> bool {
        let known = regex!(r"(^|/)(__pycache__|node_modules|\.venv|\.tox|\.\w+_cache|\.cache|\.gradle)/");
        let is_cached = known.is_match(path) || self.tagged.iter().any(|folder| path.starts_with(folder));
        !is_cached && !self.left_out.contains(&path)
    }

    fn position(&self, path: &str) -> Result<usize, usize> {
        self.files.binary_search_by(|file| file.path.as_str().cmp(path))
    }

    fn set(&mut self, path: String, digest: Option<Digest>) {
        let at = match self.position(&path) {
            Ok(at) => {
                *self.kept_bytes.get_mut() -= self.files.remove(at).terms.get().map_or(0, Counts::bytes);
                at
            }
            Err(at) => at,
        };
        if let Some(digest) = digest
            && self.covers(&path)
        {
            self.files.insert(at, File::new(path, digest));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::git::GitUser;
    use crate::snapshot::Workspace;

    #[test]
    fn it_follows_the_folder_and_keeps_the_terms_of_what_is_unchanged() {
        let scratch = tempfile::tempdir().unwrap();
        let (root, objects) = (&scratch.path().join("project"), &Objects::open(&scratch.path().join("db")).unwrap());
        let git = &GitUser { home: Some(scratch.path().into()), ..GitUser::default() };
        let workspace = Workspace { root, objects, max_file_bytes: 99, private: &[], git, rules: None, umask: 0 };
        // What is written, or removed if it has no text, and then each file listed, starred if its terms are at hand.
        let steps = [
            (vec![("b", "1"), ("out/x", "1")], "b out/x"),
            (vec![("a", "1"), ("c", "1")], "a b* c out/x*"),
            (vec![("a", ""), ("b", "2")], "b c* out/x*"),
            (vec![("plan.md", "1"), ("node_modules/y", "1")], "b* c* out/x*"),
            (vec![("out/CACHEDIR.TAG", "1")], "b c"),
            (vec![("out/y", "1")], "b* c*"),
            (vec![("out/CACHEDIR.TAG", "")], "b c out/x out/y"),
        ];
        let mut catalog = Catalog::default();
        for (writes, expected) in steps {
            for (path, text) in writes {
                let path = root.join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                if text.is_empty() { fs::remove_file(path) } else { fs::write(path, text) }.unwrap();
            }
            catalog.update(objects, workspace.capture().unwrap(), vec!["plan.md"]).unwrap();
            let shown = |file: &File| format!("{}{}", file.path, if file.terms.get().is_some() { "*" } else { "" });
            assert_eq!(Vec::from_iter(catalog.files().iter().map(shown)).join(" "), expected);
            catalog.files().iter().for_each(|file| catalog.keep(file, Counts::of("word")));
        }
    }
}
