//! Giving toolchains somewhere to write, since the user's own caches are read-only in the sandbox.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bid_core::{IoContext, Result, create_private_dir};

use crate::process::Invocation;

/// The tools that must write to their cache and can start with an empty one: each one's variable, and its usual folder.
const CACHES: [(&str, &str); 7] = [
    ("UV_CACHE_DIR", "uv"),
    ("PIP_CACHE_DIR", "pip"),
    ("GOCACHE", "go-build"),
    ("GOLANGCI_LINT_CACHE", "golangci-lint"),
    ("CCACHE_DIR", "ccache"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
    ("npm_config_cache", ".npm"),
];

/// Caches that last for one task, so that only its first check builds from cold.
pub struct ToolCaches<'a> {
    pub folder: PathBuf,
    /// What the command may write already. A cache in there is used as it is.
    pub writable: &'a [PathBuf],
}

impl ToolCaches<'_> {
    /// `top` is the top of the repository that the command runs in.
    pub fn provide(&self, invocation: &mut Invocation, top: &Path, has_network: bool) -> Result<()> {
        let Invocation { env, cwd, .. } = invocation;
        let home = env.expand(Path::new("~"));
        let usual = env.get("XDG_CACHE_HOME").map_or(home.join(".cache"), PathBuf::from);
        self.create(&usual)?;
        if !self.is_writable(&usual) {
            env.set("XDG_CACHE_HOME", self.folder.to_string_lossy());
        }
        for (variable, name) in CACHES {
            let places = [&usual, &home, &home.join("Library/Caches")].map(|folder| folder.join(name));
            let mut places = env.get(variable).map(PathBuf::from).into_iter().chain(places);
            let cache = places.find(|place| self.is_writable(place)).unwrap_or_else(|| self.folder.join(name));
            env.set(variable, cache.to_string_lossy());
        }
        let mut above = cwd.ancestors().take_while(|folder| folder.starts_with(top));
        let workspace = above.clone().filter(|folder| folder.join("Cargo.toml").exists()).last();
        if workspace.is_some_and(|workspace| !self.is_writable(&workspace.join("target"))) {
            env.0.entry("CARGO_TARGET_DIR".into()).or_insert(self.folder.join("target").to_string_lossy().into());
        }
        if !has_network {
            env.set("CARGO_NET_OFFLINE", "true");
            env.set("UV_OFFLINE", "1");
            // uv would build the project again whenever its pyproject.toml looks new, and cannot fetch the builder.
            if above.any(|folder| folder.join(".venv").is_dir()) {
                env.set("UV_NO_SYNC", "1");
            }
        }
        Ok(())
    }

    /// Makes the folder, with a link to each of the user's other caches: those may hold browsers or models.
    /// It is never written again from outside the sandbox, since a command may have changed it.
    fn create(&self, usual: &Path) -> Result<()> {
        if self.folder.exists() {
            return Ok(());
        }
        create_private_dir(&self.folder)?;
        for entry in fs::read_dir(usual).into_iter().flatten().flatten() {
            if CACHES.iter().all(|(_, name)| entry.file_name() != *name) {
                symlink(entry.path(), self.folder.join(entry.file_name())).at("link to", entry.path())?;
            }
        }
        Ok(())
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }
}
