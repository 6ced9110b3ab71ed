//! The rules: which entries may come next. The Runner makes these moves, and an audit holds the journal to them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::progress::Standing;
use super::work::moment;
use super::{
    Act, Declared, EffectEvent, Ending, Phase, Progress, Safety, Sighting, Step, Verdict, Witness, Work, graph,
};
use crate::task::Reason;
use crate::text::clip;

/// For a step that is safe to repeat, and for a reconciler.
const TRIES: u32 = 3;

impl Act {
    /// Whether the next claim is its reconciler's, if there is to be one.
    fn next_claim(&self) -> Option<bool> {
        let deed = self.work.deed()?;
        match self.phase {
            Phase::Ready => Some(false).filter(|_| self.tries < TRIES),
            Phase::Unknown if deed.safety != Safety::SideEffect && self.tries < TRIES => Some(false),
            Phase::Unknown if deed.reconcile.is_some() && self.inquiries < TRIES => Some(true),
            _ => None,
        }
    }

    /// Only the user can say what happened.
    pub fn is_halted(&self) -> bool {
        self.phase == Phase::Unknown && self.next_claim().is_none() && !self.only_reads()
    }

    /// Whether trying again could settle an unknown outcome.
    pub(super) fn can_find_out(&self) -> bool {
        self.work.deed().is_some_and(|deed| deed.safety != Safety::SideEffect || deed.reconcile.is_some())
    }

    fn only_reads(&self) -> bool {
        self.work.deed().is_some_and(|deed| deed.safety == Safety::ReadOnly)
    }

    /// Whether `holds` would be news, while it can still be held back.
    fn would_heed(&self, declared: &Declared, holds: bool) -> bool {
        matches!(self.phase, Phase::Held | Phase::Ready)
            && self.condition(declared).is_some()
            && self.observed != Some(holds)
    }

    /// When the passing of time alone next changes something.
    pub fn deadline(&self, declared: &Declared) -> Option<Timestamp> {
        match (self.phase, &self.work) {
            (Phase::Gated, _) => Some(self.gate(declared)?.within?.after(self.began)),
            (Phase::Held, _) => Some(self.condition(declared)?.within?.after(self.since)),
            (Phase::Waiting, Work::Sleep(span) | Work::Signal { timeout: Some(span), .. }) => {
                Some(span.after(self.since))
            }
            (Phase::Waiting, Work::Until(time)) => moment(time).ok(),
            // The last try waits a little, in case the trouble passes.
            (Phase::Unknown, _) if self.next_claim().is_some() && self.tries.max(self.inquiries) == TRIES - 1 => {
                Some(self.since + SignedDuration::from_secs(1))
            }
            _ => None,
        }
    }
}

impl Progress {
    pub fn is_halted(&self) -> bool {
        self.acts.iter().any(Act::is_halted)
    }

    pub fn has_claim(&self) -> bool {
        self.acts.iter().any(|act| matches!(act.phase, Phase::Claimed { .. }))
    }

    pub fn wants_claim(&self) -> bool {
        !self.is_halted() && self.acts.iter().any(|act| act.next_claim().is_some())
    }

    /// Makes moves until none is left. `may_claim` is whether the task has its folder. `sightings` are those of the
    /// steps' conditions just now, so a claim is made only while its condition holds.
    pub fn advance(
        &self,
        declared: &Declared,
        now: Timestamp,
        may_claim: bool,
        sightings: &BTreeMap<usize, Sighting>,
    ) -> Vec<EffectEvent> {
        let news = |(position, act): (usize, &Act)| {
            let sighting = sightings.get(&act.step).filter(|sighting| act.would_heed(declared, sighting.holds))?;
            Some(EffectEvent::Observed { act: position, sighting: sighting.clone() })
        };
        let next = |ahead: &Self| ahead.open().find_map(news).or_else(|| ahead.next_move(declared, now, may_claim));
        let (mut ahead, mut made) = (std::borrow::Cow::Borrowed(self), Vec::new());
        while let Some(event) = next(&ahead) {
            ahead.to_mut().apply(declared, event.clone(), now);
            made.push(event);
        }
        made
    }

    /// Claims come last, so that nothing starts in a flow that is about to fail.
    pub(super) fn next_move(&self, declared: &Declared, now: Timestamp, may_claim: bool) -> Option<EffectEvent> {
        self.moves(declared, now).find(|event| may_claim || !matches!(event, EffectEvent::Claimed { .. }))
    }

    fn moves(&self, declared: &Declared, now: Timestamp) -> impl Iterator<Item = EffectEvent> {
        let goes_on = !self.is_halted();
        let steps =
            0..if goes_on && declared.is_flow() && self.fault.is_none() { declared.definition.steps.len() } else { 0 };
        let claim = move |(position, act): (usize, &Act)| {
            let reconciles =
                act.next_claim().filter(|_| goes_on && act.deadline(declared).is_none_or(|time| time <= now))?;
            Some(EffectEvent::Claimed { act: position, run: self.runs + 1, reconciles })
        };
        (self.open().filter_map(move |(position, act)| self.settle(declared, position, act, now)))
            .chain(steps.clone().filter_map(|step| self.conclude(declared, step)))
            .chain(steps.filter_map(|step| self.begin(declared, step)))
            .chain(self.compensate(declared))
            .chain(self.open().filter_map(claim))
    }

    /// What an open act comes to without any process.
    fn settle(&self, declared: &Declared, position: usize, act: &Act, now: Timestamp) -> Option<EffectEvent> {
        let ends = |ending| Some(EffectEvent::Ended { act: position, ending });
        let ruled = |verdict, detail: &str| ends(Ending::new(verdict, Witness::Rule, detail));
        let is_due = act.deadline(declared).is_some_and(|time| time <= now);
        let has_started = matches!(act.phase, Phase::Claimed { .. } | Phase::Unknown) || act.delegates() || act.emits();
        if self.fault.is_some() && act.undoes.is_none() && !has_started {
            return ruled(Verdict::Cancelled, "the flow failed first");
        }
        match (act.phase, &act.work) {
            (Phase::Gated, _) => {
                let gate = act.gate(declared)?;
                match gate.tally(&act.request(declared), &act.decisions) {
                    tally if tally.approved.len() >= gate.need => {
                        Some(EffectEvent::Tallied { act: position, approved: tally.approved })
                    }
                    tally if gate.is_out_of_reach(&tally) => {
                        ruled(Verdict::Denied, &format!("it was denied by {}", tally.denied.join(", ")))
                    }
                    _ => ruled(Verdict::Expired, "it was not approved in time").filter(|_| is_due),
                }
            }
            (Phase::Held, _) if is_due => ruled(Verdict::Failed, &format!("{} is false", act.condition(declared)?)),
            (Phase::Waiting, Work::Signal { name, .. }) => {
                match self.signals.iter().find(|signal| signal.name == *name && !signal.used) {
                    Some(signal) => ends(Ending::done(Witness::Rule, &signal.data)),
                    None => ruled(Verdict::Failed, "the signal did not come in time").filter(|_| is_due),
                }
            }
            (Phase::Waiting, work) if is_due || *work == Work::Nothing => ends(Ending::done(Witness::Rule, "")),
            (Phase::Ready | Phase::Unknown, _) if act.next_claim().is_none() && !act.is_halted() => {
                let last = act.ending.as_ref().map_or("", |ending| &ending.detail);
                ruled(Verdict::Failed, &format!("it was tried {TRIES} times, and then {last}"))
            }
            _ => None,
        }
    }

    fn is_tolerated(step: &Step, act: &Act) -> bool {
        act.succeeded() || step.may_fail && act.verdict() == Some(Verdict::Failed)
    }

    /// Whether the steps that come after it may go.
    pub(super) fn is_passed(&self, declared: &Declared, position: usize) -> bool {
        let step = &declared.definition.steps[position];
        self.standing.get(&position).is_some_and(|standing| match standing {
            Standing::Skipped | Standing::Left(_) => true,
            Standing::Acting(act) => step.repeat.is_none() && Self::is_tolerated(step, &self.acts[*act]),
        })
    }

    /// What follows from a step that is over: a fault, or its loop's next round.
    fn conclude(&self, declared: &Declared, position: usize) -> Option<EffectEvent> {
        let (step, Standing::Acting(act)) = (&declared.definition.steps[position], self.standing.get(&position)?)
        else {
            return None;
        };
        let act = &self.acts[*act];
        let reason = match act.verdict()? {
            Verdict::Denied => Reason::ApprovalDenied,
            Verdict::Expired => Reason::ApprovalExpired,
            _ => Reason::StepFailed,
        };
        if !Self::is_tolerated(step, act) {
            let ending = act.ending.as_ref()?;
            return Some(fault(reason, step, format!("{}\n{}", ending.detail, clip(&ending.output, 1000)).trim_end()));
        }
        let repeat = step.repeat.as_ref()?;
        Some(match repeat.until.holds(&self.context(declared)) {
            Err(problem) => fault(Reason::ExpressionFailed, step, &problem),
            Ok(false) if self.round(position) >= repeat.times => fault(
                Reason::LoopExhausted,
                step,
                &format!("`{}` is false after {} rounds", repeat.until, repeat.times),
            ),
            Ok(holds) => EffectEvent::Looped { step: position, label: step.name.clone(), again: !holds },
        })
    }

    fn begin(&self, declared: &Declared, position: usize) -> Option<EffectEvent> {
        let step = &declared.definition.steps[position];
        let is_passed = |earlier: &usize| self.is_passed(declared, *earlier);
        // After a retry, a step further back may have to run again though the one just before this does not.
        let is_next = || graph::earlier(&declared.definition.steps, position).iter().all(is_passed);
        if self.standing.contains_key(&position) || !step.after.iter().all(is_passed) || !is_next() {
            return None;
        }
        let context = self.context(declared);
        let succeeded = |earlier: &usize| self.latest.get(earlier).is_some_and(|act| self.acts[*act].succeeded());
        let begin = || {
            if !step.needs.iter().all(succeeded) || !step.when.as_ref().map_or(Ok(true), |when| when.holds(&context))? {
                return Ok(EffectEvent::Skipped { step: position, label: step.name.clone() });
            }
            Ok(self.began(declared, position, step.work.resolve(&context)?, None, Map::new()))
        };
        Some(begin().unwrap_or_else(|problem: String| fault(Reason::ExpressionFailed, step, &problem)))
    }

    /// After a fault, and once nothing else is open: one undo at a time, newest first.
    fn compensate(&self, declared: &Declared) -> Option<EffectEvent> {
        if self.fault.is_none() || self.open().count() > 0 || self.failed_undo(declared).is_some() {
            return None;
        }
        let earlier = self.next_to_undo(declared)?;
        Some(self.began(
            declared,
            self.acts[earlier].step,
            self.undo_of(declared, earlier).ok()?,
            Some(earlier),
            Map::new(),
        ))
    }

    fn undo_of(&self, declared: &Declared, position: usize) -> Result<Work, String> {
        let (act, mut context) = (&self.acts[position], self.context(declared));
        let step = &declared.definition.steps[act.step];
        context["steps"][&step.name] = result(Some(act));
        step.undo.as_ref().map_or(Ok(Work::Nothing), |undo| undo.resolve(&context))
    }

    /// Why the undoing cannot go on.
    pub(super) fn failed_undo(&self, declared: &Declared) -> Option<String> {
        let earlier = self.next_to_undo(declared)?;
        let failed =
            |act: &&Act| act.undoes == Some(earlier) && !act.superseded && act.verdict() == Some(Verdict::Failed);
        let detail = self.acts.iter().find(failed).and_then(|act| Some(act.ending.as_ref()?.detail.clone()));
        let cause = detail.or_else(|| self.undo_of(declared, earlier).err())?;
        Some(format!("Undoing {} failed: {cause}", self.acts[earlier].label))
    }

    fn began(
        &self,
        declared: &Declared,
        step: usize,
        work: Work,
        undoes: Option<usize>,
        arguments: Map<String, Value>,
    ) -> EffectEvent {
        let earlier =
            self.acts.iter().filter(|act| act.step == step && act.undoes.is_some() == undoes.is_some()).count();
        let (kind, count) = (
            if undoes.is_some() { ".undo" } else { "" },
            if earlier > 0 { format!("#{}", earlier + 1) } else { String::new() },
        );
        EffectEvent::Began {
            act: self.acts.len(),
            step,
            label: format!("{}{kind}{count}", declared.definition.steps[step].name),
            work,
            undoes,
            arguments,
        }
    }

    fn context(&self, declared: &Declared) -> Value {
        let step = |(position, step): (usize, &Step)| {
            (step.name.clone(), result(self.latest.get(&position).map(|act| &self.acts[*act])))
        };
        let steps: Map<_, _> = declared.definition.steps.iter().enumerate().map(step).collect();
        json!({"task": declared.task, "input": declared.definition.input, "steps": steps})
    }

    /// The act that an agent's call is a repeat of. It is known by its name, which a rework does not change.
    pub fn called(&self, declared: &Declared, step: usize, arguments: &Map<String, Value>) -> Option<usize> {
        let distinct = &declared.definition.steps.get(step)?.once_per;
        let is_same = |act: &Act| distinct.iter().all(|name| act.arguments.get(name) == arguments.get(name));
        self.acts.iter().position(|act| act.step == step && !act.superseded && is_same(act))
    }

    pub fn call(
        &self,
        declared: &Declared,
        position: usize,
        arguments: &Map<String, Value>,
    ) -> Result<EffectEvent, String> {
        let step = declared.definition.steps.get(position).filter(|_| !declared.is_flow()).ok_or("it is no effect")?;
        if arguments.len() != step.arguments.len() || !step.arguments.iter().all(|name| arguments.contains_key(name)) {
            return Err(format!("{} takes exactly these arguments: [{}]", step.name, step.arguments.join(", ")));
        }
        let work = step.work.resolve(&json!({"task": declared.task, "input": arguments}))?;
        Ok(self.began(declared, position, work, None, arguments.clone()))
    }

    /// Whether the definition allows `event` next.
    pub fn permits(&self, declared: &Declared, event: &EffectEvent, at: Timestamp) -> bool {
        let is = |act: &usize, holds: &dyn Fn(&Act) -> bool| self.acts.get(*act).is_some_and(holds);
        match event {
            EffectEvent::Began { step, arguments, .. } if !declared.is_flow() => {
                self.called(declared, *step, arguments).is_none()
                    && self.call(declared, *step, arguments).as_ref() == Ok(event)
            }
            EffectEvent::Decided { act, decision } => is(act, &|act| {
                act.phase == Phase::Gated
                    && act.deadline(declared).is_none_or(|deadline| at < deadline)
                    && act.gate(declared).is_some_and(|gate| gate.accepts(&act.request(declared), decision))
            }),
            EffectEvent::Observed { act, sighting } => is(act, &|act| {
                act.would_heed(declared, sighting.holds)
                    && act
                        .condition(declared)
                        .is_some_and(|condition| condition.is_met(&sighting.seen) == sighting.holds)
            }),
            EffectEvent::Delegated { act, .. } => is(act, &|act| act.delegates() && act.child.is_none()),
            EffectEvent::Ended { act, ending } if ending.by != Witness::Rule => {
                is(act, &|act| match (ending.by, act.phase) {
                    (Witness::Program, Phase::Claimed { reconciles, .. }) => !reconciles,
                    (Witness::Reconciler, Phase::Claimed { reconciles, .. }) => reconciles,
                    (Witness::User, phase) => phase == Phase::Unknown,
                    (Witness::State, _) => act.emits(),
                    (by, _) => by == Witness::Task && act.delegates(),
                })
            }
            EffectEvent::Signalled { name, key, .. } => {
                !self.signals.iter().any(|seen| (&seen.name, &seen.key) == (name, key))
            }
            EffectEvent::Changed { .. } => true,
            _ => self.moves(declared, at).any(|allowed| allowed.without_words() == event.clone().without_words()),
        }
    }
}

impl EffectEvent {
    /// A later release may word things differently, and must still accept this one's entries.
    fn without_words(mut self) -> Self {
        if let Self::Faulted { summary: words, .. } | Self::Ended { ending: Ending { detail: words, .. }, .. } =
            &mut self
        {
            words.clear();
        }
        self
    }
}

fn fault(reason: Reason, step: &Step, cause: &str) -> EffectEvent {
    EffectEvent::Faulted { reason, summary: format!("Step {} failed: {cause}", step.name) }
}

fn result(act: Option<&Act>) -> Value {
    let ending = act.and_then(|act| act.ending.as_ref());
    let output = ending.map_or("", |ending| &ending.output);
    json!({
        "ran": act.is_some(), "ok": act.is_some_and(Act::succeeded), "code": ending.and_then(|ending| ending.code),
        "output": output, "json": serde_json::from_str::<Value>(output).ok(), "key": act.map(|act| &act.key),
    })
}
