//! The states that an `init` project has passed through: `s0`, `s1`, …

use jiff::Timestamp;

use super::{Event, Ledger};
use crate::api::StateView;
use crate::snapshot::{Change, net, reversed, summarize};
use crate::team::{Item, LoopEvent, LoopState, Verdict};
use crate::{Code, Error, Result};

#[derive(Debug, Clone)]
pub struct ProjectState {
    at: Timestamp,
    transition: String,
    /// The ledger's position. A rollback appends to the ledger, so every earlier position stays good.
    mark: usize,
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    pub states: Vec<ProjectState>,
    /// A transition whose files are not in place yet.
    underway: Option<String>,
}

impl History {
    pub(super) fn note(&mut self, event: &Event, plan: &LoopState) {
        let item = plan.next_item().map_or(0, |item| item.id);
        self.underway = Some(match event {
            Event::RolledBack { to } => format!("rolled back to s{to}"),
            Event::Loop(LoopEvent::Planned { .. }) => "planned".into(),
            Event::Loop(LoopEvent::Proposed { .. }) => format!("T{item} proposed"),
            Event::Loop(LoopEvent::Reviewed { verdict: Verdict::Accept { .. }, .. }) => format!("T{item} accepted"),
            Event::Loop(LoopEvent::Reviewed { .. }) => format!("T{item} rejected"),
            Event::Loop(LoopEvent::Replanned { .. }) => format!("T{item} replanned"),
            Event::Loop(LoopEvent::Reconciled { .. }) => "reconciled".into(),
            Event::Loop(LoopEvent::ChecklistEdited { .. }) => "plan edited".into(),
            _ => return,
        });
    }

    pub(super) fn settle(&mut self, at: Timestamp, plan: &LoopState, ledger: &Ledger) {
        if let Some(transition) = self.underway.take_if(|_| ledger.pending.is_none() && ledger.revert_from.is_none()) {
            self.states.push(ProjectState { at, transition, mark: ledger.mark(), items: plan.items.clone() });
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
