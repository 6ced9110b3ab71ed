//! A review on which several executors must agree. None of them hears the others.

use super::verdict::objection;
use crate::outcome::Reason;
use crate::run::Role;
use crate::spec::Panel;
use crate::team::conversation::consult;
use crate::team::{Decider, LoopAction, LoopEvent, LoopTask, Prompt, Verdict};

/// They are asked in turn, until the quorum is reached or out of reach.
pub fn decide(
    task: &LoopTask,
    panel: &Panel,
    votes: &[(String, Option<String>)],
    prompt: impl FnOnce() -> Prompt,
    accept: Verdict,
) -> LoopAction {
    let objections = votes.iter().filter_map(|(name, objection)| Some(format!("{name}: {}", objection.as_ref()?)));
    let (objections, seats) = (Vec::from_iter(objections), panel.others.len() + 1);
    if votes.len() - objections.len() >= panel.quorum {
        return LoopEvent::Reviewed { verdict: accept, by: Decider::Reviewer }.into();
    }
    if objections.len() + panel.quorum > seats {
        let verdict = Verdict::Rework { reason: objections.join("\n"), cause: Reason::ReworksExhausted };
        return LoopEvent::Reviewed { verdict, by: Decider::Reviewer }.into();
    }
    let vote = |objection| LoopEvent::Voted { reviewer: task.executor(Role::Reviewer).name.clone(), objection }.into();
    match consult(task, prompt, |reply| objection(reply).map(vote), Reason::ReviewInvalid) {
        LoopAction::Stop(_) => vote(Some("It gave no usable answer.".into())),
        action => action,
    }
}
