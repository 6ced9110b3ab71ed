//! Anthropic's Messages API.

use bid_core::model::{ChatTurn, Speaker, Tool, ToolCall};
use serde_json::{Value, json};

use super::failure::FailureKind;
use super::stream::PartialReply;
use super::{Failure, Question, calls};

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
    let exchange = question.exchange().map(|(place, said)| message(question, place, said));
    body["messages"] = question.request.turns().map(turn).chain(exchange).collect();
    if question.sends_tools() {
        let tool = |tool: &Tool| json!({"name": tool.name, "description": tool.description, "input_schema": calls::parameters(tool)});
        body["tools"] = question.request.tools.iter().map(tool).collect();
    }
    if !question.quirks.refuses_cache_control {
        body["cache_control"] = json!({"type": "ephemeral"});
    }
    body
}

fn message(question: &Question, turn: usize, said: &ChatTurn) -> Value {
    match said {
        ChatTurn::User(text) => json!({"role": "user", "content": calls::filled(text)}),
        ChatTurn::Model { text, calls, .. } if calls.is_empty() => {
            json!({"role": "assistant", "content": calls::filled(text)})
        }
        ChatTurn::Model { text, calls, verbatim } => {
            let block = |(position, call): (usize, &ToolCall)| json!({"type": "tool_use", "id": calls::id(turn, position), "name": calls::name(&call.name), "input": calls::arguments(call)});
            let mut uses = calls.iter().enumerate().map(block);
            let mut blocks =
                question.own_parts(verbatim.as_ref()).unwrap_or(vec![json!({"type": "text", "text": text})]);
            for (own, ours) in blocks.iter_mut().filter(|block| block["type"] == "tool_use").zip(&mut uses) {
                *own = ours;
            }
            blocks.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
            json!({"role": "assistant", "content": Vec::from_iter(blocks.into_iter().chain(uses))})
        }
        ChatTurn::Results(results) => {
            let blocks = results.iter().enumerate().map(|(position, result)| {
                let id = calls::id(turn.saturating_sub(1), position);
                json!({"type": "tool_result", "tool_use_id": id, "content": calls::filled(&result.text), "is_error": result.is_error})
            });
            json!({"role": "user", "content": Vec::from_iter(blocks)})
        }
    }
}

/// Blocks come one after another, each as its start and then its pieces.
fn add_to_blocks(reply: &mut PartialReply, event: &Value) {
    if let Some(block) = event.get("content_block").filter(|block| block.is_object()) {
        if block["type"] == "tool_use" {
            let whole = block.get("input").filter(|input| input.as_object().is_some_and(|fields| !fields.is_empty()));
            reply.add_call(&block["name"], whole.unwrap_or(&Value::Null));
        }
        reply.parts.push(block.clone());
    }
    if let Some((piece, call)) = event["delta"]["partial_json"].as_str().zip(reply.calls.last_mut()) {
        call.arguments += piece;
    }
    for field in ["text", "thinking", "signature"] {
        let Some((piece, block)) = event["delta"][field].as_str().zip(reply.parts.last_mut()) else { continue };
        match &mut block[field] {
            Value::String(text) => *text += piece,
            unset => *unset = piece.into(),
        }
    }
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
    add_to_blocks(reply, event);
    let parts = [&event["content_block"], &event["delta"]];
    reply.text.extend(parts.iter().filter_map(|part| part["text"].as_str()));
    reply.reasoned |= event["content_block"]["type"].as_str().is_some_and(|kind| kind.ends_with("thinking"));
    match event["delta"]["stop_reason"].as_str() {
        Some("refusal") => reply.refuse(event["delta"]["stop_details"]["explanation"].as_str().unwrap_or("refusal")),
        Some(reason @ "model_context_window_exceeded") => return Err(Failure::new(FailureKind::Overflow, reason)),
        Some(reason) => reply.finish(matches!(reason, "end_turn" | "stop_sequence" | "tool_use")),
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
