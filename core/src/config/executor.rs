//! Executors, as frozen in a task.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::entry::BUILT_IN;
use super::model::model_executor;
use super::{Config, ExecutorEntry, ExecutorKind, Model, Source, Variables, environment};
use crate::files::read_small_text;
use crate::usage::Usage;
use crate::{Code, Error, IoContext, Result, text};

/// Anthropic's, which alone reports writes to its cache.
const CACHE_WRITE_PREMIUM: f64 = 1.25;

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub input: f64,
    pub cached: Option<f64>,
    pub cache_write: Option<f64>,
    pub output: f64,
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
    pub prices: Option<Prices>,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Codex,
    Claude,
    Hermes,
    Gemini,
    Opencode,
    /// Any other that speaks the Agent Client Protocol.
    Acp,
    Command,
}

impl AgentKind {
    /// Whether its output says what it is doing as it goes.
    pub fn reports_progress(self) -> bool {
        !matches!(self, Self::Hermes | Self::Command)
    }

    pub fn speaks_acp(self) -> bool {
        matches!(self, Self::Gemini | Self::Opencode | Self::Acp)
    }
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
        Self {
            name: "flow".into(),
            max_parallel: None,
            timeout: 0,
            idle_timeout: None,
            api_key_env: None,
            api_key_file: None,
            secrets: BTreeSet::new(),
            prices: None,
            backend: Backend::Flow,
        }
    }

    pub fn agent(&self) -> Option<&Agent> {
        match &self.backend {
            Backend::Agent(agent) => Some(agent),
            Backend::Model(_) | Backend::Flow => None,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        if let Backend::Model(model) = &self.backend { Some(model) } else { None }
    }

    /// Itself, and then the endpoints that it falls back on.
    pub fn endpoints(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.model().into_iter().flat_map(|model| &model.fallbacks))
    }

    /// A cost that the agent reported itself stands.
    pub fn priced(&self, usage: Usage) -> Usage {
        let cost = |Prices { input, cached, cache_write, output }| {
            let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
            (fresh as f64 * input
                + usage.cached_tokens as f64 * cached.unwrap_or(input)
                + usage.cache_write_tokens as f64 * cache_write.unwrap_or(input * CACHE_WRITE_PREMIUM)
                + usage.output_tokens as f64 * output)
                / 1e6
        };
        Usage { cost_usd: usage.cost_usd.or(self.prices.map(cost)), ..usage }
    }

    /// Whether it may cost money, and reports only tokens.
    pub fn hides_its_cost(&self) -> bool {
        self.endpoints().filter(|endpoint| endpoint.prices.is_none()).any(|endpoint| match &endpoint.backend {
            Backend::Model(model) => matches!(model.source, Source::Endpoint(_)),
            Backend::Agent(agent) => agent.kind == AgentKind::Codex || agent.kind.speaks_acp(),
            Backend::Flow => false,
        })
    }

    /// Whether it has no real safe mode.
    pub fn is_unconfined(&self) -> bool {
        self.agent().is_some_and(|agent| !matches!(agent.kind, AgentKind::Codex | AgentKind::Claude))
    }

    /// Makes it use the model `name` in place of its own.
    pub fn use_model(&mut self, name: &str) -> Result<()> {
        match &mut self.backend {
            Backend::Agent(agent) if agent.kind != AgentKind::Command => agent.model = Some(name.into()),
            Backend::Model(model) if !matches!(model.source, Source::Gguf(_)) => model.name = name.into(),
            _ => {
                let message = format!("{} has no model to choose", self.name);
                return Err(Error::new(Code::InvalidRequest, message, "Leave out --model, or name another executor."));
            }
        }
        Ok(())
    }

    /// From its key file, or else from `variables`.
    pub fn api_key(&self, variables: &Variables) -> Result<Option<String>> {
        Ok(match &self.api_key_file {
            Some(path) => Some(text::without_bom(&read_small_text(path).at("read", path)?).trim().into()),
            None => self.api_key_env.as_ref().and_then(|name| variables.get(name)).map(str::to_owned),
        })
    }
}

impl Config {
    pub fn executor(&self, name: &str, variables: &Variables) -> Result<Executor> {
        let entry = self.executor.get(name).cloned().unwrap_or_default();
        let kind = self.kind_of(name)?;
        let agent_kind = match kind {
            ExecutorKind::Model => return model_executor(name, entry, variables),
            ExecutorKind::Codex => AgentKind::Codex,
            ExecutorKind::Claude => AgentKind::Claude,
            ExecutorKind::Hermes => AgentKind::Hermes,
            ExecutorKind::Gemini => AgentKind::Gemini,
            ExecutorKind::Opencode => AgentKind::Opencode,
            ExecutorKind::Acp => AgentKind::Acp,
            ExecutorKind::Command => AgentKind::Command,
        };
        let configured = entry.pass_env.iter().chain(&self.pass_env).chain(&entry.api_key_env).map(String::as_str);
        let cloud = if kind == ExecutorKind::Claude { environment::cloud_keys(variables) } else { Vec::new() };
        let known = agent_kind.key_variables().iter().chain(environment::PROXIES).copied().chain(cloud);
        let mut secrets: BTreeSet<_> = variables.only(configured.chain(known)).0.into_keys().collect();
        if entry.api_key_file.is_some() {
            secrets.retain(|secret| Some(secret) != entry.api_key_env.as_ref());
        }
        let mut argv = entry.argv.unwrap_or_else(|| vec![kind.to_string()]);
        argv[0] = variables.expand(Path::new(&argv[0])).to_string_lossy().into_owned();
        // Only these two report as they go; silence from the others means nothing.
        let streams = matches!(kind, ExecutorKind::Codex | ExecutorKind::Claude);
        Ok(Executor {
            name: name.to_owned(),
            max_parallel: entry.max_parallel,
            timeout: entry.timeout.map_or(86_400, NonZeroU64::get),
            idle_timeout: entry.idle_timeout.map(NonZeroU64::get).or(streams.then_some(3600)),
            api_key_env: entry.api_key_env,
            api_key_file: entry.api_key_file.map(|path| variables.expand(&path)),
            secrets,
            prices: entry.prices,
            backend: Backend::Agent(Agent {
                kind: agent_kind,
                argv,
                model: entry.model,
                budget_usd: entry.budget_usd.or((kind == ExecutorKind::Claude).then_some(10.0)),
                max_turns: entry.max_turns.map(NonZeroU32::get).or((kind == ExecutorKind::Hermes).then_some(90)),
                env: variables.only(agent_kind.setup_variables()),
            }),
        })
    }

    pub fn kind_of(&self, name: &str) -> Result<ExecutorKind> {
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
