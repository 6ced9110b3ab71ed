//! A flow, or a task's effects, as frozen at submit.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::numbers::{self, Spellings};
use super::text::Text;
use super::{Condition, Delegation, FlowForm, Gate, McpSource, StepAction, StepRole};
use crate::config::{RetrieverEntry, Variables};
use crate::expression::Expression;
use crate::{Code, Digest, Error, Result, TaskId};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FlowDefinition {
    pub form: FlowForm,
    /// Of the file's text, by which a grant can name it.
    pub source: Digest,
    pub name: Option<String>,
    /// Variables that its programs get from the submitter.
    pub secrets: BTreeSet<String>,
    pub input: Map<String, Value>,
    /// How the inputs' numbers were written. It is `None` in a flow of format 1, whose numbers are passed on as they
    /// were parsed, since its evidence must still follow from it.
    #[serde(default)]
    pub spellings: Option<Spellings>,
    pub assertions: Vec<String>,
    /// A step comes after every step that it waits for.
    pub steps: Vec<StepSpec>,
    #[serde(skip)]
    pub unresolved: Unresolved,
}

/// What a tools file names, and what becomes steps at submit.
#[derive(Debug, Clone, Default)]
pub struct Unresolved {
    pub servers: Vec<McpSource>,
    /// The file's own retrievers, and the names of those that it takes from the config.
    pub retrievers: BTreeMap<String, RetrieverEntry>,
    pub configured_retrievers: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepSpec {
    pub name: String,
    pub description: Option<String>,
    pub work: StepAction<Text>,
    pub undo: Option<StepAction<Text>>,
    pub gate: Option<Gate>,
    pub condition: Option<Condition>,
    /// The steps that must be over first, and those of them that must have succeeded.
    pub after: BTreeSet<usize>,
    pub needs: BTreeSet<usize>,
    pub when: Option<Expression>,
    pub may_fail: bool,
    pub repeat: Option<Repeat>,
    /// What an agent passes to an effect, and which of that tells one call from another.
    pub arguments: Vec<String>,
    pub once_per: Vec<String>,
    #[serde(default)]
    pub role: StepRole,
    /// Of its arguments, or of the answer to its question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_minute: Option<NonZeroU32>,
    /// How often it is tried again after it has failed.
    #[serde(default)]
    pub retries: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Repeat {
    /// The steps that go round, this one last.
    pub body: BTreeSet<usize>,
    pub until: Expression,
    pub times: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Safety {
    ReadOnly,
    Idempotent,
    #[default]
    SideEffect,
}

/// A length of time such as "90s" or "2h 30m", or a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Span(pub SignedDuration);

impl TryFrom<toml::Value> for Span {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value.as_str().map_or_else(|| format!("{value}s"), str::to_owned).parse()
    }
}

impl std::str::FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let length = text.parse::<jiff::Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let is_sane = |length: &SignedDuration| !length.is_negative() && length.as_hours() <= 24 * 3660;
        length
            .ok()
            .filter(is_sane)
            .map(Self)
            .ok_or(r#"expected a time such as "90s", "2h 30m" or "3d", up to ten years"#)
    }
}

impl Span {
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl StepSpec {
    pub(super) fn new(name: String, work: StepAction<Text>) -> Self {
        Self {
            name,
            description: None,
            work,
            undo: None,
            gate: None,
            condition: None,
            after: BTreeSet::new(),
            needs: BTreeSet::new(),
            when: None,
            may_fail: false,
            repeat: None,
            arguments: Vec::new(),
            once_per: Vec::new(),
            role: StepRole::Effect,
            schema: None,
            per_minute: None,
            retries: 0,
        }
    }

    pub(super) fn isolates(&self) -> bool {
        matches!(&self.work, StepAction::Agent(delegation) if delegation.isolate)
    }

    /// What an agent step asks for, without its prompt.
    pub fn delegation(&self) -> Option<Delegation> {
        if let StepAction::Agent(delegation) = &self.work { Some(delegation.with_prompt(String::new())) } else { None }
    }

    /// Whether it does anything but wait, ask or dispatch a task.
    pub fn has_effect(&self) -> bool {
        matches!(self.work, StepAction::Call(_) | StepAction::Emit(_)) || self.undo.is_some()
    }
}

impl FlowDefinition {
    pub fn title(&self) -> String {
        self.name.clone().unwrap_or_else(|| Vec::from_iter(self.steps.iter().map(|step| step.name.as_str())).join(", "))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.name == name)
    }

    /// Replaces inputs' defaults. A value is read as JSON where the default is not text.
    pub fn set_inputs(&mut self, given: &BTreeMap<String, String>) -> Result<()> {
        for (name, text) in given {
            let refuse = |problem: &str| {
                let hint = "The file's [input] table names each input, with its default.";
                Error::new(Code::InvalidFlow, format!("the input `{name}` {problem}"), hint)
            };
            let value = self.input.get_mut(name).ok_or_else(|| refuse("is not declared"))?;
            let given = if value.is_string() { Some(text.as_str().into()) } else { serde_json::from_str(text).ok() };
            *value = given
                .filter(|given| std::mem::discriminant(given) == std::mem::discriminant(value))
                .ok_or_else(|| refuse(&format!("must be of the same kind as {value}")))?;
            let (pointer, spellings) = (numbers::member("/input", name), self.spellings.get_or_insert_default());
            spellings.retain(|known, _| *known != pointer && !known.starts_with(&format!("{pointer}/")));
            if !value.is_string() {
                numbers::note_json(text, &pointer, spellings);
            }
        }
        Ok(())
    }
}

/// A definition as it belongs to one task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FlowSpec {
    pub definition: FlowDefinition,
    pub task: TaskId,
    pub dir: PathBuf,
    /// Keeps its idempotency keys apart from those of any other task, on any machine.
    pub nonce: String,
    /// The secrets that it needs, with its agents' own, and what else those agents' tasks are submitted with.
    pub secrets: BTreeSet<String>,
    pub env: Variables,
    /// The text of each file that its agent steps name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

impl FlowSpec {
    pub fn is_flow(&self) -> bool {
        self.definition.form == FlowForm::Flow
    }

    /// Whether its steps are all that the task does, as against effects that an executor calls.
    pub fn is_whole_task(&self) -> bool {
        matches!(self.definition.form, FlowForm::Flow | FlowForm::Client)
    }

    /// Whether an agent calls its effects, as against a model or the flow itself.
    pub fn is_for_agent(&self) -> bool {
        self.definition.form == FlowForm::Effects
    }

    pub(crate) fn key(&self, label: &str) -> String {
        hex::encode(&Digest::of(format!("{}\n{label}", self.nonce)).0[..16])
    }
}
