//! A retriever, as the config file or a tools file has it: the user's own search over their own documents.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::environment::is_http;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetrieverEntry {
    pub argv: Option<Vec<String>>,
    pub url: Option<String>,
    /// Headers whose values are secrets, by the names of those.
    pub secret_headers: BTreeMap<String, String>,
    pub description: Option<String>,
    /// Whether a task goes on without its documents when it fails.
    pub optional: bool,
    pub timeout: Option<u32>,
    /// The config's folder, for one from the config. Run in a project, its `./search.py` would be that project's program.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

impl RetrieverEntry {
    pub fn validate(&self) -> Result<(), &'static str> {
        match (&self.argv, &self.url) {
            (Some(argv), None) if argv.is_empty() => Err("`argv` is a program and its arguments"),
            (Some(_), None) if !self.secret_headers.is_empty() => Err("`secret_headers` go with `url`"),
            (None, Some(url)) if !is_http(url) => Err("`url` must start with http:// or https://"),
            (Some(_), None) | (None, Some(_)) => Ok(()),
            _ => Err("it takes `argv` or `url`"),
        }
    }
}
