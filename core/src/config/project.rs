//! A project's own `.bid.toml`. Anyone who can commit can write it, so it names checks and nothing else.

use std::path::Path;

use serde::Deserialize;

use crate::{Code, Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectFile {
    #[serde(default)]
    checks: Vec<String>,
}

pub fn project_checks(folder: &Path) -> Result<Vec<String>> {
    let path = folder.join(".bid.toml");
    let hint = "A project's file holds only `checks = [\"…\"]`. Other settings belong in your own config.toml.";
    // Opening a pipe would wait for a writer.
    if path.exists() && !path.is_file() {
        return Err(Error::new(
            Code::InvalidConfig,
            format!("{} is not a plain file", path.display()),
            "Remove it, or give --check.",
        ));
    }
    let file: ProjectFile = super::parse_toml(&super::read_optional(&path)?, &path)
        .map_err(|error| Error { hint: hint.into(), ..error })?;
    // An empty check would always pass, and make any work look verified.
    Ok(file.checks.into_iter().filter(|check| !check.trim().is_empty()).collect())
}
