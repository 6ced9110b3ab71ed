//! A project's own `.bid.toml`. Anyone who can commit can write it, so it holds nothing that widens what a task may do.

use std::path::Path;

use serde::Deserialize;

use crate::{Code, Error, Result};

/// Defaults for the tasks that are submitted in its folder.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectFile {
    pub checks: Vec<String>,
    pub protect: Vec<String>,
    pub isolate: bool,
    pub confirm: bool,
    pub executor: Option<String>,
}

impl ProjectFile {
    /// A subfolder takes from its repository's `top` what does not depend on the folder.
    pub fn load_within(folder: &Path, top: &Path) -> Result<Self> {
        let own = Self::load(folder)?;
        if folder == top || folder.join(".bid.toml").exists() {
            return Ok(own);
        }
        let Self { isolate, executor, .. } = Self::load(top)?;
        Ok(Self { isolate, executor, ..own })
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(".bid.toml");
        // Opening a pipe would wait for a writer.
        if path.exists() && !path.is_file() {
            return Err(Error::new(
                Code::InvalidConfig,
                format!("{} is not a plain file", path.display()),
                "Remove it.",
            ));
        }
        let hint = "A project's file holds only `checks`, `protect`, `isolate`, `confirm` and `executor`. \
                    Other settings belong in your own config.toml.";
        let mut file: Self = super::parse_toml(&super::read_optional(&path)?, &path)
            .map_err(|error| Error { hint: hint.into(), ..error })?;
        // An empty check would always pass, and make any work look verified.
        file.checks.retain(|check| !check.trim().is_empty());
        Ok(file)
    }
}
