//! A task's effects, and what comes to them from outside: signals, approvals, an agent's calls, and the user's word on
//! an unknown outcome. Each of those gives the entries to append, and none for a repeat.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{Action, Event, Instruction, Signal, Task, Work};
use crate::flow::{
    self, ApprovalDecision, EffectEvent, FlowAction, FlowSpec, FlowState, FlowTask, OutcomeSource, StepAction,
    StepOutcome, StepPhase, StepVerdict,
};
use crate::outcome::State;
use crate::run::Access;
use crate::{Code, Error, Result, limits, schema};

impl Task {
    /// The step runs of its flow, or of the effects that its agent has called.
    pub fn effects(&self) -> &FlowState {
        match &self.work {
            Work::Flow(flow) => flow,
            Work::Agent { .. } | Work::Loop(_) | Work::Contest(_) | Work::Conversation(_) => &self.called_effects,
        }
    }

    /// Changes those step runs, if the task has a flow or effects at all.
    pub(super) fn change_effects(&mut self, change: impl FnOnce(&mut FlowState, &FlowSpec)) {
        let Some(flow) = &self.spec.effects else { return };
        match &mut self.work {
            Work::Flow(state) => change(state, flow),
            Work::Agent { .. } | Work::Loop(_) | Work::Contest(_) | Work::Conversation(_) => {
                change(&mut self.called_effects, flow)
            }
        }
    }

    /// What its effects call for, which comes before anything else that it would do.
    pub(super) fn effects_action(&self, now: Timestamp) -> Option<Action> {
        let task = FlowTask {
            flow: self.spec.effects.as_deref()?,
            effects: self.effects(),
            state: self.state,
            outcome: self.outcome.as_ref(),
            is_closing: self.closing,
            is_held_back: self.spec.held || self.spec.after.is_some() && self.snapshots.is_empty(),
        };
        Some(match flow::decide(&task, now)? {
            FlowAction::Drive => Action::DriveEffects,
            FlowAction::Start => Action::Start { after: None },
            FlowAction::Stop(outcome) => Action::Stop(*outcome),
        })
    }

    /// Whether it says that it needs the user, though what it has just been told may change that.
    pub fn is_reconsidering(&self, now: Timestamp) -> bool {
        self.state == State::InputRequired
            && (matches!(self.effects_action(now), Some(Action::Stop(_)))
                || self.has_move(now)
                || self.effects().open().any(|(_, step_run)| step_run.emits()))
    }

    fn flow(&self) -> Result<&FlowSpec> {
        let message = format!("{} is no flow, and has no effects", self.id);
        self.spec
            .effects
            .as_deref()
            .ok_or_else(|| Error::new(Code::InvalidRequest, message, "docs/flows.md describes both."))
    }

    fn refusal(&self, code: Code, problem: impl std::fmt::Display) -> Error {
        Error::new(code, format!("{}: {problem}", self.id), format!("See `bidctl task status {}`.", self.id))
    }

    fn require_live(&self) -> Result<()> {
        if self.state.is_final() || self.closing { Err(self.refusal(Code::WrongState, "it has ended")) } else { Ok(()) }
    }

    pub fn signal(&self, Signal { name, key, data }: &Signal) -> Result<Vec<Event>> {
        limits::require_at_most("the signal's data", data.len(), limits::PROMPT_BYTES)?;
        limits::require_at_most("the key", key.len(), limits::KEY_BYTES)?;
        let steps = self.flow()?.definition.steps.iter();
        let awaited = Vec::from_iter(
            steps.filter_map(|step| if let StepAction::Signal { name, .. } = &step.work { Some(name) } else { None }),
        );
        if !awaited.contains(&name) {
            let message = format!("no step of {} waits for the signal {name:?}", self.id);
            return Err(Error::new(Code::InvalidRequest, message, format!("Its signals are {awaited:?}.")));
        }
        match self.effects().signals.iter().find(|seen| (&seen.name, &seen.key) == (name, key)) {
            Some(seen) if seen.data == *data => Ok(Vec::new()),
            Some(_) => {
                let message = format!("{} already has the signal {name}, with other data", self.id);
                Err(Error::new(Code::KeyConflict, message, "A further signal of that name needs a --key of its own."))
            }
            None => {
                self.require_live()?;
                Ok(vec![EffectEvent::Signalled { name: name.clone(), key: key.clone(), data: data.clone() }.into()])
            }
        }
    }

    pub fn take_decision(&self, decision: &ApprovalDecision, now: Timestamp) -> Result<Vec<Event>> {
        let (flow, ApprovalDecision { step, approver, .. }) = (self.flow()?, decision);
        let found = self.effects().step_runs.iter().enumerate().find(|(_, step_run)| step_run.label == *step);
        let Some((position, step_run, gate)) =
            found.and_then(|(position, step_run)| Some((position, step_run, step_run.gate(flow)?)))
        else {
            return Err(self.refusal(Code::InvalidRequest, format!("it has asked for no approval of {step:?}")));
        };
        if !gate.accepts(&step_run.request(flow), decision) {
            let message = format!("that is not an approver's signature on {step} as it stands");
            return Err(Error::new(Code::InvalidKey, message, format!("It needs {gate}, by the keys in its file.")));
        }
        match step_run.decisions.iter().find(|earlier| earlier.approver == *approver) {
            Some(earlier) if earlier.approved == decision.approved => return Ok(Vec::new()),
            Some(_) => {
                return Err(self.refusal(Code::Conflict, format!("{approver} has decided on {step}, and that stands")));
            }
            None => self.require_live()?,
        }
        let event = EffectEvent::Decided { step_run: position, decision: decision.clone() };
        match self.effects().permits(flow, &event, now) {
            true => Ok(vec![event.into()]),
            false => Err(self.refusal(Code::WrongState, format!("{step} is no longer open to approval"))),
        }
    }

    /// With the position of the step run that answers the call.
    pub fn call_effect(&self, name: &str, arguments: &Map<String, Value>) -> Result<(usize, Vec<Event>)> {
        let flow = self.flow()?;
        let invalid =
            |problem: String| Error::new(Code::InvalidRequest, problem, "The task's brief lists its effects.");
        let unknown = || invalid(format!("{} has no effect {name:?}", self.id));
        let (step, _) = flow.definition.callable().find(|(_, step)| step.name == name).ok_or_else(unknown)?;
        if let Some((argument, _)) = arguments.iter().find(|(_, value)| schema::has_rounded_number(value)) {
            return Err(invalid(format!("`{argument}` has too many digits for a number; send it as text")));
        }
        let began = self.effects().call(flow, step, arguments).map_err(invalid)?;
        if let Some(earlier) = self.effects().called(flow, step, arguments) {
            return Ok((earlier, Vec::new()));
        }
        self.require_live()?;
        match self.run.as_ref().and_then(|run| run.program.agent()) {
            Some(launch) if launch.access != Access::ReadOnly => {
                Ok((self.effects().step_runs.len(), vec![began.into()]))
            }
            _ => Err(self.refusal(Code::WrongState, "only the agent that is doing its work may call its effects")),
        }
    }

    /// What the user says of the step that halted the task, as they recover it.
    pub fn attestation(&self, Instruction { happened, step, output, .. }: &Instruction) -> Result<Option<Event>> {
        let is_meant = |label: &String| step.as_ref().is_none_or(|step| step == label);
        let step_runs = self.effects().step_runs.iter().enumerate();
        let unknown = Vec::from_iter(
            step_runs.filter(|(_, step_run)| step_run.phase == StepPhase::Unknown && is_meant(&step_run.label)),
        );
        let labels = Vec::from_iter(unknown.iter().map(|(_, step_run)| step_run.label.as_str())).join(", ");
        let refuse =
            |hint: &str| Err(Error::new(Code::WrongState, format!("it is not known whether {labels} happened"), hint));
        let ending = match happened {
            None if unknown.iter().all(|(_, step_run)| step_run.can_find_out()) => return Ok(None),
            None => return refuse("Find out, and say so with --happened or --not-happened."),
            Some(true) => StepOutcome::done(OutcomeSource::User, output.clone().unwrap_or_default()),
            Some(false) => StepOutcome::new(StepVerdict::NotHappened, OutcomeSource::User, ""),
        };
        limits::require_at_most("the output", ending.output.len(), limits::PROMPT_BYTES)?;
        match unknown[..] {
            [(step_run, _)] => Ok(Some(EffectEvent::Ended { step_run, ending }.into())),
            [] => Err(self.refusal(Code::WrongState, "it has no such step whose outcome is unknown")),
            _ => refuse("Say which of them you mean with --step."),
        }
    }
}
