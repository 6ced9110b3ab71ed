//! What differs from one agent CLI to the next.

use bid_core::Result;
use bid_core::config::{Agent, AgentKind};
use bid_core::run::{AgentLaunch, Fault};
use bid_core::usage::Usage;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::acp::Acp;
use super::claude::Claude;
use super::codex::Codex;
use super::hermes::Hermes;
use super::{AgentContext, Attachments, Happening, Transcript};
use crate::process::Invocation;

/// One agent CLI. The defaults describe a plain command, which reads its brief on standard input and prints text.
pub(super) trait Adapter: Sync {
    /// Adds the arguments and variables of one launch.
    fn prepare(
        &self,
        _invocation: &mut Invocation,
        _agent: &Agent,
        _launch: &AgentLaunch,
        _attachments: &Attachments,
    ) -> Result<()> {
        Ok(())
    }

    /// Keeps it from loading the settings in its folder.
    fn distrust_folder(&self, _invocation: &mut Invocation) {}

    /// Gives it the task's effects as an MCP server, since its sandbox refuses the spool.
    fn offer_effects(&self, _invocation: &mut Invocation, _bidctl: &str) {}

    /// The argument that opens its own interface on a session.
    fn resume_flag(&self) -> Option<&'static str> {
        None
    }

    /// What one of its events says that it did. `None` for what is no event of its own.
    fn narrate(&self, _event: &Value) -> Option<Vec<Happening>> {
        None
    }

    fn read_stdout(&self, transcript: &mut Transcript, line: &str) {
        transcript.message.push(line);
    }

    fn read_stderr(&self, _transcript: &mut Transcript, _line: &str) {}

    /// Whether its output ends in an event that says how the run went.
    fn has_terminal_event(&self) -> bool {
        false
    }

    /// Finds trouble that it reports only as text.
    fn fault_in_text(&self, _output: &str, _errors: &str, _failed: bool) -> Option<Fault> {
        None
    }

    /// Deletes a session, and says whether it is gone.
    fn delete_session<'a>(&self, _context: &'a AgentContext, _id: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async { true })
    }

    /// A session's totals, for an agent whose output does not say what a run used.
    fn session_usage<'a>(&self, _context: &'a AgentContext, _id: &'a str) -> BoxFuture<'a, Option<Usage>> {
        Box::pin(async { None })
    }
}

struct PlainCommand;

impl Adapter for PlainCommand {}

pub(super) fn adapter(kind: AgentKind) -> &'static dyn Adapter {
    match kind {
        AgentKind::Codex => &Codex,
        AgentKind::Claude => &Claude,
        AgentKind::Hermes => &Hermes,
        AgentKind::Gemini => &Acp(AgentKind::Gemini),
        AgentKind::Opencode => &Acp(AgentKind::Opencode),
        AgentKind::Acp => &Acp(AgentKind::Acp),
        AgentKind::Command => &PlainCommand,
    }
}
