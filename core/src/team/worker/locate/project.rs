//! A catalog's files as text. No text is held in memory, so a project of any size can be searched.

use std::path::Path;

use super::catalog::{Catalog, File};
use crate::journal::{Objects, TermIndex};
use crate::source::terms::{Counts, Matches, Term};
use crate::{Digest, Result, text};

/// Terms are written to the index in batches of this many files.
const BATCH: usize = 2000;
/// Reading this many files costs less than opening the index and syncing what it learns.
const READ_DIRECTLY: usize = 4;

pub struct Project<'a> {
    pub objects: &'a Objects,
    /// The file of the term index.
    pub index: &'a Path,
    pub catalog: &'a Catalog,
    /// The size of the largest file that is searched.
    pub largest: u64,
}

impl Project<'_> {
    pub fn files(&self) -> &[File] {
        self.catalog.files()
    }

    pub fn digest_of(&self, path: &str) -> Option<Digest> {
        self.catalog.digest_of(path)
    }

    /// A file's plain text. `None` if it is too large, or not text.
    pub fn text(&self, digest: Digest) -> Result<Option<String>> {
        if self.objects.size_of(digest)?.is_none_or(|size| size > self.largest) {
            return Ok(None);
        }
        let content = String::from_utf8(self.objects.get(digest)?).ok().filter(|content| !content.contains('\0'));
        Ok(content.map(|content| text::plain(&content)))
    }

    /// Each file's share of a query, in the order of `files`. Of many files, only those new to the index are read.
    pub fn matches(&self, query: &[Term]) -> Result<Vec<Matches>> {
        let (mut matches, mut unknown) = (Vec::with_capacity(self.files().len()), Vec::new());
        for (at, file) in self.files().iter().enumerate() {
            matches.push(file.terms.get().map(|terms| terms.matches(query)).unwrap_or_default());
            unknown.extend(file.terms.get().is_none().then_some((at, file)));
        }
        let mut learn = |at: usize, file: &File, terms: Counts| {
            matches[at] = terms.matches(query);
            self.catalog.keep(file, terms);
        };
        if unknown.len() <= READ_DIRECTLY {
            for (at, file) in unknown {
                learn(at, file, self.read_terms(file.digest)?);
            }
            return Ok(matches);
        }
        let index = TermIndex::open(self.index)?;
        for batch in unknown.chunks(BATCH) {
            let mut fresh = Vec::new();
            for ((at, file), known) in batch.iter().zip(index.get(batch.iter().map(|(_, file)| file.digest))?) {
                let terms = match known {
                    Some(terms) => terms,
                    None => self.read_for_index(file.digest, &mut fresh)?,
                };
                learn(*at, file, terms);
            }
            index.put(&fresh)?;
        }
        Ok(matches)
    }

    fn read_terms(&self, digest: Digest) -> Result<Counts> {
        Ok(Counts::of(&self.text(digest)?.unwrap_or_default()))
    }

    /// Reads a file's terms, and adds to `fresh` what the index is to learn.
    fn read_for_index(&self, digest: Digest, fresh: &mut Vec<(Digest, Counts)>) -> Result<Counts> {
        let terms = self.read_terms(digest)?;
        // A file that is too large today may not be under another task's limit.
        if self.objects.size_of(digest)?.is_some_and(|size| size <= self.largest) {
            fresh.push((digest, terms.clone()));
        }
        Ok(terms)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::git::GitUser;
    use crate::snapshot::Workspace;
    use crate::source::terms::bm25;

    #[test]
    fn only_many_files_go_through_the_index_and_the_matches_are_the_same() {
        for (count, is_indexed) in [(1, false), (READ_DIRECTLY, false), (READ_DIRECTLY + 1, true)] {
            let scratch = tempfile::tempdir().unwrap();
            let (root, index) = (&scratch.path().join("project"), &scratch.path().join("index.db"));
            let objects = &Objects::open(&scratch.path().join("db")).unwrap();
            let git = &GitUser { home: Some(scratch.path().into()), ..GitUser::default() };
            let workspace = Workspace { root, objects, max_file_bytes: 99, private: &[], git, rules: None, umask: 0 };
            let texts = Vec::from_iter((1..=count).map(|repeats| "needle hay ".repeat(repeats)));
            fs::create_dir(root).unwrap();
            for (name, text) in texts.iter().enumerate() {
                fs::write(root.join(name.to_string()), text).unwrap();
            }
            let query = Counts::of("needle").terms();
            let expected = bm25(&Vec::from_iter(texts.iter().map(|text| Counts::of(text).matches(&query))));
            // A second task finds whatever the first has left in the index.
            for _ in 0..2 {
                let mut catalog = Catalog::default();
                catalog.update(objects, workspace.capture().unwrap(), Vec::new()).unwrap();
                let project = Project { objects, index, catalog: &catalog, largest: 99 };
                assert_eq!(bm25(&project.matches(&query).unwrap()), expected);
                assert!(catalog.files().iter().all(|file| file.terms.get().is_some()));
                assert_eq!(index.exists(), is_indexed, "{count} files");
            }
        }
    }
}
