//! `config.toml`, and how it becomes the settings that a task freezes.

mod access;
mod cluster;
mod edit;
mod entry;
pub mod environment;
mod executor;
mod model;
mod project;
mod retriever;
mod settings;
mod umask;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use access::{AuditSettings, McpSettings, NotificationSettings, Notifier, Privilege, PublishOn, TriggerSettings};
pub use cluster::{RunnerSettings, StoreSettings};
pub use edit::{edit, unset};
pub use entry::{ExecutorEntry, ExecutorKind};
pub use environment::Variables;
pub use executor::{Agent, AgentKind, Backend, Executor, Prices};
pub use model::{Api, LocalServer, Model, Sampling, Source};
pub use project::ProjectFile;
pub use retriever::RetrieverEntry;
pub use settings::{
    CheckSettings, Continuity, LoopSettings, Permission, RepoContext, RepoContextSettings, RunSettings,
    SandboxSettings, SearchSettings, Settings, SnapshotSettings, WorkerStyle,
};
pub use umask::Umask;

use crate::files::read_small_text;
use crate::{Code, Error, IoContext, Result, text};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub max_parallel: NonZeroUsize,
    pub max_depth: u32,
    pub default_executor: String,
    pub permission: Permission,
    pub pass_env: Vec<String>,
    pub r#loop: LoopSettings,
    pub runs: RunSettings,
    pub checks: CheckSettings,
    pub sandbox: SandboxSettings,
    pub snapshots: SnapshotSettings,
    pub repo_context: RepoContextSettings,
    pub search: SearchSettings,
    pub audit: AuditSettings,
    pub mcp: McpSettings,
    pub notifications: NotificationSettings,
    pub triggers: TriggerSettings,
    pub store: StoreSettings,
    pub runner: RunnerSettings,
    pub executor: BTreeMap<String, ExecutorEntry>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retriever: BTreeMap<String, RetrieverEntry>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_parallel: settings::nonzero!(4),
            max_depth: 4,
            default_executor: "local".into(),
            permission: Permission::Safe,
            pass_env: Vec::new(),
            r#loop: LoopSettings::default(),
            runs: RunSettings::default(),
            checks: CheckSettings::default(),
            sandbox: SandboxSettings::default(),
            snapshots: SnapshotSettings::default(),
            repo_context: RepoContextSettings::default(),
            search: SearchSettings::default(),
            audit: AuditSettings::default(),
            mcp: McpSettings::default(),
            notifications: NotificationSettings::default(),
            triggers: TriggerSettings::default(),
            store: StoreSettings::default(),
            runner: RunnerSettings::default(),
            executor: BTreeMap::new(),
            retriever: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        // A Runner reads the file several times for each task, and it seldom changes.
        static LAST: Mutex<Option<(PathBuf, String, Arc<Config>)>> = Mutex::new(None);
        let (source, last) = (read_optional(path)?, || LAST.lock().unwrap_or_else(PoisonError::into_inner));
        let known = match &*last() {
            Some((last_path, last_source, config)) if last_path == path && *last_source == source => {
                Some(config.clone())
            }
            _ => None,
        };
        if let Some(config) = known {
            return Ok(Self::clone(&config));
        }
        let config = Self::parse(&source, path)?;
        *last() = Some((path.into(), source, Arc::new(config.clone())));
        Ok(config)
    }

    /// A setting as the file itself has it, without defaults.
    pub fn written(path: &Path, key: &str) -> Result<Option<toml::Value>> {
        let all = toml::Value::Table(parse_toml(&read_optional(path)?, path)?);
        Ok(key.split('.').try_fold(&all, |table, name| table.get(name)).cloned())
    }

    fn parse(source: &str, path: &Path) -> Result<Self> {
        let mut config: Self = parse_toml(source, path)?;
        config.retriever.values_mut().for_each(|entry| entry.folder = path.parent().map(Path::to_owned));
        if config.store.url_file.as_ref().is_some_and(|file| file.to_string_lossy().contains("://")) {
            let hint = "Put the address in a file that only you can read, and name that file.";
            return Err(Error::new(
                Code::InvalidConfig,
                "`store.url_file` is an address, and must be a file's path",
                hint,
            ));
        }
        config.anchor_cluster_files(path.parent().unwrap_or(path));
        let tables: ExecutorTables = parse_toml(source, path)?;
        for (name, table) in &tables.executor {
            if let Err(problem) = config.executor[name].validate(name) {
                return Err(invalid(source, path, Some(table.span().start), &format!("executor {name}: {problem}")));
            }
        }
        if config.notifications.webhook.as_deref().is_some_and(|url| !environment::is_http(url)) {
            return Err(invalid(source, path, source.find("webhook"), "`webhook` must start with http:// or https://"));
        }
        if let Err(error) = config.kind_of(&config.default_executor) {
            return Err(invalid(source, path, source.find("default_executor"), &error.message));
        }
        Ok(config)
    }

    /// The settings of a task submitted with `variables`, which beat the file.
    pub fn settings(&self, variables: &Variables) -> Result<Settings> {
        let mut settings = Settings {
            r#loop: self.r#loop.clone(),
            runs: self.runs.clone(),
            checks: self.checks.clone(),
            sandbox: self.sandbox.clone(),
            snapshots: self.snapshots.clone(),
            repo_context: self.repo_context.clone(),
            search: self.search.clone(),
            umask: Umask::default(),
        };
        settings.apply(variables)?;
        Ok(settings)
    }

    /// Every executor's table, and those of its endpoints.
    pub fn entries(&self) -> impl Iterator<Item = &ExecutorEntry> {
        self.executor.values().flat_map(|entry| [entry].into_iter().chain(&entry.endpoints))
    }

    pub fn key_files(&self, variables: &Variables) -> Vec<PathBuf> {
        let of_executors = self.entries().filter_map(|entry| Some(variables.expand(entry.api_key_file.as_ref()?)));
        of_executors.chain(self.store.url_file.clone()).chain(self.runner.secrets.values().cloned()).collect()
    }

    /// Every setting with the value in force, defaults included.
    pub fn effective(&self) -> Result<toml::Table> {
        toml::Table::try_from(self).map_err(Error::internal)
    }
}

/// Reads the same file again only for the positions of its executors.
#[derive(Deserialize)]
struct ExecutorTables {
    #[serde(default)]
    executor: BTreeMap<String, toml::Spanned<toml::Table>>,
}

fn read_optional(path: &Path) -> Result<String> {
    match read_small_text(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        other => other.map(|source| text::without_bom(&source).to_owned()).at("read", path),
    }
}

fn parse_toml<T: DeserializeOwned>(source: &str, path: &Path) -> Result<T> {
    toml::from_str(source).map_err(|error| invalid(source, path, error.span().map(|span| span.start), error.message()))
}

fn invalid(source: &str, path: &Path, offset: Option<usize>, problem: &str) -> Error {
    let line = text::line_at(source, offset.unwrap_or(0));
    let message = format!("{} line {line}: {problem}", path.display());
    Error::new(Code::InvalidConfig, message, "Correct that line. docs/configuration.md lists every setting.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(source: &str) -> String {
        Config::parse(source, Path::new("c.toml")).unwrap_err().message
    }

    #[test]
    fn mistakes_name_their_line() {
        assert!(
            problem("max_parallel = 2\r\nmax_paralel = 3").starts_with("c.toml line 2: unknown field `max_paralel`")
        );
        assert!(problem("\n\nmax_parallel = 0").starts_with("c.toml line 3"));
        assert!(problem("\n[executor.x]\nkind = 'command'").starts_with("c.toml line 2: executor x: needs `argv`"));
        assert!(problem("[executor.codex]\ngguf = '/m'").contains("`gguf` does not apply to kind codex"));
        assert!(problem("[executor.local]\nendpoint = 'localhost:1'").contains("http://"));
    }

    #[test]
    fn variables_beat_the_file_and_bad_values_name_the_variable() {
        let config = Config::parse("[loop]\nmax_task_reworks = 7\nprovisional_batch = 2", Path::new("c")).unwrap();
        let with =
            |value: &str| config.settings(&Variables::from_iter([("BID_MAX_TASK_REWORKS".into(), value.into())]));
        let settings = with("1").unwrap().r#loop;
        assert_eq!((settings.max_task_reworks, settings.provisional_batch.get()), (1, 2));
        assert!(with("lots").unwrap_err().message.contains("BID_MAX_TASK_REWORKS"));
    }
}
