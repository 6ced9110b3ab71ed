//! Judging an attempt's result: the checks first, because they are evidence, and then the Reviewer.

mod panel;
pub mod verdict;

use minijinja::context;

use super::conversation::consult;
use super::item::ItemStatus;
use super::worker::attempt::Review;
use super::worker::select::checks::{self, CheckEffect};
use super::worker::{Turn, reject};
use super::{Decider, LoopEvent, Prompt, Verdict, checklist, grammar, prompts};
use crate::checks::{CheckStatus, Evidence};
use crate::outcome::Reason;
use crate::run::{Program, Role};
use crate::snapshot::summarize;
use crate::team::LoopAction;

/// A longer diff needs the room for itself.
const DIFF_BESIDE_CODE: usize = 2000;

pub fn decide(turn: Turn, review: &Review) -> LoopAction {
    let Turn { task, item, attempt } = turn;
    let files = Vec::from_iter(summarize(&task.ledger.since(attempt.mark)).into_iter().map(|file| file.path));
    if let Some(path) = files.iter().find(|path| checklist::is_ours(task, path)) {
        return reject(format!("It changed {path}, which only the user may."), Reason::ReworksExhausted);
    }
    if review.answer.is_none()
        && let Some(action) = weigh_evidence(turn, review)
    {
        return action;
    }
    let accept = Verdict::Accept { worker: task.spec.team.executor(item.role()).name.clone() };
    let prompt = || question(turn, review, &files);
    if let Some(panel) = task.spec.team.panel() {
        return panel::decide(task, panel, &review.votes, prompt, accept);
    }
    let read = |reply: &str| {
        let rework = |reason| Verdict::Rework { reason, cause: Reason::ReworksExhausted };
        Ok(LoopEvent::Reviewed { verdict: verdict::objection(reply)?.map_or(accept, rework), by: Decider::Reviewer }
            .into())
    };
    consult(task, prompt, read, Reason::ReviewInvalid)
}

/// Runs what has not been run on the files as they are, and rejects work that fails. A model's candidate has been
/// through this already, and an agent's work meets it here.
fn weigh_evidence(turn: Turn, review: &Review) -> Option<LoopAction> {
    let Turn { task, item, attempt } = turn;
    let state = task.state;
    let reproduction = attempt.reproduction_or(&state.setbacks);
    if let Some(reproduction) = reproduction.filter(|it| state.report(&it.probe).is_none()) {
        return Some(LoopAction::Launch(Program::Probe(reproduction.probe.clone())));
    }
    let passes_example = reproduction.is_some_and(|reproduction| state.is_cured(reproduction));
    let is_agent = task.spec.team.executor(item.role()).agent().is_some() || turn.has_tools();
    // An agent is not held to a small model's sum, but it is to the result that the request itself states.
    let stated = reproduction.and_then(|it| it.example()).filter(|(call, _)| call.is_quoted && turn.is_last_item());
    let fault = match (checks::effect(turn, passes_example), stated) {
        (Err(check), _) => return Some(*check),
        (Ok(CheckEffect::Blamed { failure, cause }), _) => Some((failure, cause)),
        (Ok(_), Some((call, _))) if is_agent && !passes_example => {
            Some((format!("As the request says, {call}, and it does not."), Reason::ReworksExhausted))
        }
        (Ok(_), _) => None,
    };
    if let Some((failure, cause)) = fault {
        if is_agent && attempt.repairs + 1 < task.spec.settings.checks.tries.get() {
            return Some(LoopEvent::SentForRepair { failure, again: Vec::new() }.into());
        }
        let verdict = Verdict::Rework { reason: failure, cause };
        return Some(LoopEvent::Reviewed { verdict, by: Decider::Checks }.into());
    }
    if !task.spec.confirm || !turn.is_last_item() || matches!(task.checks.status(), CheckStatus::Failed(_)) {
        return None;
    }
    if let Some(changes) = task.checks.uninspected(task.ledger) {
        return Some(LoopAction::InspectCheckInputs(changes));
    }
    let evidence = match task.checks.evidence(task.ledger) {
        evidence if passes_example && review.assessment.changes_other_calls && !evidence.confirms() => {
            Evidence::OtherCallsChanged
        }
        evidence => evidence,
    };
    let earlier_passed = state.accepted().all(|it| it.files.is_empty() || matches!(it.example, Some((_, true))));
    let by_examples = passes_example
        && earlier_passed
        && !matches!(
            evidence,
            Evidence::CheckInputsChanged(_) | Evidence::ChangedOutside(_) | Evidence::OtherCallsChanged
        );
    (!evidence.confirms() && !by_examples)
        .then(|| reject(format!("--confirm was given, and {evidence}."), Reason::Unconfirmed))
}

fn question(turn: Turn, review: &Review, files: &[String]) -> Prompt {
    let Turn { task, attempt, .. } = turn;
    // The Worker's own model has the code in its cache, and reads only the changed lines anew.
    let has_context = task.spec.team.is_worker_model(Role::Reviewer)
        && !turn.has_tools()
        && !attempt.context.excerpts.is_empty()
        && review.diff.len() <= DIFF_BESIDE_CODE;
    let is_shown = |line: &&str| !has_context || !line.starts_with("--- a/") && !line.starts_with("@@");
    let ratified = task.state.with(ItemStatus::Ratified).flat_map(|item| &item.files);
    let reopened = Vec::from_iter(ratified.filter(|path| files.contains(path)).map(String::as_str));
    let transcript =
        if review.diff.is_empty() { &attempt.transcript[attempt.transcript.len().saturating_sub(3)..] } else { &[] };
    let notes = review.assessment.observed.iter().chain(&review.assessment.doubts).chain(transcript);
    let values = context! {
        diff => Vec::from_iter(review.diff.lines().filter(is_shown)).join("\n"),
        answer => review.answer.as_deref(),
        notes => Vec::from_iter(notes.map(String::as_str)).join("\n"),
        reopened => reopened.join(", "),
    };
    let text = prompts::context(turn, has_context) + &prompts::render("review", values);
    Prompt::opening(Role::Reviewer, text, grammar::verdict())
}
