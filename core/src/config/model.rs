//! A model executor, as frozen in a task.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::settings::nonzero;
use super::{Backend, Executor, ExecutorEntry, Variables, WorkerStyle, environment};
use crate::{Code, Error, Result};

/// The wire format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    OpenAi,
    Anthropic,
    Gemini,
}

impl Api {
    fn usual_endpoint(self) -> &'static str {
        match self {
            Self::OpenAi => "http://127.0.0.1:8080/v1/chat/completions",
            Self::Anthropic => "https://api.anthropic.com",
            Self::Gemini => "https://generativelanguage.googleapis.com",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub source: Source,
    pub max_tokens: u32,
    /// Whether `max_tokens` is only our default, which may be raised for a model that thinks first.
    #[serde(default)]
    pub can_raise_max_tokens: bool,
    #[serde(default)]
    pub sampling: Sampling,
    /// Unset means: wherever the server is known to take one.
    pub grammar: Option<bool>,
    /// Whether its server takes tools. Unset means: unless it says or shows that it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<bool>,
    /// It takes the place of the loop's own setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker_style: Option<WorkerStyle>,
    pub context_tokens: Option<u32>,
    pub api: Api,
    pub requests_per_minute: Option<NonZeroU32>,
    /// The further endpoints, in the order that they are tried.
    pub fallbacks: Vec<Executor>,
    /// Seconds without a whole reply after which the next endpoint is asked too.
    pub hedge_after: Option<f64>,
}

/// What the user has set. With no temperature, the loop chooses one for each request.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub seed: Option<u32>,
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

pub(super) fn model_executor(name: &str, mut entry: ExecutorEntry, variables: &Variables) -> Result<Executor> {
    // A team can have several models, and these two variables can describe only one.
    if name == "local" {
        if let Some(url) = variables.address("BID_MODEL_ENDPOINT")? {
            entry.endpoint = Some(url);
            entry.gguf = None;
            entry.endpoints = Vec::new();
        }
        entry.model = variables.get("BID_MODEL_NAME").map(str::to_owned).or(entry.model);
    }
    let listed = (1..)
        .zip(&entry.endpoints)
        .map(|(number, own)| endpoint(&format!("{name}#{number}"), entry.endpoint(own), variables));
    let mut listed = listed.collect::<Result<Vec<_>>>()?;
    if listed.is_empty() {
        return endpoint(name, entry, variables);
    }
    let secrets = listed.iter().flat_map(|endpoint| endpoint.secrets.clone()).collect();
    let mut first = Executor { name: name.into(), secrets, ..listed.remove(0) };
    if let Backend::Model(model) = &mut first.backend {
        model.fallbacks = listed;
        model.hedge_after = entry.hedge_after;
    }
    Ok(first)
}

fn endpoint(name: &str, entry: ExecutorEntry, variables: &Variables) -> Result<Executor> {
    let api = entry.api.unwrap_or_default();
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
        None => Source::Endpoint(entry.endpoint.unwrap_or_else(|| api.usual_endpoint().into())),
        Some(gguf) => Source::Gguf(LocalServer {
            gguf: variables.expand(&gguf),
            program: variables.expand(&entry.llama_server.unwrap_or_else(|| "llama-server".into())),
            args: entry.server_args.unwrap_or_default(),
            context_tokens: context_tokens.unwrap_or(16_384),
            idle: entry.server_idle.unwrap_or(300),
        }),
    };
    let secret = if entry.api_key_file.is_some() { None } else { entry.api_key_env.clone() };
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
        prices: entry.prices,
        backend: Backend::Model(Model {
            name: entry.model.unwrap_or_else(|| "smollm3-3b".into()),
            source,
            max_tokens: max_tokens.get(),
            can_raise_max_tokens: entry.max_tokens.is_none() && variables.get("BID_MAX_TOKENS").is_none(),
            sampling: Sampling { temperature: entry.temperature, top_p: entry.top_p, seed: entry.seed },
            grammar: variables.switch("BID_PROTOCOL_GRAMMAR")?.or(entry.grammar),
            tool_calls: entry.tool_calls,
            worker_style: entry.worker_style,
            context_tokens,
            api,
            requests_per_minute: entry.requests_per_minute,
            fallbacks: Vec::new(),
            hedge_after: None,
        }),
    })
}
