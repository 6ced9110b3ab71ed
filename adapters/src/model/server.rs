//! Where a model server is, and which kind it is.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

use super::failure::{Failure, Kind};

pub struct Endpoint {
    /// The address of `chat/completions`.
    pub chat: String,
    key: Option<String>,
    client: Client,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Flavour {
    LlamaCpp,
    Vllm,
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
}

impl Endpoint {
    /// `url` may be the full address, or stop at the host or at `/v1`.
    pub fn new(url: &str, key: Option<String>) -> Result<Self, Failure> {
        let url = url.trim().trim_end_matches('/');
        let chat = match url.matches('/').count() {
            _ if url.contains("/chat/completions") => url.to_owned(),
            2 => format!("{url}/v1/chat/completions"),
            _ => format!("{url}/chat/completions"),
        };
        let client = crate::http::client(url)
            .map_err(|error| Failure::new(Kind::Unreachable, crate::http::cause(&error)).at(url))?;
        Ok(Self { chat, key, client })
    }

    pub(super) fn post(&self) -> RequestBuilder {
        self.authorize(self.client.post(&self.chat))
    }

    fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// A server that does not answer these questions is just treated as a plain one.
    pub async fn identify(&self) -> Server {
        let listing = self.ask(self.client.get(format!("{}/models", self.api()))).await;
        let status = listing
            .as_ref()
            .map_or_else(|error| error.status().map(u16::from).or(error.is_decode().then_some(200)), |_| Some(200));
        let listing = listing.unwrap_or_default();
        let ids = listing["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        let (models, first) = (ids.map(str::to_owned).collect(), &listing["data"][0]);
        match first["owned_by"].as_str() {
            Some("vllm") => {
                Server { status, flavour: Flavour::Vllm, context_tokens: first["max_model_len"].as_u64(), models }
            }
            Some("llamacpp") => {
                let properties = self.ask(self.client.get(self.native("props"))).await.unwrap_or_default();
                let context_tokens =
                    properties["default_generation_settings"]["n_ctx"].as_u64().filter(|tokens| *tokens > 0);
                Server { status, flavour: Flavour::LlamaCpp, context_tokens, models }
            }
            _ => Server { status, models, ..Server::default() },
        }
    }

    pub(super) async fn count_tokens(&self, text: &str) -> Option<u64> {
        let request = self.client.post(self.native("tokenize")).json(&serde_json::json!({"content": text}));
        Some(self.ask(request).await.ok()?["tokens"].as_array()?.len() as u64)
    }

    fn api(&self) -> &str {
        self.chat.split("/chat/completions").next().unwrap_or_default()
    }

    /// One of llama.cpp's own routes.
    fn native(&self, route: &str) -> String {
        format!("{}/{route}", self.api().trim_end_matches("/v1"))
    }

    async fn ask(&self, request: RequestBuilder) -> reqwest::Result<Value> {
        self.authorize(request).timeout(Duration::from_secs(5)).send().await?.error_for_status()?.json().await
    }
}
