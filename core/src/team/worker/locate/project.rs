//! A catalog's files as text. No text is held in memory, so a project of any size can be searched.

use std::path::Path;

use super::catalog::{Catalog, File};
use crate::journal::{Objects, TermIndex};
use crate::source::terms::{Counts, Matches, Term};
use crate::{Digest, Result, text};

/// Terms are written to the index in batches of this many files.
const BATCH: usize = 2000;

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

    /// Each file's share of a query, in the order of `files`. Only content that the index has not met is read.
    pub fn matches(&self, query: &[Term]) -> Result<Vec<Matches>> {
        let (mut matches, mut unknown) = (Vec::with_capacity(self.files().len()), Vec::new());
        for (at, file) in self.files().iter().enumerate() {
            matches.push(file.terms.get().map(|terms| terms.matches(query)).unwrap_or_default());
            unknown.extend(file.terms.get().is_none().then_some((at, file)));
        }
        if unknown.is_empty() {
            return Ok(matches);
        }
        let index = TermIndex::open(self.index)?;
        for batch in unknown.chunks(BATCH) {
            let mut fresh = Vec::new();
            for ((at, file), known) in batch.iter().zip(index.get(batch.iter().map(|(_, file)| file.digest))?) {
                let terms = match known {
                    Some(terms) => terms,
                    None => self.read_terms(file.digest, &mut fresh)?,
                };
                matches[*at] = terms.matches(query);
                self.catalog.keep(file, terms);
            }
            index.put(&fresh)?;
        }
        Ok(matches)
    }

    /// Adds to `fresh` what the index is to learn.
    fn read_terms(&self, digest: Digest, fresh: &mut Vec<(Digest, Counts)>) -> Result<Counts> {
        let terms = Counts::of(&self.text(digest)?.unwrap_or_default());
        // A file that is too large today may not be under another task's limit.
        if self.objects.size_of(digest)?.is_some_and(|size| size <= self.largest) {
            fresh.push((digest, terms.clone()));
        }
        Ok(terms)
    }
}
