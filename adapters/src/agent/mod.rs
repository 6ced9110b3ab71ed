//! Agent CLIs: how each is launched, how its output is read, and how its sessions are deleted.

mod claude;
mod codex;
mod hermes;
mod message;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bid_core::config::{Agent, AgentKind, Variables, environment};
use bid_core::task::{Access, AgentLaunch, Fault, FaultKind, RunResult, Session, Usage};
use bid_core::{Result, regex, text};
use serde_json::{Value, json};

use crate::process::Invocation;
use message::Message;

/// An agent and where it runs.
pub struct Setting<'a> {
    pub agent: &'a Agent,
    pub folder: &'a Path,
    pub env: Variables,
    /// Hooks and servers in a folder's own settings run outside the agent's sandbox.
    pub distrusts_folder: bool,
}

pub struct Attachments<'a> {
    pub images: &'a [PathBuf],
    pub files: &'a [PathBuf],
    /// Where a message too long for a command line can be put.
    pub scratch: &'a Path,
    /// The `bidctl` through which it calls the task's effects, if there are any.
    pub effects: Option<&'a Path>,
}

impl Setting<'_> {
    /// The access mode is stated on every launch, because no agent keeps it across a resume.
    pub fn invocation(&self, launch: &AgentLaunch, attachments: &Attachments) -> Result<Invocation> {
        let mut invocation = self.with_arguments(&[]);
        invocation.stdin.clone_from(&launch.message);
        match self.agent.kind {
            AgentKind::Codex if self.distrusts_folder => codex::distrust(&mut invocation),
            AgentKind::Claude if self.distrusts_folder => invocation.push(&["--setting-sources=user"]),
            _ => {}
        }
        if let Some(bidctl) = attachments.effects.filter(|_| launch.access != Access::ReadOnly) {
            self.offer_effects(&mut invocation, &bidctl.to_string_lossy());
        }
        match self.agent.kind {
            AgentKind::Codex => codex::prepare(&mut invocation, self.agent, launch, attachments),
            AgentKind::Claude => claude::prepare(&mut invocation, self.agent, launch, attachments),
            AgentKind::Hermes => hermes::prepare(&mut invocation, self.agent, launch, attachments)?,
            AgentKind::Command => {}
        }
        Ok(invocation)
    }

    /// A sandbox refuses the spool, so there it takes an MCP server.
    fn offer_effects(&self, invocation: &mut Invocation, bidctl: &str) {
        invocation.env.set("BIDCTL", bidctl);
        let (arguments, names) = (
            json!(["mcp", "--effects"]),
            [environment::WHEREABOUTS, &[environment::TASK_ID, "XDG_DATA_HOME"]].concat(),
        );
        match self.agent.kind {
            AgentKind::Codex => {
                let entry = format!(
                    r#"command={},args={arguments},env_vars={},default_tools_approval_mode="approve",required=true"#,
                    json!(bidctl),
                    json!(names)
                );
                invocation.push(&["-c", &format!("mcp_servers.bid_effects={{{entry}}}")]);
            }
            AgentKind::Claude => {
                invocation.option(
                    "--mcp-config",
                    Some(json!({"mcpServers": {"bid_effects": {"command": bidctl, "args": arguments}}})),
                );
                invocation.option("--allowedTools", Some("mcp__bid_effects"));
            }
            AgentKind::Hermes | AgentKind::Command => {}
        }
    }

    /// Deletes a session that one of our launches reported. Returns whether it is gone.
    pub async fn delete_session(&self, id: &str) -> bool {
        match self.agent.kind {
            AgentKind::Codex => self.ask(&["delete", "--force", id]).await.is_some(),
            AgentKind::Claude => claude::delete_session(&self.with_arguments(&[]).env, id).is_ok(),
            AgentKind::Hermes => self.ask(&["sessions", "delete", id, "--yes"]).await.is_some(),
            AgentKind::Command => true,
        }
    }

    /// For an agent whose output does not say what a run used.
    pub async fn session_usage(&self, id: &str) -> Option<Usage> {
        if self.agent.kind != AgentKind::Hermes {
            return None;
        }
        hermes::usage(&self.ask(&["sessions", "export", "--session-id", id, "-"]).await?)
    }

    fn with_arguments(&self, arguments: &[&str]) -> Invocation {
        let mut invocation = Invocation {
            argv: self.agent.argv.clone(),
            cwd: self.folder.into(),
            env: self.env.clone(),
            stdin: String::new(),
        };
        invocation.env.0.extend(self.agent.env.0.clone());
        invocation.push(arguments);
        invocation
    }

    /// The output of one of the agent's quick housekeeping commands, if it succeeds.
    async fn ask(&self, arguments: &[&str]) -> Option<String> {
        let mut command = tokio::process::Command::from(self.with_arguments(arguments).command().ok()?);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(Duration::from_secs(30), output).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Invocation {
    fn push(&mut self, arguments: &[&str]) {
        self.argv.extend(arguments.iter().map(|argument| (*argument).to_owned()));
    }

    /// One argument, so that a value can neither pass for a flag nor swallow what follows.
    fn option(&mut self, flag: &str, value: Option<impl std::fmt::Display>) {
        self.argv.extend(value.map(|value| format!("{flag}={value}")));
    }
}

/// Reads an agent's output line by line, in bounded memory.
pub struct Transcript {
    kind: AgentKind,
    resumed: Option<Session>,
    message: Message,
    errors: Message,
    session: Option<String>,
    usage: Usage,
    fault: Option<Fault>,
    denied: Vec<String>,
    /// Its terminal event has come.
    concluded: bool,
}

impl Transcript {
    pub fn new(kind: AgentKind, resumed: Option<Session>) -> Self {
        let (message, errors, session, usage, fault, denied) = Default::default();
        Self { kind, resumed, message, errors, session, usage, fault, denied, concluded: false }
    }

    pub fn stdout(&mut self, line: &str) {
        let event = || serde_json::from_str::<Value>(line).unwrap_or_default();
        match self.kind {
            AgentKind::Codex => codex::read(self, &event()),
            AgentKind::Claude => claude::read(self, &event()),
            AgentKind::Hermes | AgentKind::Command => self.message.push(line),
        }
    }

    pub fn stderr(&mut self, line: &str) {
        if let Some(id) = line.strip_prefix("session_id: ").filter(|_| self.kind == AgentKind::Hermes) {
            self.note_session(Some(id.trim()));
        }
        self.errors.push(line);
    }

    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// Once it has given its result: how long it may stay up in silence.
    pub fn grace(&self) -> Option<Duration> {
        match self.kind {
            _ if self.concluded => Some(Duration::from_secs(5)),
            // Only the exit status can confirm a plain marker, so that is waited for longer.
            AgentKind::Hermes | AgentKind::Command if self.message.has_marker() => Some(Duration::from_secs(10)),
            _ => None,
        }
    }

    pub fn finish(mut self, result: &mut RunResult) {
        let (output, errors) = (self.message.text(), self.errors.text());
        let failed = !result.exited_cleanly();
        let unknown_session =
            regex!(r"(?i)no (rollout|conversation|session) found|(session|thread|conversation)\b.{0,60}not found");
        let said = format!("{errors}\n{}", self.fault.as_ref().map_or(&output, |fault| &fault.detail));
        if self.kind == AgentKind::Hermes {
            self.fault = hermes::fault(&output, &errors, failed);
        }
        if self.resumed.is_some() && failed && self.usage.output_tokens == 0 && unknown_session.is_match(&said) {
            (self.session, self.fault) = (None, Some(fault(FaultKind::SessionUnknown, &said)));
        } else if matches!(self.kind, AgentKind::Codex | AgentKind::Claude) && !self.concluded {
            self.fault = Some(fault(FaultKind::Other, &format!("its output ended without a result. {errors}")));
        }
        (result.output, result.diagnostics) = (output, text::clip(&errors, 4000));
        (result.session, result.usage, result.fault, result.denied) =
            (self.session, self.usage, self.fault, self.denied);
    }

    /// An id ends up in arguments and paths, so anything odd is dropped.
    fn note_session(&mut self, id: Option<&str>) {
        if let Some(id) = id.filter(|id| regex!(r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$").is_match(id)) {
            self.session = Some(id.to_owned());
        }
    }

    /// What earlier runs of this session used.
    fn used_before(&self) -> Usage {
        self.resumed
            .as_ref()
            .filter(|earlier| self.session() == Some(&earlier.id))
            .map(|earlier| earlier.used)
            .unwrap_or_default()
    }
}

fn fault(kind: FaultKind, detail: &str) -> Fault {
    Fault { kind, detail: text::clip(detail.trim(), 2000), resets_at: None }
}

/// Sorts an error that the agent itself reported as an API failure. It is never used on the model's prose.
fn api_fault(status: Option<u64>, detail: &str) -> Fault {
    let kind = match status {
        Some(401 | 403) => FaultKind::Authentication,
        Some(429) => FaultKind::UsageLimit,
        None if regex!(r"(?i)\b429\b|(usage|rate)[ _]limit|quota").is_match(detail) => FaultKind::UsageLimit,
        None if regex!(r"(?i)\b40[13]\b|not logged in|missing environment variable").is_match(detail) => {
            FaultKind::Authentication
        }
        _ => FaultKind::Transport,
    };
    fault(kind, detail)
}
