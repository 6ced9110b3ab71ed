//! An item that is out of reworks goes to the stronger executor if there is one, and then back to the Manager.

use minijinja::context;

use super::plan;
use crate::outcome::{Outcome, Reason};
use crate::run::Role;
use crate::snapshot::summarize;
use crate::spec::Team;
use crate::team::conversation::consult;
use crate::team::{Item, LoopAction, LoopEvent, LoopTask, Prompt, grammar, prompts};
use crate::{limits, text};

pub fn decide(task: &LoopTask, item: &Item) -> LoopAction {
    if matches!(&task.spec.team, Team::Loop(roles) if roles.escalation.is_some()) && !item.handed_up {
        return LoopEvent::HandedUp { item: item.id }.into();
    }
    let rejection = item.last_rejection.as_ref();
    if item.revisions >= task.spec.settings.r#loop.max_manager_reworks || item.is_beyond_its_worker() {
        return give_up(task, item);
    }
    let prompt = || {
        let values = context! {
            request => task.spec.request(),
            checklist => prompts::checklist(task),
            item => item.id,
            tries => item.rejections,
            reason => rejection.map(|last| last.reason.as_str()),
            diff => rejection.map(|last| text::clip(&last.diff, 3000)),
        };
        Prompt::opening(Role::Manager, prompts::render("escalate", values), grammar::checklist())
    };
    let read = |reply: &str| {
        let with = plan::read_checklist(reply)?;
        if with.iter().any(|new| new.eq_ignore_ascii_case(&item.description)) {
            return Err("That is the item that failed. Give a different one.".into());
        }
        if task.state.items.len() + with.len() > limits::PLAN_ITEMS {
            return Err("That is too many items.".into());
        }
        Ok(LoopEvent::Replanned { item: item.id, with }.into())
    };
    match consult(task, prompt, read, Reason::PlanInvalid) {
        // What the user needs to know is why the item failed, not that the Manager had no better idea.
        LoopAction::Stop(_) => give_up(task, item),
        action => action,
    }
}

/// Fails the task with the item's last rejection, once its best candidate is where `task restore` finds it.
fn give_up(task: &LoopTask, item: &Item) -> LoopAction {
    let setbacks = &task.state.setbacks;
    if setbacks.best.is_some() && !setbacks.is_shelved {
        return LoopEvent::Shelved.into();
    }
    let last = item.last_rejection.as_ref();
    let (cause, reason) = last.map_or((Reason::ReworksExhausted, ""), |last| (last.cause, &last.reason));
    let written = setbacks.best.iter().flat_map(|(_, changes)| changes).filter(|change| change.after.is_some());
    let paths = summarize(&Vec::from_iter(written.cloned())).into_iter().map(|file| file.path);
    let paths = shlex::try_join(Vec::from_iter(paths).iter().map(String::as_str)).unwrap_or_default();
    let hint = match cause {
        Reason::FileNotEditable => Some("Convert the file, or give the task to an agent with `task reassign`.".into()),
        _ if paths.is_empty() => None,
        _ => Some(format!("`bidctl task restore {} {paths}` brings back its best candidate.", task.id)),
    };
    LoopAction::Stop(Outcome {
        hint,
        ..Outcome::failed(cause, format!("T{} could not be finished. {reason}", item.id))
    })
}
