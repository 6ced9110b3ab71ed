//! Shared states: creating them, emitting their events, and reading them for flows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bid_core::api::{EmitRequest, Emitted, NewState, SharedView};
use bid_core::flow::{ConditionReading, FlowDefinition, StepAction};
use bid_core::journal::{Entry, Journal};
use bid_core::shared::{Registry, StateEvent, Values, is_name};
use bid_core::{Code, Error, Result, TaskId, limits};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{blocking, crash, lock};

const RECENT: u32 = 20;

pub struct States {
    journal: Arc<Journal>,
    /// Held from reading a state until its next entry is on disk.
    writing: Mutex<()>,
    pub changed: watch::Sender<()>,
}

struct Current {
    source: String,
    registry: Registry,
    revision: u32,
    /// With what its links dictate.
    values: Values,
    /// The revision of each state that it is linked to, however indirectly.
    sources: BTreeMap<String, u32>,
}

impl States {
    pub fn new(journal: Arc<Journal>) -> Self {
        Self { journal, writing: Mutex::default(), changed: Default::default() }
    }

    /// Creates a state. Repeating that with the same registry changes nothing.
    pub fn create(&self, NewState { name, registry: source }: NewState) -> Result<SharedView> {
        if !is_name(&name) {
            let hint = "Use up to 64 letters, digits, dashes and underscores.";
            return Err(Error::new(Code::InvalidRequest, format!("{name:?} cannot name a state"), hint));
        }
        unless_overtaken(|| {
            let registry = Registry::parse(&source, "the registry")?;
            let source_of = |name: &str| Ok((name.to_owned(), self.current(name)?.registry));
            let findings =
                registry.check_with(&registry.sources().into_iter().map(source_of).collect::<Result<_>>()?)?;
            if !findings.ok {
                return Err(Error::new(
                    Code::InvalidRegistry,
                    findings.to_string(),
                    "docs/state.md shows ways to make events commute.",
                ));
            }
            let _writing = lock(&self.writing);
            if self.journal.state_revision(&name)? == 0 {
                let values =
                    registry.dictated(&registry.start()?, |name| self.current(name).ok().map(|it| it.values))?;
                let created = StateEvent::Created { values, registry: source.clone() };
                if !self.append_to_state(&name, 1, created)? {
                    return Ok(None);
                }
            } else if !self.current(&name)?.source.lines().eq(source.lines()) {
                let hint = "A registry cannot be changed. Create it under a new name.";
                return Err(Error::new(
                    Code::Conflict,
                    format!("the state {name} exists, with another registry"),
                    hint,
                ));
            }
            self.show(&name).map(Some)
        })
    }

    pub fn emit(&self, name: &str, EmitRequest { event, key }: EmitRequest, by: Option<TaskId>) -> Result<Emitted> {
        limits::require_at_most("the key", key.as_ref().map_or(0, String::len), limits::KEY_BYTES)?;
        if key.as_deref() == Some("") {
            return Err(Error::new(
                Code::InvalidRequest,
                "the key is empty",
                "Give the key some text, or leave it out.",
            ));
        }
        unless_overtaken(|| {
            let _writing = lock(&self.writing);
            let current = self.current(name)?;
            if let Some(number) = key.as_ref().map(|key| self.journal.emission(name, key)).transpose()?.flatten() {
                return match self.state_entry(name, number)? {
                    StateEvent::Emitted { event: earlier, applied, values, .. } if earlier == event => {
                        Ok(Some(Emitted { repeated: true, applied, values }))
                    }
                    _ => Err(Error::new(
                        Code::KeyConflict,
                        format!("that key belongs to another event of {name}"),
                        "Use a new key.",
                    )),
                };
            }
            let (applied, values) = current.registry.apply(&event, &current.values)?;
            let emitted =
                StateEvent::Emitted { event: event.clone(), key: key.clone(), by, applied, values: values.clone() };
            let is_added = self.append_to_state(name, current.revision + 1, emitted)?;
            Ok(is_added.then_some(Emitted { repeated: false, applied, values }))
        })
    }

    pub fn show(&self, name: &str) -> Result<SharedView> {
        let Current { registry, revision, values, .. } = self.current(name)?;
        let after = revision.saturating_sub(RECENT).max(1);
        let recent = self.journal.state_entries(name, after, revision - after)?;
        Ok(SharedView { name: name.into(), values, events: registry.event_names(), revision, recent })
    }

    /// Refuses a flow that names a state, an event or a variable that is not there.
    pub fn require_known(&self, definition: &FlowDefinition) -> Result<()> {
        for step in &definition.steps {
            for work in [&step.work].into_iter().chain(&step.undo) {
                if let StepAction::Emit(emission) = work {
                    let current = self.current(&emission.state)?;
                    current.registry.apply(&emission.event, &current.values)?;
                }
            }
            if let Some(condition) = &step.condition {
                let current = self.current(&condition.state)?;
                condition.validate(&current.registry, &current.values).map_err(|problem| {
                    let hint = format!("`bidctl state show {}` lists its variables.", condition.state);
                    Error::new(Code::InvalidFlow, format!("`{}`: {problem}", step.name), hint)
                })?;
            }
        }
        Ok(())
    }

    /// Reads each step's condition, by the step's position.
    pub fn readings(&self, definition: &FlowDefinition) -> Result<BTreeMap<usize, ConditionReading>> {
        let conditions = definition
            .steps
            .iter()
            .enumerate()
            .filter_map(|(position, step)| Some((position, step.condition.as_ref()?)));
        conditions
            .map(|(position, condition)| {
                let Current { registry, revision, values, sources, .. } = self.current(&condition.state)?;
                Ok((position, ConditionReading { sources, ..condition.read(&registry, revision, &values) }))
            })
            .collect()
    }

    /// As it was at one moment, however many states it is linked to.
    fn current(&self, name: &str) -> Result<Current> {
        loop {
            let mut sources = BTreeMap::new();
            let mut current = self.read(name, &mut sources)?;
            current.sources = sources.into_iter().map(|(name, source)| (name, source.revision)).collect();
            let mut has_moved = false;
            for (source, revision) in &current.sources {
                has_moved |= self.journal.state_revision(source)? != *revision;
            }
            if !has_moved {
                return Ok(current);
            }
        }
    }

    /// Reads its sources first, each once, into `known`. A source is older than what reads it, so this ends.
    fn read(&self, name: &str, known: &mut BTreeMap<String, Current>) -> Result<Current> {
        let StateEvent::Created { registry: source, .. } = self.state_entry(name, 1)? else {
            return Err(Error::internal(format!("the journal has no registry for {name}")));
        };
        let registry = Registry::parse(&source, name)?;
        for other in registry.sources() {
            if !known.contains_key(other) {
                let read = self.read(other, known)?;
                known.insert(other.into(), read);
            }
        }
        let revision = self.journal.state_revision(name)?;
        let values = registry
            .dictated(self.state_entry(name, revision)?.values(), |name| Some(known.get(name)?.values.clone()))?;
        Ok(Current { registry, source, revision, values, sources: BTreeMap::new() })
    }

    fn state_entry(&self, name: &str, number: u32) -> Result<StateEvent> {
        let hint = "`bidctl state show` lists them, and `bidctl state create` makes one.";
        let entry = self.journal.state_entries(name, number - 1, 1)?.pop();
        entry
            .map(|entry| entry.event)
            .ok_or_else(|| Error::new(Code::UnknownState, format!("there is no state {name:?}"), hint))
    }

    /// Returns false if another Runner has added an entry of that number.
    fn append_to_state(&self, name: &str, number: u32, event: StateEvent) -> Result<bool> {
        let key = if let StateEvent::Emitted { key, .. } = &event { key.clone() } else { None };
        crash::point();
        match self.journal.append_to_state(name, &Entry { number, at: Timestamp::now(), event }, key.as_deref()) {
            Err(error) if error.code == Code::Conflict => return Ok(false),
            appended => appended?,
        }
        crash::point();
        self.changed.send_replace(());
        Ok(true)
    }
}

/// Repeats `change` for as long as it gives `None`, which says that another Runner came first.
fn unless_overtaken<T>(change: impl Fn() -> Result<Option<T>>) -> Result<T> {
    blocking(|| {
        loop {
            if let Some(done) = change()? {
                return Ok(done);
            }
        }
    })
}
