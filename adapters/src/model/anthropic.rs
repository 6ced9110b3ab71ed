//! Anthropic's Messages API.

use bid_core::model::Speaker;
use serde_json::{Value, json};

use super::failure::FailureKind;
use super::stream::PartialReply;
use super::{Failure, Question};

pub const VERSION: &str = "2023-06-01";

pub fn address(base: &str) -> String {
    format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1"))
}

/// With no temperature of ours, which its current models refuse. It has no seed.
pub fn body(question: &Question) -> Value {
    let turn = |(role, text): (Speaker, &str)| json!({"role": role, "content": text});
    let mut body = Value::from(question.sampling(["temperature", "top_p", ""], false));
    body["model"] = json!(question.model.name);
    body["max_tokens"] = json!(question.max_tokens());
    body["stream"] = json!(true);
    body["system"] = json!(question.request.system());
    body["messages"] = question.request.turns().map(turn).collect();
    if !question.quirks.refuses_cache_control {
        body["cache_control"] = json!({"type": "ephemeral"});
    }
    body
}

pub fn parse_chunk(reply: &mut PartialReply, event: &Value) -> Result<(), Failure> {
    if event["type"] == "error" {
        let status = match event["error"]["type"].as_str() {
            Some("rate_limit_error") => 429,
            Some("invalid_request_error") => 400,
            _ => 500,
        };
        return Err(Failure::from_status(status, &event["error"].to_string()));
    }
    let parts = [&event["content_block"], &event["delta"]];
    reply.text.extend(parts.iter().filter_map(|part| part["text"].as_str()));
    reply.reasoned |= event["content_block"]["type"].as_str().is_some_and(|kind| kind.ends_with("thinking"));
    match event["delta"]["stop_reason"].as_str() {
        Some("refusal") => reply.refuse(event["delta"]["stop_details"]["explanation"].as_str().unwrap_or("refusal")),
        Some(reason @ "model_context_window_exceeded") => return Err(Failure::new(FailureKind::Overflow, reason)),
        Some(reason) => reply.finish(matches!(reason, "end_turn" | "stop_sequence")),
        None => {}
    }
    // Counts are running totals, and the one for input leaves out what the cache held or took.
    for usage in [&event["message"]["usage"], &event["usage"]] {
        let count = |name: &str| usage[name].as_u64().unwrap_or(0);
        let (cached, written) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
        reply.usage.cache_write_tokens = written.max(reply.usage.cache_write_tokens);
        let input = count("input_tokens").saturating_add(cached).saturating_add(written);
        reply.count(input, cached, count("output_tokens"));
    }
    Ok(())
}
