//! Settings for Runners that share a database. They are read when a Runner starts.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::settings::nonzero;
use super::{Config, Variables};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// Holds the address of a PostgreSQL database. Without it, the journal is a file in the home.
    pub url_file: Option<PathBuf>,
    /// The certificates that vouch for the server, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunnerSettings {
    pub name: Option<String>,
    /// Seconds of silence after which other Runners may take its tasks.
    pub lease: NonZeroU16,
    /// The secrets that it has for tasks from other Runners: a file for each variable.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, PathBuf>,
}

impl Default for RunnerSettings {
    fn default() -> Self {
        Self { name: None, lease: nonzero!(30), secrets: BTreeMap::new() }
    }
}

impl Config {
    /// Takes the paths in these settings from `folder`, since the Runner has no current one.
    pub(super) fn anchor_cluster_files(&mut self, folder: &Path) {
        let mut variables = Variables::default();
        variables.inherit(["HOME"]);
        let files =
            self.store.url_file.iter_mut().chain(&mut self.store.ca_file).chain(self.runner.secrets.values_mut());
        files.for_each(|file| *file = folder.join(variables.expand(file)));
    }
}
