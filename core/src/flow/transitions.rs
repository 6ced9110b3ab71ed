//! The rules: which entries may come next. The Runner makes these moves, and an audit holds the journal to them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};

use super::action::moment;
use super::context::Context;
use super::state::{Orphan, StepStatus};
use super::{
    ConditionReading, EffectEvent, FlowForm, FlowSpec, FlowState, OutcomeSource, Safety, StepAction, StepOutcome,
    StepPhase, StepRole, StepRun, StepSpec, StepVerdict, graph,
};
use crate::outcome::Reason;
use crate::text::clip;

/// For a step that is safe to repeat, and for a reconciler.
const TRIES: u32 = 3;
/// Between batches the task can be read and closed, however long its loop.
const MOVES_AT_ONCE: usize = 64;

impl StepRun {
    /// Whether the next claim is its reconciler's, if there is to be one.
    fn next_claim(&self) -> Option<bool> {
        let (call, has_tries_left) = (self.work.call()?, self.tries < TRIES.max(self.retries + 1));
        match self.phase {
            _ if self.is_clients() => None,
            StepPhase::Ready if has_tries_left => Some(false),
            StepPhase::Unknown if call.safety != Safety::SideEffect && has_tries_left => Some(false),
            StepPhase::Unknown if call.reconcile.is_some() && self.inquiries < TRIES => Some(true),
            _ => None,
        }
    }

    /// Only the user can say what happened.
    pub fn is_halted(&self) -> bool {
        let can_go_on = self.next_claim().is_some() || self.is_clients() && self.is_safe_to_repeat();
        self.phase == StepPhase::Unknown && !can_go_on && !self.only_reads()
    }

    /// Whether trying again could settle an unknown outcome.
    pub(crate) fn can_find_out(&self) -> bool {
        self.work.call().is_some_and(|call| call.safety != Safety::SideEffect || call.reconcile.is_some())
    }

    pub(crate) fn only_reads(&self) -> bool {
        self.work.call().is_some_and(|call| call.safety == Safety::ReadOnly)
    }

    /// Whether `holds` would be news, while it can still be held back.
    fn would_heed(&self, flow: &FlowSpec, holds: bool) -> bool {
        matches!(self.phase, StepPhase::Held | StepPhase::Ready)
            && self.condition(flow).is_some()
            && self.observed != Some(holds)
    }

    /// When the passing of time alone next changes something.
    pub fn deadline(&self, flow: &FlowSpec) -> Option<Timestamp> {
        // While a lost Runner may still carry it out, it is not tried again, and its reconciler is not asked again.
        let must_wait = |orphan: &&Orphan| match self.phase {
            StepPhase::Ready => true,
            StepPhase::Unknown => orphan.was_denied_early,
            _ => false,
        };
        self.own_deadline(flow).max(self.orphan.as_deref().filter(must_wait).map(|orphan| orphan.until))
    }

    fn own_deadline(&self, flow: &FlowSpec) -> Option<Timestamp> {
        match (self.phase, &self.work) {
            (StepPhase::Gated, _) => Some(self.gate(flow)?.within?.after(self.began)),
            (StepPhase::Held, _) => Some(self.condition(flow)?.within?.after(self.since)),
            (StepPhase::Waiting, StepAction::Sleep(span) | StepAction::Signal { timeout: Some(span), .. }) => {
                Some(span.after(self.since))
            }
            (StepPhase::Waiting, StepAction::Until(time)) => moment(time).ok(),
            // The wait doubles with each try.
            (StepPhase::Ready | StepPhase::Unknown, _) if self.retries > 0 && self.tries > 0 => {
                Some(self.since + SignedDuration::from_secs(1 << (self.tries - 1).min(6)))
            }
            // The last try waits a little, in case the trouble passes.
            (StepPhase::Unknown, _) if self.next_claim().is_some() && self.tries.max(self.inquiries) == TRIES - 1 => {
                Some(self.since + SignedDuration::from_secs(1))
            }
            _ => None,
        }
    }
}

impl FlowState {
    pub fn is_halted(&self) -> bool {
        self.open().any(|(_, step_run)| step_run.is_halted())
    }

    /// Whether something may have been changed that is not known to have been.
    pub fn has_doubt(&self) -> bool {
        let is_unsettled =
            |step_run: &StepRun| matches!(step_run.phase, StepPhase::Unknown | StepPhase::Claimed { .. });
        self.open().any(|(_, step_run)| is_unsettled(step_run) && !step_run.only_reads())
    }

    pub fn has_claim(&self) -> bool {
        self.open().any(|(_, step_run)| matches!(step_run.phase, StepPhase::Claimed { .. }))
    }

    pub fn wants_claim(&self) -> bool {
        !self.is_halted() && self.open().any(|(_, step_run)| step_run.next_claim().is_some())
    }

    /// When the passing of time alone next changes something.
    pub fn next_deadline(&self, flow: &FlowSpec, now: Timestamp) -> Option<Timestamp> {
        let times = |(_, step_run): (usize, &StepRun)| [step_run.deadline(flow), self.next_turn(flow, step_run)];
        self.open().flat_map(times).flatten().filter(|time| *time > now).min()
    }

    /// When `per_minute` next lets the step be claimed. Its claims are evenly spaced.
    fn next_turn(&self, flow: &FlowSpec, step_run: &StepRun) -> Option<Timestamp> {
        let rate = flow.definition.steps.get(step_run.step)?.per_minute?;
        Some(*self.claimed.get(&step_run.step)? + SignedDuration::from_micros(60_000_000 / i64::from(rate.get())))
    }

    /// Makes the next batch of moves. `may_claim` is whether the task has its folder. `readings` are those of the
    /// steps' conditions just now, so a claim is made only while its condition holds.
    pub fn advance(
        &self,
        flow: &FlowSpec,
        now: Timestamp,
        may_claim: bool,
        readings: &BTreeMap<usize, ConditionReading>,
    ) -> Vec<EffectEvent> {
        let news = |(position, step_run): (usize, &StepRun)| {
            let reading = readings.get(&step_run.step).filter(|reading| step_run.would_heed(flow, reading.holds))?;
            Some(EffectEvent::Observed { step_run: position, reading: reading.clone() })
        };
        // After a fault, a step that is still held is cancelled, and must not be let go first.
        let next = |ahead: &Self| {
            let mut heeding = ahead.open().filter(|(_, step_run)| ahead.fault.is_none() || step_run.undoes.is_some());
            heeding.find_map(news).or_else(|| ahead.next_move(flow, now, may_claim))
        };
        let (mut ahead, mut made) = (std::borrow::Cow::Borrowed(self), Vec::new());
        while made.len() < MOVES_AT_ONCE
            && let Some(event) = next(&ahead)
        {
            ahead.to_mut().apply(flow, event.clone(), now);
            made.push(event);
        }
        made
    }

    /// What takes the place of `moves` once the task's grant has lapsed. Steps that have started finish, and then the
    /// flow undoes what it did. One that has nothing more to start is left to end.
    pub fn without_grant(&self, moves: Vec<EffectEvent>, why: &str) -> Vec<EffectEvent> {
        let begins = moves.iter().any(|event| matches!(event, EffectEvent::Began { undoes: None, .. }));
        let has_unstarted =
            self.open().any(|(_, it)| !matches!(it.phase, StepPhase::Claimed { .. } | StepPhase::Unknown));
        if self.fault.is_some() || !begins && !has_unstarted {
            return moves;
        }
        vec![EffectEvent::Faulted { reason: Reason::GrantRevoked, summary: format!("It can go no further, as {why}.") }]
    }

    /// Claims come last, so that nothing starts in a flow that is about to fail.
    pub(crate) fn next_move(&self, flow: &FlowSpec, now: Timestamp, may_claim: bool) -> Option<EffectEvent> {
        self.moves(flow, now).find(|event| may_claim || !matches!(event, EffectEvent::Claimed { .. }))
    }

    fn moves(&self, flow: &FlowSpec, now: Timestamp) -> impl Iterator<Item = EffectEvent> {
        let goes_on = !self.is_halted();
        let steps = 0..if goes_on && flow.is_flow() && self.fault.is_none() { flow.definition.steps.len() } else { 0 };
        let claim = move |(position, step_run): (usize, &StepRun)| {
            if !goes_on || step_run.deadline(flow).max(self.next_turn(flow, step_run)).is_some_and(|time| time > now) {
                return None;
            }
            let reconciles = step_run.next_claim()?;
            Some(EffectEvent::Claimed { step_run: position, run: self.next_run(), reconciles, token: None })
        };
        (self.open().filter_map(move |(position, step_run)| self.settle(flow, position, step_run, now)))
            .chain(steps.clone().filter_map(|step| self.conclude(flow, step)))
            .chain(steps.filter_map(|step| self.begin(flow, step)))
            .chain(self.compensate(flow))
            .chain(self.open().filter_map(claim))
    }

    /// What an open step run comes to without any process.
    fn settle(&self, flow: &FlowSpec, position: usize, step_run: &StepRun, now: Timestamp) -> Option<EffectEvent> {
        let ends = |ending| Some(EffectEvent::Ended { step_run: position, ending });
        let ruled = |verdict, detail: &str| ends(StepOutcome::new(verdict, OutcomeSource::Rule, detail));
        let is_due = step_run.deadline(flow).is_some_and(|time| time <= now);
        let has_started = matches!(step_run.phase, StepPhase::Claimed { .. } | StepPhase::Unknown)
            || step_run.delegates()
            || step_run.emits();
        if self.fault.is_some() && step_run.undoes.is_none() && !has_started {
            return ruled(StepVerdict::Cancelled, "the flow failed first");
        }
        match (step_run.phase, &step_run.work) {
            _ if step_run.is_clients() => None,
            (StepPhase::Waiting, StepAction::Vote(vote)) => {
                let count = vote.count(self.ballots(step_run, vote));
                ends(StepOutcome::done(OutcomeSource::Rule, serde_json::json!(count).to_string()))
            }
            (StepPhase::Gated, _) => {
                let gate = step_run.gate(flow)?;
                match gate.tally(&step_run.request(flow), &step_run.decisions) {
                    tally if tally.approved.len() >= gate.need => {
                        Some(EffectEvent::Tallied { step_run: position, approved: tally.approved })
                    }
                    tally if gate.is_out_of_reach(&tally) => {
                        ruled(StepVerdict::Denied, &format!("it was denied by {}", tally.denied.join(", ")))
                    }
                    _ if is_due => ruled(StepVerdict::Expired, "it was not approved in time"),
                    _ => None,
                }
            }
            (StepPhase::Held, _) if is_due => {
                ruled(StepVerdict::Failed, &format!("{} is false", step_run.condition(flow)?))
            }
            (StepPhase::Waiting, StepAction::Signal { name, .. }) => {
                match self.signals.iter().find(|signal| signal.name == *name && !signal.used) {
                    Some(signal) => ends(StepOutcome::done(OutcomeSource::Rule, &signal.data)),
                    None if is_due => ruled(StepVerdict::Failed, "the signal did not come in time"),
                    None => None,
                }
            }
            (StepPhase::Waiting, work) if is_due || *work == StepAction::Nothing => {
                ends(StepOutcome::done(OutcomeSource::Rule, ""))
            }
            (StepPhase::Ready | StepPhase::Unknown, _) if step_run.next_claim().is_none() && !step_run.is_halted() => {
                let last = step_run.ending.as_ref().map_or("", |ending| &ending.detail);
                ruled(StepVerdict::Failed, &format!("it was tried {} times, and then {last}", step_run.tries))
            }
            _ => None,
        }
    }

    fn is_tolerated(step: &StepSpec, step_run: &StepRun) -> bool {
        step_run.succeeded() || step.may_fail && step_run.verdict() == Some(StepVerdict::Failed)
    }

    /// Whether the steps that come after it may go.
    pub(super) fn is_passed(&self, flow: &FlowSpec, position: usize) -> bool {
        let step = &flow.definition.steps[position];
        self.statuses.get(&position).is_some_and(|status| match status {
            StepStatus::Skipped | StepStatus::Left(_) => true,
            StepStatus::Acting(step_run) => {
                step.repeat.is_none() && Self::is_tolerated(step, &self.step_runs[*step_run])
            }
        })
    }

    /// What follows from a step that is over: a fault, or its loop's next round.
    fn conclude(&self, flow: &FlowSpec, position: usize) -> Option<EffectEvent> {
        let (step, StepStatus::Acting(step_run)) = (&flow.definition.steps[position], self.statuses.get(&position)?)
        else {
            return None;
        };
        let step_run = &self.step_runs[*step_run];
        let reason = match step_run.verdict()? {
            StepVerdict::Denied => Reason::ApprovalDenied,
            StepVerdict::Expired => Reason::ApprovalExpired,
            _ => Reason::StepFailed,
        };
        if !Self::is_tolerated(step, step_run) {
            let ending = step_run.ending.as_ref()?;
            return Some(fault(reason, step, format!("{}\n{}", ending.detail, clip(&ending.output, 1000)).trim_end()));
        }
        let repeat = step.repeat.as_ref()?;
        Some(match self.context(flow).holds(&repeat.until) {
            Err(problem) => fault(Reason::ExpressionFailed, step, &problem),
            Ok(false) if self.round(position) >= repeat.times => fault(
                Reason::LoopExhausted,
                step,
                &format!("`{}` is false after {} rounds", repeat.until, repeat.times),
            ),
            Ok(holds) => EffectEvent::Looped { step: position, label: step.name.clone(), again: !holds },
        })
    }

    fn begin(&self, flow: &FlowSpec, position: usize) -> Option<EffectEvent> {
        let step = &flow.definition.steps[position];
        let is_passed = |earlier: &usize| self.is_passed(flow, *earlier);
        // After a retry, a step further back may have to run again though the one just before this does not.
        let is_next = || graph::earlier(&flow.definition.steps, position).iter().all(is_passed);
        if self.statuses.contains_key(&position) || !step.after.iter().all(is_passed) || !is_next() {
            return None;
        }
        let context = self.context(flow);
        let succeeded =
            |earlier: &usize| self.latest.get(earlier).is_some_and(|step_run| self.step_runs[*step_run].succeeded());
        let begin = || {
            if !step.needs.iter().all(succeeded) || !step.when.as_ref().map_or(Ok(true), |when| context.holds(when))? {
                return Ok(EffectEvent::Skipped { step: position, label: step.name.clone() });
            }
            Ok(self.began(flow, position, step.work.resolve(&context)?, None, Map::new()))
        };
        Some(begin().unwrap_or_else(|problem: String| fault(Reason::ExpressionFailed, step, &problem)))
    }

    /// After a fault, and once nothing else is open: one undo at a time, newest first.
    fn compensate(&self, flow: &FlowSpec) -> Option<EffectEvent> {
        if self.fault.is_none() || self.open().count() > 0 || self.failed_undo(flow).is_some() {
            return None;
        }
        let earlier = self.next_to_undo()?;
        Some(self.began(
            flow,
            self.step_runs[earlier].step,
            self.undo_of(flow, earlier).ok()?,
            Some(earlier),
            Map::new(),
        ))
    }

    fn undo_of(&self, flow: &FlowSpec, position: usize) -> Result<StepAction, String> {
        let (step_run, mut context) = (&self.step_runs[position], self.context(flow));
        let step = &flow.definition.steps[step_run.step];
        context.steps[step_run.step].1 = Some(step_run);
        step.undo.as_ref().map_or(Ok(StepAction::Nothing), |undo| undo.resolve(&context))
    }

    /// Why the undoing cannot go on.
    pub(super) fn failed_undo(&self, flow: &FlowSpec) -> Option<String> {
        let earlier = self.next_to_undo()?;
        let failed = |step_run: &&StepRun| !step_run.superseded && step_run.verdict() == Some(StepVerdict::Failed);
        // Nothing else begins while a step is being undone, so the tries at it are the newest step runs.
        let mut tries = self.step_runs.iter().rev().take_while(|step_run| step_run.undoes == Some(earlier));
        let detail = tries.find(failed).and_then(|step_run| Some(step_run.ending.as_ref()?.detail.clone()));
        let cause = detail.or_else(|| self.undo_of(flow, earlier).err())?;
        Some(format!("Undoing {} failed: {cause}", self.step_runs[earlier].label))
    }

    fn began(
        &self,
        flow: &FlowSpec,
        step: usize,
        work: StepAction,
        undoes: Option<usize>,
        arguments: Map<String, Value>,
    ) -> EffectEvent {
        let earlier = self.begun.get(&(step, undoes.is_some())).copied().unwrap_or(0);
        let kind = if undoes.is_some() { ".undo" } else { "" };
        let count = if earlier > 0 { format!("#{}", earlier + 1) } else { String::new() };
        EffectEvent::Began {
            step_run: self.step_runs.len(),
            step,
            label: format!("{}{kind}{count}", flow.definition.steps[step].name),
            work,
            undoes,
            arguments,
        }
    }

    fn context<'a>(&'a self, flow: &'a FlowSpec) -> Context<'a> {
        let latest = |position| self.latest.get(&position).map(|step_run| &self.step_runs[*step_run]);
        let steps =
            flow.definition.steps.iter().enumerate().map(|(position, step)| (step.name.as_str(), latest(position)));
        Context { flow, input: &flow.definition.input, steps: steps.collect() }
    }

    /// The step run that a call is a repeat of. An agent's is known by its name, which a rework does not change.
    /// A model's is known by its turn, and so is new unless `once_per` says otherwise.
    pub fn called(&self, flow: &FlowSpec, step: usize, arguments: &Map<String, Value>) -> Option<usize> {
        let StepSpec { once_per: distinct, role, .. } = flow.definition.steps.get(step)?;
        if *role != StepRole::Effect || distinct.is_empty() && !flow.is_for_agent() {
            return None;
        }
        let is_same =
            |step_run: &StepRun| distinct.iter().all(|name| step_run.arguments.get(name) == arguments.get(name));
        self.step_runs.iter().position(|step_run| step_run.step == step && !step_run.superseded && is_same(step_run))
    }

    pub fn call(
        &self,
        flow: &FlowSpec,
        position: usize,
        arguments: &Map<String, Value>,
    ) -> Result<EffectEvent, String> {
        let step = match flow.definition.steps.get(position) {
            Some(step) if !flow.is_flow() => step,
            _ => return Err("it is no effect".into()),
        };
        let has_all = step.arguments.iter().all(|name| arguments.contains_key(name));
        // A schema was applied before this, and is no part of what an audit repeats.
        if step.schema.is_none() && (arguments.len() != step.arguments.len() || !has_all) {
            return Err(format!("{} takes exactly these arguments: [{}]", step.name, step.arguments.join(", ")));
        }
        let work = step.work.resolve(&Context { flow, input: arguments, steps: Vec::new() })?;
        Ok(self.began(flow, position, work, None, arguments.clone()))
    }

    /// Whether the definition allows `event` next.
    pub fn permits(&self, flow: &FlowSpec, event: &EffectEvent, at: Timestamp) -> bool {
        let is = |step_run: &usize, holds: &dyn Fn(&StepRun) -> bool| self.step_runs.get(*step_run).is_some_and(holds);
        if let Some(is_permitted) = self.permits_client(event).filter(|_| flow.definition.form == FlowForm::Client) {
            return is_permitted;
        }
        match event {
            EffectEvent::Faulted { reason: Reason::GrantRevoked, .. } => self.fault.is_none(),
            EffectEvent::Began { step, arguments, .. } if !flow.is_flow() => {
                self.called(flow, *step, arguments).is_none() && self.call(flow, *step, arguments).as_ref() == Ok(event)
            }
            EffectEvent::Decided { step_run, decision } => is(step_run, &|step_run| {
                step_run.phase == StepPhase::Gated
                    && step_run.deadline(flow).is_none_or(|deadline| at < deadline)
                    && step_run.gate(flow).is_some_and(|gate| gate.accepts(&step_run.request(flow), decision))
            }),
            EffectEvent::Observed { step_run, reading } => is(step_run, &|step_run| {
                step_run.would_heed(flow, reading.holds)
                    && step_run
                        .condition(flow)
                        .is_some_and(|condition| condition.is_met(&reading.seen) == reading.holds)
            }),
            EffectEvent::Orphaned { step_run, .. } => {
                is(step_run, &|step_run| matches!(step_run.phase, StepPhase::Claimed { .. }))
            }
            EffectEvent::Delegated { step_run, .. } => {
                is(step_run, &|step_run| step_run.delegates() && step_run.child.is_none())
            }
            EffectEvent::Ended { step_run, ending } if ending.by != OutcomeSource::Rule => {
                is(step_run, &|step_run| match (ending.by, step_run.phase) {
                    (OutcomeSource::Program, StepPhase::Claimed { reconciles, .. }) => !reconciles,
                    (OutcomeSource::Program, _) => step_run.takes_late_result(),
                    (OutcomeSource::Reconciler, StepPhase::Claimed { reconciles, .. }) => reconciles,
                    (OutcomeSource::User, phase) => phase == StepPhase::Unknown,
                    (OutcomeSource::State, _) => step_run.emits(),
                    (by, _) => by == OutcomeSource::Task && step_run.delegates(),
                })
            }
            EffectEvent::Signalled { name, key, .. } => {
                !self.signals.iter().any(|seen| (&seen.name, &seen.key) == (name, key))
            }
            EffectEvent::Changed { .. } => true,
            _ => self.moves(flow, at).any(|allowed| allowed.without_words() == event.clone().without_words()),
        }
    }
}

impl EffectEvent {
    /// A later release may word things differently, and must still accept this one's entries.
    fn without_words(mut self) -> Self {
        if let Self::Faulted { summary: words, .. } | Self::Ended { ending: StepOutcome { detail: words, .. }, .. } =
            &mut self
        {
            words.clear();
        }
        self
    }
}

fn fault(reason: Reason, step: &StepSpec, cause: &str) -> EffectEvent {
    EffectEvent::Faulted { reason, summary: format!("Step {} failed: {cause}", step.name) }
}
