//! What the user may do to a task in each state, and the entries that record it.

use jiff::Timestamp;

use super::{Event, Instruction, Resumption, Task, Work};
use crate::config::Permission;
use crate::outcome::{Answer, Outcome, Question, QuestionKind, Reason, State};
use crate::spec::{Spec, Team};
use crate::{Code, Error, Result, TaskId, limits};

/// A way to set a stopped task going.
#[derive(Debug, Clone)]
pub enum Transition {
    /// Starts a held task. As in AgentBC, it also starts a stopped one again.
    Dispatch,
    Respond,
    Recover,
    Retry,
    Reassign(Box<Team>),
    /// Goes on with an `init` project's plan, as it was at `revision`.
    Resume {
        team: Box<Team>,
        revision: u32,
    },
}

impl Task {
    /// Whether `event` is a stop that news has made wrong. `messages` is how many the task had when it was decided.
    pub fn has_overtaken(&self, event: &Event, messages: usize) -> bool {
        let Event::Stopped { outcome, .. } = event else { return false };
        // A message that has been accepted must be read, so the task does not end over it.
        let has_new_message = self.state == State::Running && self.spec.messages.len() > messages;
        // Nor does it halt for an unknown outcome that has been handed in meanwhile.
        let takes_late_results = self.spec.mobility.is_some() || self.is_client_run();
        let is_now_known = outcome.reason == Some(Reason::EffectUnknown) && !self.effects().is_halted();
        has_new_message || takes_late_results && is_now_known
    }

    /// The entries that carry out `transition`, if the task's state and its grant allow it.
    pub fn transition(&self, transition: Transition, instruction: &Instruction, now: Timestamp) -> Result<Vec<Event>> {
        self.require_whole()?;
        if self.closing {
            return Err(Error::new(
                Code::WrongState,
                format!("{} is being closed", self.id),
                "Wait for that to finish.",
            ));
        }
        let events = match (transition, self.state) {
            (Transition::Dispatch, State::Pending) if self.spec.held => vec![Event::Dispatched],
            (Transition::Dispatch | Transition::Recover, State::NeedsRecovery) => self.recovery(instruction)?,
            (Transition::Dispatch, State::Failed) => self.retry()?,
            (Transition::Dispatch, _) => return Err(self.cannot("dispatch")),
            (Transition::Respond, _) => self.response(instruction, now)?,
            (Transition::Recover, _) => return Err(self.cannot("recover")),
            (Transition::Retry, State::Failed | State::NeedsRecovery | State::Closed) => self.retry()?,
            (Transition::Retry, _) => return Err(self.cannot("retry")),
            // Two executors never work on one task.
            (Transition::Reassign(_), state) if state == State::Completed || self.holds_folder() => {
                return Err(self.cannot("reassign"));
            }
            (Transition::Resume { revision, .. }, _) if revision != self.revision => {
                return Err(self.wrong_state("resume", "It changed just now. Try again."));
            }
            (Transition::Reassign(team) | Transition::Resume { team, .. }, _) => self.reassignment(team)?,
        };
        let is_newly_sandboxed = instruction.sandboxed_caller && !self.spec.sandboxed_caller;
        Ok(is_newly_sandboxed.then_some(Event::CallerSandboxed).into_iter().chain(events).collect())
    }

    fn recovery(&self, instruction: &Instruction) -> Result<Vec<Event>> {
        if self.ledger.undone.is_some() {
            return Err(Error { message: format!("the work of {} was undone", self.id), ..self.cannot("recover") });
        }
        Ok(self.attestation(instruction)?.into_iter().chain([Event::Resumed(Resumption::Recover)]).collect())
    }

    pub(super) fn retry(&self) -> Result<Vec<Event>> {
        if matches!(self.work, Work::Contest(_)) {
            return Err(self.cannot_go_on("is a --best-of, whose tasks are retried one by one"));
        }
        if self.has_lost_its_grant() {
            return Err(self.cannot_go_on("has lost its grant, and that is final"));
        }
        if let Work::Flow(flow) = &self.work
            && flow.is_spent()
        {
            return Err(self.cannot_go_on("was not approved, and that is final"));
        }
        Ok(vec![Event::Resumed(Resumption::Retry)])
    }

    pub(super) fn has_lost_its_grant(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.reason == Some(Reason::GrantRevoked))
    }

    fn response(&self, instruction: &Instruction, now: Timestamp) -> Result<Vec<Event>> {
        let text = instruction.answer.as_deref().unwrap_or_default();
        limits::require_at_most("the answer", text.len(), limits::PROMPT_BYTES)?;
        let (question, answer) = self.read_answer(instruction.input.as_deref(), text, now)?;
        if let (Some(flow), Answer::Text(text)) = (self.spec.flow(), &answer) {
            self.effects().require_valid_answer(flow, text)?;
        }
        if answer == Answer::Approved && question.kind == QuestionKind::Permission {
            Spec { permission: Permission::Full, ..Spec::clone(&self.spec) }.require_granted()?;
        }
        if question.is_for_one_call {
            return Ok(vec![Event::ToolAnswered { answer }]);
        }
        Ok(vec![Event::Responded { question: question.id.clone(), answer }])
    }

    /// The open question and what `text` means as its answer. Once a task has asked twice, an answer that does
    /// not name its question could have been meant for the earlier one, so it is refused.
    fn read_answer(&self, input: Option<&str>, text: &str, now: Timestamp) -> Result<(&Question, Answer)> {
        let status = format!("See `bidctl task status {}`.", self.id);
        let (Some(question), false) = (self.question(), self.closing) else {
            let code = if input.is_some() { Code::StaleInput } else { Code::WrongState };
            return Err(Error::new(code, format!("{} is {} and has no open question", self.id, self.state), status));
        };
        if input.map_or(self.questions > 1, |input| !input.eq_ignore_ascii_case(&question.id)) {
            let message = format!("{} is now asking {}: {}", self.id, question.id, question.text);
            return Err(Error::new(
                Code::StaleInput,
                message,
                format!("To answer that, add `--input {}`.", question.id),
            ));
        }
        if question.expires_at.is_some_and(|deadline| deadline <= now) {
            return Err(Error::new(Code::StaleInput, format!("question {} has expired", question.id), status));
        }
        Ok((question, question.read(text)?))
    }

    fn reassignment(&self, team: Box<Team>) -> Result<Vec<Event>> {
        if !self.work.takes_messages() {
            return Err(self.cannot("reassign"));
        }
        Spec { team: (*team).clone(), ..Spec::clone(&self.spec) }.require_granted()?;
        Ok(vec![Event::Resumed(Resumption::Reassign(team))])
    }

    pub fn close(&self) -> Result<Vec<Event>> {
        if self.state.is_final() {
            return Err(self.cannot("close"));
        }
        Ok(vec![Event::CloseRequested])
    }

    /// Closes a task that has lost its authority, unless it is ending already.
    pub fn revoke(&self, outcome: Outcome) -> Vec<Event> {
        if self.state.is_final() || self.closing { Vec::new() } else { vec![Event::Revoked { outcome }] }
    }

    /// Revokes the task if its grant has expired.
    pub fn expire(&self, now: Timestamp) -> Vec<Event> {
        if !self.spec.grant.limits().has_expired(now) {
            return Vec::new();
        }
        self.revoke(Outcome::failed(Reason::GrantExpired, "Its grant expired. Its work so far is kept."))
    }

    /// Stops a task that cannot be driven, without asking [`decide`](super::decide), which may be what fails.
    /// One that was being closed ends, so that there is always a way to be rid of it.
    pub fn set_aside(&self, outcome: Outcome) -> Vec<Event> {
        if self.state.is_final() {
            return Vec::new();
        }
        let outcome = if self.closing { Outcome { state: State::Closed, hint: None, ..outcome } } else { outcome };
        vec![Event::Stopped { outcome, snapshot: None }]
    }

    /// Refuses a task that no further iteration can continue.
    pub fn require_can_hand_off(&self) -> Result<()> {
        if !self.work.takes_messages() || self.state.is_active() || self.state == State::InputRequired {
            return Err(self.cannot("hand off"));
        }
        if self.spec.conversation.is_some() && self.effects().has_doubt() {
            let problem =
                format!("it is not known whether a call of {} happened, and a model would make it again", self.id);
            return Err(Error { message: problem, ..self.cannot("hand off") });
        }
        self.require_files_at_home("hand off")?;
        self.require_whole()
    }

    pub fn continue_in(&self, next: TaskId) -> Vec<Event> {
        Vec::from_iter(self.continued_by.is_none().then_some(Event::Continued { by: next }))
    }

    /// Refuses a task whose folder cannot be handed to the user.
    pub fn require_can_attach(&self) -> Result<()> {
        let is_busy = self.state.is_active() || self.holds_folder() || self.run.is_some() || self.closing;
        if is_busy || !self.work.takes_messages() || self.continued_by.is_some() || self.ledger.undone.is_some() {
            return Err(self.cannot("attach to"));
        }
        self.require_whole()
    }

    pub fn wrong_state(&self, verb: &str, hint: &str) -> Error {
        Error::new(Code::WrongState, format!("cannot {verb} {}: it is {}", self.id, self.state), hint)
    }

    fn cannot_go_on(&self, problem: &str) -> Error {
        Error::new(Code::WrongState, format!("{} {problem}", self.id), "Submit a new task.")
    }
}
