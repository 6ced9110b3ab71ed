//! A model that calls tools well, as the Worker. Its calls become the same lookups, guarded edits and sandboxed runs
//! as the pipeline's, and its finished work meets the checks and the Reviewer as an agent's does.

mod call;
mod session;

use minijinja::context;

pub use call::Call;
pub use session::ToolSession;

use super::attempt::Phase;
use super::lookups::Lookup;
use super::propose::{Candidate, Draft, FileOp};
use super::{Turn, reject, scope};
use crate::config::RepoContext;
use crate::model::{ChatTurn, Ending, Message, ModelRequest, Speaker, spoken};
use crate::outcome::Reason;
use crate::run::{Program, Role};
use crate::team::{LoopAction, LoopEvent, prompts};
use crate::text;

pub fn request(role: Role, exchange: Vec<ChatTurn>) -> ModelRequest {
    let system = Message { role: Speaker::System, content: prompts::render("tool_system", context! {}) };
    ModelRequest { tools: call::tools(), exchange, can_shrink: true, ..ModelRequest::new(role, vec![system]) }
}

pub(super) fn decide(turn: Turn) -> LoopAction {
    let Turn { task, item, attempt } = turn;
    let protect = task.spec.protect.join(", ");
    let session = match (&attempt.tools, &attempt.phase) {
        (Some(_), Phase::Repairing(failure)) => return brief(prompts::render("agent_work", context! { failure })),
        (Some(session), _) => session,
        (None, _) => return brief(prompts::context(turn, true) + &prompts::render("agent_work", context! { protect })),
    };
    if let Some(candidate) = &session.edit {
        return guard(turn, candidate);
    }
    if let Some(call) = session.calls.front() {
        return Call::read(call).and_then(|call| carry_out(turn, session, call)).unwrap_or_else(refuse);
    }
    if let Some((Ending::Complete, said)) = &session.last_word {
        return conclude(turn, spoken(said).trim());
    }
    let limits = &task.spec.settings.r#loop;
    match (attempt.effort.overrun(limits), &session.last_word) {
        (Some(limit), _) => reject(limit, Reason::ReworksExhausted),
        (_, Some((Ending::Overflow, _))) => {
            reject("The Worker filled its context. Read less.", Reason::ReworksExhausted)
        }
        _ if attempt.effort.has_stalled(limits) => {
            reject("The Worker stalled: its turns changed nothing and learned nothing.", Reason::ReworksExhausted)
        }
        (_, Some(_)) => brief("Your reply was cut off, so nothing in it was done. Make smaller edits.".into()),
        (_, None) => LoopAction::Ask(request(item.role(), session.exchange.clone())),
    }
}

fn brief(text: String) -> LoopAction {
    LoopEvent::Briefed { text }.into()
}

fn refuse(problem: String) -> LoopAction {
    LoopEvent::Refused { problem }.into()
}

fn carry_out(turn: Turn, session: &ToolSession, call: Call) -> Result<LoopAction, String> {
    let may_search = turn.task.spec.settings.repo_context.mode != RepoContext::Off;
    Ok(match call {
        Call::Find { .. } | Call::List { .. } if !may_search => return Err("That tool is turned off.".into()),
        Call::Read { path, from_line } => LoopAction::Look(Lookup::Read { path, from_line, known: None }),
        Call::Find { text } => LoopAction::Look(Lookup::Find { literal: text }),
        Call::List { folder } => LoopAction::Look(Lookup::Map { folder }),
        Call::Run { argv } => LoopAction::Launch(Program::Command { argv }),
        Call::Edit { path, old, new } => {
            let (scope, seen) = (vec![path.clone()], session.seen.clone());
            let op =
                if old.is_empty() { FileOp::Write { path, text: new } } else { FileOp::Replace { path, old, new } };
            LoopAction::Build(Draft { ops: vec![op], scope, seen, ..Draft::default() })
        }
    })
}

/// Writes an edit, unless a guard rules it out.
fn guard(turn: Turn, candidate: &Candidate) -> LoopAction {
    if let Some(finding) = candidate.findings.iter().find(|finding| finding.is_fatal()) {
        return refuse(finding.to_string());
    }
    if candidate.changes.is_empty() {
        return refuse("That edit changes nothing.".into());
    }
    for (finding, removal) in candidate.findings.iter().filter_map(|it| Some((it, it.removal()?))) {
        match turn.attempt.removals.get(&removal) {
            None => return scope::weigh_removal(turn, removal),
            Some(false) => return refuse(finding.to_string()),
            Some(true) => {}
        }
    }
    LoopAction::Write(candidate.changes.clone())
}

/// A last word that comes with no change is an answer, if the model also says that no change was wanted.
fn conclude(turn: Turn, said: &str) -> LoopAction {
    let changes = turn.task.ledger.since(turn.attempt.mark);
    if !changes.is_empty() || said.is_empty() || !scope::may_answer(turn) {
        return LoopAction::Propose(changes);
    }
    match turn.attempt.wants_change {
        None => scope::weigh_question(turn),
        Some(_) => LoopEvent::Explained { answer: text::clip(said, 20_000) }.into(),
    }
}
