//! Proving, by trying every state, that the order of a registry's events cannot matter.

use serde::Serialize;

use super::space::in_words;
use super::{Registry, Values, faulty};
use crate::Result;

#[derive(Debug, Serialize)]
pub struct Findings {
    pub ok: bool,
    pub states: u32,
    pub events: usize,
    pub counterexample: Option<Counterexample>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Counterexample {
    /// Repairing comes back to this state.
    EndlessRepair { state: Values, invariant: String },
    /// The first result is that of the events in this order.
    Order { state: Values, events: [String; 2], results: [Values; 2] },
}

const UNSEEN: u32 = u32::MAX;
const ON_THE_WAY: u32 = u32::MAX - 1;

impl Registry {
    pub fn check(&self) -> Result<Findings> {
        let counterexample = self.counterexample().map_err(faulty)?;
        Ok(Findings {
            ok: counterexample.is_none(),
            states: self.space.size(),
            events: self.events.len(),
            counterexample,
        })
    }

    fn counterexample(&self) -> Result<Option<Counterexample>, String> {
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
        let is_tried = |state: &u32| normal[*state as usize] == *state || *state == self.start;
        let tried = Vec::from_iter((0..self.space.size()).filter(is_tried));
        let mut tables = vec![normal.clone(); self.events.len()];
        for (event, table) in self.events.iter().zip(&mut tables) {
            for &state in &tried {
                if event.holds(state)? {
                    table[state as usize] = normal[event.change(state)? as usize];
                }
            }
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
            None => write!(f, "It converges: its {} events commute, over {} states.", self.events, self.states),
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
