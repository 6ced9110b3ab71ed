//! The private copy that an isolated task works in.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use super::{DEEPEST, is_git};
use crate::{Code, Error, IoContext, Result, regex};

/// No script or path file of a Python environment is longer.
const POINTER_BYTES: u64 = 256 << 10;

pub struct ProjectCopy<'a> {
    pub project: &'a Path,
    pub copy: &'a Path,
    pub private: &'a [PathBuf],
}

impl ProjectCopy<'_> {
    /// Copies what the user sees, ignored and uncommitted files included. Build caches that tag themselves
    /// as such, like cargo's `target/`, are left out, as is whatever the user may not read.
    pub fn make(&self) -> Result<()> {
        self.folder(self.project, self.copy, false)
    }

    fn folder(&self, from: &Path, to: &Path, in_environment: bool) -> Result<()> {
        if from.components().count() - self.project.components().count() > DEEPEST {
            let message = format!("{} has folders nested more than {DEEPEST} deep", self.project.display());
            return Err(Error::new(Code::TooLarge, message, "Remove those folders, or work without --isolate."));
        }
        let entries = match fs::read_dir(from) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && from != self.project => return Ok(()),
            entries => entries.at("list", from)?,
        };
        fs::create_dir_all(to).at("create", to)?;
        for entry in entries {
            let entry = entry.at("list", from)?;
            let (source, target) = (entry.path(), to.join(entry.file_name()));
            let kind = entry.file_type().at("inspect", &source)?;
            if self.private.contains(&source) {
                continue;
            }
            if kind.is_symlink() {
                symlink(self.link(&source)?, &target).at("create", &target)?;
            } else if kind.is_dir() && !is_build_cache(&source) {
                self.folder(&source, &target, in_environment || is_environment(&source))?;
            // A `.git` file points to a repository elsewhere, which git in the copy would then change.
            } else if kind.is_file() && !is_git(&entry.file_name()) {
                match self.file(&source, &target, in_environment) {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                    copied => copied.at("copy", &source)?,
                }
            }
        }
        fs::metadata(from).and_then(|metadata| fs::set_permissions(to, metadata.permissions())).at("copy", from)
    }

    fn file(&self, source: &Path, target: &Path, in_environment: bool) -> std::io::Result<()> {
        let metadata = fs::metadata(source)?;
        fs::copy(source, target)?;
        // A Python environment names the project by its absolute path, and checks would test the original.
        let is_pointer = regex!(r"/bin/[^/]+$|\.(pth|egg-link)$|/(__editable__|_editable)[^/]*\.py$")
            .is_match(&source.to_string_lossy());
        if in_environment
            && is_pointer
            && metadata.len() <= POINTER_BYTES
            && let Ok(text) = fs::read_to_string(source)
        {
            let project =
                regex::Regex::new(&format!(r#"{}([/'"\s]|$)"#, regex::escape(&self.project.to_string_lossy())));
            let in_copy = |found: &regex::Captures| format!("{}{}", self.copy.display(), &found[1]);
            fs::write(target, project.map_err(std::io::Error::other)?.replace_all(&text, in_copy).as_bytes())?;
        }
        // Build tools go by modification times.
        fs::File::open(target)?.set_modified(metadata.modified()?)
    }

    /// A link into the project must lead into the copy, and one that leaves it must still arrive.
    fn link(&self, source: &Path) -> Result<PathBuf> {
        let link = fs::read_link(source).at("read", source)?;
        let folder = source.parent().unwrap_or(self.project);
        let depth = folder.strip_prefix(self.project).map_or(0, |inner| inner.components().count());
        let leaves = link.components().take_while(|part| *part == Component::ParentDir).count() > depth;
        let link = if leaves { source.canonicalize().unwrap_or_else(|_| folder.join(&link)) } else { link };
        Ok(link.strip_prefix(self.project).map_or(link.clone(), |inner| self.copy.join(inner)))
    }

    /// What was made or changed in the copy after `since`, and is not `delivered` or the same in the project.
    /// This finds the work that snapshots cannot: ignored files, and commits.
    pub fn leftovers(&self, since: std::time::SystemTime, delivered: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let (mut pending, mut found) = (vec![self.copy.to_owned()], Vec::new());
        while let Some(path) = pending.pop() {
            let (Ok(metadata), Ok(inner)) = (fs::symlink_metadata(&path), path.strip_prefix(self.copy)) else {
                continue;
            };
            if metadata.is_dir() && !is_disposable(inner, &path) {
                pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
            } else if metadata.is_file()
                && metadata.modified().is_ok_and(|time| time >= since)
                && !delivered.contains(inner)
                && !is_disposable(inner, &path)
                && !same_content(&path, &self.project.join(inner))
            {
                found.push(inner.to_owned());
            }
        }
        found.sort();
        found
    }
}

/// Compares in parts, since these are the files that are too large to store.
pub fn same_content(one: &Path, other: &Path) -> bool {
    use std::io::BufRead;
    let compare = || -> std::io::Result<bool> {
        let [mut one, mut other] = [fs::File::open(one)?, fs::File::open(other)?].map(std::io::BufReader::new);
        loop {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let size = ours.len().min(theirs.len());
            if size == 0 || ours[..size] != theirs[..size] {
                return Ok(ours.is_empty() && theirs.is_empty());
            }
            one.consume(size);
            other.consume(size);
        }
    };
    one.is_file() && other.is_file() && compare().unwrap_or(false)
}

/// Caches, and all of a repository but its refs, which are what a commit changes.
fn is_disposable(inner: &Path, path: &Path) -> bool {
    let inner = inner.to_string_lossy();
    let in_git =
        regex!(r"(^|/)\.git/").is_match(&inner) && !regex!(r"(^|/)\.git/refs($|/(heads|tags|stash))").is_match(&inner);
    in_git || regex!(r"(^|/)(__pycache__|node_modules)$").is_match(&inner) || path.join("CACHEDIR.TAG").exists()
}

fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

/// A Python environment can carry the tag too, but checks cannot run without it.
fn is_build_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists() && !is_environment(folder)
}
