//! Checking shared states again from their entries, and holding a task's use of them to that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evidence::History;
use super::{require, unproven};
use crate::flow::{ConditionReading, EffectEvent, StepAction};
use crate::journal::Entry;
use crate::shared::{Registry, Sources, StateEvent, Values, require_no_cycle};
use crate::task::Event;
use crate::{Digest, Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct ProvenState {
    pub name: String,
    /// Of its registry's text.
    pub registry: Digest,
    pub events: usize,
    pub values: Values,
}

#[derive(Default)]
pub(super) struct ProvenStates {
    pub registries: Sources,
    entries: BTreeMap<String, Vec<Entry<StateEvent>>>,
}

impl ProvenStates {
    /// Checks each registry, and works every entry's values out again.
    pub fn replay(entries: BTreeMap<String, Vec<Entry<StateEvent>>>) -> Result<Self> {
        let mut registries = Sources::new();
        for (name, entries) in &entries {
            let Some(StateEvent::Created { registry, .. }) = entries.first().map(|entry| &entry.event) else {
                return Err(unproven(format!("the state {name} does not begin with its registry")));
            };
            registries.insert(name.clone(), Registry::parse(registry, name).map_err(unproven)?);
        }
        require_no_cycle(&registries).map_err(unproven)?;
        for (name, registry) in &registries {
            let findings = registry.check_with(&registries).map_err(unproven)?;
            require(findings.ok, format!("the registry of {name} does not converge: {findings}"))?;
            let mut own = registry.own_values(&registry.start()?);
            for Entry { number, event, .. } in &entries[name] {
                let follows = match event {
                    StateEvent::Created { .. } => *number == 1,
                    StateEvent::Emitted { event, applied, values, .. } => {
                        // The linked variables are as the entry has them, since no event changes those.
                        let before = Values::from_iter(values.clone().into_iter().chain(own));
                        let (holds, after) = registry.apply(event, &before).map_err(unproven)?;
                        own = registry.own_values(&after);
                        holds == *applied
                    }
                };
                let follows = follows && own == registry.own_values(event.values());
                require(follows, format!("entry {number} of the state {name} does not follow from its registry"))?;
            }
        }
        Ok(Self { registries, entries })
    }

    /// Of `name`, with each state at the revision that `at` gives for it.
    fn values(&self, name: &str, at: &impl Fn(&str) -> Option<usize>) -> Option<Values> {
        let (registry, entry) = (self.registries.get(name)?, self.entries.get(name)?.get(at(name)?.checked_sub(1)?)?);
        registry.dictated(entry.event.values(), |source| self.values(source, at)).ok()
    }

    pub fn summaries(&self) -> Vec<ProvenState> {
        let summary = |(name, registry): (&String, &Registry)| ProvenState {
            name: name.clone(),
            registry: registry.source,
            events: self.entries[name].len() - 1,
            values: self.values(name, &|name| Some(self.entries.get(name)?.len())).unwrap_or_default(),
        };
        self.registries.iter().map(summary).collect()
    }

    /// Requires that what the task read of these states, and what it emitted, is what they hold.
    pub fn require_agreement(&self, History { task, entries }: &History) -> Result<()> {
        let Some(flow) = task.spec.effects.as_deref() else { return Ok(()) };
        for Entry { number, event, .. } in entries {
            let Event::Effect(EffectEvent::Observed { step_run, reading }) = event else { continue };
            let condition = task.effects().step_runs[*step_run].condition(flow);
            let Some((condition, registry)) = condition.and_then(|it| Some((it, self.registries.get(&it.state)?)))
            else {
                continue;
            };
            let ConditionReading { revision, sources, .. } = reading;
            let at = |name: &str| Some(*if name == condition.state { revision } else { sources.get(name)? } as usize);
            let read = self.values(&condition.state, &at).map(|values| condition.read(registry, *revision, &values));
            let agrees = read.is_some_and(|read| read.seen == reading.seen);
            require(agrees, format!("entry {number} reads values that the state {} did not have", condition.state))?;
        }
        for step_run in task.effects().step_runs.iter().filter(|step_run| step_run.succeeded()) {
            let StepAction::Emit(emission) = &step_run.work else { continue };
            let is_its = |entry: &Entry<StateEvent>| matches!(&entry.event, StateEvent::Emitted { event, key, .. } if *event == emission.event && key.as_ref() == Some(&step_run.key));
            let is_there = self.entries.get(&emission.state).is_none_or(|entries| entries.iter().any(is_its));
            require(is_there, format!("the state {} lacks the event of the step {}", emission.state, step_run.label))?;
        }
        Ok(())
    }
}
