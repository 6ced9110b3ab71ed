//! Limiting files and signals with Landlock.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};

use super::Result;
use super::namespaces::{SHARED_MEMORY, TERMINALS};
use crate::sandbox::{Policy, Private};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

impl Policy {
    pub(super) fn open_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain(&self.readable)
    }

    /// Whether a mount can hide this path. It would hide whatever must stay open inside it too.
    pub(super) fn can_cover(&self, hidden: &Path) -> bool {
        self.strict && !self.open_paths().any(|open| open.starts_with(hidden))
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }
}

pub fn restrict(policy: &Policy, private: Private) -> Result<()> {
    // Before version 3 a file can be truncated without the right to write it, unless its mount is read-only.
    let (required, newest) = (if policy.strict { ABI::V1 } else { ABI::V3 }, ABI::V5);
    let is_covered = |path: &PathBuf| policy.can_cover(path) && policy.is_writable(path);
    let hidden: Vec<_> = policy.hidden.iter().filter(|path| !is_covered(path)).cloned().collect();
    let readable = policy.readable.iter().map(PathBuf::as_path).chain([Path::new("/")]);
    let readable = readable.flat_map(|folder| all_but(folder, &hidden));
    let mut writable: Vec<_> = policy.writable.iter().flat_map(|folder| all_but(folder, &hidden)).collect();
    writable.extend(DEVICES.map(PathBuf::from));
    writable.extend(private.shared_memory.then(|| SHARED_MEMORY.into()));
    if private.terminals {
        writable.extend([TERMINALS, "/dev/ptmx", "/dev/tty"].map(PathBuf::from));
    }
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(required))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(newest))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(newest)))?
        .add_rules(path_beneath_rules(
            writable,
            AccessFs::from_all(newest) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        ))?
        .restrict_self()?;
    Ok(())
}

/// Landlock can only allow. So a folder with something hidden in it is replaced by its other members.
fn all_but(folder: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if !hidden.iter().any(|path| path.starts_with(folder)) {
        return vec![folder.to_owned()];
    }
    let members = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    members
        .filter(|path| !path.is_symlink() && !hidden.contains(path))
        .flat_map(|path| all_but(&path, hidden))
        .collect()
}
