//! What the journal holds of a conversation, and what that adds up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{ChatTurn, Reply};

#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "turn", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", prefix = "conversation_")]
pub enum ConversationEvent {
    /// The request, or later words of the user's, which cover so many of their `messages`.
    Added { turns: Vec<ChatTurn>, messages: usize },
    /// What the hooks have made of the texts that the model had not yet been sent.
    Screened { texts: Vec<String> },
    /// It is on disk before any of its calls begins.
    Replied(Reply),
    /// This step run is a call of the reply's, or a hook on something of this turn's.
    Linked { slot: String, step_run: usize },
    /// The reply, and what the model is told of it.
    Settled { turns: Vec<ChatTurn>, answer: Option<Answer>, was_invalid: bool },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    /// Whether `text` is JSON that satisfies the task's schema.
    pub is_typed: bool,
}

impl Answer {
    pub fn output(&self) -> Option<Value> {
        if self.is_typed { self.text.parse().ok() } else { None }
    }
}

#[derive(Debug, Clone, Default)]
pub struct ConversationState {
    pub(super) exchange: Vec<ChatTurn>,
    /// How much of the exchange the hooks have seen.
    pub(super) screened: usize,
    /// Received, and not yet settled.
    pub(super) reply: Option<Reply>,
    /// This turn's step runs, by their slots.
    pub(super) links: BTreeMap<String, usize>,
    /// Since it began, or was last retried.
    pub(super) turns: u32,
    pub(super) invalid_answers: u32,
    pub answer: Option<Answer>,
}

impl ConversationState {
    pub fn apply(&mut self, event: ConversationEvent) {
        match event {
            ConversationEvent::Added { turns, .. } => {
                self.exchange.extend(turns);
                self.answer = None;
            }
            ConversationEvent::Screened { texts } => {
                let places = self.exchange[self.screened..].iter_mut().flat_map(ChatTurn::input_mut);
                places.zip(texts).for_each(|(place, text)| *place = text);
                self.screened = self.exchange.len();
                self.links.clear();
            }
            ConversationEvent::Replied(reply) => {
                self.turns += 1;
                self.reply = Some(reply);
            }
            ConversationEvent::Linked { slot, step_run } => drop(self.links.insert(slot, step_run)),
            ConversationEvent::Settled { turns, answer, was_invalid } => {
                self.exchange.extend(turns);
                self.answer = answer;
                self.invalid_answers += u32::from(was_invalid);
                self.reply = None;
                self.links.clear();
            }
        }
    }

    /// A retry goes on from where it stopped, since a model that began again would make its calls again.
    pub fn renew(&mut self) {
        self.turns = 0;
        self.invalid_answers = 0;
        // A hook that denied is asked afresh, unless calls already rest on what the hooks said.
        if !self.links.keys().any(|slot| slot.starts_with(super::calls::SLOT)) {
            self.links.clear();
        }
    }

    pub(super) fn unscreened(&self) -> Vec<String> {
        self.exchange[self.screened..].iter().flat_map(ChatTurn::input).map(str::to_owned).collect()
    }
}
