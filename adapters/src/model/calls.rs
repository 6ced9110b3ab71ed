//! What the wire formats of tool calls share.

use bid_core::model::{ChatTurn, Tool, ToolCall, Verbatim};
use bid_core::regex;
use serde_json::{Value, json};

use super::Question;

/// The name of a call that could not be read.
pub const UNREADABLE: &str = "unreadable";

/// A call's id on the wire. It is ours, since a provider's may repeat or mean nothing to the next. Mistral wants nine
/// letters and digits.
pub fn id(turn: usize, position: usize) -> String {
    format!("c{:05}{:03}", turn % 100_000, position % 1000)
}

/// Servers refuse a history with arguments that are no object. The call's result says what was wrong with them.
pub fn arguments(call: &ToolCall) -> Value {
    call.read().unwrap_or_default().into()
}

pub fn parameters(tool: &Tool) -> Value {
    let mut schema = tool.schema.clone();
    if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("$schema");
        fields.entry("properties").or_insert(json!({}));
    }
    give_lists_items(&mut schema);
    schema
}

/// OpenAI refuses a list that does not say what it holds.
fn give_lists_items(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(give_lists_items),
        Value::Object(fields) => {
            if fields.get("type").is_some_and(|kind| kind == "array") {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(give_lists_items);
        }
        _ => {}
    }
}

/// Servers refuse a history with a name that no tool could have, and a model may have made one up.
pub fn name(called: &str) -> &str {
    if regex!(r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$").is_match(called) { called } else { UNREADABLE }
}

/// Servers refuse a turn with nothing in it.
pub fn filled(text: &str) -> &str {
    if text.trim().is_empty() { "(nothing)" } else { text }
}

impl Question<'_> {
    /// The turns that follow the request's messages, each with its place.
    pub fn exchange(&self) -> impl Iterator<Item = (usize, &ChatTurn)> {
        self.request.exchange.iter().enumerate()
    }

    /// A reply's own parts, if this is the model that gave them. Any other would refuse their signatures.
    pub fn own_parts(&self, verbatim: Option<&Verbatim>) -> Option<Vec<Value>> {
        let own = verbatim.filter(|verbatim| verbatim.api == self.model.api && verbatim.model == self.model.name)?;
        serde_json::from_str(&own.parts).ok()
    }
}
