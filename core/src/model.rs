//! What is sent to a model and what comes back, whichever server it is on.

use serde::{Deserialize, Serialize};

use crate::run::Role;
use crate::usage::Usage;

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
    /// In GBNF. Empty when the reply is free text.
    pub grammar: String,
    pub temperature: f32,
    /// The most that a reply in the grammar's form should need.
    pub max_tokens: Option<u32>,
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

    /// Lists the turns for servers that take the system text apart, and refuse a turn with nothing in it.
    pub fn turns(&self) -> impl Iterator<Item = (Speaker, &str)> {
        let turns = self.messages.iter().filter(|message| message.role != Speaker::System);
        turns.map(|message| {
            (message.role, if message.content.trim().is_empty() { "(nothing)" } else { &message.content })
        })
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
