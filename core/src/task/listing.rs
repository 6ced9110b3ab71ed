//! What the journal's indexes keep of a task.

use super::{Event, Task};
use crate::Digest;
use crate::journal::{Details, Listing, Routing, Spent};
use crate::outcome::State;
use crate::usage::Usage;

impl Task {
    /// How the index should list the task once `events` are added.
    pub fn listing(&self, events: &[Event]) -> Listing {
        let state = events.iter().rev().find_map(Event::state_after).unwrap_or(self.state);
        let is_patching = |event: &Event| match event {
            Event::PatchClaimed(_) => Some(true),
            Event::PatchApplied { .. } | Event::PatchAbandoned { .. } => Some(false),
            _ => None,
        };
        let patching = events.iter().rev().find_map(is_patching).unwrap_or(self.ledger.pending.is_some());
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
            details: None,
            routing: Routing { holds_folder: state == State::Running, ..Routing::default() },
        }
    }

    /// What it is searched by. Its request never changes, and is needed only the first time.
    pub fn details(&self, with_request: bool) -> Details {
        let title = self.spec.title.as_deref().unwrap_or_default();
        Details {
            project: self.spec.top().to_string_lossy().into_owned(),
            executor: self.executor_name(),
            created: self.created,
            unapplied: self.has_unapplied_work(),
            spending: self.spend.iter().map(|spend| (spend.executor.clone(), spend.usage)).collect(),
            request: with_request.then(|| format!("{title}\n{}", self.spec.prompt)),
        }
    }
}
