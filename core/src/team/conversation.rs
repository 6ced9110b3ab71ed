//! One question to one role, with any complaints about its answers.

use serde::{Deserialize, Serialize};

use super::worker::protocol::spoken;
use super::{LoopEvent, prompts};
use crate::model::{Ending, Message, ModelRequest, Reply, Speaker};
use crate::outcome::{Outcome, Reason};
use crate::run::{Access, AgentLaunch, Cause, Program, Role};
use crate::team::{LoopAction, LoopTask};

/// How often a Manager or Reviewer is asked before its failure to answer ends the task.
const TRIES: usize = 3;
/// The temperature for asking again. At zero the same mistake would come back.
pub const SAMPLED: f32 = 0.7;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    /// Whether it follows what the Worker was last asked in its previous attempts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
}

impl Prompt {
    pub fn opening(role: Role, text: String, grammar: String) -> Self {
        Self {
            role,
            system: Some(prompts::system()),
            text,
            grammar,
            temperature: 0.0,
            focus: None,
            shows: Vec::new(),
            max_tokens: None,
            continues: false,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Conversation {
    pub role: Role,
    pub last: Prompt,
    /// Received, and not yet acted on.
    pub reply: Option<Reply>,
    pub messages: Vec<Message>,
    /// How many times its present role has been asked.
    asked: usize,
}

impl Conversation {
    pub fn extended(earlier: Option<Self>, history: &[Message], prompt: Prompt) -> Self {
        let is_repeat = |earlier: &&Self| prompt.system.is_none() && earlier.role == prompt.role;
        let asked = earlier.as_ref().filter(is_repeat).map_or(1, |conversation| conversation.asked + 1);
        let mut messages = match &prompt.system {
            Some(_) if prompt.continues && !history.is_empty() => history.to_vec(),
            Some(system) => vec![Message { role: Speaker::System, content: system.clone() }],
            None => earlier.map(|conversation| conversation.messages).unwrap_or_default(),
        };
        messages.push(Message { role: Speaker::User, content: prompt.text.clone() });
        Self { role: prompt.role, last: prompt, reply: None, messages, asked }
    }

    pub fn note_reply(&mut self, reply: Reply) {
        self.messages.push(Message { role: Speaker::Assistant, content: spoken(&reply.text).into() });
        self.reply = Some(reply);
    }

    pub fn request(&self) -> ModelRequest {
        ModelRequest {
            grammar: self.last.grammar.clone(),
            temperature: self.last.temperature,
            max_tokens: self.last.max_tokens,
            ..ModelRequest::new(self.role, self.messages.clone())
        }
    }

    /// The call to make, if the last word is ours.
    pub fn unanswered(&self, task: &LoopTask) -> Option<LoopAction> {
        self.messages.last().filter(|message| message.role == Speaker::User)?;
        // An earlier release went on with conversations that this one has closed, and those are asked afresh.
        self.messages.first().filter(|message| message.role == Speaker::System)?;
        let role = self.role;
        if task.executor(role).agent().is_none() {
            let shows_files = !self.last.shows.is_empty()
                && task.state.attempt.as_ref().is_some_and(|attempt| !attempt.effort.was_reset);
            return Some(LoopAction::Ask(ModelRequest {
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
        parts.insert(
            0,
            prompts::render(
                "agent_preamble",
                minijinja::context! { task => task.id.to_string(), role => role.to_string(), writes },
            ),
        );
        let access = if writes { task.spec.permission.into() } else { Access::ReadOnly };
        let launch = AgentLaunch { role, cause: Cause::Start, message: parts.join("\n\n"), access, resume: None };
        Some(LoopAction::Launch(Program::Agent(launch)))
    }
}

/// Asks a Manager or Reviewer one thing. An answer that `read` refuses goes back with the complaint.
pub fn consult(
    task: &LoopTask,
    prompt: impl FnOnce() -> Prompt,
    read: impl FnOnce(&str) -> Result<LoopAction, String>,
    failure: Reason,
) -> LoopAction {
    let answered =
        task.state.conversation.as_ref().and_then(|conversation| Some((conversation, conversation.reply.as_ref()?)));
    let Some((conversation, reply)) = answered else { return LoopEvent::Asked(prompt()).into() };
    let complaint = match reply.ending {
        Ending::Complete => match read(spoken(&reply.text)) {
            Ok(action) => return action,
            Err(complaint) => complaint,
        },
        Ending::CutOff | Ending::Overflow => "Your reply was cut off. Keep it short.".into(),
    };
    if conversation.asked >= TRIES {
        return LoopAction::Stop(Outcome::failed(
            failure,
            format!("The {} gave no usable answer. {complaint}", conversation.role),
        ));
    }
    LoopEvent::Asked(Prompt { system: None, text: complaint, temperature: SAMPLED, ..conversation.last.clone() }).into()
}
