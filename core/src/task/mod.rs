//! A task: what its journal entries add up to, and what should happen to it next.
//!
//! [`Task::apply`] folds recorded facts and never parses or judges, so an old journal reads the same
//! in every later release. All judgement is in [`decide`].

mod brief;
pub mod check_inputs;
pub mod checks;
mod decide;
mod event;
mod evidence;
mod failures;
mod history;
mod job;
mod ledger;
mod lifecycle;
pub mod marker;
mod outcome;
mod protect;
mod question;
mod rewrites;
mod run;
mod spec;
mod steps;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeSet;

use jiff::Timestamp;

pub use brief::brief;
pub use checks::CheckResult;
pub use decide::{Action, decide};
pub use event::{Event, Resumption};
pub use evidence::Evidence;
pub use history::History;
pub use ledger::{Ledger, Patch, Purpose};
pub use lifecycle::Transition;
pub use outcome::{Outcome, Reason, State, StepResult, StepState};
pub use protect::Protected;
pub use question::{Answer, Choice, Question, QuestionKind};
pub use run::{Access, AgentLaunch, Cause, Exit, Fault, FaultKind, Program, Run, RunResult, Session, Spend, Usage};
pub use spec::{Dispatcher, Panel, Previous, Role, Roles, Spec, Team};
pub use steps::{Step, parse_steps, validate_steps};

use crate::config::Executor;
use crate::flow::{EffectEvent, FlowState};
use crate::grant::Spent;
use crate::journal::{Entry, Listing};
use crate::snapshot::{Change, RelPath};
use crate::team::{LoopEvent, LoopState};
use crate::{Digest, Error, Result, TaskId};

#[derive(Debug, Clone)]
pub struct Task {
    pub id: TaskId,
    pub spec: Spec,
    pub state: State,
    /// The number of its last entry.
    pub revision: u32,
    pub created: Timestamp,
    pub updated: Timestamp,
    /// Time spent running, without waits.
    pub busy_millis: i64,
    pub closing: bool,
    /// How it is to end, if it is not the user who is closing it.
    revocation: Option<Outcome>,
    /// How it last stopped. Cleared when it is resumed.
    pub outcome: Option<Outcome>,
    /// A program that was claimed and has no outcome yet.
    pub run: Option<Run>,
    pub runs: u32,
    pub ledger: Ledger,
    pub snapshots: Vec<Digest>,
    /// Results of the checks on the folder as it is now.
    pub checks: Vec<CheckResult>,
    /// Results of the checks before any work was done, and the ledger's position after them.
    pub baseline: Vec<CheckResult>,
    baseline_mark: usize,
    work_began: bool,
    /// Whether it has started over on top of earlier work, when the user may have mended what made the checks fail.
    baseline_is_stale: bool,
    /// The paths that its executors changed, as against its checks.
    worked_on: BTreeSet<RelPath>,
    /// The changed files that the checks run. `None` until that has been looked into.
    changed_check_inputs: Option<Vec<String>>,
    /// Protected paths that a program changed, and that were put back.
    protected_restored: BTreeSet<String>,
    /// Why some of its changes are missing from the ledger.
    unrecorded: Option<String>,
    pub spend: Vec<Spend>,
    /// Agent sessions that we created and have not deleted.
    pub sessions: Vec<(Executor, String)>,
    pub questions: u32,
    pub final_message: Option<String>,
    pub loop_state: LoopState,
    pub effects: FlowState,
    pub history: History,
    /// Whether the user has set it going since it was submitted.
    pub released: bool,
    /// Retried or reassigned, and not yet started.
    pub starts_over: bool,
    job: job::Job,
    /// A run in the loop that went wrong in a way that stops the task.
    fault: Option<(Program, RunResult)>,
}

impl Task {
    pub fn new(id: TaskId, spec: Spec, at: Timestamp) -> Self {
        Self {
            id,
            spec,
            state: State::Pending,
            revision: 1,
            created: at,
            updated: at,
            busy_millis: 0,
            closing: false,
            revocation: None,
            outcome: None,
            run: None,
            runs: 0,
            ledger: Ledger::default(),
            snapshots: Vec::new(),
            checks: Vec::new(),
            baseline: Vec::new(),
            baseline_mark: 0,
            work_began: false,
            baseline_is_stale: false,
            worked_on: BTreeSet::new(),
            changed_check_inputs: None,
            protected_restored: BTreeSet::new(),
            unrecorded: None,
            spend: Vec::new(),
            sessions: Vec::new(),
            questions: 0,
            final_message: None,
            loop_state: LoopState::default(),
            effects: FlowState::default(),
            history: History::default(),
            released: false,
            starts_over: false,
            job: job::Job::default(),
            fault: None,
        }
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

    pub fn apply(&mut self, Entry { number, at, event }: Entry<Event>) {
        if self.state == State::Running {
            self.busy_millis += (at.as_millisecond() - self.updated.as_millisecond()).max(0);
        }
        self.revision = number;
        self.updated = at;
        self.state = event.state_after().unwrap_or(self.state);
        if self.spec.checklist {
            self.history.note(&event, &self.loop_state);
        }
        match event {
            Event::Submitted(_) => {}
            Event::Dispatched => {
                self.spec.held = false;
                self.released = true;
            }
            Event::RolledBack { to } => {
                if let Some(state) = self.history.states.get(to) {
                    self.loop_state.return_to(state.items.clone());
                }
                self.spec.held = true;
                self.outcome = None;
                self.forget_results();
            }
            Event::Started { base } => {
                self.outcome = None;
                self.fault = None;
                self.starts_over = false;
                self.forget_results();
                self.loop_state.shown.is_current = false;
                self.snapshots.push(base);
            }
            Event::CallerSandboxed => self.spec.sandboxed_caller = true,
            Event::CloseRequested => self.closing = true,
            Event::Revoked { outcome } => {
                self.closing = true;
                self.revocation = Some(outcome);
            }
            Event::Stopped { outcome, snapshot } => self.stop(outcome, snapshot),
            Event::Resumed(how) => self.resume(how),
            Event::Responded { question, answer: Answer::Text(text) } if self.spec.flow().is_some() => {
                self.outcome = None;
                self.effects.answer(&question, &text, at);
            }
            Event::Responded { answer, .. } => {
                if let Some(question) = self.outcome.take().and_then(|outcome| outcome.question) {
                    self.job.answer = Some((question, answer));
                }
            }
            Event::RunClaimed(run) => {
                self.runs = run.number;
                self.work_began |= run.program.agent().is_some_and(|launch| launch.role == Role::Solo);
                self.job.note_launch(&run.program);
                self.run = Some(run);
            }
            Event::RunEnded { result, changes } => self.end_run(result, changes),
            Event::PatchClaimed(patch) => self.ledger.pending = Some(patch),
            Event::PatchApplied { skipped } => {
                // Putting back what a check wrote must not call for that check again.
                let restores_protected = self.ledger.is_restoring_protected();
                let Some(patch) = self.ledger.settle(&skipped) else { return };
                if patch.purpose == Purpose::Edit {
                    self.worked_on.extend(patch.changes.iter().map(|change| change.path.clone()));
                    self.loop_state.note_written(skipped.is_empty());
                }
                if patch.purpose.is_task_work() && !restores_protected {
                    self.forget_results();
                }
            }
            Event::CheckInputsInspected { changed } => self.changed_check_inputs = Some(changed),
            Event::SessionsDeleted => self.sessions.clear(),
            Event::ChangesUnrecorded { cause } => self.unrecorded = Some(cause),
            Event::Effect(EffectEvent::Changed { changes }) => self.ledger.add(changes, false),
            Event::Effect(event) => {
                if let Some(flow) = &self.spec.effects {
                    self.effects.apply(flow, event, at);
                }
            }
            Event::Loop(event) => {
                if let (LoopEvent::Answered(reply), Some(conversation)) = (&event, &self.loop_state.conversation) {
                    self.charge(conversation.role, &reply.usage);
                }
                self.work_began |= matches!(event, LoopEvent::AttemptBegan { .. });
                self.snapshots.extend(event.snapshot());
                self.loop_state.apply(event, &mut self.ledger, &self.checks);
            }
        }
        self.history.settle(at, &self.loop_state, &self.ledger);
    }

    /// How the index should list the task once `events` are added.
    pub fn listing(&self, events: &[Event]) -> Listing {
        let state = events.iter().rev().find_map(Event::state_after).unwrap_or(self.state);
        let is_patch = |event: &&Event| matches!(event, Event::PatchClaimed(_) | Event::PatchApplied { .. });
        let patching = match events.iter().rfind(is_patch) {
            Some(Event::PatchClaimed(_)) => true,
            Some(Event::PatchApplied { .. }) => false,
            _ => self.ledger.pending.is_some(),
        };
        let key = self.spec.key.as_ref().map(Digest::of);
        let workspace = self.spec.checklist.then(|| self.spec.dir.clone());
        let used = events.iter().filter_map(Event::usage).fold(Usage::default(), |total, usage| total.plus(usage));
        let spent = Spent {
            tokens: used.input_tokens.saturating_add(used.output_tokens),
            cost_usd: used.cost_usd.unwrap_or(0.0),
        };
        let mut charges = Vec::new();
        if spent != Spent::default() {
            charges.extend(self.spec.grant.budgets().map(|link| (link.digest(), spent)));
        }
        Listing {
            state: state.into(),
            unsettled: !state.is_final() || patching,
            key,
            workspace,
            parent: self.spec.parent,
            charges,
        }
    }

    /// Who plays `role` just now. A panel's Reviewers take turns.
    pub fn executor(&self, role: Role) -> &Executor {
        let votes = self.loop_state.votes().len();
        let seated = self.spec.team.reviewers().nth(votes).filter(|_| role == Role::Reviewer);
        seated.unwrap_or(self.spec.team.executor(role))
    }

    pub fn question(&self) -> Option<&Question> {
        self.outcome.as_ref()?.question.as_ref()
    }

    fn stop(&mut self, outcome: Outcome, snapshot: Option<Digest>) {
        self.snapshots.extend(snapshot);
        // A flow stops at the same question again, whenever another branch has moved.
        self.questions +=
            u32::from(outcome.question.as_ref().is_some_and(|asked| asked.id != format!("q{}", self.questions)));
        self.job.note_stop(&outcome);
        self.spec.held |= self.spec.checklist && outcome.state == State::Pending && outcome.retry_at.is_none();
        if outcome.state.is_final() {
            self.closing = false;
            self.revocation = None;
            self.run = None;
            // Part of it may have been written, and undo must know.
            self.ledger.settle(&[]);
        }
        self.outcome = Some(outcome);
    }

    fn resume(&mut self, how: Resumption) {
        self.outcome = None;
        self.released = true;
        self.ledger.unrestored.clear();
        // A task that was closed before its dispatch starts when it is retried.
        self.spec.held &= matches!(how, Resumption::Reassign(_)) && !self.spec.checklist;
        if let Some(flow) = &self.spec.effects {
            self.effects.resume(flow, !matches!(how, Resumption::Recover));
        }
        match how {
            Resumption::Recover => return,
            Resumption::Retry => {
                self.loop_state = self.loop_state.restarted();
            }
            Resumption::Reassign(team) => {
                self.spec.team = *team;
                self.loop_state.change_hands();
            }
        }
        self.job = job::Job::default();
        self.starts_over = true;
        if self.ledger.undone.is_some() {
            // Its work is gone, so the plan and the states that describe that work go too.
            self.loop_state.items = Vec::new();
            self.loop_state.complete = false;
            self.history = History::default();
            self.ledger.restart();
        }
        // With none of its work left in the folder, the checks can be run before the work again.
        self.baseline_is_stale = self.has_work();
        if !self.baseline_is_stale {
            self.baseline.clear();
            self.baseline_mark = self.ledger.mark();
            self.work_began = false;
        }
    }

    fn end_run(&mut self, result: RunResult, changes: Vec<Change>) {
        let Some(Run { program, .. }) = self.run.take() else { return };
        let access = program.agent().map(|launch| launch.access);
        let restored = self.ledger.note_protected(&changes, &self.spec);
        let is_work =
            matches!(program, Program::Agent(_) | Program::Command { .. }) && access != Some(Access::ReadOnly);
        if is_work {
            self.worked_on.extend(changes.iter().map(|change| change.path.clone()));
        }
        self.ledger.add(changes, access == Some(Access::ReadOnly));
        if let Some(launch) = program.agent() {
            self.charge(launch.role, &result.usage);
            let new = result.session.iter().filter(|id| self.sessions.iter().all(|(_, known)| known != *id));
            let new = new.map(|id| (self.executor(launch.role).clone(), id.clone())).next();
            self.sessions.extend(new);
        }
        if is_work {
            self.forget_results();
            self.protected_restored.extend(restored.iter().cloned());
        }
        match &program {
            Program::Agent(launch) if launch.role == Role::Solo => {
                self.final_message = Some(result.output.clone());
                self.job.note_result(result, restored);
            }
            _ if result.stops_the_task(&program) => {
                self.loop_state.note_interruption();
                self.fault = Some((program, result));
            }
            Program::Check { command } => self.checks.push(CheckResult { command: command.clone(), result }),
            Program::Baseline { command } => {
                self.baseline.push(CheckResult { command: command.clone(), result });
                self.baseline_mark = self.ledger.mark();
            }
            Program::Probe(probe) => self.loop_state.note_probe(probe, &result),
            Program::Agent(_) => self.loop_state.note_agent_reply(result),
            Program::Command { .. } => self.loop_state.note_command(&result),
        }
    }

    /// Whether the folder holds any change by its executors.
    fn has_work(&self) -> bool {
        self.ledger.since(0).iter().any(|change| self.worked_on.contains(&change.path))
    }

    /// Drops what was known of the files, which have changed.
    fn forget_results(&mut self) {
        self.checks.clear();
        self.changed_check_inputs = None;
        self.loop_state.probes.clear();
    }

    fn charge(&mut self, role: Role, usage: &Usage) {
        let executor = self.executor(role).name.clone();
        match self.spend.iter_mut().find(|spend| spend.role == role && spend.executor == executor) {
            Some(spend) => {
                spend.calls += 1;
                spend.usage = spend.usage.plus(usage);
            }
            None => self.spend.push(Spend { role, executor, calls: 1, usage: *usage }),
        }
    }
}
