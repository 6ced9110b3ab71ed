//! Where a model server is, and which kind it is.

use std::time::Duration;

use bid_core::config::Api;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;

use super::failure::{Failure, FailureKind};
use super::{anthropic, gemini, ollama, openai};

pub struct Endpoint {
    /// Where completions are asked for.
    pub chat: String,
    pub(super) api: Api,
    model: String,
    key: Option<String>,
    client: Client,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Flavour {
    LlamaCpp,
    Vllm,
    Ollama,
    /// Gets only standard fields, since some servers refuse any other.
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub struct Server {
    /// Of its list of models. `None` if it did not answer.
    pub status: Option<u16>,
    pub flavour: Flavour,
    pub context_tokens: Option<u64>,
    pub models: Vec<String>,
    /// Whether it would drop the start of a prompt that is too long, and not say so.
    pub truncates: bool,
    /// Whether it says that the model has none.
    pub lacks_tool_calls: bool,
}

impl Endpoint {
    pub fn new(url: &str, api: Api, model: &str, key: Option<String>) -> Result<Self, Failure> {
        let url = url.trim().trim_end_matches('/');
        let chat = match api {
            Api::OpenAi => openai::address(url),
            Api::Anthropic => anthropic::address(url),
            Api::Gemini => gemini::address(url, model),
        };
        let client = crate::http::builder(url)
            // A redirect would carry a key's header to wherever it points.
            .redirect(if api == Api::OpenAi { Policy::default() } else { Policy::none() })
            .build()
            .map_err(|error| Failure::new(FailureKind::Unreachable, crate::http::cause(&error)).at(url))?;
        Ok(Self { chat, api, model: model.into(), key, client })
    }

    pub(super) fn post(&self, flavour: Flavour) -> RequestBuilder {
        self.authorize(self.client.post(if flavour == Flavour::Ollama {
            self.native("api/chat")
        } else {
            self.chat.clone()
        }))
    }

    fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        let request =
            if self.api == Api::Anthropic { request.header("anthropic-version", anthropic::VERSION) } else { request };
        self.key.iter().fold(request, |request, key| match self.api {
            Api::OpenAi => request.bearer_auth(key),
            Api::Anthropic => request.header("x-api-key", key),
            Api::Gemini => request.header("x-goog-api-key", key),
        })
    }

    /// Whether llama.cpp decodes speculatively. `None` if it does not say.
    pub async fn speculates(&self) -> Option<bool> {
        self.ask(self.client.get(self.native("slots"))).await.ok()?[0]["speculative"].as_bool()
    }

    /// A server that does not answer these questions is just treated as a plain one. `context` is what the user has set.
    pub async fn identify(&self, context: Option<u64>) -> Server {
        let listing = self.ask(self.client.get(format!("{}/models", self.base()))).await;
        let status = listing.as_ref().map_or_else(|error| error.status().map(u16::from), |_| Some(200));
        // The others list their models in pages, and not under every name that they answer to.
        let listing = if self.api == Api::OpenAi { listing.unwrap_or_default() } else { Value::Null };
        let ids = listing["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        let (models, first) = (ids.map(str::to_owned).collect(), &listing["data"][0]);
        let plain = Server { status, models, ..Server::default() };
        match first["owned_by"].as_str() {
            Some("vllm") => Server { flavour: Flavour::Vllm, context_tokens: first["max_model_len"].as_u64(), ..plain },
            Some("llamacpp") => {
                let properties = self.ask(self.client.get(self.native("props"))).await.unwrap_or_default();
                let context_tokens =
                    properties["default_generation_settings"]["n_ctx"].as_u64().filter(|tokens| *tokens > 0);
                let lacks_tool_calls = properties["chat_template_caps"]["supports_tool_calls"] == false;
                Server { flavour: Flavour::LlamaCpp, context_tokens, lacks_tool_calls, ..plain }
            }
            // A hosted provider is not asked for routes that it cannot have.
            Some(owner) if owner == "library" || self.chat.starts_with("http://") => {
                self.as_ollama(plain, context).await
            }
            _ => plain,
        }
    }

    async fn as_ollama(&self, plain: Server, context: Option<u64>) -> Server {
        let about = self.ask(self.client.get(self.native("api/version"))).await.unwrap_or_default();
        let Some(version) = about["version"].as_str() else { return plain };
        let show = self.client.post(self.native("api/show")).json(&serde_json::json!({"model": self.model}));
        let shown = self.ask(show).await.unwrap_or_default();
        let context_tokens = Some(ollama::context(context, &shown));
        let lacks_tool_calls = shown["capabilities"].as_array().is_some_and(|all| !all.contains(&"tools".into()));
        Server {
            flavour: Flavour::Ollama,
            context_tokens,
            lacks_tool_calls,
            truncates: !ollama::refuses_to_truncate(version),
            ..plain
        }
    }

    pub(super) async fn count_tokens(&self, text: &str) -> Option<u64> {
        let request = self.client.post(self.native("tokenize")).json(&serde_json::json!({"content": text}));
        Some(self.ask(request).await.ok()?["tokens"].as_array()?.len() as u64)
    }

    fn base(&self) -> &str {
        let route = match self.api {
            Api::OpenAi => "/chat/completions",
            Api::Anthropic => "/messages",
            Api::Gemini => "/models/",
        };
        self.chat.rsplit_once(route).map_or("", |(base, _)| base)
    }

    /// One of llama.cpp's or Ollama's own routes.
    fn native(&self, route: &str) -> String {
        format!("{}/{route}", self.base().trim_end_matches("/v1"))
    }

    async fn ask(&self, request: RequestBuilder) -> reqwest::Result<Value> {
        let response = self.authorize(request).timeout(Duration::from_secs(5)).send().await?;
        crate::http::json(response.error_for_status()?).await
    }
}
