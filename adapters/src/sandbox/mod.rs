//! Confining a Worker's commands and the checks.
//!
//! `bidctl` runs itself as a helper that restricts its own process and then becomes the command.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use bid_core::snapshot::is_git;
use bid_core::{Digest, Error, Result};
#[cfg(target_os = "linux")]
use linux::confine;
#[cfg(target_os = "macos")]
use macos::confine;
use serde::{Deserialize, Serialize};

use crate::process::Invocation;

/// The hidden subcommand that calls [`enter`].
pub const HELPER: &str = "confine";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub writable: Vec<PathBuf>,
    /// Inside a writable folder, and still not to be changed.
    pub read_only: Vec<PathBuf>,
    /// Whether to fail where `read_only` cannot be enforced.
    pub strict: bool,
    /// Not even to be read.
    pub hidden: Vec<PathBuf>,
    pub network: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Strength {
    Full,
    /// All but `read_only`, so a change to `.git` can only be detected afterwards.
    GitWritable,
    Unavailable(String),
}

/// Finds out by trying, since kernels, containers and security modules each have their say.
pub fn probe(bidctl: &Path) -> Strength {
    let attempt = |strict| {
        let policy =
            serde_json::to_string(&Policy { strict, ..Policy::default() }).map_err(|error| error.to_string())?;
        let mut command = Command::new(bidctl);
        let output =
            command.args([HELPER, &policy, "/bin/sh", "-c", ":"]).current_dir("/").stdin(Stdio::null()).output();
        let output = output.map_err(|error| error.to_string())?;
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()) }
    };
    attempt(true)
        .map(|()| Strength::Full)
        .or_else(|_| attempt(false).map(|()| Strength::GitWritable))
        .unwrap_or_else(Strength::Unavailable)
}

impl Policy {
    pub fn wrap(&self, bidctl: &Path, invocation: &mut Invocation) -> Result<()> {
        let policy = serde_json::to_string(self).map_err(Error::internal)?;
        invocation.argv.splice(..0, [bidctl.to_string_lossy().into_owned(), HELPER.into(), policy]);
        Ok(())
    }
}

/// Becomes `argv`, confined. Returns only on failure. The process must have a single thread.
pub fn enter(policy: &str, argv: &[String]) -> io::Error {
    let enter = || -> io::Result<io::Error> {
        let mut policy: Policy = serde_json::from_str(policy)?;
        // Both systems match real paths.
        for paths in [&mut policy.writable, &mut policy.read_only, &mut policy.hidden] {
            *paths = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        }
        let mut command = confine(&policy, argv).map_err(|error| io::Error::other(format!("no sandbox: {error}")))?;
        let error = std::os::unix::process::CommandExt::exec(&mut command);
        Err(io::Error::new(error.kind(), format!("{}: {error}", argv[0])))
    };
    enter().unwrap_or_else(|error| error)
}

/// Every `.git` in the project. Build caches are passed over: they are large, and their tools keep repositories there.
pub fn repositories(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if is_git(&entry.file_name()) {
            found.push(path);
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !path.join("CACHEDIR.TAG").exists() {
            found.extend(repositories(&path));
        }
    }
    found.sort();
    found
}

/// Changes when anything in the project's repositories does. The index is left out, because
/// commands that only read, such as `git status`, refresh it.
pub fn git_fingerprint(folder: &Path) -> Digest {
    let (mut pending, mut facts) = (repositories(folder), Vec::new());
    while let Some(path) = pending.pop() {
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_dir() => {
                pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()))
            }
            Ok(file) if !path.ends_with("index") => {
                facts.push(format!("{path:?} {} {}.{}", file.len(), file.ctime(), file.ctime_nsec()))
            }
            _ => {}
        }
    }
    facts.sort();
    Digest::of(facts.join("\n"))
}
