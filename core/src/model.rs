//! What is sent to a model and what comes back, whichever server it is on.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::Api;
use crate::run::Role;
use crate::usage::Usage;
use crate::{regex, schema};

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
    pub tools: Vec<Tool>,
    /// Whether a reply with no call is of no use.
    pub must_call: bool,
    /// For a model that has tools: the turns that follow `messages`.
    pub exchange: Vec<ChatTurn>,
}

#[derive(Debug, Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatTurn {
    User(String),
    Model {
        text: String,
        calls: Vec<ToolCall>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        verbatim: Option<Verbatim>,
    },
    /// One for each call of the turn before, in the same order.
    Results(Vec<ToolResult>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolResult {
    pub name: String,
    pub text: String,
    pub is_error: bool,
}

/// A reply in its provider's own form, with the signed thinking that the same model must be sent back unchanged.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verbatim {
    pub api: Api,
    pub model: String,
    /// A JSON list.
    pub parts: String,
}

impl ChatTurn {
    /// The texts in it that the model did not write.
    pub fn input(&self) -> Vec<&str> {
        match self {
            Self::User(text) => vec![text],
            Self::Model { .. } => Vec::new(),
            Self::Results(results) => results.iter().map(|result| result.text.as_str()).collect(),
        }
    }

    pub fn input_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::User(text) => vec![text],
            Self::Model { .. } => Vec::new(),
            Self::Results(results) => results.iter_mut().map(|result| &mut result.text).collect(),
        }
    }
}

impl ToolCall {
    /// Providers send no text at all for a tool that takes no arguments.
    pub fn read(&self) -> Result<Map<String, Value>, String> {
        match schema::read(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })? {
            Value::Object(arguments) => Ok(arguments),
            _ => Err("they are not a JSON object".into()),
        }
    }

    pub fn gave(&self, text: impl Into<String>) -> ToolResult {
        ToolResult { name: self.name.clone(), text: text.into(), is_error: false }
    }

    pub fn failed(&self, text: impl Into<String>) -> ToolResult {
        ToolResult { is_error: true, ..self.gave(text) }
    }
}

impl ModelRequest {
    pub fn new(role: Role, messages: Vec<Message>) -> Self {
        let (grammar, tools, exchange) = Default::default();
        Self {
            role,
            messages,
            grammar,
            temperature: 0.0,
            max_tokens: None,
            can_shrink: false,
            tools,
            must_call: false,
            exchange,
        }
    }

    /// All that the model is to read, for measuring.
    pub fn text(&self) -> String {
        let mut text = String::from_iter(self.messages.iter().map(|message| message.content.as_str()));
        text.extend(self.tools.iter().map(|tool| format!("{} {} {}", tool.name, tool.description, tool.schema)));
        for turn in &self.exchange {
            text.extend(turn.input());
            if let ChatTurn::Model { text: said, calls, .. } = turn {
                text += said;
                text.extend(calls.iter().map(|call| call.arguments.as_str()));
            }
        }
        text
    }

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verbatim: Option<Verbatim>,
}

impl Reply {
    pub fn new(text: String, ending: Ending) -> Self {
        Self { text, ending, usage: Usage::default(), millis: 0, endpoint: None, calls: Vec::new(), verbatim: None }
    }

    /// Its text, and then a line for each call.
    pub fn transcript(&self) -> String {
        let calls = self.calls.iter().map(|call| format!("{} {}", call.name, call.arguments));
        Vec::from_iter((!self.text.is_empty()).then(|| self.text.clone()).into_iter().chain(calls)).join("\n")
    }
}

/// The reply without its reasoning, which is never acted on. Some templates open the tag in the prompt.
pub fn spoken(reply: &str) -> &str {
    let reply = reply.trim_start();
    let opened = regex!(r"^<think(ing)?>").is_match(reply);
    let command = regex!(r"^(WRITE|REPLACE) |^```").is_match(reply);
    let end = if opened { regex!(r"</think(ing)?>") } else { regex!(r"(?m)^</think(ing)?>\s*$") };
    match end.find(reply) {
        Some(end) if !command => reply[end.end()..].trim_start(),
        None if opened => "",
        _ => reply,
    }
}
