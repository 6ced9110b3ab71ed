//! Ollama's own chat API. Its OpenAI-compatible one cannot set the context, and silently drops what does not fit.

use serde_json::{Value, json};

use super::stream::{PartialReply, require_no_error};
use super::{Failure, Question, openai, pattern};

/// Ollama's default is 4,096 on most machines, and memory grows with the context.
const USUAL_CONTEXT: u64 = 16_384;
/// The first that can be told not to truncate.
const FIRST_STRICT_VERSION: [u32; 3] = [0, 12, 6];

/// The context to ask for, given what the user `wants` and what `/api/show` has said of the model.
pub fn context(wants: Option<u64>, shown: &Value) -> u64 {
    let mut facts = shown["model_info"].as_object().into_iter().flatten();
    let trained = facts.find(|(name, _)| name.ends_with(".context_length")).and_then(|(_, tokens)| tokens.as_u64());
    let own = shown["parameters"]
        .as_str()
        .and_then(|lines| lines.lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse::<u64>().ok()));
    wants.unwrap_or(own.unwrap_or(0).max(USUAL_CONTEXT)).min(trained.unwrap_or(u64::MAX))
}

pub fn refuses_to_truncate(version: &str) -> bool {
    Vec::from_iter(version.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()))[..] >= FIRST_STRICT_VERSION[..]
}

pub fn body(question: &Question, context: Option<u64>) -> Value {
    let mut options = question.sampling(["temperature", "top_p", "seed"], true);
    options.extend([("num_ctx".into(), json!(context)), ("num_predict".into(), json!(question.max_tokens()))]);
    let mut body = json!({
        "model": question.model.name,
        "messages": openai::messages(question, |arguments| arguments),
        "stream": true,
        "think": false,
        "truncate": false,
        "shift": false,
        "options": options,
    });
    if question.sends_tools() {
        body["tools"] = openai::tools(question);
    }
    if let Some(schema) = question.reply_schema() {
        body["format"] = schema;
    }
    if let Some(pattern) = question.grammar().and_then(pattern::of) {
        body["format"] = json!({"type": "string", "pattern": pattern});
    }
    body
}

/// A reply that `format` has made a string of. Its sampler leaves what is between the quotes unescaped.
pub fn unquoted(text: &str) -> String {
    let text = text.trim();
    serde_json::from_str(text).unwrap_or_else(|_| {
        let inner = text.strip_prefix('"').unwrap_or(text);
        inner.strip_suffix('"').unwrap_or(inner).to_owned()
    })
}

pub fn parse_line(reply: &mut PartialReply, line: &Value) -> Result<(), Failure> {
    require_no_error(line)?;
    reply.text += line["message"]["content"].as_str().unwrap_or_default();
    for call in line["message"]["tool_calls"].as_array().into_iter().flatten() {
        reply.add_call(&call["function"]["name"], &call["function"]["arguments"]);
    }
    reply.reasoned |= line["message"]["thinking"].is_string();
    if line["done"] == true {
        reply.finish(line["done_reason"] != "length");
        reply.count(line["prompt_eval_count"].as_u64().unwrap_or(0), 0, line["eval_count"].as_u64().unwrap_or(0));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_is_the_users_or_a_useful_one_and_never_more_than_the_models() {
        let shown = |trained: u64, parameters: &str| json!({"model_info": {"llama.context_length": trained}, "parameters": parameters});
        let cases = [
            (None, shown(131_072, "top_k 40"), 16_384),
            (None, shown(131_072, "num_ctx      65536\ntop_k 40"), 65_536),
            (None, shown(8192, ""), 8192),
            (Some(2048), shown(8192, "num_ctx 4096"), 2048),
            (None, Value::Null, 16_384),
        ];
        for (wants, shown, expected) in cases {
            assert_eq!(context(wants, &shown), expected, "{shown}");
        }
        assert_eq!(["0.9.6", "0.12.6", "0.24.0-rc1", "1.0.0"].map(refuses_to_truncate), [false, true, true, true]);
    }
}
