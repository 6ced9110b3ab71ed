//! Google's Gemini API.

use bid_core::model::Speaker;
use serde_json::{Value, json};

use super::stream::{PartialReply, require_no_error};
use super::{Failure, Question};

pub fn address(base: &str, model: &str) -> String {
    let version = if base.ends_with("/v1") || base.ends_with("/v1beta") { "" } else { "/v1beta" };
    format!("{base}{version}/models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
}

pub fn body(question: &Question) -> Value {
    let (request, mut settings) = (question.request, question.sampling(["temperature", "topP", "seed"], false));
    settings.insert("maxOutputTokens".into(), json!(question.max_tokens()));
    let turn = |(role, text): (Speaker, &str)| json!({"role": if role == Speaker::User { "user" } else { "model" }, "parts": [{"text": text}]});
    json!({
        "systemInstruction": {"parts": [{"text": request.system()}]},
        "contents": Vec::from_iter(request.turns().map(turn)),
        "generationConfig": settings,
    })
}

pub fn parse_chunk(reply: &mut PartialReply, chunk: &Value) -> Result<(), Failure> {
    require_no_error(chunk)?;
    if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
        reply.refuse(&format!("the prompt was blocked: {reason}"));
    }
    let candidate = &chunk["candidates"][0];
    let spoken = candidate["content"]["parts"].as_array().into_iter().flatten().filter(|part| part["thought"] != true);
    reply.text.extend(spoken.filter_map(|part| part["text"].as_str()));
    match candidate["finishReason"].as_str() {
        Some(reason @ ("SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "LANGUAGE")) => {
            reply.refuse(reason)
        }
        Some(reason) => reply.finish(reason == "STOP"),
        None => {}
    }
    let count = |name: &str| chunk["usageMetadata"][name].as_u64().unwrap_or(0);
    let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
    reply.count(count("promptTokenCount"), count("cachedContentTokenCount"), output);
    Ok(())
}
