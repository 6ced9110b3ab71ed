//! How a step uses shared state: by emitting an event, or by waiting on a condition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Span;
use crate::expression::Expression;
use crate::shared::{Registry, Values, is_name};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Emission {
    pub state: String,
    pub event: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub state: String,
    pub holds: Expression,
    /// How long the step waits for it before it fails.
    pub within: Option<Span>,
}

/// What a condition read, in which of the state's entries, and what it made of that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ConditionReading {
    pub revision: u32,
    /// The revisions of the states that it is linked to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, u32>,
    pub seen: Values,
    pub holds: bool,
}

impl Emission {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let names = text.split_once('.').filter(|(state, event)| is_name(state) && is_name(event));
        names
            .map(|(state, event)| Self { state: state.into(), event: event.into() })
            .ok_or(r#"`emit` takes "STATE.EVENT""#.into())
    }
}

impl std::fmt::Display for Emission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.state, self.event)
    }
}

impl Condition {
    pub fn validate(&self, registry: &Registry, values: &Values) -> Result<(), String> {
        self.holds.holds(&registry.seen_by(&self.holds, values)?.into()).map(drop)
    }

    pub fn read(&self, registry: &Registry, revision: u32, values: &Values) -> ConditionReading {
        let seen = registry.seen_by(&self.holds, values).unwrap_or_default();
        ConditionReading { revision, sources: BTreeMap::new(), holds: self.is_met(&seen), seen }
    }

    /// One that cannot be evaluated lets nothing through.
    pub(super) fn is_met(&self, seen: &Values) -> bool {
        self.holds.holds(&seen.clone().into()) == Ok(true)
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` in {}", self.holds, self.state)
    }
}
