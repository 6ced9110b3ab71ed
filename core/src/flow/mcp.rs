//! MCP servers in a tools file, and the effects that their tools become.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::{Approval, FlowFile, refuse_any};
use super::tools::require_tool_name;
use super::{ExternalCall, FlowDefinition, Gate, Operation, Safety, Span, StepRole, StepSpec};
use crate::config::environment::is_http;
use crate::{Code, Error, Result, schema, text};

/// How a server is reached: by starting `argv`, or at `url`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are secrets, by the names of those.
    pub secret_headers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpCall {
    pub server: McpServer,
    pub tool: String,
    pub arguments: Value,
}

/// A tool as its server describes it.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedTool {
    name: String,
    description: Option<String>,
    input_schema: Value,
    #[serde(default)]
    annotations: Value,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct McpTable {
    argv: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    secret_headers: BTreeMap<String, String>,
    only: Option<BTreeSet<String>>,
    trust_annotations: bool,
    timeout: Option<Span>,
    /// Each of these is by a tool's name.
    safety: BTreeMap<String, Safety>,
    approval: BTreeMap<String, Approval>,
    once_per: BTreeMap<String, Vec<String>>,
    per_minute: BTreeMap<String, NonZeroU32>,
    retries: BTreeMap<String, u32>,
}

/// A server whose tools have yet to be listed.
#[derive(Debug, Clone)]
pub struct McpSource {
    pub server: McpServer,
    table: McpTable,
    gates: BTreeMap<String, Gate>,
}

impl McpTable {
    pub(super) fn source(&self, name: &str, file: &FlowFile) -> Result<McpSource, String> {
        let has_headers = !self.headers.is_empty() || !self.secret_headers.is_empty();
        refuse_any([
            (self.argv.is_empty() == self.url.is_none(), "it takes `argv` or `url`"),
            (self.url.as_deref().is_some_and(|url| !is_http(url)), "`url` must start with http:// or https://"),
            (self.url.is_none() && has_headers, "headers go with `url`"),
            (self.url.is_some() && !self.env.is_empty(), "`env` goes with `argv`"),
            (
                self.secret_headers.values().any(|name| !file.secrets.contains(name)),
                "`secret_headers` may name only what `secrets` lists",
            ),
        ])?;
        let gate = |(tool, approval): (&String, &Approval)| Ok((tool.clone(), approval.gate(file)?));
        let gates = self.approval.iter().map(gate).collect::<Result<_, String>>()?;
        let Self { argv, env, url, headers, secret_headers, .. } = self.clone();
        let server = McpServer { name: name.into(), argv, env, url, headers, secret_headers };
        Ok(McpSource { server, table: self.clone(), gates })
    }

    fn named_tools(&self) -> impl Iterator<Item = &String> {
        let limited = self.once_per.keys().chain(self.per_minute.keys()).chain(self.retries.keys());
        self.only.iter().flatten().chain(self.safety.keys()).chain(self.approval.keys()).chain(limited)
    }
}

impl McpSource {
    fn step(&self, tool: ListedTool) -> Result<StepSpec, String> {
        let Self { server, table, gates } = self;
        // MCP allows a dot in a name, and most providers do not.
        let name = tool.name.replace('.', "_");
        require_tool_name(&name)?;
        schema::require_parameters(&tool.input_schema).map_err(|problem| format!("its schema: {problem}"))?;
        let claims = |hint: &str| table.trust_annotations && tool.annotations[hint] == true;
        let safety = match table.safety.get(&tool.name) {
            Some(safety) => *safety,
            None if claims("readOnlyHint") => Safety::ReadOnly,
            None if claims("idempotentHint") => Safety::Idempotent,
            None => Safety::SideEffect,
        };
        let operation = Operation::Mcp(Box::new(McpCall {
            server: server.clone(),
            tool: tool.name.clone(),
            arguments: Value::Null,
        }));
        let timeout = table.timeout.unwrap_or(Span(SignedDuration::from_mins(5)));
        let call = ExternalCall { operation, safety, reconcile: None, timeout };
        let step = StepSpec {
            description: tool.description.map(|words| text::clip(&words, 4000)),
            gate: gates.get(&tool.name).cloned(),
            once_per: table.once_per.get(&tool.name).cloned().unwrap_or_default(),
            per_minute: table.per_minute.get(&tool.name).copied(),
            retries: table.retries.get(&tool.name).copied().unwrap_or(0),
            ..StepSpec::calling(&name, call, StepRole::Effect, tool.input_schema)
        };
        step.require_sound_limits()?;
        Ok(step)
    }
}

impl FlowDefinition {
    /// Freezes the tools that a server has listed.
    pub fn add_mcp_tools(&mut self, source: &McpSource, listed: Vec<ListedTool>) -> Result<()> {
        let refuse = |problem: String, hint: &str| {
            Error::new(Code::InvalidFlow, format!("[mcp.{}]: {problem}", source.server.name), hint)
        };
        let names = Vec::from_iter(listed.iter().map(|tool| tool.name.as_str()));
        if let Some(name) = source.table.named_tools().find(|name| !names.contains(&name.as_str())) {
            let hint = format!("Its tools are: {}", text::one_line(&names.join(", "), 1000));
            return Err(refuse(format!("the server has no tool `{name}`"), &hint));
        }
        for tool in listed {
            if source.table.only.as_ref().is_some_and(|only| !only.contains(&tool.name)) {
                continue;
            }
            let name = text::one_line(&tool.name, 80);
            source.step(tool).and_then(|step| self.add_tool(step)).map_err(|problem| {
                refuse(format!("the tool `{name}`: {problem}"), "Correct the file, or leave that tool out with `only`.")
            })?;
        }
        Ok(())
    }
}
