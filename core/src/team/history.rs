//! The states that an `init` project has passed through: `s0`, `s1`, …

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Item, LoopEvent, Verdict};
use crate::ledger::Ledger;
use crate::snapshot::{Change, FileChange, net, reversed, summarize};
use crate::{Code, Error, Result};

/// One line of `vc log`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct StateView {
    pub state: String,
    #[cfg_attr(feature = "openapi", schemars(with = "String"))]
    pub at: Timestamp,
    pub transition: String,
    /// Since the state before it.
    pub files: Vec<FileChange>,
}

#[derive(Debug, Clone)]
struct ProjectState {
    at: Timestamp,
    transition: String,
    /// The ledger's position. A rollback appends to the ledger, so every earlier position stays good.
    mark: usize,
    items: Vec<Item>,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    states: Vec<ProjectState>,
    /// A transition whose files are not in place yet.
    underway: Option<String>,
}

impl History {
    pub const fn new() -> Self {
        Self { states: Vec::new(), underway: None }
    }

    /// Notes a transition, if `event` is one. `item` is the first open item.
    pub(super) fn note(&mut self, event: &LoopEvent, item: i64) {
        self.underway = Some(match event {
            LoopEvent::Planned { .. } => "planned".into(),
            LoopEvent::Proposed { .. } => format!("T{item} proposed"),
            LoopEvent::Reviewed { verdict: Verdict::Accept { .. }, .. } => format!("T{item} accepted"),
            LoopEvent::Reviewed { .. } => format!("T{item} rejected"),
            LoopEvent::Replanned { .. } => format!("T{item} replanned"),
            LoopEvent::Reconciled { .. } => "reconciled".into(),
            LoopEvent::ChecklistEdited { .. } => "plan edited".into(),
            _ => return,
        });
    }

    /// Notes a rollback, and gives the plan as it stood in that state.
    pub(super) fn roll_back(&mut self, to: usize) -> Option<Vec<Item>> {
        self.underway = Some(format!("rolled back to s{to}"));
        self.states.get(to).map(|state| state.items.clone())
    }

    /// Makes a state of the transition under way, once its files are in place.
    pub(super) fn settle(&mut self, at: Timestamp, items: &[Item], ledger: &Ledger) {
        if ledger.pending.is_none()
            && ledger.revert_from.is_none()
            && let Some(transition) = self.underway.take()
        {
            self.states.push(ProjectState { at, transition, mark: ledger.mark(), items: items.into() });
        }
    }

    pub fn view(&self, ledger: &Ledger) -> Vec<StateView> {
        let view = |(number, state): (usize, &ProjectState)| {
            let from = number.checked_sub(1).map_or(0, |earlier| self.states[earlier].mark);
            let files = summarize(&net(&ledger.all()[from..state.mark]));
            StateView { state: format!("s{number}"), at: state.at, transition: state.transition.clone(), files }
        };
        self.states.iter().enumerate().map(view).collect()
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let number = name.trim_start_matches(['s', 'S']).parse().ok().filter(|number| *number < self.states.len());
        number.ok_or_else(|| {
            Error::new(Code::InvalidRequest, format!("there is no state {name:?}"), "`bidctl vc log` lists them.")
        })
    }

    /// The changes that lead back to a state.
    pub fn way_back(&self, to: usize, ledger: &Ledger) -> Vec<Change> {
        reversed(&ledger.since(self.states[to].mark))
    }
}
