//! What a task's effect entries add up to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rpds::{RedBlackTreeMapSync, VectorSync};
use serde_json::{Map, Value};

use super::{
    ApprovalDecision, ApprovalRequest, ApprovalTally, Condition, EffectEvent, FlowForm, FlowSpec, Gate, OutcomeSource,
    Safety, StepAction, StepOutcome, StepVerdict,
};
use crate::outcome::Reason;
use crate::{Code, Error, TaskId, schema};

#[derive(Debug, Clone)]
pub struct StepRun {
    pub step: usize,
    /// The step's name, made unique: `pay`, `pay#2`, `pay.undo`.
    pub label: String,
    pub key: String,
    pub work: StepAction,
    pub undoes: Option<usize>,
    pub arguments: Map<String, Value>,
    pub phase: StepPhase,
    pub began: Timestamp,
    /// When it entered its phase.
    pub since: Timestamp,
    pub ending: Option<StepOutcome>,
    pub decisions: Vec<ApprovalDecision>,
    /// Whether its condition held when it was last looked at.
    pub observed: Option<bool>,
    pub child: Option<TaskId>,
    pub orphan: Option<Box<Orphan>>,
    /// Of the latest claim on it, if a client made that.
    pub token: Option<String>,
    /// Claims since the user last stepped in: of the work, and of its reconciler.
    pub tries: u32,
    pub inquiries: u32,
    /// How often it is tried again after it has failed.
    pub(super) retries: u32,
    /// Whether it is a model's call that changes something, and whether a try of that may have happened. A later try
    /// that fails says nothing of the earlier one, and a model that heard of a failure would call again, under a new key.
    is_models_change: bool,
    may_have_happened: bool,
    has_undo: bool,
    pub undone: bool,
    /// It did not succeed, and the user has asked for another go.
    pub superseded: bool,
}

/// A try of a step that a lost Runner claimed, and that may still be going.
#[derive(Debug, Clone)]
pub struct Orphan {
    pub runner: String,
    pub run: u32,
    /// By then it has ended, or will never start.
    pub until: Timestamp,
    /// Whether its reconciler has said that it did not happen, too early for that to count.
    pub(super) was_denied_early: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepPhase {
    Gated,
    /// Until its condition holds.
    Held,
    /// For a time, a signal, an answer or a task. It needs no process.
    Waiting,
    Ready,
    Claimed {
        run: u32,
        reconciles: bool,
    },
    Unknown,
    Over,
}

/// Where a flow's step stands in this round. One that has not come up has none.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum StepStatus {
    Skipped,
    Acting(usize),
    /// It is over, and so is the loop that it closes.
    Left(usize),
}

#[derive(Debug, Clone)]
pub struct ReceivedSignal {
    pub name: String,
    pub key: String,
    pub data: String,
    pub(super) used: bool,
}

#[derive(Debug, Clone, Default)]
pub struct FlowState {
    /// A persistent list, so that copying the state costs the same however long the flow has run.
    pub step_runs: VectorSync<StepRun>,
    /// Those that are not over.
    pub(super) open: BTreeSet<usize>,
    /// How many runs each step has had, and apart from those how many undos.
    pub(super) begun: BTreeMap<(usize, bool), usize>,
    /// The newest step run of each name that a client has used.
    pub(super) named: RedBlackTreeMapSync<String, usize>,
    pub signals: Vec<ReceivedSignal>,
    pub fault: Option<(Reason, String)>,
    pub(super) statuses: BTreeMap<usize, StepStatus>,
    /// Each step's newest step run that is over. It outlasts a loop's round, so that the next can read it.
    pub(super) latest: BTreeMap<usize, usize>,
    pub(super) rounds: BTreeMap<usize, u32>,
    /// Step runs that have an undo and stand, in the order that they succeeded.
    to_undo: Vec<usize>,
    pub(super) runs: u32,
    /// When each step was last claimed.
    pub(super) claimed: BTreeMap<usize, Timestamp>,
}

impl StepRun {
    pub fn verdict(&self) -> Option<StepVerdict> {
        match &self.ending {
            Some(ending) if self.phase == StepPhase::Over => Some(ending.verdict),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.verdict() == Some(StepVerdict::Done)
    }

    pub fn gate<'a>(&self, flow: &'a FlowSpec) -> Option<&'a Gate> {
        if self.undoes.is_some() {
            return None;
        }
        flow.definition.steps.get(self.step)?.gate.as_ref()
    }

    pub fn request(&self, flow: &FlowSpec) -> ApprovalRequest {
        let (step, key, work) = (self.label.clone(), self.key.clone(), self.work.clone());
        ApprovalRequest { task: flow.task, step, dir: flow.dir.clone(), key, work }
    }

    pub fn tally(&self, flow: &FlowSpec) -> Option<ApprovalTally> {
        Some(self.gate(flow)?.tally(&self.request(flow), &self.decisions))
    }

    /// Whether it is an agent step whose task has not ended.
    pub fn delegates(&self) -> bool {
        self.phase == StepPhase::Waiting && matches!(self.work, StepAction::Agent(_))
    }

    /// Whether the Runner that lost it may say now how it ended.
    pub fn takes_late_result(&self) -> bool {
        self.orphan.is_some() && matches!(self.phase, StepPhase::Unknown | StepPhase::Ready)
    }

    pub fn emits(&self) -> bool {
        self.phase == StepPhase::Waiting && matches!(self.work, StepAction::Emit(_))
    }

    pub fn condition<'a>(&self, flow: &'a FlowSpec) -> Option<&'a Condition> {
        if self.undoes.is_some() {
            return None;
        }
        flow.definition.steps.get(self.step)?.condition.as_ref()
    }

    fn past_its_gate(&self, flow: &FlowSpec) -> StepPhase {
        if self.condition(flow).is_some() { StepPhase::Held } else { self.cleared() }
    }

    fn cleared(&self) -> StepPhase {
        if self.work.call().is_some() { StepPhase::Ready } else { StepPhase::Waiting }
    }
}

impl FlowState {
    pub fn open(&self) -> impl Iterator<Item = (usize, &StepRun)> {
        self.open.iter().map(|position| (*position, &self.step_runs[*position]))
    }

    pub fn apply(&mut self, flow: &FlowSpec, event: EffectEvent, at: Timestamp) {
        match event {
            EffectEvent::Began { step, label, work, undoes, arguments, .. } => {
                let changes = work.call().is_some_and(|call| call.safety != Safety::ReadOnly);
                let mut step_run = StepRun {
                    is_models_change: changes && flow.definition.form == FlowForm::Tools,
                    may_have_happened: false,
                    step,
                    key: flow.key(&label),
                    label,
                    work,
                    undoes,
                    arguments,
                    phase: StepPhase::Gated,
                    began: at,
                    since: at,
                    ending: None,
                    decisions: Vec::new(),
                    observed: None,
                    child: None,
                    orphan: None,
                    token: None,
                    tries: 0,
                    inquiries: 0,
                    retries: flow
                        .definition
                        .steps
                        .get(step)
                        .filter(|_| undoes.is_none())
                        .map_or(0, |step| step.retries),
                    has_undo: flow.definition.steps.get(step).is_some_and(|step| step.undo.is_some()),
                    undone: false,
                    superseded: false,
                };
                if step_run.gate(flow).is_none() {
                    step_run.phase = step_run.past_its_gate(flow);
                }
                if flow.definition.form == FlowForm::Client {
                    self.named.insert_mut(step_run.label.clone(), self.step_runs.len());
                } else if undoes.is_none() {
                    self.statuses.insert(step, StepStatus::Acting(self.step_runs.len()));
                }
                *self.begun.entry((step, undoes.is_some())).or_default() += 1;
                self.open.insert(self.step_runs.len());
                self.step_runs.push_back_mut(step_run);
            }
            EffectEvent::Skipped { step, .. } => {
                self.statuses.insert(step, StepStatus::Skipped);
                self.latest.remove(&step);
            }
            EffectEvent::Looped { step, again: true, .. } => {
                let (rounds, repeat) = (self.round(step), flow.definition.steps[step].repeat.as_ref());
                for inner in repeat.iter().flat_map(|repeat| &repeat.body) {
                    self.statuses.remove(inner);
                    self.rounds.remove(inner);
                }
                self.rounds.insert(step, rounds + 1);
            }
            EffectEvent::Looped { step, again: false, .. } => {
                self.statuses.extend(self.latest.get(&step).map(|step_run| (step, StepStatus::Left(*step_run))));
            }
            EffectEvent::Decided { step_run, decision } => self.step_runs[step_run].decisions.push(decision),
            EffectEvent::Tallied { step_run, .. } => {
                let step_run = &mut self.step_runs[step_run];
                step_run.phase = step_run.past_its_gate(flow);
                step_run.since = at;
            }
            EffectEvent::Observed { step_run, reading } => {
                let step_run = &mut self.step_runs[step_run];
                step_run.phase = if reading.holds { step_run.cleared() } else { StepPhase::Held };
                step_run.observed = Some(reading.holds);
                step_run.since = at;
            }
            EffectEvent::Claimed { step_run, run, reconciles, token } => {
                let step_run = &mut self.step_runs[step_run];
                step_run.token = token;
                if reconciles {
                    step_run.inquiries += 1;
                } else {
                    step_run.tries += 1;
                    step_run.orphan = None;
                    step_run.inquiries = 0;
                    self.claimed.insert(step_run.step, at);
                }
                step_run.phase = StepPhase::Claimed { run, reconciles };
                step_run.since = at;
                self.runs = run;
            }
            EffectEvent::Orphaned { step_run, runner, until } => self.orphan(step_run, runner, until, at),
            EffectEvent::Delegated { step_run, task } => self.step_runs[step_run].child = Some(task),
            EffectEvent::Ended { step_run, ending } => self.end(step_run, ending, at),
            EffectEvent::Signalled { name, key, data } => {
                self.signals.push(ReceivedSignal { name, key, data, used: false })
            }
            EffectEvent::Faulted { reason, summary } => self.fault = Some((reason, summary)),
            EffectEvent::Changed { .. } => {}
        }
    }

    pub(super) fn round(&self, step: usize) -> u32 {
        self.rounds.get(&step).copied().unwrap_or(1)
    }

    fn orphan(&mut self, position: usize, runner: String, until: Timestamp, at: Timestamp) {
        let step_run = &mut self.step_runs[position];
        let detail = match runner.is_empty() {
            true => "its program fell silent".into(),
            false => format!("the Runner {runner} was lost while it ran"),
        };
        if let StepPhase::Claimed { run, reconciles: false } = step_run.phase {
            step_run.orphan = Some(Box::new(Orphan { runner, run, until, was_denied_early: false }));
        }
        self.end(position, StepOutcome::new(StepVerdict::Unknown, OutcomeSource::Rule, detail), at);
    }

    fn end(&mut self, position: usize, mut ending: StepOutcome, at: Timestamp) {
        let step_run = &mut self.step_runs[position];
        step_run.orphan.take_if(|_| ending.by == OutcomeSource::Program);
        if (ending.verdict, ending.by) == (StepVerdict::NotHappened, OutcomeSource::Reconciler)
            && let Some(orphan) = step_run.orphan.as_mut().filter(|orphan| step_run.since < orphan.until)
        {
            let detail = format!("the Runner {} may still carry it out, until {:.0}", orphan.runner, orphan.until);
            ending = StepOutcome::new(StepVerdict::Unknown, OutcomeSource::Rule, detail);
            orphan.was_denied_early = true;
            step_run.inquiries = 0;
        }
        step_run.may_have_happened = match ending.verdict {
            StepVerdict::Unknown => step_run.is_models_change,
            StepVerdict::NotHappened => step_run.may_have_happened && ending.by == OutcomeSource::Program,
            _ => step_run.may_have_happened,
        };
        step_run.phase = match ending.verdict {
            StepVerdict::Unknown => StepPhase::Unknown,
            StepVerdict::Failed | StepVerdict::NotHappened if step_run.may_have_happened => StepPhase::Unknown,
            StepVerdict::NotHappened => StepPhase::Ready,
            StepVerdict::Failed
                if ending.by == OutcomeSource::Program && (1..=step_run.retries).contains(&step_run.tries) =>
            {
                StepPhase::Ready
            }
            _ => StepPhase::Over,
        };
        step_run.ending = Some(ending);
        step_run.since = at;
        if step_run.phase == StepPhase::Over {
            step_run.orphan = None;
            self.open.remove(&position);
        }
        if step_run.phase == StepPhase::Over && step_run.undoes.is_none() {
            self.latest.insert(step_run.step, position);
        }
        if !step_run.succeeded() {
            return;
        }
        if let StepAction::Signal { name, .. } = &step_run.work {
            let mut unused = self.signals.iter_mut().filter(|signal| signal.name == *name && !signal.used);
            if let Some(signal) = unused.next() {
                signal.used = true;
            }
        }
        match step_run.undoes {
            Some(earlier) => {
                self.step_runs[earlier].undone = true;
                self.to_undo.pop_if(|newest| *newest == earlier);
            }
            None if step_run.has_undo => self.to_undo.push(position),
            None => {}
        }
    }

    /// The first question that is open, by its number within the task.
    pub(crate) fn question(&self) -> Option<(usize, usize)> {
        let asks = |step_run: &StepRun| matches!(step_run.work, StepAction::Question { .. });
        let (position, _) = self.open().find(|(_, step_run)| asks(step_run) && step_run.phase == StepPhase::Waiting)?;
        Some((self.step_runs.iter().take(position + 1).filter(|step_run| asks(step_run)).count(), position))
    }

    /// Refuses an answer to the open question that its schema does not allow. Plain text counts as a JSON string.
    pub fn require_valid_answer(&self, flow: &FlowSpec, text: &str) -> crate::Result<()> {
        let schema = self
            .question()
            .and_then(|(_, position)| flow.definition.steps[self.step_runs[position].step].schema.as_ref());
        let Some(schema) = schema else { return Ok(()) };
        let as_text = schema::validate(schema, &text.into());
        let verdict = match schema::read(text) {
            Ok(value) => schema::validate(schema, &value).or_else(|problem| as_text.map_err(|_| problem)),
            Err(_) => as_text.map_err(|problem| format!("it is not JSON, and as plain text: {problem}")),
        };
        verdict.map_err(|problem| {
            Error::new(
                Code::InvalidAnswer,
                format!("that answer is not valid: {problem}"),
                format!("It must satisfy {schema}"),
            )
        })
    }

    pub fn answer(&mut self, question: &str, text: &str, at: Timestamp) {
        if let Some((_, step_run)) = self.question().filter(|(number, _)| question == format!("q{number}")) {
            self.end(step_run, StepOutcome::done(OutcomeSource::User, text), at);
        }
    }

    /// The user has set the task going again. What succeeded stays done, and what is unknown stays unknown.
    pub fn resume(&mut self, flow: &FlowSpec, retries: bool) {
        for position in &self.open {
            self.step_runs[*position].tries = 0;
            self.step_runs[*position].inquiries = 0;
        }
        if !retries {
            return;
        }
        let is_unwinding = self.fault.is_some() && (self.next_to_undo().is_some() || self.open().count() > 0);
        for position in 0..self.step_runs.len() {
            let step_run = &mut self.step_runs[position];
            step_run.superseded |= matches!(step_run.verdict(), Some(StepVerdict::Failed | StepVerdict::Cancelled));
        }
        if is_unwinding || self.was_refused() {
            return;
        }
        let starts_over = self.fault.take().is_some();
        let stays = |step: &usize, status: &mut StepStatus| match status {
            StepStatus::Skipped => !starts_over,
            StepStatus::Acting(step_run) | StepStatus::Left(step_run) => match &self.step_runs[*step_run] {
                step_run if step_run.phase != StepPhase::Over || step_run.succeeded() => !step_run.undone,
                step_run => flow.definition.steps[*step].may_fail && step_run.verdict() == Some(StepVerdict::Failed),
            },
        };
        self.statuses.retain(stays);
        self.rounds.retain(|_, _| !starts_over);
    }

    /// A denial, or a deadline that passed, is final.
    fn was_refused(&self) -> bool {
        self.step_runs
            .iter()
            .any(|step_run| matches!(step_run.verdict(), Some(StepVerdict::Denied | StepVerdict::Expired)))
    }

    /// Whether a retry could do nothing.
    pub fn is_spent(&self) -> bool {
        self.was_refused() && self.next_to_undo().is_none()
    }

    pub fn next_to_undo(&self) -> Option<usize> {
        self.to_undo.last().copied()
    }
}
