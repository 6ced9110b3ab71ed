//! One attempt at one item. Each folder here is a stage of a model Worker's pipeline:
//!
//! 1. `locate` ranks the project's definitions, and shows the few that come first.
//! 2. `scope` has the model say which files change, or that the request is a question.
//! 3. `reproduce` has it write calls, and runs them on the code as it is.
//! 4. `propose` has it write a candidate, which the guards examine.
//! 5. `select` runs the candidate, and keeps it or goes back for another.
//!
//! A stronger model can have `tools` in place of the last four.

mod agent;
pub mod attempt;
mod effort;
pub mod locate;
pub mod lookups;
pub mod propose;
pub mod protocol;
pub mod reproduce;
pub mod scope;
pub mod search;
pub mod select;
pub mod tools;

use attempt::{Attempt, Phase};
use minijinja::Value;

use super::conversation::SAMPLED;
use super::item::{Item, ItemStatus};
use super::{Decider, LoopEvent, Prompt, Verdict, checklist, prompts, review};
use crate::checks::CheckResult;
use crate::config::{Continuity, WorkerStyle};
use crate::model::{Ending, Reply};
use crate::outcome::Reason;
use crate::team::{LoopAction, LoopTask};

/// What every stage decides from.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub task: &'a LoopTask<'a>,
    pub item: &'a Item,
    pub attempt: &'a Attempt,
}

pub fn decide(turn: Turn) -> LoopAction {
    let Turn { task, item, attempt } = turn;
    if let Phase::Reviewing(review) = &attempt.phase {
        return review::decide(turn, review);
    }
    if task.spec.team.executor(item.role()).agent().is_some() {
        return agent::decide(turn);
    }
    if turn.has_tools() && !matches!(attempt.phase, Phase::Locating(_) | Phase::Legacy) {
        return tools::decide(turn);
    }
    if turn.reply().is_some_and(|reply| reply.ending == Ending::Overflow) {
        return stalled(attempt);
    }
    if let Some(command) = attempt.commands.front() {
        return lookups::carry_out(turn, command);
    }
    match &attempt.phase {
        Phase::Locating(stage) => LoopAction::Locate(locate::Query::for_item(turn, *stage)),
        Phase::Scoping => scope::decide(turn),
        Phase::Answering => scope::answer(turn),
        Phase::Reproducing => scope::confirm(turn).unwrap_or_else(|| reproduce::decide(turn)),
        Phase::Proposing => select::choose(turn).unwrap_or_else(|| propose::decide(turn)),
        Phase::Trying(trial) => select::decide(turn, trial),
        Phase::Submitting(_) => LoopAction::Propose(task.ledger.since(attempt.mark)),
        Phase::Working | Phase::Reviewing(_) | Phase::Repairing(_) | Phase::Legacy => LoopEvent::Restarted.into(),
    }
}

impl<'a> Turn<'a> {
    /// The reply that has come and has not been acted on.
    pub fn reply(&self) -> Option<&'a Reply> {
        self.task.state.conversation.as_ref()?.reply.as_ref()
    }

    /// Whether the Worker is a model that works through tools.
    pub fn has_tools(&self) -> bool {
        let usual = self.task.spec.settings.r#loop.worker_style;
        let model = self.task.spec.team.executor(self.item.role()).model();
        model.is_some_and(|model| model.worker_style.unwrap_or(usual) == WorkerStyle::Tools)
    }

    pub fn is_last_item(&self) -> bool {
        self.task.state.with(ItemStatus::Open).count() == 1
    }

    /// The results of the checks before this item. There are none for a task from before baselines were taken.
    pub fn checks_before(&self) -> &'a [CheckResult] {
        let mut checked = self.task.state.accepted().filter(|item| !item.checks.is_empty());
        checked.next_back().map_or(&self.task.checks.baseline, |item| &item.checks)
    }

    /// Returns a test for the paths that no Worker may change.
    pub fn locks(&self) -> impl Fn(&str) -> bool {
        let (task, protected) = (self.task, self.task.spec.protected());
        move |path| protected.covers(path) || checklist::is_ours(task, path)
    }

    /// A question to the Worker, after the context that all its questions share and that a server therefore caches.
    fn prompt(&self, question: &str, values: Value, grammar: String) -> Prompt {
        let Self { task, item, attempt } = *self;
        let complaint = attempt.complaint.as_ref().map(|complaint| format!("{complaint}\n\n")).unwrap_or_default();
        let text = prompts::context(*self, true) + &complaint + &prompts::render(question, values);
        let is_retry = item.rejections > 0 || item.revisions > 0 || attempt.effort.is_repeating();
        Prompt {
            temperature: if is_retry { SAMPLED } else { 0.0 },
            shows: attempt.context.paths(),
            continues: task.spec.settings.r#loop.worker_continuity == Continuity::Continuous,
            ..Prompt::opening(item.role(), text, grammar)
        }
    }

    /// Asks, unless the attempt has used up its time or is getting nowhere.
    fn ask(&self, prompt: Prompt) -> LoopAction {
        let (effort, limits) = (&self.attempt.effort, &self.task.spec.settings.r#loop);
        match effort.overrun(limits) {
            Some(limit) => reject(limit, Reason::ReworksExhausted),
            None if effort.has_stalled(limits) => stalled(self.attempt),
            None => LoopEvent::Asked(prompt).into(),
        }
    }
}

pub fn reject(reason: impl Into<String>, cause: Reason) -> LoopAction {
    LoopEvent::Reviewed { verdict: Verdict::Rework { reason: reason.into(), cause }, by: Decider::Rule }.into()
}

fn complain(complaint: impl Into<String>) -> LoopAction {
    LoopEvent::Complained { complaint: complaint.into() }.into()
}

fn stalled(attempt: &Attempt) -> LoopAction {
    if attempt.effort.was_reset {
        reject("The Worker stalled: its turns changed nothing and learned nothing.", Reason::ReworksExhausted)
    } else {
        LoopEvent::Reset.into()
    }
}
