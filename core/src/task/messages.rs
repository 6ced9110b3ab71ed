//! What the user says to a task that is under way, and what its agent asks in the middle of a run.

use jiff::{SignedDuration, Timestamp};

use super::{Event, Task, Work};
use crate::outcome::{Answer, Question, QuestionKind, State};
use crate::run::Program;
use crate::{Code, Error, Result, limits, text};

/// An agent's request to use a tool. The agent stays alive until it is answered.
#[derive(Debug, Clone)]
pub struct ToolRequest {
    /// Counted within its run.
    pub number: u32,
    pub question: Question,
    pub is_approved: Option<bool>,
}

impl Task {
    /// Whether its folder is its own just now. A run that waits for an answer keeps it.
    pub fn holds_folder(&self) -> bool {
        self.state == State::Running || self.open_tool_request().is_some()
    }

    pub fn open_tool_request(&self) -> Option<&ToolRequest> {
        self.tool_request.as_ref().filter(|request| request.is_approved.is_none() && self.state == State::InputRequired)
    }

    /// The entry for a request that the present run has made, unless it has one.
    pub fn ask_for_tool(&self, number: u32, text: &str, now: Timestamp) -> Vec<Event> {
        if self.state != State::Running || self.tool_request.as_ref().is_some_and(|known| known.number >= number) {
            return Vec::new();
        }
        let wait = SignedDuration::from_secs(self.spec.settings.runs.permission_timeout.get().into());
        let question = Question {
            id: format!("q{}", self.questions + 1),
            kind: QuestionKind::Permission,
            text: text::clip(text, 4000),
            options: Vec::new(),
            expires_at: Some(now + wait),
            is_for_one_call: true,
        };
        vec![Event::ToolRequested { number, question }]
    }

    /// Denies the open request, if there is one: it has expired, or its run is ending.
    pub fn deny_tool(&self) -> Vec<Event> {
        Vec::from_iter(self.open_tool_request().map(|_| Event::ToolAnswered { answer: Answer::Denied }))
    }

    /// The entries that give `message` to this iteration, or `None` if it has stopped and the next must take it.
    pub fn send(&self, message: &str, interrupt: bool) -> Result<Option<Vec<Event>>> {
        limits::require_at_most("the message", message.len(), limits::PROMPT_BYTES)?;
        if message.trim().is_empty() {
            return Err(Error::new(Code::InvalidRequest, "the message is empty", "Say what the task should do."));
        }
        if self.closing || !self.work.takes_messages() {
            return Err(self.cannot("send to"));
        }
        let text = text::without_bom(message).trim().to_owned();
        let sent = Event::MessageSent { text: text.clone(), interrupt };
        Ok(match self.question() {
            _ if self.state.is_active() || self.holds_folder() => Some(vec![sent]),
            // Words answer these two, even if they are none of the options.
            Some(asked) if matches!(asked.kind, QuestionKind::Message | QuestionKind::Choice) => {
                Some(vec![Event::Responded { question: asked.id.clone(), answer: Answer::Text(text) }])
            }
            _ if self.state == State::InputRequired => Some(vec![sent]),
            // A new iteration would not know which calls were made.
            _ if self.state == State::NeedsRecovery && self.spec.conversation.is_some() => Some(vec![sent]),
            _ => None,
        })
    }

    /// Refuses words that would reach a run with no sandbox. The user's approval of that run does not cover them.
    pub fn require_no_full_run_ahead(&self) -> Result<()> {
        let is_for_a_run = |asked: &Question| asked.kind == QuestionKind::Permission && !asked.is_for_one_call;
        let answered = self.work.agent().and_then(|agent| agent.answer.as_ref()).map(|(asked, _)| asked);
        if self.question().or(answered).is_some_and(is_for_a_run) {
            let message = format!("the next run of {} may have full permission", self.id);
            return Err(Error::new(
                Code::ApprovalRequired,
                message,
                "Send it once that run has started or been denied.",
            ));
        }
        Ok(())
    }

    /// The messages that its executor has not been given yet.
    pub fn unread(&self) -> &[String] {
        &self.spec.messages[self.messages_read..]
    }

    /// Whether what it is doing is to be cut short for a message.
    pub fn is_interrupted(&self) -> bool {
        let is_baseline = self.run.as_ref().is_some_and(|run| matches!(run.program, Program::Baseline { .. }));
        match &self.work {
            Work::Agent { .. } => self.interrupt && !is_baseline,
            Work::Loop(state) => self.interrupt && state.attempt.is_some(),
            Work::Conversation(_) => self.interrupt,
            Work::Flow(_) | Work::Contest(_) => false,
        }
    }
}
