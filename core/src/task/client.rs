//! A run that a program drives. It claims each step before it runs its own code, and then hands in the result.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Event, Task};
use crate::flow::{
    EffectEvent, ExternalCall, FlowForm, Operation, OutcomeSource, Safety, Span, StepAction, StepOutcome, StepPhase,
    StepRun, StepVerdict,
};
use crate::outcome::{Outcome, Reason, State};
use crate::{Code, Error, Result, limits, regex, text};

const USUAL_HEARTBEAT: u16 = 30;

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    /// The same key gives the same run.
    pub key: String,
    pub title: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ClaimRequest {
    pub safety: Safety,
    /// What the step acts on. Its name cannot be used again with others.
    pub arguments: Value,
    /// Seconds without a heartbeat after which the outcome is unknown.
    pub heartbeat: Option<std::num::NonZeroU16>,
    /// A caller that makes up its own can repeat a request whose reply it has lost.
    pub token: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum ClaimAnswer {
    /// The caller is to carry the step out. `key` is for a service that takes an idempotency key.
    Go {
        token: String,
        key: String,
    },
    Done {
        value: Value,
    },
    Failed {
        error: String,
    },
    /// Another caller is carrying it out.
    Busy,
    /// This step, or another that halts the run, may or may not have happened.
    Unknown {
        step: String,
    },
}

/// How a step or a whole run has ended. An `error` says that it failed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ClientResult {
    pub token: String,
    pub value: Value,
    pub error: Option<String>,
    /// The caller does not know whether its step happened.
    pub unknown: bool,
}

impl Task {
    pub fn is_client_run(&self) -> bool {
        self.spec.effects.as_ref().is_some_and(|flow| flow.definition.form == FlowForm::Client)
    }

    /// The answer to a claim, and the entries that must be on disk before it is given.
    pub fn claim_step(&self, name: &str, request: &ClaimRequest, token: &str) -> Result<(ClaimAnswer, Vec<Event>)> {
        if !regex!(r"^\w[\w.:-]{0,127}$").is_match(name) {
            let hint = "Use up to 128 letters, digits, dots, colons, dashes and underscores.";
            return Err(Error::new(
                Code::InvalidRequest,
                format!("{:?} cannot name a step", text::one_line(name, 200)),
                hint,
            ));
        }
        limits::require_at_most("the token", token.len(), limits::KEY_BYTES)?;
        limits::require_at_most("the step's arguments", request.arguments.to_string().len(), limits::PROMPT_BYTES)?;
        let (effects, arguments) = (self.effects(), Map::from_iter([("value".to_owned(), request.arguments.clone())]));
        let flow = self.spec.effects.as_deref().filter(|_| self.is_client_run()).ok_or_else(|| self.is_no_run())?;
        let found = effects.step_named(name).filter(|(_, step_run)| !step_run.superseded);
        if let Some((_, step_run)) = found {
            if step_run.arguments != arguments || step_run.work.call().is_some_and(|call| call.safety != request.safety)
            {
                let message =
                    format!("the step {name} of {} was claimed with other arguments, or another safety", self.id);
                return Err(Error::new(Code::KeyConflict, message, "Give each step a name of its own."));
            }
            if let Some(answer) = standing_answer(step_run, token) {
                return Ok((answer, Vec::new()));
            }
        }
        if let Some((_, halted)) = effects.open().find(|(_, step_run)| step_run.is_halted()) {
            return Ok((ClaimAnswer::Unknown { step: halted.label.clone() }, Vec::new()));
        }
        if self.state != State::Pending || self.closing {
            return Err(self.cannot("add a step to"));
        }
        let position = found.map_or(effects.step_runs.len(), |(position, _)| position);
        let timeout = Span(SignedDuration::from_secs(request.heartbeat.map_or(USUAL_HEARTBEAT, Into::into).into()));
        let call = ExternalCall { operation: Operation::Client, safety: request.safety, reconcile: None, timeout };
        let (label, work) = (name.to_owned(), StepAction::Call(call.into()));
        let began = EffectEvent::Began { step_run: position, step: 0, label, work, undoes: None, arguments };
        let claimed = EffectEvent::Claimed {
            step_run: position,
            run: effects.next_run(),
            reconciles: false,
            token: Some(token.into()),
        };
        let events = found.is_none().then_some(began).into_iter().chain([claimed]).map(Event::from).collect();
        Ok((ClaimAnswer::Go { token: token.into(), key: flow.key(name) }, events))
    }

    /// The position of the step that `token` claimed, and whether that claim is still open.
    pub fn claimed_step(&self, name: &str, token: &str) -> Result<(usize, bool)> {
        match self.effects().step_named(name).filter(|(_, step_run)| step_run.token.as_deref() == Some(token)) {
            Some((position, step_run)) => Ok((position, matches!(step_run.phase, StepPhase::Claimed { .. }))),
            None => Err(Error::new(
                Code::StaleInput,
                format!(
                    "that token is not the latest claim on the step {:?} of {}",
                    text::one_line(name, 200),
                    self.id
                ),
                "Claim the step again, to learn how it stands.",
            )),
        }
    }

    /// It counts even after its heartbeat has lapsed, and a repeat adds nothing.
    pub fn step_result(&self, name: &str, result: &ClientResult, now: Timestamp) -> Result<Vec<Event>> {
        let ((position, is_open), output) = (self.claimed_step(name, &result.token)?, result.value.to_string());
        limits::require_at_most("the step's value", output.len(), limits::PROMPT_BYTES)?;
        let detail = text::clip(result.error.as_deref().unwrap_or_default(), 4000);
        if result.unknown {
            // As if its heartbeats had stopped, so that it can still hand in what it finds out.
            let lapse = EffectEvent::Orphaned { step_run: position, runner: String::new(), until: now };
            return Ok(Vec::from_iter(is_open.then(|| lapse.into())));
        }
        let ending = match result.error {
            Some(_) => StepOutcome::new(StepVerdict::Failed, OutcomeSource::Program, detail),
            None => StepOutcome::done(OutcomeSource::Program, output),
        };
        Ok(match &self.effects().step_runs[position].orphan {
            _ if is_open => vec![EffectEvent::Ended { step_run: position, ending }.into()],
            Some(orphan) => self.late_result(position, orphan.run, ending, now),
            None => Vec::new(),
        })
    }

    pub fn finish_run(&self, result: &ClientResult) -> Result<Vec<Event>> {
        let summary =
            result.error.clone().unwrap_or_else(|| result.value.as_str().map_or(result.value.to_string(), Into::into));
        let outcome = match result.error {
            Some(_) => Outcome::failed(Reason::ExecutorDeclaredFailure, text::clip(&summary, 4000)),
            None if result.value.is_null() => Outcome::completed("Its program has finished."),
            None => Outcome::completed(text::clip(&summary, 4000)),
        };
        match self.effects().open().next() {
            _ if !self.is_client_run() => Err(self.is_no_run()),
            _ if self.state == outcome.state => Ok(Vec::new()),
            _ if self.state != State::Pending || self.closing => Err(self.cannot("finish")),
            Some((_, step_run)) => {
                Err(self.wrong_state("finish", &format!("Its step {} has not ended.", step_run.label)))
            }
            None => Ok(vec![Event::Stopped { outcome, snapshot: None }]),
        }
    }

    fn is_no_run(&self) -> Error {
        Error::new(Code::InvalidRequest, format!("{} is no run of a program's", self.id), "`POST /v1/runs` makes one.")
    }
}

/// `None` if the step may be claimed.
fn standing_answer(step_run: &StepRun, token: &str) -> Option<ClaimAnswer> {
    match (step_run.phase, &step_run.ending) {
        (StepPhase::Claimed { .. }, _) if step_run.token.as_deref() == Some(token) => {
            Some(ClaimAnswer::Go { token: token.into(), key: step_run.key.clone() })
        }
        (StepPhase::Claimed { .. }, _) => Some(ClaimAnswer::Busy),
        // What the user gives as the output of a step that happened may be plain text, or nothing.
        (StepPhase::Over, Some(StepOutcome { verdict: StepVerdict::Done, output, .. })) => {
            let as_text = || Some(output).filter(|output| !output.is_empty()).cloned().into();
            Some(ClaimAnswer::Done { value: serde_json::from_str(output).unwrap_or_else(|_| as_text()) })
        }
        (StepPhase::Over, ending) => {
            Some(ClaimAnswer::Failed { error: ending.as_ref().map(|ending| ending.detail.clone()).unwrap_or_default() })
        }
        _ => None,
    }
}
