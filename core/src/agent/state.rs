//! What an agent's runs add up to.

use crate::outcome::{Answer, Outcome, Question, Reason, State, StepResult};
use crate::run::{AgentLaunch, Cause, RunResult, Session};

#[derive(Debug, Clone, Default)]
pub struct AgentState {
    /// Given and not yet passed on. A launch uses it up, which is what makes a permission one-time.
    pub answer: Option<(Question, Answer)>,
    pub steps: Vec<StepResult>,
    pub lost_session: bool,
    /// What it was told since the brief, for an agent that has no session to remember it.
    pub(super) history: Vec<String>,
    pub(super) last_launch: Option<AgentLaunch>,
    /// The user's words to a session, until a run that had them has ended cleanly. One that did not may never have read them.
    pub(super) undelivered: Option<String>,
    /// The last run's result, until it has been acted on.
    pub(super) result: Option<RunResult>,
    pub session: Option<Session>,
    /// Whether it has been reminded of the marker since the user last spoke.
    pub(super) was_reminded: bool,
    /// The protected files that the last run changed.
    pub(super) restored: Vec<String>,
    /// How often it was sent back for a failed check or a protected file.
    pub(super) corrections: u32,
}

impl AgentState {
    pub fn in_session(session: Option<Session>) -> Self {
        Self { session, ..Self::default() }
    }

    pub fn note_launch(&mut self, launch: &AgentLaunch) {
        self.corrections += u32::from(matches!(launch.cause, Cause::CheckFailed | Cause::ProtectedPathChanged));
        match launch.cause {
            Cause::MarkerMissing => self.was_reminded = true,
            Cause::Message => {
                self.was_reminded = false;
                self.corrections = 0;
            }
            _ => {}
        }
        if launch.resume.is_none() {
            self.undelivered = None;
        } else if matches!(launch.cause, Cause::Start | Cause::Message | Cause::Answer) {
            self.undelivered = Some(launch.message.clone());
        }
        self.lost_session |= launch.cause == Cause::SessionLost;
        if let Some((question, Answer::Text(answer))) = self.answer.take() {
            self.history.push(format!("You asked: {}\nThe user answered: {answer}", question.text));
        }
        self.result = None;
        self.session = launch.resume.clone();
        self.last_launch = Some(launch.clone());
    }

    pub fn note_result(&mut self, result: RunResult, restored: Vec<String>) {
        self.restored = restored;
        if result.exited_cleanly() {
            self.undelivered = None;
        }
        if let Some(id) = &result.session {
            let earlier = self.session.take().map(|session| session.used).unwrap_or_default();
            self.session = Some(Session { id: id.clone(), used: earlier.plus(&result.usage) });
        }
        self.result = Some(result);
    }

    pub fn note_stop(&mut self, outcome: &Outcome) {
        if !outcome.steps.is_empty() {
            self.steps.clone_from(&outcome.steps);
        }
        // A clean result that was only waiting for its checks is not worth another launch.
        if outcome.state != State::NeedsRecovery || outcome.reason == Some(Reason::PermissionAlreadyFull) {
            self.result = None;
        }
        self.result.take_if(|result| !result.exited_cleanly());
    }
}
