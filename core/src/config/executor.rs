//! Executors: as written in the config file, and as frozen in a task.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::environment::is_http;
use super::settings::nonzero;
use super::{Config, Variables, environment};
use crate::{Code, Error, IoContext, Result, text};

const DEFAULT_ENDPOINT: &str = "http://127.0.0.1:8080/v1/chat/completions";
const BUILT_IN: [(&str, Kind); 4] =
    [("local", Kind::Model), ("codex", Kind::Codex), ("claude", Kind::Claude), ("hermes", Kind::Hermes)];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Model,
    Codex,
    Claude,
    Hermes,
    Command,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExecutorEntry {
    pub kind: Option<Kind>,
    pub model: Option<String>,
    pub max_parallel: Option<NonZeroUsize>,
    pub timeout: Option<NonZeroU64>,
    pub idle_timeout: Option<NonZeroU64>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pass_env: Vec<String>,
    pub endpoint: Option<String>,
    pub gguf: Option<PathBuf>,
    pub llama_server: Option<PathBuf>,
    pub server_args: Option<Vec<String>>,
    pub server_idle: Option<u64>,
    pub context_tokens: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU32>,
    pub grammar: Option<bool>,
    pub argv: Option<Vec<String>>,
    pub budget_usd: Option<f64>,
    pub max_turns: Option<NonZeroU32>,
}

impl ExecutorEntry {
    fn kind(&self, name: &str) -> Option<Kind> {
        self.kind
            .or_else(|| BUILT_IN.iter().find(|(built_in, _)| *built_in == name).map(|(_, kind)| *kind))
            .or(self.argv.as_ref().map(|_| Kind::Command))
    }

    pub(super) fn validate(&self, name: &str) -> Result<(), String> {
        let kind = self.kind(name).ok_or("needs `kind`: model, codex, claude, hermes or command")?;
        let model = kind == Kind::Model;
        let keys = [
            ("endpoint", self.endpoint.is_some(), model),
            ("gguf", self.gguf.is_some(), model),
            ("llama_server", self.llama_server.is_some(), model),
            ("server_args", self.server_args.is_some(), model),
            ("server_idle", self.server_idle.is_some(), model),
            ("context_tokens", self.context_tokens.is_some(), model),
            ("max_tokens", self.max_tokens.is_some(), model),
            ("grammar", self.grammar.is_some(), model),
            ("argv", self.argv.is_some(), !model),
            ("model", self.model.is_some(), kind != Kind::Command),
            ("budget_usd", self.budget_usd.is_some(), kind == Kind::Claude),
            ("max_turns", self.max_turns.is_some(), matches!(kind, Kind::Claude | Kind::Hermes)),
        ];
        if let Some((key, ..)) = keys.iter().find(|(_, given, applies)| *given && !applies) {
            return Err(format!("`{key}` does not apply to kind {kind}"));
        }
        let relative = |path: &Option<PathBuf>| path.as_ref().is_some_and(|p| !p.is_absolute() && !p.starts_with("~"));
        let faults = [
            (
                self.argv.as_ref().map_or(kind == Kind::Command, Vec::is_empty),
                "needs `argv`, a program and its arguments",
            ),
            (self.endpoint.is_some() && self.gguf.is_some(), "takes `endpoint` or `gguf`, not both"),
            (
                self.endpoint.as_deref().is_some_and(|url| !is_http(url)),
                "`endpoint` must start with http:// or https://",
            ),
            (relative(&self.gguf) || relative(&self.api_key_file), "paths must be absolute or start with ~/"),
            (self.budget_usd.is_some_and(|usd| !usd.is_finite() || usd <= 0.0), "`budget_usd` must be above zero"),
            (
                !model && self.api_key_file.is_some() && self.api_key_env.is_none(),
                "`api_key_file` needs `api_key_env`, the variable that the program reads its key from",
            ),
        ];
        faults.iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, problem)| Err((*problem).into()))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Executor {
    pub name: String,
    pub max_parallel: Option<NonZeroUsize>,
    /// Seconds for one model request or one run of an agent.
    pub timeout: u64,
    /// Seconds of silence after which it counts as stuck.
    pub idle_timeout: Option<u64>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    /// The secret variables that the submitter had for it. Only their names are stored.
    pub secrets: BTreeSet<String>,
    pub backend: Backend,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Model(Model),
    Agent(Agent),
    /// BID itself, following a definition.
    Flow,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub source: Source,
    pub max_tokens: u32,
    /// Unset means: wherever the server is known to take one.
    pub grammar: Option<bool>,
    pub context_tokens: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Endpoint(String),
    Gguf(LocalServer),
    /// A scripted stand-in, for trying the loop without a model.
    Mock,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LocalServer {
    pub gguf: PathBuf,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub context_tokens: u32,
    pub idle: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Codex,
    Claude,
    Hermes,
    Command,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Agent {
    pub kind: AgentKind,
    pub argv: Vec<String>,
    pub model: Option<String>,
    pub budget_usd: Option<f64>,
    pub max_turns: Option<u32>,
    pub env: Variables,
}

impl Executor {
    pub fn flow() -> Self {
        let (max_parallel, timeout, idle_timeout, api_key_env, api_key_file, secrets) = Default::default();
        Self {
            name: "flow".into(),
            max_parallel,
            timeout,
            idle_timeout,
            api_key_env,
            api_key_file,
            secrets,
            backend: Backend::Flow,
        }
    }

    pub fn agent(&self) -> Option<&Agent> {
        match &self.backend {
            Backend::Agent(agent) => Some(agent),
            Backend::Model(_) | Backend::Flow => None,
        }
    }

    /// Whether it has no real safe mode.
    pub fn is_unconfined(&self) -> bool {
        self.agent().is_some_and(|agent| matches!(agent.kind, AgentKind::Hermes | AgentKind::Command))
    }

    /// From its key file, or else from `variables`.
    pub fn api_key(&self, variables: &Variables) -> Result<Option<String>> {
        Ok(match &self.api_key_file {
            Some(path) => Some(text::without_bom(&std::fs::read_to_string(path).at("read", path)?).trim().into()),
            None => self.api_key_env.as_ref().and_then(|name| variables.get(name)).map(str::to_owned),
        })
    }
}

impl Config {
    pub fn executor(&self, name: &str, variables: &Variables) -> Result<Executor> {
        let entry = self.executor.get(name).cloned().unwrap_or_default();
        let kind = self.kind_of(name)?;
        let agent_kind = match kind {
            Kind::Model => return model_executor(name, entry, variables),
            Kind::Codex => AgentKind::Codex,
            Kind::Claude => AgentKind::Claude,
            Kind::Hermes => AgentKind::Hermes,
            Kind::Command => AgentKind::Command,
        };
        let configured = entry.pass_env.iter().chain(&self.pass_env).chain(&entry.api_key_env).map(String::as_str);
        let known = agent_kind.key_variables().iter().chain(environment::PROXIES).copied();
        let mut secrets: BTreeSet<_> = variables.only(configured.chain(known)).0.into_keys().collect();
        if entry.api_key_file.is_some() {
            secrets.retain(|secret| Some(secret) != entry.api_key_env.as_ref());
        }
        let mut argv = entry.argv.unwrap_or_else(|| vec![kind.to_string()]);
        argv[0] = variables.expand(Path::new(&argv[0])).to_string_lossy().into_owned();
        // Only these two report as they go; silence from the others means nothing.
        let streams = matches!(kind, Kind::Codex | Kind::Claude);
        Ok(Executor {
            name: name.to_owned(),
            max_parallel: entry.max_parallel,
            timeout: entry.timeout.map_or(86_400, NonZeroU64::get),
            idle_timeout: entry.idle_timeout.map(NonZeroU64::get).or(streams.then_some(3600)),
            api_key_env: entry.api_key_env,
            api_key_file: entry.api_key_file.map(|path| variables.expand(&path)),
            secrets,
            backend: Backend::Agent(Agent {
                kind: agent_kind,
                argv,
                model: entry.model,
                budget_usd: entry.budget_usd.or((kind == Kind::Claude).then_some(10.0)),
                max_turns: entry.max_turns.map(NonZeroU32::get).or((kind == Kind::Hermes).then_some(90)),
                env: variables.only(agent_kind.setup_variables()),
            }),
        })
    }

    pub(super) fn kind_of(&self, name: &str) -> Result<Kind> {
        self.executor
            .get(name)
            .unwrap_or(&ExecutorEntry::default())
            .kind(name)
            .ok_or_else(|| self.unknown_executor(name))
    }

    pub fn executor_names(&self) -> BTreeSet<&str> {
        BUILT_IN.iter().map(|(name, _)| *name).chain(self.executor.keys().map(String::as_str)).collect()
    }

    fn unknown_executor(&self, name: &str) -> Error {
        let known = Vec::from_iter(self.executor_names()).join(", ");
        let hint = format!("Use one of {known}, or add [executor.{name}] to config.toml.");
        Error::new(Code::UnknownExecutor, format!("there is no executor named {name:?}"), hint)
    }
}

fn model_executor(name: &str, mut entry: ExecutorEntry, variables: &Variables) -> Result<Executor> {
    // A team can have several models, and these two variables can describe only one.
    if name == "local" {
        if let Some(url) = variables.address("BID_MODEL_ENDPOINT")? {
            (entry.endpoint, entry.gguf) = (Some(url), None);
        }
        entry.model = variables.get("BID_MODEL_NAME").map(str::to_owned).or(entry.model);
    }
    let mut max_tokens = entry.max_tokens.unwrap_or(nonzero!(4096));
    let mut timeout = entry.timeout.unwrap_or(nonzero!(900));
    variables.number("BID_MAX_TOKENS", &mut max_tokens)?;
    variables.number("BID_REQUEST_TIMEOUT", &mut timeout)?;
    let context_tokens = entry.context_tokens.map(NonZeroU32::get);
    let mock = match variables.get("BID_BACKEND") {
        None | Some("real") => false,
        Some("mock") => true,
        Some(other) => return Err(environment::invalid("BID_BACKEND", other, "mock or real")),
    };
    let source = match entry.gguf {
        _ if mock => Source::Mock,
        None => Source::Endpoint(entry.endpoint.unwrap_or_else(|| DEFAULT_ENDPOINT.into())),
        Some(gguf) => Source::Gguf(LocalServer {
            gguf: variables.expand(&gguf),
            program: variables.expand(&entry.llama_server.unwrap_or_else(|| "llama-server".into())),
            args: entry.server_args.unwrap_or_default(),
            context_tokens: context_tokens.unwrap_or(16_384),
            idle: entry.server_idle.unwrap_or(300),
        }),
    };
    let secret = entry.api_key_env.clone().filter(|_| entry.api_key_file.is_none());
    if let Some(variable) = secret.as_ref().filter(|variable| variables.get(variable).is_none()) {
        let message = format!("executor {name} takes its API key from {variable}, which is not set");
        return Err(Error::new(Code::InvalidSetting, message, format!("Export {variable}, or set `api_key_file`.")));
    }
    Ok(Executor {
        name: name.to_owned(),
        max_parallel: entry.max_parallel.or(Some(nonzero!(1))),
        timeout: timeout.get(),
        idle_timeout: Some(entry.idle_timeout.map_or(300, NonZeroU64::get)),
        api_key_env: entry.api_key_env,
        api_key_file: entry.api_key_file.map(|path| variables.expand(&path)),
        secrets: secret.into_iter().collect(),
        backend: Backend::Model(Model {
            name: entry.model.unwrap_or_else(|| "smollm3-3b".into()),
            source,
            max_tokens: max_tokens.get(),
            grammar: variables.switch("BID_PROTOCOL_GRAMMAR")?.or(entry.grammar),
            context_tokens,
        }),
    })
}
