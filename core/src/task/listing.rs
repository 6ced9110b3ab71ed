//! What the journal's indexes keep of a task.

use super::{Event, Task};
use crate::Digest;
use crate::journal::{Listing, Spent};
use crate::usage::Usage;

impl Task {
    /// How the index should list the task once `events` are added.
    pub fn listing(&self, events: &[Event]) -> Listing {
        let state = events.iter().rev().find_map(Event::state_after).unwrap_or(self.state);
        let is_patch = |event: &&Event| matches!(event, Event::PatchClaimed(_) | Event::PatchApplied { .. });
        let patching = match events.iter().rfind(is_patch) {
            Some(Event::PatchClaimed(_)) => true,
            Some(Event::PatchApplied { .. }) => false,
            _ => self.ledger.pending.is_some(),
        };
        let key = self.spec.key.as_ref().map(Digest::of);
        let workspace = self.spec.checklist.then(|| self.spec.dir.clone());
        let used = events.iter().filter_map(Event::usage).fold(Usage::default(), |total, usage| total.plus(usage));
        let spent = Spent {
            tokens: used.input_tokens.saturating_add(used.output_tokens),
            cost_usd: used.cost_usd.unwrap_or(0.0),
        };
        let mut charges = Vec::new();
        if spent != Spent::default() {
            charges.extend(self.spec.grant.budgets().map(|link| (link.digest(), spent)));
        }
        Listing {
            state: state.into(),
            unsettled: !state.is_final() || patching,
            key,
            workspace,
            parent: self.spec.parent,
            charges,
            summary: None,
        }
    }
}
