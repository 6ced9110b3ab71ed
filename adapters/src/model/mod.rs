//! A reply from one endpoint, with hard deadlines and bounded retries.

mod anthropic;
mod calls;
mod failure;
mod gemini;
pub mod mock;
mod ollama;
mod openai;
mod pace;
mod pattern;
mod prompted;
mod question;
mod quirks;
mod server;
mod stream;

use std::time::{Duration, Instant};

use bid_core::config::{Api, Model};
use bid_core::model::{Ending, ModelRequest, Reply, Verbatim};
use bid_core::text;
use bid_core::usage::Usage;
use tokio::sync::Mutex;

pub use failure::Failure;
use failure::FailureKind;
pub use pace::Pace;
use question::Question;
pub use quirks::Quirks;
pub use server::{Endpoint, Flavour, Server};
use stream::PartialReply;

const RETRY_DELAYS_MS: [u64; 3] = [250, 1000, 3000];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// No tokenizer packs more than this many bytes into a token on average.
const MOST_BYTES_PER_TOKEN: u64 = 8;
/// What dense code comes to. It is assumed where a miss would go unnoticed.
const FEWEST_BYTES_PER_TOKEN: u64 = 3;
/// Below this, a count says too little about what was read.
const SHORTEST_CHECKED_PROMPT: u64 = 4096;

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
    pub quirks: &'a Mutex<Quirks>,
    /// Off while there is another endpoint to try first.
    pub retries: bool,
    /// Is told all the text so far whenever that grows, and nothing when a try has failed.
    pub on_text: &'a (dyn Fn(&str) + Sync),
    /// Is told what all its tries have used so far. That is paid for even if no reply comes of them.
    pub on_usage: &'a (dyn Fn(Usage) + Sync),
}

impl ModelCall<'_> {
    /// Dropping the future closes the connection, which is how a server learns to stop.
    pub async fn reply(&self) -> Result<Reply, Failure> {
        let started = Instant::now();
        let late =
            || Failure::new(FailureKind::Timeout, format!("no complete reply within {} s", self.total.as_secs()));
        let reply = match tokio::time::timeout(self.total, self.with_retries()).await.unwrap_or_else(|_| Err(late())) {
            Err(failure) if failure.kind == FailureKind::Overflow && self.request.can_shrink => {
                Reply::new(String::new(), Ending::Overflow)
            }
            Err(failure) => return Err(failure.at(&self.endpoint.chat)),
            Ok(PartialReply { text, ending, usage, calls, parts, .. }) => {
                let parts =
                    (!calls.is_empty() && !parts.is_empty()).then(|| serde_json::Value::from(parts).to_string());
                let verbatim =
                    parts.map(|parts| Verbatim { api: self.model.api, model: self.model.name.clone(), parts });
                Reply { usage, calls, verbatim, ..Reply::new(text, ending) }
            }
        };
        Ok(Reply { millis: started.elapsed().as_millis() as u64, ..reply })
    }

    async fn with_retries(&self) -> Result<PartialReply, Failure> {
        let (is_open, wanted) = (self.model.api == Api::OpenAi, self.model.context_tokens.map(u64::from));
        let server = if is_open { self.endpoint.identify(wanted).await } else { Server::default() };
        if let Some(context) = wanted.into_iter().chain(server.context_tokens).min() {
            self.require_room(&server, context).await?;
        }
        let (quirks, has_tools) = (*self.quirks.lock().await, !self.request.tools.is_empty());
        // Most servers take a schema for the reply, and few take a grammar.
        let is_constrained = is_open && self.model.grammar.unwrap_or(has_tools || server.flavour != Flavour::Other);
        let lacks_tools = server.lacks_tool_calls;
        let mut question = Question { model: self.model, request: self.request, quirks, is_constrained, lacks_tools };
        let (mut delays, spent) = (RETRY_DELAYS_MS.into_iter().map(Duration::from_millis), std::sync::Mutex::default());
        let total = || *spent.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        loop {
            self.pace.wait(self.model.requests_per_minute).await;
            let earlier: Usage = total();
            let on_progress = |reply: &PartialReply| {
                *spent.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = earlier.plus(&reply.usage);
                (self.on_usage)(total());
                (self.on_text)(&reply.text);
            };
            let tried = self.ask(&question, &server, &on_progress).await;
            let failure = match tried.and_then(|reply| self.require_usable(reply, &question)) {
                Ok(reply) => return Ok(PartialReply { usage: total(), ..reply }),
                Err(failure) => failure,
            };
            (self.on_text)("");
            if let Some(quirks) = question.quirks.after(&failure, self.model, has_tools) {
                question.quirks = quirks;
                *self.quirks.lock().await = quirks;
                continue;
            }
            // Ollama answers a format that it cannot use with a server error.
            let may_be_the_grammar = failure.kind == FailureKind::Rejected || failure.detail.contains("format");
            if may_be_the_grammar && !question.sends_tools() && std::mem::take(&mut question.is_constrained) {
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

    async fn ask(
        &self,
        question: &Question<'_>,
        server: &Server,
        on_progress: stream::Observer<'_>,
    ) -> Result<PartialReply, Failure> {
        let (body, parse): (_, stream::Parser) = match (self.model.api, server.flavour) {
            (_, Flavour::Ollama) => (ollama::body(question, server.context_tokens), ollama::parse_line),
            (Api::OpenAi, flavour) => (openai::body(question, flavour), openai::parse_chunk),
            (Api::Anthropic, _) => (anthropic::body(question), anthropic::parse_chunk),
            (Api::Gemini, _) => (gemini::body(question), gemini::parse_chunk),
        };
        let reply =
            stream::complete(self.endpoint.post(server.flavour).json(&body), parse, self.idle, on_progress).await?;
        Ok(if question.prompts_tools() {
            let (text, calls) = prompted::read(&reply.text);
            PartialReply { text, calls, ..reply }
        } else if body.get("format").is_some() {
            PartialReply { text: ollama::unquoted(&reply.text), ..reply }
        } else {
            reply
        })
    }

    /// Turns a reply that only looks like one into its failure.
    fn require_usable(&self, reply: PartialReply, question: &Question) -> Result<PartialReply, Failure> {
        let (bytes, read) = (self.prompt_bytes(), reply.usage.input_tokens);
        let is_empty = reply.text.trim().is_empty() && reply.calls.is_empty();
        let (kind, problem) = match &reply.refusal {
            Some(reason) => {
                (FailureKind::Refused, format!("the model declined to answer ({})", text::one_line(reason, 300)))
            }
            // With thinking on, a grammar constrains the reasoning and no answer follows.
            None if is_empty && reply.reasoned && question.is_constrained && !question.sends_tools() => {
                (FailureKind::Rejected, String::new())
            }
            // Some providers hide the thinking, and only count it.
            None if is_empty && reply.ending == Ending::CutOff && (reply.reasoned || reply.text.is_empty()) => (
                FailureKind::OnlyThought,
                format!("the model spent all {} tokens of its reply on thinking", question.max_tokens()),
            ),
            // Some servers drop the start of a long prompt and say so only in the count.
            None if bytes >= SHORTEST_CHECKED_PROMPT && (1..bytes / MOST_BYTES_PER_TOKEN).contains(&read) => {
                (FailureKind::Overflow, format!("the server read only {read} tokens of {bytes} bytes"))
            }
            // LM Studio can answer a prompt that is too long with nothing at all.
            None if reply.text.is_empty() && is_empty && !reply.finished && !reply.reasoned && read == 0 => {
                (FailureKind::Overflow, "its reply was empty, as when a prompt is too long".into())
            }
            None => return Ok(reply),
        };
        Err(Failure::new(kind, problem))
    }

    fn prompt_bytes(&self) -> u64 {
        self.request.text().len() as u64
    }

    /// Counts with the server's own tokenizer where there is one, and otherwise refuses what cannot be trusted to fit.
    async fn require_room(&self, server: &Server, context: u64) -> Result<(), Failure> {
        let (bytes, margin) = (
            self.prompt_bytes(),
            TEMPLATE_TOKENS * (self.request.messages.len() + self.request.exchange.len()) as u64
                + SHORTEST_REPLY_TOKENS,
        );
        let mut tokens = bytes / if server.truncates { FEWEST_BYTES_PER_TOKEN } else { MOST_BYTES_PER_TOKEN };
        if server.flavour == Flavour::LlamaCpp && bytes + margin > context {
            tokens = self.endpoint.count_tokens(&self.request.text()).await.unwrap_or(tokens);
        }
        if tokens + margin > context {
            let problem = format!("a prompt of at least {tokens} tokens leaves no room in a context of {context}");
            return Err(Failure::new(FailureKind::Overflow, problem));
        }
        Ok(())
    }
}
