//! OpenAI's chat completions, with the fields that llama.cpp and vLLM add.

use bid_core::model::{ChatTurn, Tool, ToolCall};
use serde_json::{Value, json};

use super::quirks::Thinking;
use super::stream::{PartialReply, require_no_error};
use super::{Failure, Flavour, Question, calls, prompted};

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
    body["messages"] = messages(question, |arguments| arguments.to_string().into());
    if question.sends_tools() {
        body["tools"] = tools(question);
    }
    // Hosted models follow the instruction, and some of their servers refuse this.
    if question.sends_tools() && question.request.must_call && flavour != Flavour::Other {
        body["tool_choice"] = json!("required");
    }
    if let Some(schema) = question.reply_schema() {
        body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    }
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

pub fn tools(question: &Question) -> Value {
    let function = |tool: &Tool| json!({"name": tool.name, "description": tool.description, "parameters": calls::parameters(tool)});
    question.request.tools.iter().map(|tool| json!({"type": "function", "function": function(tool)})).collect()
}

/// Ollama's own API has the same messages, but for how a call's arguments are `written`.
pub fn messages(question: &Question, written: fn(Value) -> Value) -> Value {
    if question.prompts_tools() {
        return json!(prompted::messages(question.request));
    }
    let mut messages = Vec::from_iter(question.request.messages.iter().map(|message| json!(message)));
    for (turn, said) in question.exchange() {
        match said {
            ChatTurn::User(text) => messages.push(json!({"role": "user", "content": text})),
            ChatTurn::Model { text, calls, .. } if calls.is_empty() => {
                messages.push(json!({"role": "assistant", "content": calls::filled(text)}));
            }
            ChatTurn::Model { text, calls, .. } => {
                let call = |(position, call): (usize, &ToolCall)| {
                    let function = json!({"name": calls::name(&call.name), "arguments": written(calls::arguments(call))});
                    json!({"id": calls::id(turn, position), "type": "function", "function": function})
                };
                let calls = Vec::from_iter(calls.iter().enumerate().map(call));
                messages.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
            }
            ChatTurn::Results(results) => messages.extend(results.iter().enumerate().map(|(position, result)| {
                json!({"role": "tool", "tool_call_id": calls::id(turn.saturating_sub(1), position), "content": result.text})
            })),
        }
    }
    messages.into()
}

/// A call comes in pieces that share an index. Some servers give every call the same one, so a name also starts a new call.
fn add_piece(reply: &mut PartialReply, piece: &Value) {
    let (function, index) = (&piece["function"], &piece["index"]);
    let name = function["name"].as_str().unwrap_or_default();
    let open = reply.call_numbers.iter().rposition(|number| number == index).map(|position| &mut reply.calls[position]);
    let is_whole = |call: &ToolCall| serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
    match open {
        Some(call) if name.is_empty() || name == call.name && !is_whole(call) => {
            call.arguments += function["arguments"].as_str().unwrap_or_default();
        }
        _ => {
            reply.add_call(&function["name"], &function["arguments"]);
            reply.call_numbers.push(index.clone());
        }
    }
}

pub fn parse_chunk(reply: &mut PartialReply, chunk: &Value) -> Result<(), Failure> {
    require_no_error(chunk)?;
    let choice = &chunk["choices"][0];
    // A server that does not stream sends one whole message.
    let part = choice.get("delta").unwrap_or(&choice["message"]);
    reply.text += part["content"].as_str().unwrap_or_default();
    part["tool_calls"].as_array().into_iter().flatten().for_each(|piece| add_piece(reply, piece));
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
