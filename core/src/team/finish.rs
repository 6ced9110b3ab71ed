//! Ending a task whose items are all ratified: the checks and the examples have the last word.

use super::{Decider, Decision, LoopEvent};
use crate::checks::CheckStatus;
use crate::outcome::{Outcome, Reason};
use crate::run::Program;
use crate::team::{LoopAction, LoopTask};
use crate::text;

pub fn decide(task: &LoopTask) -> LoopAction {
    let state = task.state;
    if !task.unread.is_empty() {
        let decision = Decision { add: task.unread.to_vec(), ..Decision::default() };
        return LoopEvent::Reconciled { decision, by: Decider::User }.into();
    }
    let is_only_answers = state.items.iter().all(|item| item.answer.is_some());
    match task.checks.status() {
        CheckStatus::Next(command) => return LoopAction::Launch(Program::Check { command: command.into() }),
        CheckStatus::Failed(check) => {
            if is_only_answers || state.additions >= task.spec.settings.r#loop.max_manager_reworks {
                return LoopAction::Stop(task.checks.failure(check));
            }
            let add = vec![format!("Make the check `{}` pass.", check.command)];
            return LoopEvent::Reconciled { decision: Decision { add, ..Decision::default() }, by: Decider::Checks }
                .into();
        }
        CheckStatus::NoChecks | CheckStatus::Passed => {}
    }
    // A later item may have broken what an earlier one mended.
    for (item, reproduction) in state.passed_examples() {
        let Some(report) = state.report(&reproduction.probe) else {
            return LoopAction::Launch(Program::Probe(reproduction.probe.clone()));
        };
        if !reproduction.is_cured_in(report) {
            let example = reproduction.example().map(|(call, _)| call.to_string()).unwrap_or_default();
            let summary = format!("Later work broke the example of T{}, which had passed: {example}", item.id);
            return LoopAction::Stop(Outcome::failed(Reason::CheckFailed, summary));
        }
    }
    if let Some(changes) = task.checks.uninspected(task.ledger) {
        return LoopAction::InspectCheckInputs(changes);
    }
    let evidence = task.evidence();
    let lead = if evidence.confirms() { "Done" } else { "Not confirmed" };
    let summary = match &state.items[..] {
        _ if is_only_answers => "Answered, and changed nothing.".into(),
        [only] => format!("{lead}: {}", text::one_line(&only.description, 200)),
        all => format!("{lead}: all {} items were ratified.", all.len()),
    };
    LoopAction::Stop(evidence.refusal(task.spec).unwrap_or(Outcome::completed(summary)))
}
