//! Variables that other states dictate. They are worked out whenever a state is read, so a source's event and all that
//! follows from it are seen together or not at all.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::space::{Space, in_words};
use super::{Counterexample, Registry, Values, faulty};
use crate::expression::Expression;
use crate::{Code, Error, Result};

/// Of sources' values for one link, and of the linked variables' values between them.
const MOST_COMBINATIONS: usize = 1 << 16;
/// Of a state, a change of the sources and an event.
const MOST_TRIALS: usize = 1 << 27;

pub struct Link {
    pub name: String,
    pub from: Vec<String>,
    /// Each variable by its position, and its value.
    pub set: Vec<(usize, Expression)>,
}

/// Registries by the names of their states.
pub type Sources = BTreeMap<String, Registry>;

impl Link {
    /// The part of a state that it dictates. A label of the state's own stands for itself.
    fn dictate(&self, space: &Space, sources: Values) -> Result<u32, String> {
        let mut context = Values::from_iter(space.labels().map(|label| (label.clone(), label.as_str().into())));
        context.extend(sources);
        let context = Value::Object(context);
        let part = |(position, expression): &(usize, Expression)| {
            let (variable, value) = (&space.0[*position], expression.value(&context)?);
            Ok(variable.domain.digit(&value).map_err(|problem| format!("`{expression}`: {problem}"))? * variable.stride)
        };
        self.set.iter().map(part).sum()
    }

    /// Every part that it can dictate, over the valid states of its sources.
    fn possible_parts(&self, space: &Space, sources: &Sources) -> Result<BTreeSet<u32>, String> {
        let (names, mut combinations) =
            (Vec::from_iter(self.set.iter().flat_map(|(_, it)| it.names())), vec![Values::new()]);
        for source in &self.from {
            let registry = sources.get(source).ok_or_else(|| format!("its source {source} is not known"))?;
            let read = names.iter().filter_map(|name| name.strip_prefix(source)?.strip_prefix('.'));
            let views = registry.valid_views(&read.collect()).map_err(|problem| format!("in {source}, {problem}"))?;
            if combinations.len() * views.len() > MOST_COMBINATIONS {
                return Err(format!("it reads over {MOST_COMBINATIONS} combinations of values"));
            }
            let with = |others: &Values, view: &Values| {
                Values::from_iter(others.clone().into_iter().chain([(source.clone(), view.clone().into())]))
            };
            combinations = combinations.iter().flat_map(|others| views.iter().map(|view| with(others, view))).collect();
        }
        let part = |values: Values| {
            self.dictate(space, values.clone()).map_err(|problem| format!("{problem}, where {}", in_words(&values)))
        };
        combinations.into_iter().map(part).collect()
    }
}

impl Registry {
    /// The states that it reads.
    pub fn sources(&self) -> BTreeSet<&str> {
        self.links.iter().flat_map(|link| &link.from).map(String::as_str).collect()
    }

    /// `values`, with what its links make of the values of its sources.
    pub fn dictated(&self, values: &Values, source: impl Fn(&str) -> Option<Values>) -> Result<Values> {
        if self.links.is_empty() {
            return Ok(values.clone());
        }
        let dictate = |link: &Link| {
            link.dictate(&self.space, link.from.iter().map(|name| (name.clone(), source(name).into())).collect())
        };
        let part = self.links.iter().map(dictate).sum::<Result<u32, _>>().map_err(faulty)?;
        Ok(self.space.values(self.overwrite(self.space.state(values).map_err(faulty)?, part)))
    }

    /// The variables that no link sets.
    pub fn own_values(&self, values: &Values) -> Values {
        let is_linked = |name: &String| self.linked().any(|variable| variable.name == *name);
        values.clone().into_iter().filter(|(name, _)| !is_linked(name)).collect()
    }

    fn linked(&self) -> impl Iterator<Item = &super::space::Variable> {
        self.links.iter().flat_map(|link| &link.set).map(|(position, _)| &self.space.0[*position])
    }

    pub(super) fn linked_part(&self, state: u32) -> u32 {
        self.linked().map(|variable| variable.digit_in(state) * variable.stride).sum()
    }

    pub(super) fn overwrite(&self, state: u32, part: u32) -> u32 {
        state - self.linked_part(state) + part
    }

    /// Every combination of values that its links can give together. Without links that is the one empty part.
    pub(super) fn possible_parts(&self, sources: &Sources) -> Result<BTreeSet<u32>, String> {
        let mut parts = BTreeSet::from([0]);
        for link in &self.links {
            let own = link
                .possible_parts(&self.space, sources)
                .map_err(|problem| format!("link {}: {problem}", link.name))?;
            parts = parts.iter().flat_map(|others| own.iter().map(move |part| others + part)).collect();
        }
        if parts.len() > 1 && parts.len() * self.space.size() as usize * (self.events.len() + 1) > MOST_TRIALS {
            return Err(format!(
                "its links would need over {MOST_TRIALS} trials; give them fewer values, or it fewer states"
            ));
        }
        Ok(parts)
    }

    /// The different values that these variables have over its valid states.
    fn valid_views(&self, names: &BTreeSet<&str>) -> Result<Vec<Values>, String> {
        let find = |name: &&str| self.space.position(name).ok_or_else(|| format!("there is no variable `{name}`"));
        let (read, mut views) = (names.iter().map(find).collect::<Result<Vec<_>, _>>()?, BTreeSet::new());
        for state in 0..self.space.size() {
            if self.broken(state)?.is_none() {
                let variables = read.iter().map(|position| &self.space.0[*position]);
                views.insert(variables.map(|variable| variable.digit_in(state) * variable.stride).sum::<u32>());
            }
        }
        let view =
            |state| self.space.values(state).into_iter().filter(|(name, _)| names.contains(name.as_str())).collect();
        Ok(views.into_iter().take(MOST_COMBINATIONS + 1).map(view).collect())
    }

    /// A valid state that a change of the sources would make invalid. `normal` gives each state once it is repaired.
    pub(super) fn broken_by_links(
        &self,
        normal: &[u32],
        parts: &BTreeSet<u32>,
    ) -> Result<Option<Counterexample>, String> {
        for state in (0..self.space.size()).filter(|state| !self.links.is_empty() && normal[*state as usize] == *state)
        {
            for result in parts.iter().map(|part| self.overwrite(state, *part)).filter(|it| normal[*it as usize] != *it)
            {
                if let Some(broken) = self.broken(result)? {
                    let [state, result] = [state, result].map(|it| self.space.values(it));
                    return Ok(Some(Counterexample::LinkBreaks { state, invariant: broken.name.clone(), result }));
                }
            }
        }
        Ok(None)
    }

    /// An event whose result depends on whether the sources change before it or after. `tables` give each event's results.
    pub(super) fn raced_by_links(
        &self,
        tried: &[u32],
        tables: &[Vec<u32>],
        parts: &BTreeSet<u32>,
    ) -> Option<Counterexample> {
        for (event, table) in self.events.iter().zip(tables).filter(|_| parts.len() > 1) {
            for (&state, &part) in tried.iter().flat_map(|state| parts.iter().map(move |part| (state, part))) {
                let ends = [self.overwrite(table[state as usize], part), table[self.overwrite(state, part) as usize]];
                if ends[0] != ends[1] {
                    let events = [event.name.clone(), "a change of its sources".into()];
                    let (state, results) = (self.space.values(state), ends.map(|end| self.space.values(end)));
                    return Some(Counterexample::Order { state, events, results });
                }
            }
        }
        None
    }
}

/// Refuses registries that read each other, and names the circle.
pub fn require_no_cycle(registries: &Sources) -> Result<()> {
    let mut left = BTreeSet::from_iter(registries.keys().map(String::as_str));
    let first_source =
        |name: &str, left: &BTreeSet<&str>| registries[name].sources().into_iter().find(|it| left.contains(it));
    while let Some(free) = left.iter().copied().find(|name| first_source(name, &left).is_none()) {
        left.remove(free);
    }
    // Each one that is left reads another that is, so following those comes round.
    let (mut way, mut next) = (Vec::new(), left.first().copied());
    while let Some(name) = next {
        if let Some(start) = way.iter().position(|earlier| *earlier == name) {
            let message = format!("the links form a cycle: {} reads {name}", way[start..].join(" reads "));
            return Err(Error::new(Code::InvalidRegistry, message, "Links must lead one way. Merge these registries."));
        }
        way.push(name);
        next = first_source(name, &left);
    }
    Ok(())
}
