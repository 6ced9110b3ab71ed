//! An executor as it is written in the config file.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::environment::is_http;
use super::{Api, Prices, WorkerStyle};

pub(super) const BUILT_IN: [(&str, ExecutorKind); 6] = [
    ("local", ExecutorKind::Model),
    ("codex", ExecutorKind::Codex),
    ("claude", ExecutorKind::Claude),
    ("hermes", ExecutorKind::Hermes),
    ("gemini", ExecutorKind::Gemini),
    ("opencode", ExecutorKind::Opencode),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ExecutorKind {
    Model,
    Codex,
    Claude,
    Hermes,
    Gemini,
    Opencode,
    Acp,
    Command,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExecutorEntry {
    pub kind: Option<ExecutorKind>,
    pub model: Option<String>,
    pub max_parallel: Option<NonZeroUsize>,
    pub timeout: Option<NonZeroU64>,
    pub idle_timeout: Option<NonZeroU64>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pass_env: Vec<String>,
    pub endpoint: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<ExecutorEntry>,
    pub api: Option<Api>,
    pub hedge_after: Option<f64>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub prices: Option<Prices>,
    pub gguf: Option<PathBuf>,
    pub llama_server: Option<PathBuf>,
    pub server_args: Option<Vec<String>>,
    pub server_idle: Option<u64>,
    pub context_tokens: Option<NonZeroU32>,
    pub max_tokens: Option<NonZeroU32>,
    pub grammar: Option<bool>,
    pub tool_calls: Option<bool>,
    pub worker_style: Option<WorkerStyle>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub seed: Option<u32>,
    pub argv: Option<Vec<String>>,
    pub budget_usd: Option<f64>,
    pub max_turns: Option<NonZeroU32>,
}

impl ExecutorEntry {
    /// One of its `endpoints`, with what that leaves unset. A key is never passed from one address to another.
    pub(super) fn endpoint(&self, own: &Self) -> Self {
        Self {
            kind: own.kind.or(Some(ExecutorKind::Model)),
            model: own.model.clone().or(self.model.clone()),
            max_parallel: self.max_parallel,
            timeout: own.timeout.or(self.timeout),
            idle_timeout: own.idle_timeout.or(self.idle_timeout),
            api: own.api.or(self.api),
            requests_per_minute: own.requests_per_minute.or(self.requests_per_minute),
            prices: own.prices.or(self.prices),
            context_tokens: own.context_tokens.or(self.context_tokens),
            max_tokens: own.max_tokens.or(self.max_tokens),
            grammar: own.grammar.or(self.grammar),
            tool_calls: own.tool_calls.or(self.tool_calls),
            worker_style: self.worker_style,
            temperature: own.temperature.or(self.temperature),
            top_p: own.top_p.or(self.top_p),
            seed: own.seed.or(self.seed),
            ..own.clone()
        }
    }

    pub(super) fn kind(&self, name: &str) -> Option<ExecutorKind> {
        // Before these two were built in, their names were free for a command of the user's own.
        let is_own_command = |kind: &ExecutorKind| {
            matches!(kind, ExecutorKind::Gemini | ExecutorKind::Opencode)
                && self.argv.as_ref().is_some_and(|argv| !argv.iter().skip(1).any(|word| word.ends_with("acp")))
        };
        let built_in = BUILT_IN.iter().find(|(built_in, _)| *built_in == name).map(|(_, kind)| *kind);
        self.kind
            .or(built_in.filter(|kind| !is_own_command(kind)))
            .or(self.argv.as_ref().map(|_| ExecutorKind::Command))
    }

    pub(super) fn validate(&self, name: &str) -> Result<(), String> {
        let kind =
            self.kind(name).ok_or("needs `kind`: model, codex, claude, hermes, gemini, opencode, acp or command")?;
        let model = kind == ExecutorKind::Model;
        let keys = [
            ("endpoint", self.endpoint.is_some(), model),
            ("endpoints", !self.endpoints.is_empty(), model),
            ("api", self.api.is_some(), model),
            ("requests_per_minute", self.requests_per_minute.is_some(), model),
            ("prices", self.prices.is_some(), kind != ExecutorKind::Command),
            ("gguf", self.gguf.is_some(), model),
            ("llama_server", self.llama_server.is_some(), model),
            ("server_args", self.server_args.is_some(), model),
            ("server_idle", self.server_idle.is_some(), model),
            ("context_tokens", self.context_tokens.is_some(), model),
            ("max_tokens", self.max_tokens.is_some(), model),
            ("grammar", self.grammar.is_some(), model),
            ("tool_calls", self.tool_calls.is_some(), model),
            ("worker_style", self.worker_style.is_some(), model),
            ("temperature", self.temperature.is_some(), model),
            ("top_p", self.top_p.is_some(), model),
            ("seed", self.seed.is_some(), model),
            ("argv", self.argv.is_some(), !model),
            ("model", self.model.is_some(), kind != ExecutorKind::Command),
            ("budget_usd", self.budget_usd.is_some(), kind == ExecutorKind::Claude),
            ("max_turns", self.max_turns.is_some(), matches!(kind, ExecutorKind::Claude | ExecutorKind::Hermes)),
        ];
        if let Some((key, ..)) = keys.iter().find(|(_, given, applies)| *given && !applies) {
            return Err(format!("`{key}` does not apply to kind {kind}"));
        }
        let relative = |path: &Option<PathBuf>| path.as_ref().is_some_and(|p| !p.is_absolute() && !p.starts_with("~"));
        let (is_listed, is_native) = (!self.endpoints.is_empty(), self.api.is_some_and(|api| api != Api::OpenAi));
        let is_located =
            self.endpoint.is_some() || self.gguf.is_some() || self.api_key_env.is_some() || self.api_key_file.is_some();
        let is_more_than_an_endpoint =
            |own: &Self| !own.endpoints.is_empty() || own.kind.is_some() || own.max_parallel.is_some();
        let prices = self.prices.iter().flat_map(|prices| {
            [prices.input, prices.cached.unwrap_or(0.0), prices.cache_write.unwrap_or(0.0), prices.output]
        });
        let faults = [
            (is_listed && is_located, "with `endpoints`, each of those has its own address and key"),
            (
                self.endpoints.iter().any(is_more_than_an_endpoint),
                "an endpoint takes no `kind`, `max_parallel` or `endpoints`",
            ),
            (self.hedge_after.is_some() && self.endpoints.len() < 2, "`hedge_after` needs two or more `endpoints`"),
            (
                self.hedge_after.is_some_and(|seconds| !(0.0..=86_400.0).contains(&seconds)),
                "`hedge_after` is from 0 to 86400 seconds",
            ),
            (
                is_native && !is_listed && (self.model.is_none() || self.gguf.is_some()),
                "that `api` needs `model`, and takes no `gguf`",
            ),
            (prices.into_iter().any(|price| !(0.0..1e9).contains(&price)), "`prices` are dollars for a million tokens"),
            (
                self.argv.as_ref().map_or(matches!(kind, ExecutorKind::Command | ExecutorKind::Acp), Vec::is_empty),
                "needs `argv`, a program and its arguments, so set that first",
            ),
            (self.temperature.is_some_and(|it| !(0.0..=2.0).contains(&it)), "`temperature` is from 0 to 2"),
            (self.top_p.is_some_and(|it| !(0.0..=1.0).contains(&it)), "`top_p` is from 0 to 1"),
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
        faults.iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, problem)| Err(*problem))?;
        (1..).zip(&self.endpoints).try_for_each(|(number, own)| {
            self.endpoint(own).validate(name).map_err(|problem| format!("endpoint {number}: {problem}"))
        })
    }
}
