//! The conversation in progress. It only grows, so a server can reuse its work on the earlier turns.

use serde::{Deserialize, Serialize};

use super::{LoopEvent, prompts};
use crate::task::{Access, Action, AgentLaunch, Cause, Outcome, Program, Reason, Role, Task, Usage};

/// How often a Manager or Reviewer is asked before its failure to answer ends the task.
const TRIES: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub role: Role,
    /// Set when it opens a new conversation.
    pub system: Option<String>,
    pub text: String,
    pub grammar: String,
    pub temperature: f32,
    /// The one file that the Worker is asked to write.
    pub focus: Option<String>,
    /// The files whose content is in `text`.
    pub shows: Vec<String>,
}

impl Prompt {
    pub fn opening(role: Role, text: String, grammar: String) -> Self {
        let system = Some(prompts::SYSTEM.into());
        Self { role, system, text, grammar, temperature: 0.0, focus: None, shows: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Complete,
    /// It hit the token limit, or we stopped it for repeating itself.
    CutOff,
    /// The conversation no longer fits the model's context.
    Overflow,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub ending: Ending,
    pub usage: Usage,
    pub millis: u64,
    /// Which of several endpoints gave it, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

#[derive(Debug, Clone, Serialize)]
pub struct Message {
    pub role: Speaker,
    pub content: String,
}

#[derive(Debug)]
pub struct ModelRequest {
    pub role: Role,
    pub messages: Vec<Message>,
    pub grammar: String,
    pub temperature: f32,
    /// Whether a shorter way to ask is left, should this one not fit.
    pub can_shrink: bool,
}

impl ModelRequest {
    pub fn system(&self) -> String {
        self.messages
            .iter()
            .filter(|message| message.role == Speaker::System)
            .map(|message| message.content.as_str())
            .collect()
    }

    /// For servers that take the system text apart, and refuse a turn with nothing in it.
    pub fn turns(&self) -> impl Iterator<Item = (Speaker, &str)> {
        let turns = self.messages.iter().filter(|message| message.role != Speaker::System);
        turns.map(|message| {
            (message.role, if message.content.trim().is_empty() { "(nothing)" } else { &message.content })
        })
    }
}

#[derive(Debug, Clone)]
pub struct Talk {
    pub role: Role,
    pub last: Prompt,
    /// Received, and not yet acted on.
    pub reply: Option<Reply>,
    messages: Vec<Message>,
    /// How many times its present role has been asked.
    asked: usize,
}

impl Talk {
    pub fn extended(earlier: Option<Self>, prompt: Prompt) -> Self {
        let is_repeat = |talk: &&Self| prompt.system.is_none() && talk.role == prompt.role;
        let asked = earlier.as_ref().filter(is_repeat).map_or(1, |talk| talk.asked + 1);
        let mut messages = match &prompt.system {
            Some(system) => vec![Message { role: Speaker::System, content: system.clone() }],
            None => earlier.map(|talk| talk.messages).unwrap_or_default(),
        };
        messages.push(Message { role: Speaker::User, content: prompt.text.clone() });
        Self { role: prompt.role, last: prompt, reply: None, messages, asked }
    }

    pub fn is_one_exchange(&self) -> bool {
        self.asked == 1
    }

    pub fn hear(&mut self, reply: Reply) {
        self.messages.push(Message { role: Speaker::Assistant, content: super::protocol::spoken(&reply.text).into() });
        self.reply = Some(reply);
    }

    pub fn request(&self) -> ModelRequest {
        let (grammar, temperature) = (self.last.grammar.clone(), self.last.temperature);
        ModelRequest { role: self.role, messages: self.messages.clone(), grammar, temperature, can_shrink: false }
    }

    /// The call to make, if the last word is ours.
    pub fn unanswered(&self, task: &Task) -> Option<Action> {
        self.messages.last().filter(|message| message.role == Speaker::User)?;
        let role = self.role;
        if task.executor(role).agent().is_none() {
            let shows_files = !self.last.shows.is_empty()
                && task.breakdown.attempt.as_ref().is_some_and(|attempt| !attempt.was_reset);
            return Some(Action::Ask(ModelRequest {
                can_shrink: shows_files || self.messages.len() > 2,
                ..self.request()
            }));
        }
        let part = |message: &Message| match message.role {
            Speaker::Assistant => format!("You replied:\n{}", message.content),
            _ => message.content.clone(),
        };
        let writes = matches!(role, Role::Worker | Role::Escalation);
        let mut parts: Vec<_> = self.messages.iter().skip(1).map(part).collect();
        parts.insert(0, prompts::agent_preamble(task.id, role, writes));
        let access = if writes { task.spec.permission.into() } else { Access::ReadOnly };
        let launch = AgentLaunch { role, cause: Cause::Start, message: parts.join("\n\n"), access, resume: None };
        Some(Action::Launch(Program::Agent(launch)))
    }
}

/// Asks a Manager or Reviewer one thing. An answer that `read` refuses goes back with the complaint.
pub fn consult(
    task: &Task,
    prompt: impl FnOnce() -> Prompt,
    read: impl FnOnce(&str) -> Result<Action, String>,
    failure: Reason,
) -> Action {
    let answered = task.breakdown.talk.as_ref().and_then(|talk| Some((talk, talk.reply.as_ref()?)));
    let Some((talk, reply)) = answered else { return LoopEvent::Asked(prompt()).into() };
    let complaint = match reply.ending {
        Ending::Complete => match read(super::protocol::spoken(&reply.text)) {
            Ok(action) => return action,
            Err(complaint) => complaint,
        },
        Ending::CutOff | Ending::Overflow => "Your reply was cut off. Keep it short.".into(),
    };
    if talk.asked >= TRIES {
        return Action::Stop(Outcome::failed(failure, format!("The {} gave no usable answer. {complaint}", talk.role)));
    }
    LoopEvent::Asked(Prompt { system: None, text: complaint, temperature: 0.7, ..talk.last.clone() }).into()
}
