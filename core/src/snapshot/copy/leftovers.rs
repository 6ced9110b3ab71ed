//! Finding what a copy holds beyond the project, so that it is never discarded unasked.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::pointers::is_environment;
use super::{ProjectCopy, same_content};
use crate::files::read_plain_file;
use crate::git::{Repository, is_git};
use crate::journal::Objects;
use crate::snapshot::caches::is_cache;
use crate::snapshot::stamp::Stamp;
use crate::snapshot::{Node, RelPath, listing, tree};
use crate::{Digest, IoContext, Result, write_atomically};

/// No larger file is ever stored.
const LARGEST_STORED: u64 = 512 << 20;
const COMMITS_NAMED: usize = 3;

/// Each file's path, inode and change time as it was copied. No program can set those, so a file that still has them is
/// as the project had it. Any other is compared by its content.
#[derive(Default)]
pub struct Stamps(HashSet<Digest>);

impl Stamps {
    pub fn path(copy: &ProjectCopy) -> PathBuf {
        copy.copy.with_added_extension("stamps")
    }

    pub fn note(&mut self, copy: &ProjectCopy, path: &Path) -> Result<()> {
        self.0.insert(Self::key(copy, path, &path.symlink_metadata().at("inspect", path)?));
        Ok(())
    }

    pub fn save(&self, copy: &ProjectCopy) -> Result<()> {
        write_atomically(&Self::path(copy), &Vec::from_iter(self.0.iter().flat_map(|digest| digest.0)))
    }

    fn load(copy: &ProjectCopy) -> Self {
        let bytes = read_plain_file(&Self::path(copy), LARGEST_STORED).unwrap_or_default();
        Self(bytes.as_chunks().0.iter().copied().map(Digest).collect())
    }

    fn key(copy: &ProjectCopy, path: &Path, metadata: &Metadata) -> Digest {
        let inner = path.strip_prefix(copy.copy).unwrap_or(path).as_os_str().as_encoded_bytes();
        Digest::of(Vec::from_iter(Stamp::of(metadata).bytes().flatten().chain(inner.iter().copied())))
    }
}

impl<'a> ProjectCopy<'a> {
    /// A folder that was made from a snapshot, on a machine that does not have the project.
    pub fn without_original(copy: &'a Path) -> Self {
        // Nothing can be below this path.
        Self { original: Path::new("/dev/null"), copy, private: &[] }
    }

    pub fn is_stamped(&self) -> bool {
        Stamps::path(self).exists()
    }

    /// Its leftovers, given a `snapshot` of its subfolder `folder`, by their paths from there.
    pub fn unrecorded(&self, objects: &Objects, folder: &Path, snapshot: Digest) -> Result<Vec<RelPath>> {
        let inner = folder.strip_prefix(self.copy).unwrap_or(Path::new(""));
        let recorded =
            tree::members(objects, snapshot)?.into_iter().map(|(path, node)| (inner.join(path.as_path()), node));
        Ok(self.leftovers_from(inner, &recorded.collect()).iter().map(|path| path.as_path().into()).collect())
    }

    /// Like [`leftovers`](Self::leftovers), by their paths from its subfolder `inner`.
    pub fn leftovers_from(&self, inner: &Path, recorded: &HashMap<PathBuf, Node>) -> Vec<PathBuf> {
        let up = PathBuf::from_iter(inner.iter().map(|_| ".."));
        let from_inner = |path: PathBuf| path.strip_prefix(inner).map_or(up.join(&path), Path::to_owned);
        self.leftovers(recorded).into_iter().map(from_inner).collect()
    }

    /// Takes the copy as it is now for what it started as, after it has been put on another commit.
    pub fn stamp_again(&self) -> Result<()> {
        let (mut stamps, mut pending) = (Stamps::default(), vec![self.copy.to_owned()]);
        while let Some(folder) = pending.pop() {
            for (name, metadata) in listing::list(&folder).at("list", &folder)? {
                let path = folder.join(name.as_path());
                if metadata.is_dir() { pending.push(path) } else { stamps.note(self, &path)? }
            }
        }
        stamps.save(self)
    }

    /// The files and commits that only the copy has, by their paths from its top.
    /// `recorded` is what snapshots say that it holds, which `apply` carries.
    pub fn leftovers(&self, recorded: &HashMap<PathBuf, Node>) -> Vec<PathBuf> {
        let (stamps, mut found) = (Stamps::load(self), Vec::new());
        let mut pending = vec![(PathBuf::new(), false)];
        while let Some((folder, in_environment)) = pending.pop() {
            let members = match listing::list(&self.copy.join(&folder)) {
                Ok(members) => members,
                Err(_) if !self.copy.exists() => break,
                Err(_) => {
                    found.push(folder);
                    continue;
                }
            };
            for (name, metadata) in members {
                let inner = folder.join(name.as_path());
                let path = self.copy.join(&inner);
                if is_git(name.as_path().as_os_str()) {
                    found.extend(self.new_history(&folder));
                } else if metadata.is_dir() {
                    if is_environment(&path) || !is_cache(&path) || self.was_plain_folder(&inner) {
                        pending.push((inner, in_environment || is_environment(&path)));
                    }
                } else if (metadata.is_file() || metadata.is_symlink())
                    && !stamps.0.contains(&Stamps::key(self, &path, &metadata))
                    && !recorded.get(&inner).is_some_and(|node| holds(&path, node))
                    && !self.is_as_in_original(&inner, in_environment)
                {
                    found.push(inner);
                }
            }
        }
        found.sort();
        found
    }

    /// Whether the original has this folder, and not as a cache. Tagging it in the copy makes nothing disposable.
    fn was_plain_folder(&self, inner: &Path) -> bool {
        let original = self.original.join(inner);
        original.is_dir() && !is_cache(&original)
    }

    fn is_as_in_original(&self, inner: &Path, in_environment: bool) -> bool {
        let (ours, theirs) = (self.copy.join(inner), self.original.join(inner));
        if let Ok(target) = fs::read_link(&ours) {
            return self.link_target(&theirs).is_ok_and(|original| original == target);
        }
        match self.repointed_file(&theirs, in_environment) {
            Some(text) => read_plain_file(&ours, text.len() as u64).is_some_and(|bytes| bytes == text.as_bytes()),
            None => same_content(&ours, &theirs),
        }
    }

    /// Names the repository in `folder`, with its commits, if it has any that the original's lacks.
    fn new_history(&self, folder: &Path) -> Option<PathBuf> {
        let (ours, theirs) = (Repository::at(&self.copy.join(folder))?, Repository::at(&self.original.join(folder)));
        let Ok(history) = ours.history_beyond(theirs.as_ref()) else { return Some(folder.join(".git")) };
        let mut named = Vec::from_iter(history.iter().take(COMMITS_NAMED).cloned());
        named.extend((history.len() > COMMITS_NAMED).then(|| format!("{} more", history.len() - COMMITS_NAMED)));
        (!named.is_empty()).then(|| folder.join(format!(".git ({})", named.join(", "))))
    }
}

fn holds(path: &Path, node: &Node) -> bool {
    match node {
        Node::File { digest, .. } => {
            !path.is_symlink()
                && read_plain_file(path, LARGEST_STORED).is_some_and(|bytes| Digest::of(bytes) == *digest)
        }
        Node::Link { target } => fs::read_link(path).is_ok_and(|now| now == target.as_path()),
        Node::Folder { .. } | Node::Unstored { .. } => false,
    }
}
