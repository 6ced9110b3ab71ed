//! A reply from one endpoint, with hard deadlines and bounded retries.

mod anthropic;
mod failure;
mod gemini;
pub mod mock;
mod openai;
mod pace;
mod server;
mod stream;

use std::time::{Duration, Instant};

use bid_core::config::{Api, Model};
use bid_core::model::{Ending, ModelRequest, Reply};
use bid_core::usage::Usage;
use serde_json::Value;

pub use failure::Failure;
use failure::FailureKind;
pub use pace::Pace;
pub use server::{Endpoint, Flavour, Server};

const RETRY_DELAYS_MS: [u64; 3] = [250, 1000, 3000];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// No tokenizer packs more than this many bytes into a token on average.
const MOST_BYTES_PER_TOKEN: u64 = 8;

/// What a chat template adds to each message.
const TEMPLATE_TOKENS: u64 = 8;
const SHORTEST_REPLY_TOKENS: u64 = 256;

pub struct ModelCall<'a> {
    pub endpoint: &'a Endpoint,
    pub model: &'a Model,
    pub request: &'a ModelRequest,
    pub total: Duration,
    pub idle: Duration,
    pub pace: &'a Pace,
    /// Off while there is another endpoint to try first.
    pub retries: bool,
    /// Is told all the text so far whenever that grows, and nothing when a try has failed.
    pub on_text: &'a (dyn Fn(&str) + Sync),
}

impl ModelCall<'_> {
    /// Dropping the future closes the connection, which is how a server learns to stop.
    pub async fn reply(&self) -> Result<Reply, Failure> {
        let started = Instant::now();
        let late =
            || Failure::new(FailureKind::Timeout, format!("no complete reply within {} s", self.total.as_secs()));
        let (text, ending, usage) =
            match tokio::time::timeout(self.total, self.with_retries()).await.unwrap_or_else(|_| Err(late())) {
                Err(failure) if failure.kind == FailureKind::Overflow && self.request.can_shrink => {
                    (String::new(), Ending::Overflow, Usage::default())
                }
                Err(failure) => return Err(failure.at(&self.endpoint.chat)),
                Ok(reply) => (reply.text, reply.ending, reply.usage),
            };
        Ok(Reply { text, ending, usage, millis: started.elapsed().as_millis() as u64, endpoint: None })
    }

    async fn with_retries(&self) -> Result<stream::PartialReply, Failure> {
        let is_open = self.model.api == Api::OpenAi;
        let server = if is_open { self.endpoint.identify().await } else { Server::default() };
        let bytes: u64 = self.request.messages.iter().map(|message| message.content.len() as u64).sum();
        if let Some(context) = self.model.context_tokens.map(u64::from).into_iter().chain(server.context_tokens).min() {
            self.require_room(server.flavour, bytes, context).await?;
        }
        let mut grammar = is_open && self.model.grammar.unwrap_or(server.flavour != Flavour::Other);
        let mut delays = RETRY_DELAYS_MS.into_iter().map(Duration::from_millis);
        loop {
            self.pace.wait(self.model.requests_per_minute).await;
            let body = self.body(server.flavour, grammar);
            let failure = match stream::complete(self.endpoint, &body, self.idle, self.on_text).await {
                // With thinking on, a grammar constrains the reasoning and no answer follows.
                Ok(reply) if grammar && reply.text.trim().is_empty() && reply.reasoned => {
                    Failure::new(FailureKind::Rejected, "")
                }
                // Some servers drop the start of a long prompt and say so only in the count.
                Ok(reply) if (1024..bytes / MOST_BYTES_PER_TOKEN).contains(&reply.usage.input_tokens) => Failure::new(
                    FailureKind::Overflow,
                    format!("the server read only {} tokens of {bytes} bytes", reply.usage.input_tokens),
                ),
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            (self.on_text)("");
            if failure.kind == FailureKind::Rejected && std::mem::take(&mut grammar) {
                continue;
            }
            if !self.retries || !failure.is_transient() {
                return Err(failure);
            }
            match delays.next().map(|delay| failure.retry_after.unwrap_or(delay)) {
                Some(delay) if delay <= LONGEST_RETRY_AFTER => tokio::time::sleep(delay).await,
                _ => return Err(failure),
            }
        }
    }

    /// Counts with the server's own tokenizer where there is one, and otherwise refuses only what cannot fit.
    async fn require_room(&self, flavour: Flavour, bytes: u64, context: u64) -> Result<(), Failure> {
        let margin = TEMPLATE_TOKENS * self.request.messages.len() as u64 + SHORTEST_REPLY_TOKENS;
        let mut tokens = bytes / MOST_BYTES_PER_TOKEN;
        if flavour == Flavour::LlamaCpp && bytes + margin > context {
            let text: String = self.request.messages.iter().map(|message| message.content.as_str()).collect();
            tokens = self.endpoint.count_tokens(&text).await.unwrap_or(tokens);
        }
        if tokens + margin > context {
            let problem = format!("a prompt of at least {tokens} tokens leaves no room in a context of {context}");
            return Err(Failure::new(FailureKind::Overflow, problem));
        }
        Ok(())
    }

    fn body(&self, flavour: Flavour, grammar: bool) -> Value {
        match self.model.api {
            Api::OpenAi => openai::body(self.model, self.request, flavour, grammar),
            Api::Anthropic => anthropic::body(self.model, self.request),
            Api::Gemini => gemini::body(self.model, self.request),
        }
    }
}
