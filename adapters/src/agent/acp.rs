//! Agents that speak the Agent Client Protocol. Our helper holds the conversation, and prints what comes of it.

use bid_core::config::{Agent, AgentKind};
use bid_core::run::{Access, AgentLaunch};
use bid_core::{Result, text};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use super::narration::Happening;
use super::{Adapter, AgentContext, Attachments, MessageTail, Transcript};
use crate::acp::Report;
use crate::process::Invocation;

/// OpenCode does all of these unasked unless it is told otherwise.
const OPENCODE_ASKS: &str = r#"{"edit":"ask","bash":"ask","webfetch":"ask","external_directory":"ask"}"#;

pub struct Acp(pub AgentKind);

impl Adapter for Acp {
    fn prepare(&self, invocation: &mut Invocation, agent: &Agent, launch: &AgentLaunch, _: &Attachments) -> Result<()> {
        let has_flag = agent.argv.iter().skip(1).any(|word| word.ends_with("acp"));
        let is_held = matches!(launch.access, Access::Safe | Access::ReadOnly);
        match self.0 {
            AgentKind::Gemini => {
                invocation.push(if has_flag { &[] } else { &["--acp"] });
                invocation.push(if is_held { &["--approval-mode=default"] } else { &[] });
                invocation.option("--model", agent.model.as_ref());
                invocation.env.0.entry("GEMINI_CLI_TRUST_WORKSPACE".into()).or_insert("true".into());
            }
            AgentKind::Opencode => {
                invocation.push(if has_flag { &[] } else { &["acp"] });
                invocation.env.0.extend(is_held.then(|| ("OPENCODE_PERMISSION".into(), OPENCODE_ASKS.into())));
            }
            _ => {}
        }
        Ok(())
    }

    fn distrust_folder(&self, invocation: &mut Invocation) {
        match self.0 {
            AgentKind::Gemini => invocation.env.set("GEMINI_CLI_TRUST_WORKSPACE", "false"),
            AgentKind::Opencode => invocation.env.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
            _ => {}
        }
    }

    fn resume_flag(&self) -> Option<&'static str> {
        match self.0 {
            AgentKind::Gemini => Some("--resume"),
            AgentKind::Opencode => Some("--session"),
            _ => None,
        }
    }

    fn has_terminal_event(&self) -> bool {
        true
    }

    fn delete_session<'a>(&self, context: &'a AgentContext, id: &'a str) -> BoxFuture<'a, bool> {
        let arguments = match self.0 {
            AgentKind::Gemini => vec!["--delete-session", id],
            AgentKind::Opencode => vec!["session", "delete", id],
            _ => Vec::new(),
        };
        Box::pin(async move { arguments.is_empty() || context.ask(&arguments).await.is_some() })
    }

    fn narrate(&self, event: &Value) -> Option<Vec<Happening>> {
        Some(match Report::deserialize(event).ok()? {
            Report::Happened { happening } => vec![happening],
            Report::Denied { call } => vec![Happening::Trouble(format!("denied: {call}"))],
            Report::Ended { fault, .. } => Vec::from_iter(fault.map(|fault| Happening::Trouble(fault.detail))),
            Report::Session { .. } | Report::Asks { .. } => Vec::new(),
        })
    }

    fn read_stdout(&self, transcript: &mut Transcript, line: &str) {
        match serde_json::from_str(line) {
            Ok(Report::Session { id }) => transcript.note_session(Some(&id)),
            Ok(Report::Asks { number, call }) => transcript.request = Some((number, call)),
            Ok(Report::Denied { call }) => transcript.denied.push(text::one_line(&call, 200)),
            Ok(Report::Ended { message, usage, fault }) => {
                transcript.message = MessageTail::of(&message);
                transcript.usage = usage;
                transcript.fault = fault;
                transcript.concluded = true;
            }
            Ok(Report::Happened { .. }) | Err(_) => {}
        }
    }
}
