//! An item that is out of reworks goes to the stronger executor if there is one, and then back to the Manager.

use super::state::Item;
use super::talk::consult;
use super::{LoopEvent, Prompt, grammar, plan, prompts};
use crate::limits;
use crate::task::{Action, Outcome, Reason, Role, Task, Team};

pub fn decide(task: &Task, item: &Item) -> Action {
    if matches!(&task.spec.team, Team::Loop(roles) if roles.escalation.is_some()) && !item.handed_up {
        return LoopEvent::HandedUp { item: item.id }.into();
    }
    let rejection = item.last_rejection.as_ref();
    let give_up = || {
        let (cause, reason) = rejection.map_or((Reason::ReworksExhausted, ""), |last| (last.cause, &last.reason));
        Action::Stop(Outcome::failed(cause, format!("T{} could not be finished. {reason}", item.id)))
    };
    if item.revisions >= task.spec.settings.r#loop.max_manager_reworks {
        return give_up();
    }
    let prompt = || Prompt::opening(Role::Manager, prompts::escalation(task, item, rejection), grammar::checklist());
    let read = |reply: &str| {
        let with = plan::read_checklist(reply)?;
        if with.iter().any(|new| new.eq_ignore_ascii_case(&item.description)) {
            return Err("That is the item that failed. Give a different one.".into());
        }
        if task.breakdown.items.len() + with.len() > limits::PLAN_ITEMS {
            return Err("That is too many items.".into());
        }
        Ok(LoopEvent::Replanned { item: item.id, with }.into())
    };
    match consult(task, prompt, read, Reason::PlanInvalid) {
        // What the user needs to know is why the item failed, not that the Manager had no better idea.
        Action::Stop(_) => give_up(),
        action => action,
    }
}
