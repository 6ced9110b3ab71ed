//! Proving, by trying every state, that the order of a registry's events cannot matter.

use serde::Serialize;

use super::space::in_words;
use super::{Registry, Sources, Values, faulty};
use crate::{Code, Digest, Error, Result};

#[derive(Debug, Serialize)]
pub struct Findings {
    pub ok: bool,
    pub digest: Digest,
    pub states: u32,
    pub events: usize,
    pub counterexample: Option<Counterexample>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Counterexample {
    /// Repairing comes back to this state.
    EndlessRepair { state: Values, invariant: String },
    /// A change of its sources leads from a valid state to this result, in which the invariant is broken.
    LinkBreaks { state: Values, invariant: String, result: Values },
    /// The first result is that of the events in this order.
    Order { state: Values, events: [String; 2], results: [Values; 2] },
}

const UNSEEN: u32 = u32::MAX;
const ON_THE_WAY: u32 = u32::MAX - 1;

impl Registry {
    pub fn check(&self) -> Result<Findings> {
        self.check_with(&Sources::new())
    }

    /// With the registries of the states that it is linked to.
    pub fn check_with(&self, sources: &Sources) -> Result<Findings> {
        if let Some(name) = self.sources().into_iter().find(|name| !sources.contains_key(*name)) {
            let hint = format!("Give `state check` its file too, named {name}.toml.");
            return Err(Error::new(
                Code::InvalidRegistry,
                format!("it is linked to {name}, whose registry is missing"),
                hint,
            ));
        }
        let counterexample = self.counterexample(sources).map_err(faulty)?;
        Ok(Findings {
            ok: counterexample.is_none(),
            digest: self.source,
            states: self.space.size(),
            events: self.events.len(),
            counterexample,
        })
    }

    fn counterexample(&self, sources: &Sources) -> Result<Option<Counterexample>, String> {
        let (mut normal, mut way) = (vec![UNSEEN; self.space.size() as usize], Vec::new());
        for mut state in 0..self.space.size() {
            while normal[state as usize] == UNSEEN {
                let Some(broken) = self.broken(state)? else {
                    normal[state as usize] = state;
                    break;
                };
                normal[state as usize] = ON_THE_WAY;
                way.push(state);
                let repaired = broken.change(state)?;
                if normal[repaired as usize] == ON_THE_WAY {
                    return Ok(Some(Counterexample::EndlessRepair {
                        state: self.space.values(state),
                        invariant: broken.name.clone(),
                    }));
                }
                state = repaired;
            }
            let end = normal[state as usize];
            way.drain(..).for_each(|passed| normal[passed as usize] = end);
        }
        let parts = self.possible_parts(sources)?;
        if let Some(broken) = self.broken_by_links(&normal, &parts)? {
            return Ok(Some(broken));
        }
        let is_start = |state: u32| state == self.start && self.links.is_empty();
        let is_tried = |state: &u32| {
            (normal[*state as usize] == *state || is_start(*state)) && parts.contains(&self.linked_part(*state))
        };
        let tried = Vec::from_iter((0..self.space.size()).filter(is_tried));
        let mut tables = vec![normal.clone(); self.events.len()];
        for (event, table) in self.events.iter().zip(&mut tables) {
            for &state in &tried {
                if event.holds(state)? {
                    table[state as usize] =
                        self.overwrite(normal[event.change(state)? as usize], self.linked_part(state));
                }
            }
        }
        if let Some(raced) = self.raced_by_links(&tried, &tables, &parts) {
            return Ok(Some(raced));
        }
        for (a, b) in (0..tables.len()).flat_map(|a| (a + 1..tables.len()).map(move |b| (a, b))) {
            let (first, second) = (&tables[a][..], &tables[b][..]);
            for &state in &tried {
                let (one, other) = (second[first[state as usize] as usize], first[second[state as usize] as usize]);
                if one != other {
                    let (events, results) = (
                        [a, b].map(|event| self.events[event].name.clone()),
                        [one, other].map(|end| self.space.values(end)),
                    );
                    return Ok(Some(Counterexample::Order { state: self.space.values(state), events, results }));
                }
            }
        }
        Ok(None)
    }
}

impl std::fmt::Display for Findings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.counterexample {
            None => {
                write!(f, "It converges: its events commute, over {} states.\nDigest: {}", self.states, self.digest)
            }
            Some(Counterexample::LinkBreaks { state, invariant, result }) => {
                write!(
                    f,
                    "A change of its sources breaks {invariant}.\n  from: {}\n  to: {}",
                    in_words(state),
                    in_words(result)
                )
            }
            Some(Counterexample::EndlessRepair { state, invariant }) => {
                write!(f, "Repairing never ends: it keeps coming back to {invariant}.\n  from: {}", in_words(state))
            }
            Some(Counterexample::Order { state, events: [a, b], results }) => {
                let [state, one, other] = [state, &results[0], &results[1]].map(in_words);
                write!(
                    f,
                    "{a} and {b} do not commute.\n  from: {state}\n  {a}, then {b}: {one}\n  {b}, then {a}: {other}"
                )
            }
        }
    }
}
