//! Google's Gemini API.

use bid_core::config::Model;
use bid_core::model::{ModelRequest, Speaker};
use serde_json::{Value, json};

use super::Failure;
use super::stream::{PartialReply, require_no_error};

pub fn address(base: &str, model: &str) -> String {
    let version = if base.ends_with("/v1") || base.ends_with("/v1beta") { "" } else { "/v1beta" };
    format!("{base}{version}/models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
}

pub fn body(model: &Model, request: &ModelRequest) -> Value {
    let turn = |(role, text): (Speaker, &str)| json!({"role": if role == Speaker::User { "user" } else { "model" }, "parts": [{"text": text}]});
    json!({
        "systemInstruction": {"parts": [{"text": request.system()}]},
        "contents": Vec::from_iter(request.turns().map(turn)),
        "generationConfig": {"maxOutputTokens": model.max_tokens},
    })
}

pub fn parse_chunk(reply: &mut PartialReply, chunk: &Value) -> Result<(), Failure> {
    require_no_error(chunk)?;
    if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
        return Err(Failure::from_status(400, &format!("the prompt was blocked: {reason}")));
    }
    let candidate = &chunk["candidates"][0];
    let spoken = candidate["content"]["parts"].as_array().into_iter().flatten().filter(|part| part["thought"] != true);
    reply.text.extend(spoken.filter_map(|part| part["text"].as_str()));
    if let Some(reason) = candidate["finishReason"].as_str() {
        reply.finish(reason == "STOP");
    }
    let count = |name: &str| chunk["usageMetadata"][name].as_u64().unwrap_or(0);
    let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
    reply.count(count("promptTokenCount"), count("cachedContentTokenCount"), output);
    Ok(())
}
