//! A snapshot's files as text. Nothing is held in memory but their paths, so a project of any size can be searched.

use crate::journal::{Objects, TermIndex};
use crate::source::terms::{Counts, Matches, Term};
use crate::{Digest, Result, regex, snapshot, text};

/// Terms are written to the index in batches of this many files.
const BATCH: usize = 2000;

pub struct Project<'a> {
    objects: &'a Objects,
    index: &'a TermIndex,
    /// Sorted by path.
    files: Vec<(String, Digest)>,
    largest: u64,
}

impl<'a> Project<'a> {
    /// Takes the files of a snapshot, so ignored, linked and unreadable ones are left out, as are tools' caches.
    pub fn new(objects: &'a Objects, index: &'a TermIndex, snapshot: Digest, largest: u64) -> Result<Self> {
        let mut files =
            Vec::from_iter(snapshot::files(objects, snapshot)?.into_iter().map(|(path, it)| (path.to_string(), it)));
        let tagged = files.iter().filter_map(|(path, _)| path.strip_suffix("/CACHEDIR.TAG"));
        let tagged = Vec::from_iter(tagged.map(|folder| format!("{folder}/")));
        let known = regex!(r"(^|/)(__pycache__|node_modules|\.venv|\.tox|\.\w+_cache|\.cache|\.gradle)/");
        files.retain(|(path, _)| !known.is_match(path) && !tagged.iter().any(|folder| path.starts_with(folder)));
        files.sort();
        Ok(Self { objects, index, files, largest })
    }

    pub fn leave_out(&mut self, paths: &[&str]) {
        self.files.retain(|(path, _)| !paths.contains(&path.as_str()));
    }

    pub fn files(&self) -> &[(String, Digest)] {
        &self.files
    }

    pub fn digest_of(&self, path: &str) -> Option<Digest> {
        self.files.binary_search_by(|(own, _)| own.as_str().cmp(path)).ok().map(|at| self.files[at].1)
    }

    /// A file's plain text. `None` if it is too large, or not text.
    pub fn text(&self, digest: Digest) -> Result<Option<String>> {
        if self.objects.size_of(digest)?.is_none_or(|size| size > self.largest) {
            return Ok(None);
        }
        let content = String::from_utf8(self.objects.get(digest)?).ok().filter(|content| !content.contains('\0'));
        Ok(content.map(|content| text::plain(&content)))
    }

    /// Each file's share of a query, in the order of `files`. Only content that the index has not met is read.
    pub fn matches(&self, query: &[Term]) -> Result<Vec<Matches>> {
        let mut matches = Vec::with_capacity(self.files.len());
        for batch in self.files.chunks(BATCH) {
            let mut fresh = Vec::new();
            for ((_, digest), known) in batch.iter().zip(self.index.get(batch.iter().map(|(_, digest)| *digest))?) {
                if let Some(counts) = known {
                    matches.push(counts.matches(query));
                    continue;
                }
                let counts = Counts::of(&self.text(*digest)?.unwrap_or_default());
                matches.push(counts.matches(query));
                // A file that is too large today may not be under another task's limit.
                if self.objects.size_of(*digest)?.is_some_and(|size| size <= self.largest) {
                    fresh.push((*digest, counts));
                }
            }
            self.index.put(&fresh)?;
        }
        Ok(matches)
    }
}
