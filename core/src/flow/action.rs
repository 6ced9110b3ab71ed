//! What a step does: as written, with [`Text`], and with its arguments fixed, as strings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::context::Context;
use super::text::{Text, fill};
use super::{Emission, McpCall, Safety, Span, Vote};
use crate::config::Permission;
use crate::expression::Expression;
use crate::text::one_line;

/// With this exit code a program says that it does not know whether its effect happened.
pub const UNKNOWN: i32 = 75;
/// A reconciler's "no". It is not 1, which is how most programs crash.
pub const NOT_HAPPENED: i32 = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepAction<T = String> {
    #[serde(rename = "deed")]
    Call(Box<ExternalCall<T>>),
    Agent(Box<Delegation<T>>),
    Emit(Emission),
    Sleep(Span),
    Until(T),
    Signal {
        name: String,
        timeout: Option<Span>,
    },
    Question {
        text: T,
        options: Vec<String>,
    },
    Vote(Vote),
    /// A step that is only a gate or a join.
    Nothing,
}

/// Work that needs a process, and so a claim.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExternalCall<T = String> {
    pub operation: Operation<T>,
    pub safety: Safety,
    pub reconcile: Option<CommandLine<T>>,
    pub timeout: Span,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation<T = String> {
    Run(CommandLine<T>),
    Http(Http<T>),
    Mcp(Box<McpCall>),
    /// Code of the program that drives the run.
    Client,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandLine<T = String> {
    pub argv: Vec<T>,
    pub env: BTreeMap<String, T>,
    pub stdin: Option<T>,
    /// Where it runs, if not in the task's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http<T = String> {
    pub method: Option<String>,
    pub url: T,
    #[serde(default = "BTreeMap::new")]
    pub headers: BTreeMap<String, T>,
    /// Headers whose values are secrets, by the names of those.
    #[serde(default)]
    pub secret_headers: BTreeMap<String, String>,
    pub body: Option<T>,
    pub json: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delegation<T = String> {
    pub prompt: T,
    pub executor: Option<String>,
    #[serde(default)]
    pub checks: Vec<String>,
    pub permission: Option<Permission>,
    /// These are left out when unset, so that what an approver signed for an earlier release is unchanged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub isolate: bool,
    /// A file's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<String>,
    /// A file's name, or the schema itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retrieve: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top: Option<u32>,
    /// The answers that a voter may give.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ballot: Vec<String>,
}

impl<T> Delegation<T> {
    pub(super) fn for_voter(prompt: T, executor: &str, options: &[String]) -> Self {
        let (checks, permission, isolate, tools, output_schema, max_turns, retrieve, top) = Default::default();
        let (executor, ballot) = (Some(executor.into()), options.into());
        Self { prompt, executor, checks, permission, isolate, tools, output_schema, max_turns, retrieve, top, ballot }
    }

    pub fn with_prompt(&self, prompt: String) -> Delegation {
        Delegation {
            prompt,
            executor: self.executor.clone(),
            checks: self.checks.clone(),
            permission: self.permission,
            isolate: self.isolate,
            tools: self.tools.clone(),
            output_schema: self.output_schema.clone(),
            max_turns: self.max_turns,
            retrieve: self.retrieve.clone(),
            top: self.top,
            ballot: self.ballot.clone(),
        }
    }
}

impl<T> Http<T> {
    pub fn method(&self) -> String {
        let usual = if self.body.is_some() || self.json.is_some() { "POST" } else { "GET" };
        self.method.as_deref().unwrap_or(usual).to_uppercase()
    }
}

impl<T> StepAction<T> {
    pub fn kind(&self) -> String {
        let kind = match self {
            Self::Call(call) => return call.safety.to_string(),
            Self::Agent(_) => "agent",
            Self::Emit(_) => "event",
            Self::Sleep(_) | Self::Until(_) => "timer",
            Self::Signal { .. } => "signal",
            Self::Question { .. } => "question",
            Self::Vote(_) => "vote",
            Self::Nothing => "join",
        };
        kind.into()
    }

    pub fn call(&self) -> Option<&ExternalCall<T>> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

/// Turns a step's text and its JSON body into their values.
struct Resolver<'a> {
    text: &'a mut dyn FnMut(&Text) -> Result<String, String>,
    json: &'a mut dyn FnMut(Expression) -> Result<Value, String>,
}

impl Resolver<'_> {
    fn table(&mut self, table: &BTreeMap<String, Text>) -> Result<BTreeMap<String, String>, String> {
        table.iter().map(|(name, value)| Ok((name.clone(), (self.text)(value)?))).collect()
    }

    fn command(&mut self, command: &CommandLine<Text>) -> Result<CommandLine, String> {
        Ok(CommandLine {
            argv: command.argv.iter().map(&mut self.text).collect::<Result<_, _>>()?,
            env: self.table(&command.env)?,
            folder: command.folder.clone(),
            stdin: command.stdin.as_ref().map(&mut self.text).transpose()?,
        })
    }

    fn operation(&mut self, operation: &Operation<Text>) -> Result<Operation, String> {
        Ok(match operation {
            Operation::Run(command) => Operation::Run(self.command(command)?),
            Operation::Http(http) => Operation::Http(Http {
                method: Some(http.method()),
                url: (self.text)(&http.url)?,
                headers: self.table(&http.headers)?,
                secret_headers: http.secret_headers.clone(),
                body: http.body.as_ref().map(&mut self.text).transpose()?,
                json: http.json.as_ref().map(|body| fill(body, &mut self.json)).transpose()?,
            }),
            Operation::Client => Operation::Client,
            Operation::Mcp(call) => {
                Operation::Mcp(Box::new(McpCall { arguments: (self.json)(Expression::input())?, ..(**call).clone() }))
            }
        })
    }

    fn work(&mut self, work: &StepAction<Text>) -> Result<StepAction, String> {
        Ok(match work {
            StepAction::Call(call) => StepAction::Call(Box::new(ExternalCall {
                operation: self.operation(&call.operation)?,
                safety: call.safety,
                reconcile: call.reconcile.as_ref().map(|command| self.command(command)).transpose()?,
                timeout: call.timeout,
            })),
            StepAction::Agent(delegation) => {
                StepAction::Agent(delegation.with_prompt((self.text)(&delegation.prompt)?).into())
            }
            StepAction::Emit(emission) => StepAction::Emit(emission.clone()),
            StepAction::Sleep(span) => StepAction::Sleep(*span),
            StepAction::Until(time) => StepAction::Until((self.text)(time)?),
            StepAction::Signal { name, timeout } => StepAction::Signal { name: name.clone(), timeout: *timeout },
            StepAction::Question { text, options } => {
                StepAction::Question { text: (self.text)(text)?, options: options.clone() }
            }
            StepAction::Vote(vote) => StepAction::Vote(vote.clone()),
            StepAction::Nothing => StepAction::Nothing,
        })
    }
}

impl StepAction<Text> {
    /// Fixes the arguments. A clipped output may go to a person or an agent, who can see that it is, but not to a program.
    pub(super) fn resolve(&self, context: &Context) -> Result<StepAction, String> {
        if self.call().is_some() {
            self.expressions()?.iter().try_for_each(|from| context.require_exact_outputs(from))?;
        }
        let work =
            Resolver { text: &mut |text| text.resolve(context), json: &mut |from| context.json(&from) }.work(self)?;
        if let StepAction::Until(time) = &work {
            moment(time)?;
        }
        Ok(work)
    }

    pub(super) fn expressions(&self) -> Result<Vec<Expression>, String> {
        let (mut in_text, mut in_json) = (Vec::new(), Vec::new());
        let text = &mut |text: &Text| {
            in_text.extend(text.expressions());
            Ok(String::new())
        };
        let json = &mut |from| {
            in_json.push(from);
            Ok(Value::Null)
        };
        Resolver { text, json }.work(self)?;
        Ok([in_text, in_json].concat())
    }
}

pub(super) fn moment(text: &str) -> Result<Timestamp, String> {
    text.trim().parse().map_err(|_| format!("{:?} is not a time such as 2027-01-31T09:00:00Z", one_line(text, 100)))
}

impl std::fmt::Display for StepAction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Call(call) => match &call.operation {
                Operation::Run(CommandLine { argv, .. }) => {
                    f.write_str(&shlex::try_join(argv.iter().map(String::as_str)).unwrap_or_else(|_| argv.join(" ")))
                }
                Operation::Http(http) => write!(f, "{} {}", http.method(), http.url),
                Operation::Client => f.write_str("its program's own code"),
                Operation::Mcp(call) => write!(f, "{} of {}: {}", call.tool, call.server.name, call.arguments),
            },
            Self::Agent(delegation) => write!(f, "task: {}", delegation.prompt),
            Self::Emit(emission) => write!(f, "emit {emission}"),
            Self::Sleep(span) => write!(f, "sleep for {span}"),
            Self::Until(time) => write!(f, "wait until {time}"),
            Self::Signal { name, .. } => write!(f, "wait for the signal {name}"),
            Self::Question { text, .. } => write!(f, "ask: {text}"),
            Self::Vote(vote) => write!(f, "count the votes of {}", vote.voters.join(", ")),
            Self::Nothing => f.write_str("go on"),
        }
    }
}
