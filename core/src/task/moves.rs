//! The moves of a task's steps, and which of them can share a commit with the entry before or after.

use jiff::Timestamp;

use super::{Action, Event, Task, decide};
use crate::journal::Entry;
use crate::outcome::State;

impl Task {
    /// Whether its steps allow a move, leaving aside what [its conditions](Self::has_conditions) may now read.
    pub fn has_move(&self, now: Timestamp) -> bool {
        let may_claim = self.state == State::Running;
        self.spec.effects.as_ref().is_some_and(|flow| self.effects().next_move(flow, now, may_claim).is_some())
    }

    /// Whether its moves also depend on something outside its entries: a shared state, or a grant that can be withdrawn.
    pub fn has_conditions(&self) -> bool {
        let mut steps = self.spec.effects.iter().flat_map(|flow| &flow.definition.steps);
        self.spec.grant.is_issued() || steps.any(|step| step.condition.is_some())
    }

    /// The first move of a flow that has just been submitted, if that follows from the submission alone.
    pub fn opening_move(&self) -> Option<Event> {
        let flow = self.spec.flow()?;
        let is_held_back = self.spec.held || self.spec.after.is_some();
        // It may have to leave this Runner first, and a step that has begun can keep it here.
        let may_move = self.spec.mobility.is_some();
        if is_held_back || may_move || self.has_conditions() || self.spec.grant.limits().has_expired(self.created) {
            return None;
        }
        self.effects().next_move(flow, self.created, false).map(Event::from)
    }

    /// `moves`, and then the stop that they lead to. The stop is left out unless the task is a flow that has never
    /// had a folder, since any other has things to tidy first.
    pub fn with_stop(&self, mut moves: Vec<Event>, at: Timestamp) -> Vec<Event> {
        let may_have_files = self.spec.managed || self.id.iteration > 1 || !self.snapshots.is_empty();
        if moves.is_empty() || self.spec.flow().is_none() || may_have_files {
            return moves;
        }
        let mut ahead = self.clone();
        for (number, event) in (self.revision + 1..).zip(&moves) {
            ahead.apply(Entry { number, at, event: event.clone() });
        }
        if let Action::Stop(outcome) = decide(&ahead, at) {
            moves.push(Event::Stopped { outcome, snapshot: None });
        }
        moves
    }
}
