//! OpenAI's chat completions, with the fields that llama.cpp and vLLM add.

use serde_json::{Value, json};

use super::quirks::Thinking;
use super::stream::{PartialReply, require_no_error};
use super::{Failure, Flavour, Question};

/// `url` may be the full address, or stop at the host or at `/v1`.
pub fn address(url: &str) -> String {
    match url.matches('/').count() {
        _ if url.contains("/chat/completions") => url.to_owned(),
        2 => format!("{url}/v1/chat/completions"),
        _ => format!("{url}/chat/completions"),
    }
}

pub fn body(question: &Question, flavour: Flavour) -> Value {
    let quirks = question.quirks;
    let mut body = Value::from(question.sampling(["temperature", "top_p", "seed"], true));
    body["model"] = json!(question.model.name);
    body["messages"] = json!(question.request.messages);
    body[if quirks.renames_max_tokens { "max_completion_tokens" } else { "max_tokens" }] = json!(question.max_tokens());
    body["stream"] = json!(true);
    if !quirks.refuses_stream_options {
        body["stream_options"] = json!({"include_usage": true});
    }
    if quirks.thinking == Thinking::TurnedOff {
        body["reasoning_effort"] = json!("none");
    }
    if flavour != Flavour::Other {
        body["chat_template_kwargs"] = json!({"enable_thinking": false});
    }
    match question.grammar() {
        Some(grammar) if flavour == Flavour::Vllm => body["structured_outputs"] = json!({"grammar": grammar}),
        Some(grammar) => body["grammar"] = json!(grammar),
        None => {}
    }
    body
}

pub fn parse_chunk(reply: &mut PartialReply, chunk: &Value) -> Result<(), Failure> {
    require_no_error(chunk)?;
    let choice = &chunk["choices"][0];
    // A server that does not stream sends one whole message.
    let part = choice.get("delta").unwrap_or(&choice["message"]);
    reply.text += part["content"].as_str().unwrap_or_default();
    // Mistral's reasoning models send a list of parts.
    for piece in part["content"].as_array().into_iter().flatten() {
        reply.reasoned |= piece["type"] == "thinking";
        reply.text.extend(piece["text"].as_str().filter(|_| piece["type"] == "text"));
    }
    reply.reasoned |= part["reasoning_content"].is_string() || part["reasoning"].is_string();
    if let Some(words) = part["refusal"].as_str().filter(|words| !words.is_empty()) {
        *reply.refusal.get_or_insert_default() += words;
    }
    match choice["finish_reason"].as_str() {
        Some("content_filter") => reply.refuse("content_filter"),
        Some(reason) => reply.finish(!matches!(reason, "length" | "model_length")),
        None => {}
    }
    let usage = &chunk["usage"];
    if let Some(input) = usage["prompt_tokens"].as_u64() {
        let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64().or(chunk["timings"]["cache_n"].as_u64());
        reply.count(input, cached.unwrap_or(0), usage["completion_tokens"].as_u64().unwrap_or(0));
    }
    Ok(())
}
