//! What a tools file adds to an effects file. Hooks and retrievers are read-only effects, so they run as any other does.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::file::refuse_any;
use super::text::Text;
use super::{CommandLine, ExternalCall, FlowDefinition, FlowForm, Http, Operation, Safety, Span, StepAction, StepSpec};
use crate::config::RetrieverEntry;
use crate::expression::Expression;
use crate::{Digest, regex, schema};

/// The tool by which a model gives typed output.
pub const FINAL_ANSWER: &str = "final_answer";
pub const USUAL_DOCUMENTS: u32 = 5;

/// OpenAI takes no more, and one is kept for the answer.
const MOST_TOOLS: usize = 127;
const MOST_RETRIES: u32 = 10;
const HOOK_SECONDS: i64 = 10;
const RETRIEVER_SECONDS: u32 = 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepRole {
    /// A flow's step, or what an agent or a model calls by name.
    #[default]
    Effect,
    /// A retriever that a model calls.
    Retriever {
        top: u32,
    },
    /// A retriever that is asked about the request, before any work.
    Retrieval {
        top: u32,
        optional: bool,
    },
    Hook(HookPoint),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookPoint {
    BeforeModel,
    AfterModel,
    BeforeTool,
    AfterTool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HookTable {
    on: HookPoint,
    name: Option<String>,
    argv: Vec<String>,
    timeout: Option<Span>,
}

impl HookTable {
    /// `number` is its place among the file's hooks, from 1.
    pub(super) fn step(self, number: usize) -> Result<StepSpec, String> {
        refuse_any([(self.argv.is_empty(), "`argv` is a program and its arguments")])?;
        let name = self.name.unwrap_or(format!("{}_{number}", self.on));
        require_tool_name(&name)?;
        let timeout = self.timeout.unwrap_or(Span(SignedDuration::from_secs(HOOK_SECONDS)));
        Ok(StepSpec::calling(&name, reading(given_json(self.argv, None), timeout), StepRole::Hook(self.on), json!({})))
    }
}

/// A program that gets a call's arguments, as JSON, on its standard input.
fn given_json(argv: Vec<String>, folder: Option<PathBuf>) -> Operation<Text> {
    let stdin = Some(Text::Computed { from: Expression::input() });
    Operation::Run(CommandLine {
        argv: argv.into_iter().map(Text::Literal).collect(),
        env: BTreeMap::new(),
        stdin,
        folder,
    })
}

fn reading(operation: Operation<Text>, timeout: Span) -> ExternalCall<Text> {
    ExternalCall { operation, safety: Safety::ReadOnly, reconcile: None, timeout }
}

pub(super) fn require_tool_name(name: &str) -> Result<(), String> {
    refuse_any([
        (
            !regex!(r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$").is_match(name),
            "a tool's name is up to 64 ASCII letters, digits, dashes and underscores, and starts with a letter",
        ),
        (name == FINAL_ANSWER, "that name is kept for the answer"),
    ])
}

impl StepSpec {
    pub(super) fn calling(name: &str, call: ExternalCall<Text>, role: StepRole, schema: Value) -> Self {
        Self { role, schema: Some(schema), ..Self::new(name.into(), StepAction::Call(Box::new(call))) }
    }

    pub fn is_callable(&self) -> bool {
        matches!(self.role, StepRole::Effect | StepRole::Retriever { .. })
    }

    /// The schema of its arguments. Those that are only named are text.
    pub fn parameters(&self) -> Value {
        let named = || schema::object(self.arguments.iter().map(|name| (name, json!({"type": "string"}))));
        self.schema.clone().unwrap_or_else(named)
    }

    /// The name by which a grant allows it. For an MCP tool that is its server's.
    pub fn granted_as(&self) -> &str {
        match self.work.call().map(|call| &call.operation) {
            Some(Operation::Mcp(call)) => &call.server.name,
            _ => &self.name,
        }
    }

    pub(super) fn require_sound_limits(&self) -> Result<(), String> {
        let (safety, parameters) = (self.work.call().map(|call| call.safety), self.parameters());
        refuse_any([
            (safety.is_none() && self.per_minute.is_some(), "`per_minute` goes with `run` or `http`"),
            (
                self.retries > 0 && safety.is_none_or(|safety| safety == Safety::SideEffect),
                r#"`retries` needs a `safety` of "read_only" or "idempotent""#,
            ),
            (self.retries > MOST_RETRIES, &format!("`retries` is at most {MOST_RETRIES}")),
            (
                self.once_per.iter().any(|name| parameters["properties"].get(name).is_none()),
                "`once_per` may name only its `arguments`",
            ),
        ])
    }
}

impl FlowDefinition {
    /// For a task that has no tools file.
    pub fn without_tools() -> Self {
        Self {
            form: FlowForm::Tools,
            source: Digest::of(""),
            name: None,
            secrets: Default::default(),
            input: Default::default(),
            spellings: Some(Default::default()),
            assertions: Vec::new(),
            steps: Vec::new(),
            unresolved: Default::default(),
        }
    }

    /// What an agent or a model may call, each with its position.
    pub fn callable(&self) -> impl Iterator<Item = (usize, &StepSpec)> {
        self.steps.iter().enumerate().filter(|(_, step)| self.form != FlowForm::Flow && step.is_callable())
    }

    /// What a grant must allow for it.
    pub fn granted_names(&self) -> impl Iterator<Item = &str> {
        let effects = self.steps.iter().filter(|step| step.has_effect()).map(StepSpec::granted_as);
        effects.chain(self.unresolved.servers.iter().map(|source| source.server.name.as_str()))
    }

    pub(super) fn add_tool(&mut self, step: StepSpec) -> Result<(), String> {
        let is_upfront = |step: &StepSpec| matches!(step.role, StepRole::Retrieval { .. });
        let clashes = |other: &StepSpec| other.name == step.name && is_upfront(other) == is_upfront(&step);
        refuse_any([
            (self.steps.iter().any(clashes), "that name is taken"),
            (
                step.is_callable() && self.callable().count() >= MOST_TOOLS,
                &format!("a model takes at most {MOST_TOOLS} tools"),
            ),
        ])?;
        self.steps.push(step);
        Ok(())
    }

    pub fn add_retriever(&mut self, name: &str, entry: &RetrieverEntry, role: StepRole) -> Result<(), String> {
        entry.validate()?;
        require_tool_name(name)?;
        let operation = match entry.url.clone() {
            Some(url) => Operation::Http(Http {
                method: None,
                url: Text::Literal(url),
                headers: BTreeMap::new(),
                secret_headers: entry.secret_headers.clone(),
                body: None,
                json: Some(json!({"from": "input"})),
            }),
            None => given_json(entry.argv.clone().unwrap_or_default(), entry.folder.clone()),
        };
        self.secrets.extend(entry.secret_headers.values().cloned());
        let timeout = Span(SignedDuration::from_secs(entry.timeout.unwrap_or(RETRIEVER_SECONDS).into()));
        let schema = schema::object([("query", json!({"type": "string"}))]);
        let description = Some(entry.description.clone().unwrap_or(format!("Search the documents of {name}.")));
        self.add_tool(StepSpec { description, ..StepSpec::calling(name, reading(operation, timeout), role, schema) })
    }
}
