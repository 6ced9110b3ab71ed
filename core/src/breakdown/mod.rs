//! The Manager/Worker/Reviewer loop, as pure decisions.
//!
//! Small models write decent code and steer badly, so the harness steers: it finds the files, asks for
//! one small thing at a time under a grammar, reads any reasonable form of answer, and runs the checks.

mod attempt;
pub mod checklist;
mod choice;
mod clues;
pub mod edit;
mod escalate;
mod event;
mod excerpt;
mod filing;
mod finder;
mod grammar;
mod hints;
pub mod imports;
mod losses;
mod panel;
mod plan;
pub mod probes;
pub mod project;
mod prompts;
mod protocol;
mod reconcile;
mod review;
pub mod search;
mod state;
mod survey;
pub mod syntax;
mod talk;
mod turn;
mod worker;

pub use event::{Decider, Decision, LoopEvent, NewItem, Observation, Verdict};
pub use protocol::{Command, Edit};
pub use state::{Breakdown, Item};
pub use survey::{Query, Survey, survey};
pub use talk::{Ending, Message, ModelRequest, Prompt, Reply, Speaker};

use crate::task::checks::Standing;
use crate::task::{Action, Outcome, Program, Task};
use crate::text;

pub fn decide(task: &Task) -> Action {
    let (state, limits) = (&task.breakdown, &task.spec.settings.r#loop);
    if let Some(action) = state.talk.as_ref().and_then(|talk| talk.unanswered(task)) {
        return action;
    }
    if state.items.is_empty() {
        return plan::decide(task);
    }
    if let Some((attempt, item)) = state.attempt.as_ref().zip(state.next_item()) {
        return match &attempt.candidate {
            None => worker::decide(task, item, attempt),
            Some(diff) => review::decide(task, item, attempt, diff),
        };
    }
    if let Some(action) = checklist::decide(task) {
        return action;
    }
    if state.complete {
        return finish(task);
    }
    match state.next_item() {
        Some(item) if item.rejections > limits.max_task_reworks => escalate::decide(task, item),
        Some(item) if state.unreconciled < limits.provisional_batch.get() => Action::BeginAttempt { item: item.id },
        _ => reconcile::decide(task),
    }
}

fn finish(task: &Task) -> Action {
    match task.standing() {
        Standing::Next(command) => Action::Launch(Program::Check { command: command.into() }),
        Standing::Failed(check) if task.breakdown.additions >= task.spec.settings.r#loop.max_manager_reworks => {
            Action::Stop(check.outcome())
        }
        Standing::Failed(check) => {
            let add = vec![format!("Make the check pass. {}", check.explain(1500))];
            LoopEvent::Reconciled { decision: Decision { add, ..Decision::default() }, by: Decider::Checks }.into()
        }
        Standing::NoChecks | Standing::Passed => {
            let summary = match &task.breakdown.items[..] {
                [only] => format!("Done: {}", text::one_line(&only.description, 200)),
                all => format!("Done: all {} items were ratified.", all.len()),
            };
            Action::Stop(Outcome::completed(summary))
        }
    }
}
