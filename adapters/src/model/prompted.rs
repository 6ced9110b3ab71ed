//! Tools for a server that has no tool calls: the prompt lists them, and a schema holds the reply to one call.

use bid_core::model::{ChatTurn, Message, ModelRequest, Speaker, Tool, ToolCall, spoken};
use bid_core::{regex, schema};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::calls;

const HOW: &str =
    r#"To use a tool, reply with only this JSON: {"tool": NAME, "arguments": {...}}. Its result comes next."#;
const HOW_TO_END: &str = r#" When no more tools are needed, reply with only this: {"answer": TEXT}"#;

pub fn messages(request: &ModelRequest) -> Vec<Message> {
    let line = |tool: &Tool| format!("\n- {}: {} Arguments: {}", tool.name, tool.description, calls::parameters(tool));
    let (tools, ending) =
        (String::from_iter(request.tools.iter().map(line)), if request.must_call { "" } else { HOW_TO_END });
    let content = format!("{}\n\nTools:{tools}\n\n{HOW}{ending}", request.system());
    let mut messages = vec![Message { role: Speaker::System, content }];
    for (role, content) in request.exchange.iter().flat_map(said) {
        // Many chat templates insist that the two sides alternate.
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content += &format!("\n{content}"),
            None => messages.push(Message { role, content }),
        }
    }
    messages
}

fn said(turn: &ChatTurn) -> Vec<(Speaker, String)> {
    match turn {
        ChatTurn::User(text) => vec![(Speaker::User, text.clone())],
        ChatTurn::Model { text, calls, .. } if calls.is_empty() => {
            vec![(Speaker::Assistant, json!({"answer": text}).to_string())]
        }
        ChatTurn::Model { calls, .. } => {
            let written = |call: &ToolCall| json!({"tool": call.name, "arguments": calls::arguments(call)}).to_string();
            calls.iter().map(|call| (Speaker::Assistant, written(call))).collect()
        }
        ChatTurn::Results(results) => results
            .iter()
            .map(|result| (Speaker::User, format!("Result of {}:\n{}", result.name, result.text)))
            .collect(),
    }
}

/// Of a whole reply. The server makes a grammar of it.
pub fn schema(request: &ModelRequest) -> Value {
    let call = |(position, tool): (usize, &Tool)| {
        let arguments = schema::moved_to(&calls::parameters(tool), &format!("/anyOf/{position}/properties/arguments"));
        schema::object([("tool", json!({"const": tool.name})), ("arguments", arguments)])
    };
    let answer = (!request.must_call).then(|| schema::object([("answer", json!({"type": "string"}))]));
    json!({"anyOf": Vec::from_iter(request.tools.iter().enumerate().map(call).chain(answer))})
}

#[derive(Deserialize)]
struct Written<'a> {
    tool: Option<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    answer: Option<String>,
}

/// A reply's text and its call. A server may ignore the schema, so the JSON may be in a code block, or missing.
pub fn read(reply: &str) -> (String, Vec<ToolCall>) {
    let json = spoken(reply).trim().trim_start_matches("```").trim_start_matches("json").trim_start();
    match serde_json::Deserializer::from_str(json).into_iter::<Written>().next() {
        Some(Ok(Written { tool: Some(name), arguments, .. })) => {
            (String::new(), vec![ToolCall { name, arguments: arguments.map(RawValue::to_string).unwrap_or_default() }])
        }
        Some(Ok(Written { answer: Some(answer), .. })) => (answer, Vec::new()),
        // A call that cannot be read must not pass for an answer.
        _ if regex!(r#""tool"\s*:"#).is_match(json) => {
            (reply.into(), vec![ToolCall { name: calls::UNREADABLE.into(), arguments: String::new() }])
        }
        _ => (reply.into(), Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_a_call_or_an_answer_and_a_broken_call_is_never_an_answer() {
        let cases = [
            (r#"{"tool": "a", "arguments": {"n": 1.10}}"#, Some(("a", r#"{"n": 1.10}"#))),
            ("```json\n{\"tool\": \"a\"}\n```", Some(("a", ""))),
            ("I will call {\n \"tool\": \"a\"}", Some(("unreadable", ""))),
            (r#"{"tool": "a", "arguments": {"#, Some(("unreadable", ""))),
            (r#"{"answer": "42"}"#, None),
            ("42", None),
        ];
        for (reply, expected) in cases {
            let (text, calls) = read(reply);
            assert_eq!(calls.first().map(|call| (&call.name[..], &call.arguments[..])), expected, "{reply}");
            assert!(expected.is_some() || text == "42");
        }
    }
}
