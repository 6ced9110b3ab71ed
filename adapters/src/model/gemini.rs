//! Google's Gemini API.

use bid_core::model::{ChatTurn, Speaker, Tool, ToolCall};
use serde_json::{Value, json};

use super::stream::{PartialReply, require_no_error};
use super::{Failure, Question, calls};

/// What Gemini takes in place of a signature, on a call that it did not make itself.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn address(base: &str, model: &str) -> String {
    let version = if base.ends_with("/v1") || base.ends_with("/v1beta") { "" } else { "/v1beta" };
    format!("{base}{version}/models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
}

pub fn body(question: &Question) -> Value {
    let (request, mut settings) = (question.request, question.sampling(["temperature", "topP", "seed"], false));
    settings.insert("maxOutputTokens".into(), json!(question.max_tokens()));
    let turn = |(role, text): (Speaker, &str)| json!({"role": if role == Speaker::User { "user" } else { "model" }, "parts": [{"text": text}]});
    let mut body = json!({
        "systemInstruction": {"parts": [{"text": request.system()}]},
        "contents": Vec::from_iter(request.turns().map(turn).chain(contents(question))),
        "generationConfig": settings,
    });
    if question.sends_tools() {
        let declared = |tool: &Tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": calls::parameters(tool)});
        body["tools"] = json!([{"functionDeclarations": Vec::from_iter(request.tools.iter().map(declared))}]);
    }
    body
}

fn contents(question: &Question) -> Vec<Value> {
    let (mut contents, mut ids) = (Vec::new(), Vec::new());
    for (_, said) in question.exchange() {
        contents.push(match said {
            ChatTurn::User(text) => json!({"role": "user", "parts": [{"text": calls::filled(text)}]}),
            ChatTurn::Model { text, calls, verbatim } => {
                let parts = question.own_parts(verbatim.as_ref()).unwrap_or_else(|| parts_of(text, calls));
                ids = parts
                    .iter()
                    .filter_map(|part| part.get("functionCall"))
                    .map(|call| call.get("id").cloned())
                    .collect();
                json!({"role": "model", "parts": parts})
            }
            ChatTurn::Results(results) => {
                let parts = results.iter().enumerate().map(|(position, result)| {
                    let field = if result.is_error { "error" } else { "output" };
                    let mut response = json!({"name": calls::name(&result.name), "response": {field: result.text}});
                    if let Some(Some(id)) = ids.get(position) {
                        response["id"] = id.clone();
                    }
                    json!({"functionResponse": response})
                });
                json!({"role": "user", "parts": Vec::from_iter(parts)})
            }
        });
    }
    contents
}

fn parts_of(text: &str, calls: &[ToolCall]) -> Vec<Value> {
    let said = (calls.is_empty() || !text.trim().is_empty()).then(|| json!({"text": calls::filled(text)}));
    let part = |call: &ToolCall| json!({"functionCall": {"name": calls::name(&call.name), "args": calls::arguments(call)}, "thoughtSignature": UNSIGNED});
    said.into_iter().chain(calls.iter().map(part)).collect()
}

pub fn parse_chunk(reply: &mut PartialReply, chunk: &Value) -> Result<(), Failure> {
    require_no_error(chunk)?;
    if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
        reply.refuse(&format!("the prompt was blocked: {reason}"));
    }
    let candidate = &chunk["candidates"][0];
    for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
        if let Some(call) = part.get("functionCall") {
            reply.add_call(&call["name"], &call["args"]);
        }
        reply.parts.extend((*part != json!({"text": ""})).then(|| part.clone()));
    }
    let spoken = candidate["content"]["parts"].as_array().into_iter().flatten().filter(|part| part["thought"] != true);
    reply.text.extend(spoken.filter_map(|part| part["text"].as_str()));
    match candidate["finishReason"].as_str() {
        Some(reason @ ("SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "LANGUAGE")) => {
            reply.refuse(reason)
        }
        Some("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => {
            reply.calls = vec![ToolCall { name: calls::UNREADABLE.into(), arguments: String::new() }];
            reply.parts.clear();
            reply.finish(true);
        }
        Some(reason) => reply.finish(reason == "STOP"),
        None => {}
    }
    let count = |name: &str| chunk["usageMetadata"][name].as_u64().unwrap_or(0);
    let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
    reply.count(count("promptTokenCount"), count("cachedContentTokenCount"), output);
    Ok(())
}
