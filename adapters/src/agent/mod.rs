//! Agent CLIs: how each is launched, how its output is read, and how its sessions are deleted.

mod acp;
mod adapter;
mod claude;
mod codex;
mod faults;
mod hermes;
mod message;
mod narration;
mod transcript;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bid_core::Result;
use bid_core::config::{Agent, AgentKind, Variables};
use bid_core::run::{Access, AgentLaunch};
use bid_core::usage::Usage;

pub(crate) use faults::{api_fault, fault};

use crate::process::Invocation;
use crate::trust::Exposed;
use adapter::{Adapter, adapter};
use message::MessageTail;
pub use narration::{Happening, prose};
pub use transcript::Transcript;

/// The arguments with which `bidctl` serves a task's effects over MCP.
pub(crate) const EFFECTS_SERVER: [&str; 2] = ["mcp", "--effects"];

/// An agent and where it runs.
pub struct AgentContext<'a> {
    pub agent: &'a Agent,
    pub folder: &'a Path,
    pub env: Variables,
    /// Hooks and servers in a folder's own settings run outside the agent's sandbox.
    pub distrusts_folder: bool,
    pub exposed: Exposed,
}

pub struct Attachments<'a> {
    pub images: &'a [PathBuf],
    pub files: &'a [PathBuf],
    /// Where a message too long for a command line can be put.
    pub scratch: &'a Path,
    /// The `bidctl` through which it calls the task's effects, if there are any.
    pub effects: Option<&'a Path>,
}

/// What the helper needs of the run.
pub struct TurnFiles {
    pub answers: PathBuf,
    pub has_effects: bool,
}

impl AgentContext<'_> {
    /// The access mode is stated on every launch, because no agent keeps it across a resume.
    pub fn invocation(&self, launch: &AgentLaunch, attachments: &Attachments) -> Result<Invocation> {
        let mut invocation = self.with_arguments(&[]);
        invocation.stdin.clone_from(&launch.message);
        let adapter = adapter(self.agent.kind);
        if self.distrusts_folder || self.exposed.has_new_agent_settings(self.folder) {
            adapter.distrust_folder(&mut invocation);
        }
        if let Some(bidctl) = attachments.effects
            && launch.access != Access::ReadOnly
        {
            invocation.env.set("BIDCTL", bidctl.to_string_lossy());
            adapter.offer_effects(&mut invocation, &bidctl.to_string_lossy());
        }
        adapter.prepare(&mut invocation, self.agent, launch, attachments)?;
        Ok(invocation)
    }

    /// Puts our helper in front of an agent that speaks the Agent Client Protocol. One that is missing is left to fail.
    pub fn interpose(&self, invocation: &mut Invocation, launch: &AgentLaunch, bidctl: &Path, turn: TurnFiles) {
        if !self.agent.kind.speaks_acp() || invocation.program().is_err() {
            return;
        }
        let turn = crate::acp::Turn {
            message: std::mem::take(&mut invocation.stdin),
            access: launch.access,
            session: launch.resume.as_ref().map(|session| session.id.clone()),
            // Gemini CLI has been given it as a flag.
            model: if self.agent.kind == AgentKind::Gemini { None } else { self.agent.model.clone() },
            effects: (turn.has_effects && launch.access != Access::ReadOnly).then(|| bidctl.into()),
            answers: turn.answers,
        };
        invocation.stdin = serde_json::json!(turn).to_string();
        invocation.argv.splice(..0, [bidctl.to_string_lossy().into_owned(), crate::acp::HELPER.into(), "--".into()]);
    }

    /// Its own interface on a session, if it has one.
    pub fn interactive(&self, session: &str) -> std::io::Result<Option<Invocation>> {
        let adapter = adapter(self.agent.kind);
        let Some(flag) = adapter.resume_flag() else { return Ok(None) };
        let mut invocation = self.housekeeping(&[flag, session]);
        if self.distrusts_folder || self.exposed.has_new_agent_settings(self.folder) {
            adapter.distrust_folder(&mut invocation);
        }
        self.pin_program(&mut invocation).map(|()| Some(invocation))
    }

    /// The agent with these arguments, and without the one that makes it a server.
    fn housekeeping(&self, arguments: &[&str]) -> Invocation {
        let mut invocation = self.with_arguments(&[]);
        if self.agent.kind.speaks_acp() {
            invocation.argv.retain(|word| !["acp", "--acp", "--experimental-acp"].contains(&word.as_str()));
        }
        invocation.push(arguments);
        invocation
    }

    /// Deletes a session that one of our launches reported. Returns whether it is gone.
    pub async fn delete_session(&self, id: &str) -> bool {
        adapter(self.agent.kind).delete_session(self, id).await
    }

    /// A session's totals, for an agent whose output does not say what a run used.
    pub async fn session_usage(&self, id: &str) -> Option<Usage> {
        adapter(self.agent.kind).session_usage(self, id).await
    }

    /// Makes the invocation start a program that the task has not written.
    pub fn pin_program(&self, invocation: &mut Invocation) -> std::io::Result<()> {
        self.exposed.pin_program(invocation, self.agent.kind != AgentKind::Command)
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
        let mut invocation = self.housekeeping(arguments);
        self.pin_program(&mut invocation).ok()?;
        let mut command = tokio::process::Command::from(invocation.command().ok()?);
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
