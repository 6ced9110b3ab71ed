//! Lets the loop's decisions share a commit with the entries that lead to them, which saves a sync for each.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;

use super::{Action, Event, Task, Work, decide};
use crate::journal::Entry;
use crate::team::LoopAction;

/// The task's other writers wait while these are made. Any further ones go in the next commit.
const MOST_DECISIONS: usize = 8;

/// A copy of a task that runs ahead of its journal. It is kept between commits, since a long plan is slow to copy.
#[derive(Default)]
pub struct Lookahead {
    copy: Option<Box<Task>>,
    /// Whether the journal has all that the copy has.
    is_recorded: bool,
}

impl Lookahead {
    /// `events`, and then the loop's decisions that follow from them and need nothing from outside.
    pub fn extend(&mut self, task: &Task, events: Vec<Event>, at: Timestamp) -> Vec<Event> {
        self.extend_with(task, events, at, decide)
    }

    pub(super) fn extend_with(
        &mut self,
        task: &Task,
        mut events: Vec<Event>,
        at: Timestamp,
        decide: fn(&Task, Timestamp) -> Action,
    ) -> Vec<Event> {
        let kept = self.copy.take().filter(|copy| self.is_recorded && copy.revision == task.revision);
        self.is_recorded = false;
        if events.is_empty() || !matches!(task.work, Work::Loop(_)) {
            return events;
        }
        let copy = self.copy.insert(kept.unwrap_or_else(|| Box::new(task.clone())));
        for event in &events {
            copy.apply(Entry { number: copy.revision + 1, at, event: event.clone() });
        }
        for _ in 0..MOST_DECISIONS {
            // A panic must not lose what has already happened. The driver meets it again once that is recorded.
            let action = catch_unwind(AssertUnwindSafe(|| decide(copy, at)));
            let Ok(Action::Loop(LoopAction::Record(decision))) = action else { break };
            let event = Event::Loop(*decision);
            copy.apply(Entry { number: copy.revision + 1, at, event: event.clone() });
            events.push(event);
        }
        events
    }

    /// Notes that what [`extend`](Self::extend) last gave is now in the journal.
    pub fn note_recorded(&mut self) {
        self.is_recorded = true;
    }
}
