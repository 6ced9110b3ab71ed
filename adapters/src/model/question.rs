//! One try at a request: what is asked, of which model, and in the way that its endpoint takes.

use bid_core::config::{Model, Sampling};
use bid_core::model::ModelRequest;
use serde_json::{Map, Value, json};

use super::Quirks;

pub struct Question<'a> {
    pub model: &'a Model,
    pub request: &'a ModelRequest,
    pub quirks: Quirks,
    pub is_constrained: bool,
}

impl Question<'_> {
    pub fn grammar(&self) -> Option<&str> {
        self.is_constrained.then_some(&self.request.grammar)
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
