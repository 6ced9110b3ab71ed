//! OpenAI's chat completions, with the fields that llama.cpp and vLLM add.

use bid_core::config::Model;
use bid_core::model::ModelRequest;
use serde_json::{Value, json};

use super::stream::{PartialReply, require_no_error};
use super::{Failure, Flavour};

/// `url` may be the full address, or stop at the host or at `/v1`.
pub fn address(url: &str) -> String {
    match url.matches('/').count() {
        _ if url.contains("/chat/completions") => url.to_owned(),
        2 => format!("{url}/v1/chat/completions"),
        _ => format!("{url}/chat/completions"),
    }
}

pub fn body(model: &Model, request: &ModelRequest, flavour: Flavour, grammar: bool) -> Value {
    let mut body = json!({
        "model": model.name,
        "messages": request.messages,
        "temperature": (f64::from(request.temperature) * 100.0).round() / 100.0,
        "max_tokens": model.max_tokens,
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    if flavour != Flavour::Other {
        body["chat_template_kwargs"] = json!({"enable_thinking": false});
    }
    // Without a grammar the model may think first, and that needs all the room there is.
    if grammar && let Some(limit) = request.max_tokens {
        body["max_tokens"] = json!(limit.min(model.max_tokens));
    }
    match flavour {
        _ if !grammar => {}
        Flavour::Vllm => body["structured_outputs"] = json!({"grammar": request.grammar}),
        Flavour::LlamaCpp | Flavour::Other => body["grammar"] = json!(request.grammar),
    }
    body
}

pub fn parse_chunk(reply: &mut PartialReply, chunk: &Value) -> Result<(), Failure> {
    require_no_error(chunk)?;
    let choice = &chunk["choices"][0];
    // A server that does not stream sends one whole message.
    let part = choice.get("delta").unwrap_or(&choice["message"]);
    reply.text += part["content"].as_str().unwrap_or_default();
    reply.reasoned |= part["reasoning_content"].is_string() || part["reasoning"].is_string();
    if let Some(reason) = choice["finish_reason"].as_str() {
        reply.finish(!matches!(reason, "length" | "content_filter"));
    }
    let usage = &chunk["usage"];
    if let Some(input) = usage["prompt_tokens"].as_u64() {
        let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64().or(chunk["timings"]["cache_n"].as_u64());
        reply.count(input, cached.unwrap_or(0), usage["completion_tokens"].as_u64().unwrap_or(0));
    }
    Ok(())
}
