//! The Manager/Worker/Reviewer loop, as pure decisions.
//!
//! Evidence decides, and guesses only rank. What a request's wording suggests may order what a model is shown, but
//! only a model's own answer, or the result of running something, may write, delete, forbid or accept.

mod action;
pub mod checklist;
mod conversation;
mod event;
mod finish;
mod grammar;
mod history;
mod item;
mod legacy;
mod manager;
pub mod probes;
mod prompts;
mod review;
mod state;
mod task;
mod view;
mod worker;

pub use action::LoopAction;
pub use conversation::Prompt;
pub use event::{Decider, Decision, LoopEvent, NewItem, Verdict};
pub use history::{History, StateView};
pub use item::Item;
pub use state::LoopState;
pub use task::LoopTask;
pub use view::ExampleView;
pub use worker::locate::{Catalog, Context, Project, Query, locate};
pub use worker::lookups::{self, Lookup, Observation};
pub use worker::propose::{Candidate, Draft, build, reviewed_diff};
pub use worker::search;

pub fn decide(task: &LoopTask) -> LoopAction {
    let state = task.state;
    let limits = &task.spec.settings.r#loop;
    let is_outdated = state.attempt.as_ref().is_some_and(|attempt| attempt.is_legacy()) && !legacy::can_continue(task);
    if is_outdated || task.is_interrupted {
        return LoopEvent::Restarted.into();
    }
    if let Some(action) = state.conversation.as_ref().and_then(|conversation| conversation.unanswered(task)) {
        return action;
    }
    if state.items.is_empty() {
        // The checks come before a Manager is paid. A planned project has them run when it is resumed.
        if !task.spec.checklist
            && let Some(check) = task.checks.next_baseline()
        {
            return LoopAction::Launch(check);
        }
        return manager::plan::decide(task);
    }
    if let Some((attempt, item)) = state.attempt.as_ref().zip(state.next_item()) {
        return worker::decide(worker::Turn { task, item, attempt });
    }
    if let Some(action) = checklist::decide(task) {
        return action;
    }
    if state.complete {
        return finish::decide(task);
    }
    match state.next_item() {
        Some(item) if item.rejections > limits.max_task_reworks || item.is_beyond_its_worker() => {
            manager::escalate::decide(task, item)
        }
        Some(item) if state.unreconciled < limits.provisional_batch.get() => {
            task.checks.next_baseline().map_or(LoopAction::BeginAttempt { item: item.id }, LoopAction::Launch)
        }
        _ => manager::reconcile::decide(task),
    }
}
