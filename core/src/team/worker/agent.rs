//! An agent as the Worker. It needs no steering: it gets the item, and works in the folder itself.

use minijinja::context;

use super::Turn;
use super::attempt::Phase;
use crate::team::{LoopAction, LoopEvent, Prompt, prompts};

pub fn decide(turn: Turn) -> LoopAction {
    let Turn { task, item, attempt } = turn;
    if turn.reply().is_some() {
        return LoopAction::Propose(task.ledger.since(attempt.mark));
    }
    let failure = if let Phase::Repairing(failure) = &attempt.phase { Some(failure.as_str()) } else { None };
    let protect = task.spec.protect.join(", ");
    let text = prompts::context(turn, true) + &prompts::render("agent_work", context! { failure, protect });
    LoopEvent::Asked(Prompt::opening(item.role(), text, String::new())).into()
}
