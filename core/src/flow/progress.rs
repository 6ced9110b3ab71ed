//! What a task's effect entries add up to.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{Condition, Decision, Declared, EffectEvent, Ending, Gate, Request, Tally, Verdict, Witness, Work};
use crate::TaskId;
use crate::task::Reason;

#[derive(Debug, Clone)]
pub struct Act {
    pub step: usize,
    /// The step's name, made unique: `pay`, `pay#2`, `pay.undo`.
    pub label: String,
    pub key: String,
    pub work: Work,
    pub undoes: Option<usize>,
    pub arguments: Map<String, Value>,
    pub phase: Phase,
    pub began: Timestamp,
    /// When it entered its phase.
    pub since: Timestamp,
    pub ending: Option<Ending>,
    pub decisions: Vec<Decision>,
    /// Whether its condition held when it was last looked at.
    pub observed: Option<bool>,
    pub child: Option<TaskId>,
    /// Claims since the user last stepped in: of the work, and of its reconciler.
    pub tries: u32,
    pub inquiries: u32,
    pub undone: bool,
    /// It did not succeed, and the user has asked for another go.
    pub superseded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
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
pub(super) enum Standing {
    Skipped,
    Acting(usize),
    /// It is over, and so is the loop that it closes.
    Left(usize),
}

#[derive(Debug, Clone)]
pub struct Signal {
    pub name: String,
    pub key: String,
    pub data: String,
    pub(super) used: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub acts: Vec<Act>,
    pub signals: Vec<Signal>,
    pub fault: Option<(Reason, String)>,
    pub(super) standing: BTreeMap<usize, Standing>,
    /// Each step's newest act that is over. It outlasts a loop's round, so that the next can read it.
    pub(super) latest: BTreeMap<usize, usize>,
    pub(super) rounds: BTreeMap<usize, u32>,
    /// Acts that succeeded, in that order.
    pub(super) finished: Vec<usize>,
    pub(super) runs: u32,
}

impl Act {
    pub fn verdict(&self) -> Option<Verdict> {
        self.ending.as_ref().filter(|_| self.phase == Phase::Over).map(|ending| ending.verdict)
    }

    pub fn succeeded(&self) -> bool {
        self.verdict() == Some(Verdict::Done)
    }

    pub fn gate<'a>(&self, declared: &'a Declared) -> Option<&'a Gate> {
        declared.definition.steps.get(self.step)?.gate.as_ref().filter(|_| self.undoes.is_none())
    }

    pub fn request(&self, declared: &Declared) -> Request {
        let (step, key, work) = (self.label.clone(), self.key.clone(), self.work.clone());
        Request { task: declared.task, step, dir: declared.dir.clone(), key, work }
    }

    pub fn tally(&self, declared: &Declared) -> Option<Tally> {
        Some(self.gate(declared)?.tally(&self.request(declared), &self.decisions))
    }

    /// Whether it is an agent step whose task has not ended.
    pub fn delegates(&self) -> bool {
        self.phase == Phase::Waiting && matches!(self.work, Work::Agent(_))
    }

    pub fn emits(&self) -> bool {
        self.phase == Phase::Waiting && matches!(self.work, Work::Emit(_))
    }

    pub fn condition<'a>(&self, declared: &'a Declared) -> Option<&'a Condition> {
        declared.definition.steps.get(self.step)?.condition.as_ref().filter(|_| self.undoes.is_none())
    }

    fn past_its_gate(&self, declared: &Declared) -> Phase {
        if self.condition(declared).is_some() { Phase::Held } else { self.cleared() }
    }

    fn cleared(&self) -> Phase {
        if self.work.deed().is_some() { Phase::Ready } else { Phase::Waiting }
    }
}

impl Progress {
    pub fn open(&self) -> impl Iterator<Item = (usize, &Act)> {
        self.acts.iter().enumerate().filter(|(_, act)| act.phase != Phase::Over)
    }

    pub fn apply(&mut self, declared: &Declared, event: EffectEvent, at: Timestamp) {
        match event {
            EffectEvent::Began { step, label, work, undoes, arguments, .. } => {
                let mut act = Act {
                    step,
                    key: declared.key(&label),
                    label,
                    work,
                    undoes,
                    arguments,
                    phase: Phase::Gated,
                    began: at,
                    since: at,
                    ending: None,
                    decisions: Vec::new(),
                    observed: None,
                    child: None,
                    tries: 0,
                    inquiries: 0,
                    undone: false,
                    superseded: false,
                };
                if act.gate(declared).is_none() {
                    act.phase = act.past_its_gate(declared);
                }
                if undoes.is_none() {
                    self.standing.insert(step, Standing::Acting(self.acts.len()));
                }
                self.acts.push(act);
            }
            EffectEvent::Skipped { step, .. } => {
                self.standing.insert(step, Standing::Skipped);
                self.latest.remove(&step);
            }
            EffectEvent::Looped { step, again: true, .. } => {
                let (rounds, repeat) = (self.round(step), declared.definition.steps[step].repeat.as_ref());
                for inner in repeat.iter().flat_map(|repeat| &repeat.body) {
                    self.standing.remove(inner);
                    self.rounds.remove(inner);
                }
                self.rounds.insert(step, rounds + 1);
            }
            EffectEvent::Looped { step, again: false, .. } => {
                self.standing.extend(self.latest.get(&step).map(|act| (step, Standing::Left(*act))));
            }
            EffectEvent::Decided { act, decision } => self.acts[act].decisions.push(decision),
            EffectEvent::Tallied { act, .. } => {
                let act = &mut self.acts[act];
                (act.phase, act.since) = (act.past_its_gate(declared), at);
            }
            EffectEvent::Observed { act, sighting } => {
                let act = &mut self.acts[act];
                act.phase = if sighting.holds { act.cleared() } else { Phase::Held };
                (act.observed, act.since) = (Some(sighting.holds), at);
            }
            EffectEvent::Claimed { act, run, reconciles } => {
                let act = &mut self.acts[act];
                (act.tries, act.inquiries) =
                    if reconciles { (act.tries, act.inquiries + 1) } else { (act.tries + 1, 0) };
                (act.phase, act.since, self.runs) = (Phase::Claimed { run, reconciles }, at, run);
            }
            EffectEvent::Delegated { act, task } => self.acts[act].child = Some(task),
            EffectEvent::Ended { act, ending } => self.end(act, ending, at),
            EffectEvent::Signalled { name, key, data } => self.signals.push(Signal { name, key, data, used: false }),
            EffectEvent::Faulted { reason, summary } => self.fault = Some((reason, summary)),
            EffectEvent::Changed { .. } => {}
        }
    }

    pub(super) fn round(&self, step: usize) -> u32 {
        self.rounds.get(&step).copied().unwrap_or(1)
    }

    fn end(&mut self, position: usize, ending: Ending, at: Timestamp) {
        let act = &mut self.acts[position];
        act.phase = match ending.verdict {
            Verdict::Unknown => Phase::Unknown,
            Verdict::NotHappened => Phase::Ready,
            _ => Phase::Over,
        };
        (act.ending, act.since) = (Some(ending), at);
        if act.phase == Phase::Over && act.undoes.is_none() {
            self.latest.insert(act.step, position);
        }
        if !act.succeeded() {
            return;
        }
        if let Work::Signal { name, .. } = &act.work {
            let mut unused = self.signals.iter_mut().filter(|signal| signal.name == *name && !signal.used);
            unused.next().into_iter().for_each(|signal| signal.used = true);
        }
        match act.undoes {
            Some(earlier) => self.acts[earlier].undone = true,
            None => self.finished.push(position),
        }
    }

    /// The first question that is open, by its number within the task.
    pub(super) fn question(&self) -> Option<(usize, usize)> {
        let questions = self.acts.iter().enumerate().filter(|(_, act)| matches!(act.work, Work::Question { .. }));
        (1..).zip(questions).find(|(_, (_, act))| act.phase == Phase::Waiting).map(|(number, (act, _))| (number, act))
    }

    pub fn answer(&mut self, question: &str, text: &str, at: Timestamp) {
        if let Some((_, act)) = self.question().filter(|(number, _)| question == format!("q{number}")) {
            self.end(act, Ending::done(Witness::User, text), at);
        }
    }

    /// The user has set the task going again. What succeeded stays done, and what is unknown stays unknown.
    pub fn resume(&mut self, declared: &Declared, retries: bool) {
        self.acts.iter_mut().for_each(|act| (act.tries, act.inquiries) = (0, 0));
        if !retries {
            return;
        }
        let is_unwinding = self.fault.is_some() && (self.next_to_undo(declared).is_some() || self.open().count() > 0);
        for act in &mut self.acts {
            act.superseded |= matches!(act.verdict(), Some(Verdict::Failed | Verdict::Cancelled));
        }
        if is_unwinding || self.was_refused() {
            return;
        }
        let starts_over = self.fault.take().is_some();
        let stays = |step: &usize, standing: &mut Standing| match standing {
            Standing::Skipped => !starts_over,
            Standing::Acting(act) | Standing::Left(act) => match &self.acts[*act] {
                act if act.phase != Phase::Over || act.succeeded() => !act.undone,
                act => declared.definition.steps[*step].may_fail && act.verdict() == Some(Verdict::Failed),
            },
        };
        self.standing.retain(stays);
        self.rounds.retain(|_, _| !starts_over);
    }

    /// A denial, or a deadline that passed, is final.
    fn was_refused(&self) -> bool {
        self.acts.iter().any(|act| matches!(act.verdict(), Some(Verdict::Denied | Verdict::Expired)))
    }

    /// Whether a retry could do nothing.
    pub fn is_spent(&self, declared: &Declared) -> bool {
        self.was_refused() && self.next_to_undo(declared).is_none()
    }

    pub fn next_to_undo(&self, declared: &Declared) -> Option<usize> {
        let needs_it = |act: &Act| !act.undone && declared.definition.steps[act.step].undo.is_some();
        self.finished.iter().rev().copied().find(|act| needs_it(&self.acts[*act]))
    }
}
