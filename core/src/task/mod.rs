//! A task: what its journal entries add up to, and what should happen to it next.
//!
//! [`Task::apply`] folds recorded facts and never parses or judges, so an old journal reads the same
//! in every later release. All judgement is in [`decide`].

mod calls;
mod client;
mod decide;
mod effects;
mod event;
mod fold;
mod instruction;
mod lifecycle;
mod listing;
mod lookahead;
mod messages;
mod moves;
mod next;
mod placement;
mod rebase;
mod retrieval;
mod rewrites;
mod status;
#[cfg(test)]
mod tests;
mod view;
mod work;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

pub use client::{ClaimAnswer, ClaimRequest, ClientResult, RunRequest};
pub use decide::{Action, decide};
pub use event::{Event, Resumption};
pub use instruction::{Instruction, Signal};
pub use lifecycle::Transition;
pub use lookahead::Lookahead;
pub use messages::ToolRequest;
pub use placement::{LeftBehind, Placed, Whereabouts};
pub use view::{CheckView, Completion, TaskView};
pub use work::Work;

use crate::checks::Checks;
use crate::config::Executor;
use crate::flow::FlowState;
use crate::journal::Entry;
use crate::ledger::Ledger;
use crate::outcome::{Outcome, Question, State};
use crate::run::{Program, Run, RunResult, Spend};
use crate::spec::{Branch, Origin, Spec};
use crate::{Digest, Error, Result, TaskId};

#[derive(Debug, Clone)]
pub struct Task {
    pub id: TaskId,
    pub spec: Arc<Spec>,
    pub state: State,
    pub work: Work,
    /// The number of its last entry.
    pub revision: u32,
    pub created: Timestamp,
    pub updated: Timestamp,
    /// Time spent running, without waits.
    pub busy_millis: i64,
    pub closing: bool,
    /// Whether it has ever needed recovery.
    pub has_halted: bool,
    /// How it is to end, if it is not the user who is closing it.
    revocation: Option<Outcome>,
    /// How it last stopped. Cleared when it is resumed.
    pub outcome: Option<Outcome>,
    /// A program that was claimed and has no outcome yet.
    pub run: Option<Run>,
    pub runs: u32,
    pub ledger: Ledger,
    pub snapshots: Vec<Digest>,
    pub checks: Checks,
    /// Protected paths that a program changed, and that were put back.
    protected_restored: BTreeSet<String>,
    /// When its private copy was made, and whether that was since it last started over.
    pub copied: Option<Timestamp>,
    copy_is_fresh: bool,
    pub origin: Origin,
    pub whereabouts: Whereabouts,
    /// The commit that was last made of its chain's work, and whether the work has changed since.
    pub branch: Option<Branch>,
    branch_mark: Option<usize>,
    pub continued_by: Option<TaskId>,
    /// The user has its folder, and what they change there is the task's.
    pub is_attached: bool,
    /// Whether the user has changed its files since its checks ran.
    pub was_edited: bool,
    /// How many of the user's messages its executor has been given, and whether one is to cut its work short.
    messages_read: usize,
    interrupt: bool,
    pub tool_request: Option<ToolRequest>,
    /// The tool calls that its agents were refused.
    denied: Vec<String>,
    /// The executor whose usage limit stopped it, and when that is taken to end.
    pub limit: Option<(String, Timestamp)>,
    /// When the last agent said that its limit would end.
    stated_reset: Option<Timestamp>,
    /// What its runs did to repositories, which snapshots do not cover.
    disabled_repositories: Vec<String>,
    git_settings_changed: bool,
    /// Why some of its changes are missing from the ledger.
    unrecorded: Option<String>,
    pub spend: Vec<Spend>,
    /// Agent sessions that we created and have not deleted.
    pub sessions: Vec<(Executor, String)>,
    /// The last word of an agent that had the whole job. It outlasts a retry, for the report.
    pub final_message: Option<String>,
    questions: u32,
    /// How often it has waited for a usage limit to reset.
    limit_waits: u32,
    /// The effects that its agent has called, whether that agent works alone or in the loop.
    called_effects: FlowState,
    /// How many step runs it had when the user last set it going.
    step_runs_at_resume: usize,
    /// Whether the user has set it going since it was submitted.
    released: bool,
    /// Retried or reassigned, and not yet started.
    pub starts_over: bool,
    /// A run that went wrong in a way that stops the task.
    fault: Option<(Program, RunResult)>,
}

impl Task {
    pub fn new(id: TaskId, spec: Spec, at: Timestamp) -> Self {
        let mut ledger = Ledger::default();
        ledger.carried = spec.previous.as_ref().map(|previous| previous.carried.clone()).unwrap_or_default();
        Self {
            id,
            state: State::Pending,
            work: Work::new(&spec),
            revision: 1,
            created: at,
            updated: at,
            busy_millis: 0,
            closing: false,
            has_halted: false,
            revocation: None,
            outcome: None,
            run: None,
            runs: 0,
            ledger,
            snapshots: Vec::new(),
            checks: Checks::new(spec.checks.clone()),
            protected_restored: BTreeSet::new(),
            copied: None,
            copy_is_fresh: false,
            origin: Origin { base: spec.base.clone(), stacked_on: None },
            branch: spec.previous.as_ref().and_then(|previous| previous.branch.clone()),
            whereabouts: Whereabouts::default(),
            branch_mark: None,
            continued_by: None,
            is_attached: false,
            was_edited: false,
            messages_read: 0,
            interrupt: false,
            tool_request: None,
            denied: Vec::new(),
            limit: None,
            stated_reset: None,
            disabled_repositories: Vec::new(),
            git_settings_changed: false,
            unrecorded: None,
            spend: Vec::new(),
            sessions: Vec::new(),
            final_message: None,
            questions: 0,
            limit_waits: 0,
            called_effects: FlowState::default(),
            step_runs_at_resume: 0,
            released: false,
            starts_over: false,
            fault: None,
            spec: Arc::new(spec),
        }
    }

    /// The spec is shared with the task's driver and its readers, so it is copied when it changes.
    fn spec_mut(&mut self) -> &mut Spec {
        Arc::make_mut(&mut self.spec)
    }

    pub fn replay(id: TaskId, entries: Vec<Entry<Event>>) -> Result<Self> {
        let mut entries = entries.into_iter();
        let Some(Entry { event: Event::Submitted(spec), at, .. }) = entries.next() else {
            return Err(Error::internal(format!("the journal has no submission for {id}")));
        };
        let mut task = Self::new(id, *spec, at);
        entries.for_each(|entry| task.apply(entry));
        Ok(task)
    }

    /// Whether it is starting over in a copy that was made before.
    pub fn has_stale_copy(&self) -> bool {
        self.starts_over && !self.copy_is_fresh
    }

    /// Whether its copy is about to be made, or is being made. One that waits for another task is copied after that.
    pub fn is_copying(&self) -> bool {
        let is_due = self.state == State::Pending && !self.spec.held && self.spec.after.is_none();
        match (&self.work, &self.spec.entrants) {
            (Work::Contest(contest), Some(entrants)) => is_due && contest.entered.len() < entrants.executors.len(),
            _ => is_due && self.spec.copy.is_some() && self.copied.is_none(),
        }
    }

    /// The best of a `--best-of` that has ended.
    pub fn winner(&self) -> Option<TaskId> {
        let Work::Contest(contest) = &self.work else { return None };
        contest.ranking.first().map(|best| best.id).filter(|_| self.state.is_final())
    }

    pub fn question(&self) -> Option<&Question> {
        match self.open_tool_request() {
            Some(request) => Some(&request.question),
            None => self.outcome.as_ref()?.question.as_ref(),
        }
    }
}
