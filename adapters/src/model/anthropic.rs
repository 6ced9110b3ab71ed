//! Anthropic's Messages API.

use bid_core::config::Model;
use bid_core::model::{ModelRequest, Speaker};
use serde_json::{Value, json};

use super::Failure;
use super::stream::PartialReply;

pub const VERSION: &str = "2023-06-01";

pub fn address(base: &str) -> String {
    format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1"))
}

/// With no temperature, which its current models refuse.
pub fn body(model: &Model, request: &ModelRequest) -> Value {
    let turn = |(role, text): (Speaker, &str)| json!({"role": role, "content": text});
    let turns = Vec::from_iter(request.turns().map(turn));
    json!({"model": model.name, "max_tokens": model.max_tokens, "stream": true, "system": request.system(), "messages": turns})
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
    if let Some(reason) = event["delta"]["stop_reason"].as_str() {
        reply.finish(matches!(reason, "end_turn" | "stop_sequence"));
    }
    // Counts are running totals, and the one for input leaves out what the cache held or took.
    for usage in [&event["message"]["usage"], &event["usage"]] {
        let count = |name: &str| usage[name].as_u64().unwrap_or(0);
        let cached = count("cache_read_input_tokens");
        let input = count("input_tokens").saturating_add(cached).saturating_add(count("cache_creation_input_tokens"));
        reply.count(input, cached, count("output_tokens"));
    }
    Ok(())
}
