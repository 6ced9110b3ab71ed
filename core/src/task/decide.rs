//! From a task to its next action. The Runner performs the action, appends what happened and asks again,
//! so picking up after a crash is the ordinary path.

use jiff::Timestamp;

use super::{Event, Task, Work};
use crate::agent::{self, AgentAction};
use crate::contest::ContestAction;
use crate::conversation::{self, ConversationAction};
use crate::model::ModelRequest;
use crate::outcome::{Outcome, Reason, State};
use crate::run::{Exit, Program, RunResult};
use crate::snapshot::{Change, reversed};
use crate::team::{self, LoopAction};
use crate::{TaskId, text};

#[derive(Debug)]
pub enum Action {
    /// Nothing happens until the user acts.
    Rest,
    SleepUntil(Timestamp),
    /// Wait for `after`, then for the folder and a slot, and take a base snapshot.
    Start {
        after: Option<TaskId>,
    },
    Stop(Outcome),
    /// Start the claimed run if it never started, and wait for its end.
    AwaitRun,
    /// Write the claimed patch.
    ApplyPatch,
    /// Claim these changes, where the files still hold what the task left.
    Revert(Vec<Change>),
    /// Claim the merge of an earlier iteration's work into the copy.
    Carry(Vec<Change>),
    /// A decision that needs nothing from outside.
    Record(Vec<Event>),
    /// Ask a conversation's model for its next turn.
    Converse(ModelRequest),
    Contest(ContestAction),
    Agent(AgentAction),
    Loop(LoopAction),
    /// Make the moves that its flow or its effects allow, carry out their claims, and wait for what they wait for.
    DriveEffects,
}

impl Action {
    /// Whether what it gives has already happened, and so is recorded even if the task has changed meanwhile.
    /// What any other action gives is a decision, which holds only for the revision that it was made at.
    pub fn gives_facts(&self) -> bool {
        matches!(
            self,
            Self::Stop(_)
                | Self::AwaitRun
                | Self::Converse(_)
                | Self::DriveEffects
                | Self::ApplyPatch
                | Self::Agent(AgentAction::Stop(_))
                | Self::Loop(
                    LoopAction::Stop(_) | LoopAction::Ask(_) | LoopAction::Look(_) | LoopAction::SyncChecklist
                )
        )
    }
}

pub fn decide(task: &Task, now: Timestamp) -> Action {
    let running = task.holds_folder();
    let is_due = running || task.ledger.unfinished().is_some();
    if task.ledger.pending.is_some() && is_due && task.ledger.failure.is_none() {
        return Action::ApplyPatch;
    }
    if running && task.run.is_some() {
        return Action::AwaitRun;
    }
    if running && task.ledger.is_restoring_protected() {
        return Action::Revert(reversed(&task.ledger.trespass));
    }
    if let Some(action) = task.effects_action(now) {
        return action;
    }
    if task.closing {
        let closed = || Outcome::new(State::Closed, Some(Reason::ClosedByUser), "Closed. Its work so far is kept.");
        return Action::Stop(task.revocation.clone().unwrap_or_else(closed));
    }
    match task.state {
        State::Running => work(task, now),
        State::Pending if task.ledger.failure.is_some() => Action::Rest,
        State::Pending => start(task, now),
        State::InputRequired => match task.question().and_then(|question| question.expires_at) {
            Some(deadline) if deadline > now => Action::SleepUntil(deadline),
            Some(_) => {
                Action::Stop(Outcome::failed(Reason::PermissionExpired, "The request for full permission expired."))
            }
            None => Action::Rest,
        },
        State::Completed | State::Failed | State::NeedsRecovery | State::Closed => Action::Rest,
    }
}

fn start(task: &Task, now: Timestamp) -> Action {
    if task.spec.held {
        return Action::Rest;
    }
    if let (Work::Contest(contest), Some(entrants)) = (&task.work, &task.spec.entrants) {
        return Action::Contest(contest.decide(entrants.executors.len()));
    }
    if let Some(refusal) = task.work.agent().and_then(agent::refusal) {
        return Action::Stop(refusal);
    }
    match task.outcome.as_ref().and_then(|outcome| outcome.retry_at) {
        Some(time) if time > now => Action::SleepUntil(time),
        _ if task.snapshots.is_empty() => Action::Start { after: task.spec.after },
        _ => Action::Start { after: None },
    }
}

fn work(task: &Task, now: Timestamp) -> Action {
    if let Some(mark) = task.ledger.revert_from {
        return Action::Revert(reversed(&task.ledger.since(mark)));
    }
    if !task.ledger.unrestored.is_empty() {
        let paths = text::one_line(&task.ledger.unrestored.join(", "), 1000);
        let summary = format!("Protected files were changed, and could not be put back: {paths}");
        return Action::Stop(Outcome::failed(Reason::ProtectedPathChanged, summary));
    }
    if let Some((Reason::GrantRevoked, why)) = &task.effects().fault {
        return Action::Stop(Outcome::failed(Reason::GrantRevoked, why));
    }
    if let Some((program, result)) = &task.fault {
        return Action::Stop(interruption(task, program, result, now));
    }
    if let Some(refusal) = task.checks.refusal_to_start() {
        return Action::Stop(refusal);
    }
    if let Some(action) = task.carrying_action().or_else(|| task.retrieval_action()) {
        return action;
    }
    match &task.work {
        Work::Agent { state, .. } => Action::Agent(agent::decide(&task.for_agent(state), now)),
        Work::Loop(state) => Action::Loop(team::decide(&task.for_loop(state))),
        Work::Flow(_) => Action::DriveEffects,
        Work::Conversation(_) => task.for_conversation().map_or(Action::Rest, |it| conversation::decide(it).into()),
        Work::Contest(_) => Action::Rest,
    }
}

impl From<ConversationAction> for Action {
    fn from(action: ConversationAction) -> Self {
        match action {
            ConversationAction::Record(event) => Self::Record(vec![Event::Conversation(event)]),
            ConversationAction::Begin(begun) => Self::Record(
                begun.into_iter().flat_map(|(link, began)| [began.into(), Event::Conversation(link)]).collect(),
            ),
            ConversationAction::Ask(request) => Self::Converse(request),
            ConversationAction::Stop(outcome) => Self::Stop(outcome),
        }
    }
}

fn interruption(task: &Task, program: &Program, result: &RunResult, now: Timestamp) -> Outcome {
    match program {
        Program::Agent(launch) => {
            let outcome = agent::trouble(&task.spec, &task.executor(launch.role).name, result, task.limit_waits, now);
            // In the loop a crashed agent is no verdict on the work, and the plan so far is worth keeping.
            let crashed = matches!(result.exit, Exit::Code(_)) && outcome.state == State::Failed;
            if crashed { Outcome { state: State::NeedsRecovery, ..outcome } } else { outcome }
        }
        Program::Check { command } | Program::Baseline { command } => result.trouble(&format!("The check `{command}`")),
        Program::Probe(_) => result.trouble("An example"),
        Program::Command { argv } => result.trouble(&format!("The command `{}`", argv.join(" "))),
    }
}
