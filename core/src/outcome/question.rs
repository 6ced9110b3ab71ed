//! What an agent can ask, and what counts as an answer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QuestionKind {
    Message,
    Choice,
    Permission,
    /// Ours, when an agent stops at its spending or turn limit.
    Budget,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Choice {
    pub label: String,
    pub description: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Question {
    /// `q1`, `q2`, … within the task.
    pub id: String,
    pub kind: QuestionKind,
    pub text: String,
    pub options: Vec<Choice>,
    /// Only a permission request expires.
    #[cfg_attr(feature = "openapi", schemars(with = "Option<String>"))]
    pub expires_at: Option<Timestamp>,
    /// The permission is for one call of a tool, and the agent goes on whatever the answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_one_call: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Text(String),
    Approved,
    Denied,
}

impl Question {
    /// What `approve` does and what `deny` does, of a question that takes those answers.
    pub fn consequences(&self) -> Option<[&'static str; 2]> {
        match self.kind {
            QuestionKind::Message | QuestionKind::Choice => None,
            QuestionKind::Permission if self.is_for_one_call => {
                Some(["allow this one call, which no sandbox confines", "refuse it, and let the agent go on"])
            }
            QuestionKind::Permission => {
                Some(["continue once with full permission, outside any sandbox", "end the task"])
            }
            QuestionKind::Budget => Some(["continue, and spend as much again", "end the task"]),
        }
    }

    pub fn read(&self, text: &str) -> Result<Answer> {
        let text = text.trim();
        let refuse =
            |hint: String| Error::new(Code::InvalidAnswer, format!("{text:?} does not answer {}", self.id), hint);
        match self.kind {
            QuestionKind::Message if text.is_empty() => Err(refuse("Give the answer as text.".into())),
            QuestionKind::Message => Ok(Answer::Text(text.into())),
            QuestionKind::Permission | QuestionKind::Budget => match text.to_lowercase().as_str() {
                "approve" | "allow" | "yes" | "y" => Ok(Answer::Approved),
                "deny" | "no" | "n" => Ok(Answer::Denied),
                _ => Err(refuse("Answer approve or deny.".into())),
            },
            QuestionKind::Choice => {
                let labels: Vec<_> = self.options.iter().map(|option| option.label.as_str()).collect();
                let exact = labels.iter().find(|label| **label == text);
                let loose = labels.iter().find(|label| label.to_lowercase() == text.to_lowercase());
                let numbered = text.parse::<usize>().ok().and_then(|number| labels.get(number.checked_sub(1)?));
                let label = exact.or(loose).or(numbered).ok_or_else(|| refuse(format!("Answer one of {labels:?}.")))?;
                Ok(Answer::Text((*label).into()))
            }
        }
    }
}
