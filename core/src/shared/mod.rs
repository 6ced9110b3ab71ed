//! State that tasks share. A registry is accepted only if its events give the same result in any order.

mod check;
mod file;
mod link;
mod rule;
mod space;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use check::{Counterexample, Findings};
use link::Link;
pub use link::{Sources, require_no_cycle};
use rule::{CachedExpression, Rule};
use space::Space;
pub use space::{Values, in_words};

use crate::expression::Expression;
use crate::journal::Fact;
use crate::{Code, Digest, Error, Result, TaskId, regex};

pub struct Registry {
    /// Of its text, by which a policy can name it.
    pub source: Digest,
    links: Vec<Link>,
    space: Arc<Space>,
    start: u32,
    events: Vec<Rule>,
    invariants: Vec<Rule>,
}

/// What the journal holds of a shared state. Each entry has the values that it led to, so reading needs no replay.
#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", prefix = "state_")]
pub enum StateEvent {
    Created {
        registry: String,
        values: Values,
    },
    /// It is not `applied` if its guard was false.
    Emitted {
        event: String,
        key: Option<String>,
        by: Option<TaskId>,
        applied: bool,
        values: Values,
    },
}

impl Fact for StateEvent {
    fn kind(&self) -> &'static str {
        self.into()
    }
}

impl StateEvent {
    pub fn values(&self) -> &Values {
        let (Self::Created { values, .. } | Self::Emitted { values, .. }) = self;
        values
    }
}

pub fn is_name(name: &str) -> bool {
    regex!(r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$").is_match(name)
}

fn faulty(problem: String) -> Error {
    Error::new(Code::InvalidRegistry, problem, "Every expression must have a value of the right kind in every state.")
}

/// All but [`Registry::check`] are for one that has passed it.
impl Registry {
    pub fn start(&self) -> Result<Values> {
        Ok(self.space.values(self.normalised(self.start).map_err(faulty)?))
    }

    pub fn event_names(&self) -> Vec<String> {
        self.events.iter().map(|event| event.name.clone()).collect()
    }

    /// Whether its guard held, and the values afterwards.
    pub fn apply(&self, name: &str, values: &Values) -> Result<(bool, Values)> {
        let event = self.events.iter().find(|event| event.name == name).ok_or_else(|| {
            Error::new(
                Code::InvalidRequest,
                format!("there is no event {name:?}"),
                format!("Its events are {}.", self.event_names().join(", ")),
            )
        })?;
        let apply = |state| {
            let applies = event.holds(state)?;
            let changed = self.normalised(if applies { event.change(state)? } else { state })?;
            Ok((applies, self.space.values(self.overwrite(changed, self.linked_part(state)))))
        };
        self.space.state(values).and_then(apply).map_err(faulty)
    }

    /// All that `expression` needs to be evaluated without the registry.
    pub(crate) fn seen_by(&self, expression: &Expression, values: &Values) -> Result<Values, String> {
        CachedExpression::new(&self.space, expression.clone(), None)?;
        Ok(expression
            .names()
            .into_iter()
            .map(|name| (name.clone(), values.get(&name).cloned().unwrap_or(name.into())))
            .collect())
    }

    fn broken(&self, state: u32) -> Result<Option<&Rule>, String> {
        for invariant in &self.invariants {
            if !invariant.holds(state)? {
                return Ok(Some(invariant));
            }
        }
        Ok(None)
    }

    fn normalised(&self, mut state: u32) -> Result<u32, String> {
        while let Some(broken) = self.broken(state)? {
            state = broken.change(state)?;
        }
        Ok(state)
    }
}
