//! `codex exec --json`.

use std::path::Path;

use bid_core::config::Agent;
use bid_core::task::{Access, AgentLaunch, Usage};
use serde_json::Value;

use super::{Attachments, Message, Transcript, api_fault};
use crate::process::Invocation;

pub fn prepare(invocation: &mut Invocation, agent: &Agent, launch: &AgentLaunch, attachments: &Attachments) {
    invocation.push(&["exec", "--json", "--skip-git-repo-check", "-c", "features.unbounded_connection_retries=false"]);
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
}

/// It reads `.codex` in every trusted folder from the project's top down to its own.
pub fn distrust(invocation: &mut Invocation) {
    let entry = |folder: &Path| format!(r#"{}={{trust_level="untrusted"}}"#, Value::from(folder.to_string_lossy()));
    let folders: Vec<_> = invocation.cwd.ancestors().map(entry).collect();
    invocation.push(&["-c", &format!("projects={{{}}}", folders.join(","))]);
}

/// Only `turn.completed` and `turn.failed` decide. An `error` event is often just a reconnection.
pub fn read(transcript: &mut Transcript, event: &Value) {
    match event["type"].as_str() {
        Some("thread.started") => transcript.note_session(event["thread_id"].as_str()),
        Some("item.completed") if event["item"]["type"] == "agent_message" => {
            transcript.message = Message::of(event["item"]["text"].as_str().unwrap_or_default());
        }
        Some("turn.completed") => {
            let count = |name: &str| event["usage"][name].as_u64().unwrap_or(0);
            let total = Usage {
                input_tokens: count("input_tokens"),
                cached_tokens: count("cached_input_tokens"),
                output_tokens: count("output_tokens"),
                cost_usd: None,
            };
            (transcript.usage, transcript.fault, transcript.concluded) =
                (total.since(&transcript.used_before()), None, true);
        }
        Some("turn.failed") => {
            transcript.fault = Some(api_fault(None, event["error"]["message"].as_str().unwrap_or("the turn failed")));
            transcript.concluded = true;
        }
        _ => {}
    }
}
