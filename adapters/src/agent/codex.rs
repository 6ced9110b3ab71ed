//! `codex exec --json`.

use std::path::Path;

use bid_core::Result;
use bid_core::config::{Agent, environment};
use bid_core::run::{Access, AgentLaunch};
use bid_core::usage::Usage;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Adapter, AgentContext, Attachments, EFFECTS_SERVER, MessageTail, Transcript, api_fault};
use crate::process::Invocation;

pub struct Codex;

impl Adapter for Codex {
    fn prepare(
        &self,
        invocation: &mut Invocation,
        agent: &Agent,
        launch: &AgentLaunch,
        attachments: &Attachments,
    ) -> Result<()> {
        invocation.push(&[
            "exec",
            "--json",
            "--skip-git-repo-check",
            "-c",
            "features.unbounded_connection_retries=false",
        ]);
        // As config, because `resume` does not take `--sandbox`.
        let never_ask = r#"approval_policy="never""#;
        invocation.push(&match launch.access {
            Access::ReadOnly => vec!["-c", r#"sandbox_mode="read-only""#, "-c", never_ask],
            Access::Safe => vec!["-c", r#"sandbox_mode="workspace-write""#, "-c", never_ask],
            Access::Full => vec!["--dangerously-bypass-approvals-and-sandbox"],
            Access::Inherit => vec![],
        });
        invocation.option("--model", agent.model.as_ref());
        match &launch.resume {
            Some(session) => invocation.push(&["resume", &session.id]),
            None => attachments.images.iter().for_each(|image| invocation.option("--image", Some(image.display()))),
        }
        invocation.push(&["-"]);
        Ok(())
    }

    /// Marks each folder above its own too, since it reads `.codex` in all that are trusted.
    fn distrust_folder(&self, invocation: &mut Invocation) {
        let entry = |folder: &Path| format!(r#"{}={{trust_level="untrusted"}}"#, Value::from(folder.to_string_lossy()));
        let folders: Vec<_> = invocation.cwd.ancestors().map(entry).collect();
        invocation.push(&["-c", &format!("projects={{{}}}", folders.join(","))]);
    }

    fn offer_effects(&self, invocation: &mut Invocation, bidctl: &str) {
        let names = [environment::WHEREABOUTS, &[environment::TASK_ID, "XDG_DATA_HOME"]].concat();
        let entry = format!(
            r#"command={},args={},env_vars={},default_tools_approval_mode="approve",required=true"#,
            json!(bidctl),
            json!(EFFECTS_SERVER),
            json!(names)
        );
        invocation.push(&["-c", &format!("mcp_servers.bid_effects={{{entry}}}")]);
    }

    fn has_terminal_event(&self) -> bool {
        true
    }

    fn delete_session<'a>(&self, context: &'a AgentContext, id: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move { context.ask(&["delete", "--force", id]).await.is_some() })
    }

    /// Only `turn.completed` and `turn.failed` decide. An `error` event is often just a reconnection.
    fn read_stdout(&self, transcript: &mut Transcript, line: &str) {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        match event["type"].as_str() {
            Some("thread.started") => transcript.note_session(event["thread_id"].as_str()),
            Some("item.completed") if event["item"]["type"] == "agent_message" => {
                transcript.message = MessageTail::of(event["item"]["text"].as_str().unwrap_or_default());
            }
            Some("turn.completed") => {
                let count = |name: &str| event["usage"][name].as_u64().unwrap_or(0);
                let total = Usage {
                    input_tokens: count("input_tokens"),
                    cached_tokens: count("cached_input_tokens"),
                    output_tokens: count("output_tokens"),
                    cost_usd: None,
                };
                transcript.usage = total.since(&transcript.used_before());
                transcript.fault = None;
                transcript.concluded = true;
            }
            Some("turn.failed") => {
                transcript.fault =
                    Some(api_fault(None, event["error"]["message"].as_str().unwrap_or("the turn failed")));
                transcript.concluded = true;
            }
            _ => {}
        }
    }
}
