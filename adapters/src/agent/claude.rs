//! `claude -p` with streamed JSON.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bid_core::config::{Agent, Variables};
use bid_core::run::{Access, AgentLaunch, Fault, FaultKind};
use bid_core::usage::Usage;
use bid_core::{Result, text};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Adapter, AgentContext, Attachments, EFFECTS_SERVER, MessageTail, Transcript, api_fault, fault};
use crate::process::Invocation;

/// `acceptEdits` alone cannot run a script, and allowing Bash alone would let it write anywhere.
const SANDBOX: &str = r#"{"sandbox":{"enabled":true,"autoAllowBashIfSandboxed":true,"allowUnsandboxedCommands":false,"failIfUnavailable":true}}"#;

pub struct Claude;

impl Adapter for Claude {
    fn prepare(
        &self,
        invocation: &mut Invocation,
        agent: &Agent,
        launch: &AgentLaunch,
        attachments: &Attachments,
    ) -> Result<()> {
        invocation.push(&["-p", "--output-format", "stream-json", "--verbose", "--permission-prompts", "none"]);
        invocation.push(match launch.access {
            Access::ReadOnly => &["--tools=Read,Grep,Glob", "--strict-mcp-config"],
            Access::Safe => &["--permission-mode", "acceptEdits", "--settings", SANDBOX],
            Access::Full => &["--dangerously-skip-permissions"],
            Access::Inherit => &[],
        });
        for path in attachments.images.iter().chain(attachments.files) {
            invocation.option("--allowedTools", Some(format!("Read(/{})", path.display())));
        }
        invocation.option("--model", agent.model.as_ref());
        invocation.option("--max-budget-usd", agent.budget_usd);
        invocation.option("--max-turns", agent.max_turns);
        match &launch.resume {
            Some(session) => invocation.push(&["--resume", &session.id]),
            None => invocation.push(&["--session-id", &uuid::Uuid::new_v4().to_string()]),
        }
        // A background command would keep it alive past its result, and bring a second one.
        invocation.env.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        invocation.env.0.entry("CLAUDE_CODE_MAX_RETRIES".into()).or_insert("4".into());
        Ok(())
    }

    fn distrust_folder(&self, invocation: &mut Invocation) {
        invocation.push(&["--setting-sources=user"]);
    }

    fn offer_effects(&self, invocation: &mut Invocation, bidctl: &str) {
        let servers = json!({"mcpServers": {"bid_effects": {"command": bidctl, "args": EFFECTS_SERVER}}});
        invocation.option("--mcp-config", Some(servers));
        invocation.option("--allowedTools", Some("mcp__bid_effects"));
    }

    fn has_terminal_event(&self) -> bool {
        true
    }

    fn delete_session<'a>(&self, context: &'a AgentContext, id: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move { remove_session_files(&context.with_arguments(&[]).env, id).is_ok() })
    }

    fn read_stdout(&self, transcript: &mut Transcript, line: &str) {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        match event["type"].as_str() {
            Some("system") if event["subtype"] == "init" => transcript.note_session(event["session_id"].as_str()),
            Some("rate_limit_event") if event["rate_limit_info"]["status"] == "rejected" => {
                let resets_at = event["rate_limit_info"]["resetsAt"]
                    .as_i64()
                    .and_then(|second| Timestamp::from_second(second).ok());
                transcript.fault = Some(Fault { resets_at, ..fault(FaultKind::UsageLimit, "usage limit reached") });
            }
            Some("result") => read_result(transcript, &event),
            _ => {}
        }
    }
}

fn read_result(transcript: &mut Transcript, event: &Value) {
    let result = event["result"].as_str().unwrap_or_default();
    let count = |name: &str| event["usage"][name].as_u64().unwrap_or(0);
    let cached_tokens = count("cache_read_input_tokens");
    let total_cost = Usage { cost_usd: event["total_cost_usd"].as_f64(), ..Usage::default() };
    transcript.usage = Usage {
        input_tokens: count("input_tokens")
            .saturating_add(count("cache_creation_input_tokens"))
            .saturating_add(cached_tokens),
        cached_tokens,
        output_tokens: count("output_tokens"),
        cost_usd: total_cost.since(&transcript.used_before()).cost_usd,
    };
    let denial = |denial: &Value| {
        format!(
            "{} {}",
            denial["tool_name"].as_str().unwrap_or("a tool"),
            text::one_line(&denial["tool_input"].to_string(), 200)
        )
    };
    transcript.denied = event["permission_denials"].as_array().into_iter().flatten().take(20).map(denial).collect();
    let errors: Vec<_> =
        event["errors"].as_array().into_iter().flatten().filter_map(Value::as_str).chain([result]).collect();
    let (detail, resets_at) = (errors.join(" "), transcript.fault.take().and_then(|earlier| earlier.resets_at));
    // An API failure says `subtype: success` too, so `is_error` comes first.
    transcript.fault = match (event["subtype"].as_str(), event["terminal_reason"].as_str()) {
        (Some("error_max_turns" | "error_max_budget_usd"), _) => Some(fault(FaultKind::Budget, &detail)),
        (Some("error_during_execution"), _) => Some(fault(FaultKind::Other, &detail)),
        _ if event["is_error"] == true => {
            Some(Fault { resets_at, ..api_fault(event["api_error_status"].as_u64(), &detail) })
        }
        (_, Some(reason)) if reason.starts_with("aborted") => Some(fault(FaultKind::Other, "it was interrupted")),
        _ => None,
    };
    transcript.message = MessageTail::of(result);
    transcript.concluded = true;
}

/// Removes a session by hand, since Claude Code has no command that deletes just one.
fn remove_session_files(env: &Variables, id: &str) -> io::Result<()> {
    let default = || env.get("HOME").map(|home| Path::new(home).join(".claude"));
    let state = env.get("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(default).ok_or(io::ErrorKind::NotFound)?;
    uuid::Uuid::parse_str(id).map_err(io::Error::other)?;
    let gone = |removal: io::Result<()>| {
        removal.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    };
    for project in
        fs::read_dir(state.join("projects"))?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
    {
        gone(fs::remove_file(project.join(format!("{id}.jsonl"))))?;
        gone(fs::remove_dir_all(project.join(id)))?;
    }
    gone(fs::remove_dir_all(state.join("session-env").join(id)))
}
