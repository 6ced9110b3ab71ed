//! Confining a Worker's commands and the checks.
//!
//! `bidctl` runs itself as a helper that restricts its own process and then becomes the command.

mod caches;
pub mod git_guard;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bid_core::{Error, Result};
pub use caches::ToolCaches;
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
    /// Inside a hidden folder, and still to be read.
    pub readable: Vec<PathBuf>,
    pub network: bool,
    /// Set by the helper when it runs itself again, inside the namespaces that it has made.
    pub private: Option<Private>,
}

/// What a command has been given of its own, and so may use freely.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Private {
    shared_memory: bool,
    terminals: bool,
    loopback: bool,
    unix_sockets: bool,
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
        for paths in [&mut policy.writable, &mut policy.read_only, &mut policy.hidden, &mut policy.readable] {
            *paths = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        }
        let mut command = confine(&policy, argv).map_err(|error| io::Error::other(format!("no sandbox: {error}")))?;
        let error = std::os::unix::process::CommandExt::exec(&mut command);
        Err(io::Error::new(error.kind(), format!("{}: {error}", argv[0])))
    };
    enter().unwrap_or_else(|error| error)
}
