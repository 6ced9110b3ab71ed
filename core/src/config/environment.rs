//! Which of the submitter's variables reach a task, and which of those may be stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{AgentKind, Config, Umask};
use crate::git::GitUser;
use crate::{Code, Error, Result};

/// Given to every program that a task starts, and stored with the task.
pub const COMMON: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "NODE_PATH",
    "GIT_CONFIG_GLOBAL",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
];

/// A proxy's address can hold a password, so these count as secrets.
pub const PROXIES: &[&str] =
    &["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy", "no_proxy"];

/// Where the submitter's notifications go. Stored with the task, and given to none of its programs.
pub const DESKTOP: &[&str] = &["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];

/// Who git takes the user for. They reach only the commit that `apply --branch` makes.
pub const GIT_IDENTITY: &[&str] =
    &["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"];

/// Tells a program which task it works for, and so which task dispatches any that it submits.
pub const TASK_ID: &str = "BID_TASK_ID";

/// So that a bidctl which a task's program runs reaches the same Runner.
pub const WHEREABOUTS: &[&str] = &["BID_HOME", "BID_RUNNER_SPOOL", "AGENTBC_RUNNER_SPOOL"];

/// How the submitter's umask reaches the Runner.
pub const UMASK: &str = "BID_UMASK";

/// The variables that change a task's settings.
const SETTINGS: &[&str] = &[
    UMASK,
    "BID_MODEL_ENDPOINT",
    "BID_MODEL_NAME",
    "BID_MAX_TOKENS",
    "BID_REQUEST_TIMEOUT",
    "BID_PROTOCOL_GRAMMAR",
    "BID_PROVISIONAL_BATCH",
    "BID_MAX_TASK_REWORKS",
    "BID_MAX_MANAGER_REWORKS",
    "BID_WORKER_TIMEOUT",
    "BID_INACTIVITY_TIMEOUT",
    "BID_RUN_TIMEOUT",
    "BID_REPEAT_ACTION_LIMIT",
    "BID_ALLOW_HOST_RUN",
    "BID_WORKER_CONTINUITY",
    "BID_REPO_CONTEXT",
    "BID_REPO_CONTEXT_MAX_CHARS",
    "BID_REPO_CONTEXT_MAX_FIND_HITS",
    "BID_REPO_CONTEXT_MAX_FINDS",
    "BID_REPO_CONTEXT_FIND_CLOSURE_MAX_CHARS",
    "BID_REPO_CONTEXT_MAX_FILE_BYTES",
    "BID_MAX_SEARCHES",
    "BID_SEARCH_ENDPOINT",
    "BID_SEARCH_MOCK",
    "BID_BACKEND",
];

/// The switch that sends Claude Code to a cloud, and the keys that it then needs.
const CLOUDS: [(&str, &[&str]); 2] = [
    (
        "CLAUDE_CODE_USE_BEDROCK",
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"],
    ),
    ("CLAUDE_CODE_USE_FOUNDRY", &["ANTHROPIC_FOUNDRY_API_KEY"]),
];

/// Only the keys of the cloud that is switched on, since they open far more than a model.
pub(super) fn cloud_keys(variables: &Variables) -> Vec<&'static str> {
    let is_on = |switch: &str| variables.get(switch).is_some_and(|value| !matches!(value, "0" | "false"));
    CLOUDS.iter().filter(|(switch, _)| is_on(switch)).flat_map(|(_, keys)| keys.iter().copied()).collect()
}

impl AgentKind {
    const BUILT_IN: [Self; 5] = [Self::Codex, Self::Claude, Self::Hermes, Self::Gemini, Self::Opencode];

    /// What the program needs to find its own setup. Stored with the task.
    pub fn setup_variables(self) -> &'static [&'static str] {
        match self {
            Self::Codex => &["CODEX_HOME"],
            Self::Claude => &[
                "CLAUDE_CONFIG_DIR",
                "CLAUDE_CODE_TMPDIR",
                "CLAUDE_CODE_MAX_RETRIES",
                "ANTHROPIC_BASE_URL",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                "DISABLE_AUTOUPDATER",
                "ANTHROPIC_MODEL",
                "ANTHROPIC_DEFAULT_HAIKU_MODEL",
                "ANTHROPIC_DEFAULT_OPUS_MODEL",
                "ANTHROPIC_DEFAULT_SONNET_MODEL",
                "CLAUDE_CODE_USE_BEDROCK",
                "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
                "ANTHROPIC_BEDROCK_BASE_URL",
                "AWS_REGION",
                "AWS_DEFAULT_REGION",
                "AWS_PROFILE",
                "AWS_CONFIG_FILE",
                "AWS_SHARED_CREDENTIALS_FILE",
                "CLAUDE_CODE_USE_VERTEX",
                "CLAUDE_CODE_SKIP_VERTEX_AUTH",
                "ANTHROPIC_VERTEX_BASE_URL",
                "ANTHROPIC_VERTEX_PROJECT_ID",
                "CLOUD_ML_REGION",
                "GOOGLE_APPLICATION_CREDENTIALS",
                "CLAUDE_CODE_USE_FOUNDRY",
                "ANTHROPIC_FOUNDRY_BASE_URL",
                "ANTHROPIC_FOUNDRY_RESOURCE",
            ],
            Self::Hermes => &["HERMES_HOME"],
            Self::Gemini => &[
                "GEMINI_CLI_HOME",
                "GOOGLE_GEMINI_BASE_URL",
                "GOOGLE_GENAI_USE_VERTEXAI",
                "GOOGLE_CLOUD_PROJECT",
                "GOOGLE_CLOUD_LOCATION",
                "GOOGLE_APPLICATION_CREDENTIALS",
            ],
            Self::Opencode => &["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_DISABLE_MODELS_FETCH"],
            Self::Acp | Self::Command => &[],
        }
    }

    /// Its keys, which stay in the Runner's memory.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Codex => &["CODEX_API_KEY", "OPENAI_API_KEY"],
            Self::Claude => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
            Self::Hermes | Self::Opencode => &["OPENROUTER_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"],
            Self::Gemini => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            Self::Acp | Self::Command => &[],
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// Whatever a task under `config` could need.
    pub fn names(config: &Config) -> impl Iterator<Item = &str> {
        let agents = AgentKind::BUILT_IN;
        let built_in = agents.into_iter().flat_map(|kind| [kind.setup_variables(), kind.key_variables()]);
        let configured = config.entries().flat_map(|entry| entry.pass_env.iter().chain(&entry.api_key_env));
        let configured = configured.chain(config.retriever.values().flat_map(|entry| entry.secret_headers.values()));
        let names = built_in
            .chain([COMMON, PROXIES, DESKTOP, SETTINGS, GIT_IDENTITY])
            .chain(CLOUDS.map(|(_, keys)| keys))
            .flatten()
            .copied();
        names.chain(configured.chain(&config.pass_env).map(String::as_str)).collect::<BTreeSet<_>>().into_iter()
    }

    /// All of this process's, for a program that the user runs in their own terminal.
    pub fn of_process() -> Self {
        let as_text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        Self(std::env::vars_os().filter_map(as_text).collect())
    }

    pub fn of_submitter(config: &Config) -> Self {
        let mut variables = Self::default();
        variables.set(UMASK, format!("{:03o}", Umask::current().0));
        variables.inherit(Self::names(config));
        variables
    }

    /// All that a task's settings are read from, and that may be stored.
    pub fn storable(&self) -> Self {
        let agents = AgentKind::BUILT_IN.map(AgentKind::setup_variables);
        self.only(agents.into_iter().chain([COMMON, DESKTOP, SETTINGS]).flatten())
    }

    /// Adds those of `names` that this process has.
    pub fn inherit(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let pair =
            |name: &str| Some((name.to_owned(), std::env::var(name).ok().filter(|value| *value != placeholder(name))?));
        self.0.extend(names.into_iter().filter_map(|name| pair(name.as_ref())));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn only(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let pair = |name: &str| Some((name.to_owned(), self.get(name)?.to_owned()));
        names.into_iter().filter_map(|name| pair(name.as_ref())).collect()
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Resolves a leading `~` against the submitter's home.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.to_owned(),
        }
    }

    /// The same, with the parts of the PATH that are in `project` put last.
    pub fn outside_first(&self, project: &Path) -> Self {
        let mut variables = self.clone();
        if let Some(path) = self.get("PATH") {
            let mut folders = Vec::from_iter(path.split(':'));
            folders.sort_by_key(|folder| Path::new(folder).starts_with(project) || Path::new(folder).is_relative());
            variables.set("PATH", folders.join(":"));
        }
        variables
    }

    pub fn git_user(&self) -> GitUser {
        let path = |name| self.get(name).map(PathBuf::from);
        GitUser { home: path("HOME"), config_home: path("XDG_CONFIG_HOME"), global_config: path("GIT_CONFIG_GLOBAL") }
    }

    pub(super) fn read<T: FromStr>(&self, name: &str, expected: &str, setting: &mut T) -> Result<()> {
        if let Some(value) = self.get(name) {
            *setting = value.trim().parse().map_err(|_| invalid(name, value, expected))?;
        }
        Ok(())
    }

    pub(super) fn number<T: FromStr>(&self, name: &str, setting: &mut T) -> Result<()> {
        self.read(name, "a positive whole number", setting)
    }

    pub(super) fn address(&self, name: &str) -> Result<Option<String>> {
        match self.get(name) {
            Some(url) if !is_http(url) => Err(invalid(name, url, "an http:// or https:// address")),
            url => Ok(url.map(str::to_owned)),
        }
    }

    pub(super) fn switch(&self, name: &str) -> Result<Option<bool>> {
        match self.get(name) {
            None => Ok(None),
            Some("1" | "true") => Ok(Some(true)),
            Some("0" | "false") => Ok(Some(false)),
            Some(value) => Err(invalid(name, value, "1 or 0")),
        }
    }
}

/// How Hermes is asked to pass a variable on, and what it passes when the variable is not set.
pub fn placeholder(name: &str) -> String {
    format!("${{{name}}}")
}

pub(crate) fn is_http(url: &str) -> bool {
    url.starts_with("http://") || url.starts_with("https://")
}

pub(super) fn invalid(name: &str, value: &str, expected: &str) -> Error {
    Error::new(
        Code::InvalidSetting,
        format!("{name} cannot be {value:?}"),
        format!("Set it to {expected}, or unset it."),
    )
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

/// Names only, since values can be keys.
impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
