//! One try at a request: what is asked, of which model, and in the way that its endpoint takes.

use bid_core::config::{Api, Model, Sampling};
use bid_core::model::ModelRequest;
use serde_json::{Map, Value, json};

use super::Quirks;

pub struct Question<'a> {
    pub model: &'a Model,
    pub request: &'a ModelRequest,
    pub quirks: Quirks,
    pub is_constrained: bool,
    /// Whether the server says that the model has no tool calls.
    pub lacks_tools: bool,
}

impl Question<'_> {
    pub fn grammar(&self) -> Option<&str> {
        (self.is_constrained && self.request.tools.is_empty()).then_some(&self.request.grammar)
    }

    /// Whether its tools go in the prompt, for a server that has no tool calls.
    pub fn prompts_tools(&self) -> bool {
        let has_calls = self.model.tool_calls.unwrap_or(!self.lacks_tools && !self.quirks.refuses_tools);
        !self.request.tools.is_empty() && self.model.api == Api::OpenAi && !has_calls
    }

    pub fn sends_tools(&self) -> bool {
        !self.request.tools.is_empty() && !self.prompts_tools()
    }

    /// What the reply is held to, when the tools are in the prompt.
    pub fn reply_schema(&self) -> Option<Value> {
        (self.is_constrained && self.prompts_tools()).then(|| super::prompted::schema(self.request))
    }

    /// Without a grammar the model may think first, and that needs all the room there is.
    pub fn max_tokens(&self) -> u32 {
        let limit = self.quirks.max_tokens(self.model);
        self.grammar().and(self.request.max_tokens).map_or(limit, |needed| needed.min(limit))
    }

    /// The user's temperature, top-p and seed under these `names`. `takes_ours` adds the loop's own temperature.
    pub fn sampling(&self, names: [&str; 3], takes_ours: bool) -> Map<String, Value> {
        let Sampling { temperature, top_p, seed } = self.model.sampling;
        let ours = takes_ours.then(|| (f64::from(self.request.temperature) * 100.0).round() / 100.0);
        let values = [json!(temperature.or(ours)), json!(top_p), json!(seed)];
        let is_sent =
            |(name, value): &(&str, Value)| !self.quirks.refuses_sampling && !name.is_empty() && !value.is_null();
        names.into_iter().zip(values).filter(is_sent).map(|(name, value)| (name.into(), value)).collect()
    }
}
