//! One streamed completion.

use std::time::Duration;

use bid_core::config::Api;
use bid_core::model::Ending;
use bid_core::usage::Usage;
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::Value;

use super::failure::{Failure, FailureKind};
use super::{Endpoint, anthropic, gemini, openai};
use crate::http::{cause, read_at_most};

const MAX_REPLY_BYTES: usize = 1 << 20;
const LOOP_BYTES: usize = 6000;
const MAX_STREAM_BYTES: usize = 64 << 20;

pub struct PartialReply {
    pub text: String,
    pub reasoned: bool,
    pub ending: Ending,
    pub usage: Usage,
    finished: bool,
}

pub async fn complete(
    endpoint: &Endpoint,
    body: &Value,
    idle: Duration,
    on_text: &(dyn Fn(&str) + Sync),
) -> Result<PartialReply, Failure> {
    let broken = |error: &dyn std::error::Error| Failure::new(FailureKind::Unavailable, cause(error));
    let response = within(idle, endpoint.post().json(body).send()).await?;
    let response = response.map_err(|error| Failure::new(FailureKind::Unreachable, cause(&error)))?;
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    if !response.status().is_success() {
        let retry_after = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        let status = response.status().as_u16();
        let body = within(idle, read_at_most(response, MAX_REPLY_BYTES)).await?.unwrap_or_default();
        let mut failure = Failure::from_status(status, &String::from_utf8_lossy(&body));
        failure.retry_after = retry_after;
        return Err(failure);
    }
    let mut reply = PartialReply {
        text: String::new(),
        reasoned: false,
        ending: Ending::Complete,
        usage: Usage::default(),
        finished: false,
    };
    if endpoint.api == Api::OpenAi && header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("application/json")) {
        let body = within(idle, read_at_most(response, MAX_STREAM_BYTES)).await?.map_err(|error| broken(&error))?;
        reply.add(endpoint.api, &serde_json::from_slice(&body).map_err(|error| broken(&error))?)?;
        return Ok(reply);
    }
    let mut received = 0;
    let bounded = response.bytes_stream().take_while(move |chunk| {
        received += chunk.as_ref().map_or(0, |bytes| bytes.len());
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    let mut events = bounded.eventsource();
    while let Some(event) = within(idle, events.next()).await? {
        let event = event.map_err(|error| broken(&error))?;
        if event.data.trim() == "[DONE]" {
            return Ok(reply);
        }
        reply.add(endpoint.api, &serde_json::from_str(&event.data).map_err(|error| broken(&error))?)?;
        on_text(&reply.text);
        if reply.text.len() > MAX_REPLY_BYTES || is_looping(reply.text.as_bytes()) {
            return Ok(PartialReply { ending: Ending::CutOff, ..reply });
        }
    }
    if reply.finished { Ok(reply) } else { Err(Failure::new(FailureKind::Unavailable, "the reply broke off")) }
}

async fn within<T>(idle: Duration, work: impl Future<Output = T>) -> Result<T, Failure> {
    tokio::time::timeout(idle, work)
        .await
        .map_err(|_| Failure::new(FailureKind::Timeout, format!("silent for {} s", idle.as_secs())))
}

impl PartialReply {
    fn add(&mut self, api: Api, chunk: &Value) -> Result<(), Failure> {
        match api {
            Api::OpenAi => openai::parse_chunk(self, chunk),
            Api::Anthropic => anthropic::parse_chunk(self, chunk),
            Api::Gemini => gemini::parse_chunk(self, chunk),
        }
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
