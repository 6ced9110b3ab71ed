//! From a task to its next action. The Runner performs the action, appends what happened and asks again,
//! so picking up after a crash is the ordinary path.

use jiff::Timestamp;

use super::{Answer, Event, Exit, Outcome, Program, Reason, RunResult, State, Task, Team, job};
use crate::model::ModelRequest;
use crate::snapshot::{Change, reversed};
use crate::team::{self, Draft, Lookup, LoopEvent, Query};
use crate::{TaskId, flow, text};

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
    /// A decision that needs nothing from outside.
    Record(Box<Event>),
    /// Claim a run.
    Launch(Program),
    /// Start the claimed run if it never started, and wait for its end.
    AwaitRun,
    /// Make the moves that its effects allow, carry out their claims, and wait for what they wait for.
    DriveEffects,
    /// Write the claimed patch.
    ApplyPatch,
    /// Claim these changes, where the files still hold what the task left.
    Revert(Vec<Change>),

    /// Find which of these changes are to files that the checks run.
    InspectCheckInputs(Vec<Change>),

    Locate(Query),
    Ask(ModelRequest),
    BeginAttempt {
        item: i64,
    },
    Look(Lookup),
    /// Make a candidate of a Worker's edits, without writing to the folder.
    Build(Draft),
    /// Claim a candidate's changes, if the files still hold what it was made from.
    Write(Vec<Change>),
    /// Snapshot the attempt's result.
    Propose(Vec<Change>),
    /// Take up the user's edits to the checklist's file, or else bring it up to date.
    SyncChecklist,
}

impl Action {
    /// Whether what it gives has already happened, and so is recorded even if the task has changed meanwhile.
    /// What any other action gives is a decision, which holds only for the revision that it was made at.
    pub fn gives_facts(&self) -> bool {
        matches!(
            self,
            Self::Stop(_)
                | Self::AwaitRun
                | Self::DriveEffects
                | Self::ApplyPatch
                | Self::Ask(_)
                | Self::Look(_)
                | Self::SyncChecklist
        )
    }
}

impl From<LoopEvent> for Action {
    fn from(event: LoopEvent) -> Self {
        Self::Record(Box::new(Event::Loop(event)))
    }
}

pub fn decide(task: &Task, now: Timestamp) -> Action {
    let running = task.state == State::Running;
    if task.ledger.pending.as_ref().is_some_and(|patch| running || !patch.purpose.is_task_work()) {
        return Action::ApplyPatch;
    }
    if running && task.run.is_some() {
        return Action::AwaitRun;
    }
    if running && task.ledger.is_restoring_protected() {
        return Action::Revert(reversed(&task.ledger.trespass));
    }
    if let Some(action) = flow::decide(task, now) {
        return action;
    }
    if task.closing {
        let closed = || Outcome::new(State::Closed, Some(Reason::ClosedByUser), "Closed. Its work so far is kept.");
        return Action::Stop(task.revocation.clone().unwrap_or_else(closed));
    }
    match task.state {
        State::Running => work(task, now),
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
    if let Some((_, Answer::Denied)) = task.job.answer {
        return Action::Stop(job::refusal(task));
    }
    match task.outcome.as_ref().and_then(|outcome| outcome.retry_at) {
        Some(time) if time > now => Action::SleepUntil(time),
        _ => Action::Start { after: task.spec.after.filter(|_| task.snapshots.is_empty()) },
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
    if let Some((program, result)) = &task.fault {
        return Action::Stop(interruption(task, program, result, now));
    }
    match task.spec.team {
        Team::Solo(_) => job::decide(task, now),
        Team::Loop(_) => team::decide(task),
    }
}

fn interruption(task: &Task, program: &Program, result: &RunResult, now: Timestamp) -> Outcome {
    match program {
        Program::Agent(launch) => {
            let outcome = job::trouble(task, result, launch.role, now);
            // In the loop a crashed agent is no verdict on the work, and the plan so far is worth keeping.
            let crashed = matches!(result.exit, Exit::Code(_)) && outcome.state == State::Failed;
            if crashed { Outcome { state: State::NeedsRecovery, ..outcome } } else { outcome }
        }
        Program::Check { command } | Program::Baseline { command } => result.trouble(&format!("The check `{command}`")),
        Program::Probe(_) => result.trouble("An example"),
        Program::Command { argv } => result.trouble(&format!("The command `{}`", argv.join(" "))),
    }
}
