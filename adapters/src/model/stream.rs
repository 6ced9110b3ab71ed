//! One streamed completion.

use std::io;
use std::time::Duration;

use bid_core::model::{Ending, ToolCall};
use bid_core::usage::Usage;
use eventsource_stream::Eventsource;
use futures_util::stream::{self, BoxStream};
use futures_util::{AsyncBufReadExt, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::failure::{Failure, FailureKind};
use crate::http::{cause, read_at_most};

const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_PARTS: usize = 10_000;
const LOOP_BYTES: usize = 6000;
const MAX_STREAM_BYTES: usize = 64 << 20;

/// Reads one event of an API's stream into the reply.
pub type Parser = fn(&mut PartialReply, &Value) -> Result<(), Failure>;

/// Is shown the reply so far, after each event.
pub type Observer<'a> = &'a (dyn Fn(&PartialReply) + Sync);

pub struct PartialReply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// What the stream numbers each of the calls as.
    pub call_numbers: Vec<Value>,
    /// The reply in the provider's own form, where that has to be sent back.
    pub parts: Vec<Value>,
    pub reasoned: bool,
    /// Why the model or its provider would not answer.
    pub refusal: Option<String>,
    pub ending: Ending,
    pub usage: Usage,
    pub finished: bool,
}

fn broken(error: impl std::error::Error) -> Failure {
    Failure::new(FailureKind::Unavailable, cause(&error))
}

pub async fn complete(
    request: RequestBuilder,
    parse: Parser,
    idle: Duration,
    on_progress: Observer<'_>,
) -> Result<PartialReply, Failure> {
    let response = within(idle, request.send()).await?;
    let response = response.map_err(|error| Failure::new(FailureKind::Unreachable, cause(&error)))?;
    if !response.status().is_success() {
        return Err(refusal(response, idle).await?);
    }
    let (text, usage, calls, call_numbers, parts) = Default::default();
    let mut reply = PartialReply {
        text,
        calls,
        call_numbers,
        parts,
        usage,
        reasoned: false,
        refusal: None,
        ending: Ending::Complete,
        finished: false,
    };
    let mut events = events(response);
    while let Some(event) = within(idle, events.next()).await?.transpose()? {
        match event.trim() {
            // It only keeps the connection alive.
            "" => continue,
            "[DONE]" => return Ok(reply),
            event => parse(&mut reply, &serde_json::from_str(event).map_err(broken)?)?,
        }
        on_progress(&reply);
        let is_huge = reply.text.len().max(reply.calls.last().map_or(0, |call| call.arguments.len())) > MAX_REPLY_BYTES;
        if is_huge || reply.calls.len().max(reply.parts.len()) > MAX_PARTS || is_looping(reply.text.as_bytes()) {
            return Ok(PartialReply { ending: Ending::CutOff, ..reply });
        }
    }
    if reply.finished { Ok(reply) } else { Err(Failure::new(FailureKind::Unavailable, "the reply broke off")) }
}

async fn refusal(response: Response, idle: Duration) -> Result<Failure, Failure> {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let status = response.status().as_u16();
    let body = within(idle, read_at_most(response, MAX_REPLY_BYTES)).await?.unwrap_or_default();
    let failure = Failure::from_status(status, &String::from_utf8_lossy(&body));
    Ok(Failure { retry_after: seconds.map(Duration::from_secs).or(failure.retry_after), ..failure })
}

/// The JSON texts of a body: server-sent events, one a line, or the one of a server that does not stream.
fn events(response: Response) -> BoxStream<'static, Result<String, Failure>> {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_owned();
    if kind.starts_with("application/json") {
        let whole = async {
            Ok(String::from_utf8_lossy(&read_at_most(response, MAX_STREAM_BYTES).await.map_err(broken)?).into())
        };
        return stream::once(whole).chain(stream::iter([Ok("[DONE]".into())])).boxed();
    }
    let mut received = 0;
    let bounded = response.bytes_stream().take_while(move |chunk| {
        received += chunk.as_ref().map_or(0, |bytes| bytes.len());
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    if kind.starts_with("application/x-ndjson") {
        return bounded.map_err(io::Error::other).into_async_read().lines().map_err(broken).boxed();
    }
    bounded.eventsource().map(|event| event.map(|event| event.data).map_err(broken)).boxed()
}

async fn within<T>(idle: Duration, work: impl Future<Output = T>) -> Result<T, Failure> {
    tokio::time::timeout(idle, work)
        .await
        .map_err(|_| Failure::new(FailureKind::Timeout, format!("silent for {} s", idle.as_secs())))
}

impl PartialReply {
    /// Adds a call that comes whole.
    pub fn add_call(&mut self, name: &Value, arguments: &Value) {
        let arguments = match arguments {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        self.calls.push(ToolCall { name: name.as_str().unwrap_or_default().into(), arguments });
    }

    pub fn refuse(&mut self, reason: &str) {
        self.finished = true;
        self.refusal.get_or_insert(reason.into());
    }

    pub fn finish(&mut self, is_whole: bool) {
        self.finished = true;
        self.ending = if is_whole { Ending::Complete } else { Ending::CutOff };
    }

    /// Running totals. One that is left out keeps its value.
    pub fn count(&mut self, input: u64, cached: u64, output: u64) {
        let Usage { input_tokens, cached_tokens, output_tokens, .. } = &mut self.usage;
        for (total, count) in [(input_tokens, input), (cached_tokens, cached), (output_tokens, output)] {
            *total = count.max(*total);
        }
    }
}

pub fn require_no_error(chunk: &Value) -> Result<(), Failure> {
    let Some(error) = chunk.get("error").filter(|error| !error.is_null()) else { return Ok(()) };
    let status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    Err(Failure::from_status(status.unwrap_or(500), &error.to_string()))
}

/// Whether the text ends in one passage said over and over, for longer than any table that a model is asked to write out.
fn is_looping(text: &[u8]) -> bool {
    let Some(tail) = text.last_chunk::<LOOP_BYTES>() else { return false };
    (1..=LOOP_BYTES / 12).any(|period| tail[period..] == tail[..LOOP_BYTES - period])
}
