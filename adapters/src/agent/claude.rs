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

use super::narration::{Happening, text_of};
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

    fn resume_flag(&self) -> Option<&'static str> {
        Some("--resume")
    }

    fn narrate(&self, event: &Value) -> Option<Vec<Happening>> {
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        Some(match event["type"].as_str()? {
            "assistant" => blocks.filter_map(narrate_block).collect(),
            // Only a command's result has its streams apart.
            "user" if event["tool_use_result"]["stdout"].is_string() => {
                vec![Happening::Gave(
                    ["stdout", "stderr"].map(|name| text_of(&event["tool_use_result"][name])).concat(),
                )]
            }
            "user" => {
                blocks.filter(|it| it["is_error"] == true).map(|it| Happening::Gave(text_of(&it["content"]))).collect()
            }
            "result" if event["is_error"] == true => vec![Happening::Trouble(text_of(&event["result"]))],
            "result" | "system" | "rate_limit_event" | "stream_event" | "tool_progress" => Vec::new(),
            _ => return None,
        })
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
            Some("assistant") if !transcript.concluded => count_message(transcript, &event["message"]),
            Some("result") => read_result(transcript, &event),
            _ => {}
        }
    }
}

fn narrate_block(block: &Value) -> Option<Happening> {
    let input = &block["input"];
    Some(match (block["type"].as_str()?, block["name"].as_str()) {
        ("text", _) => Happening::Said(text_of(&block["text"])),
        ("tool_use", Some("Bash")) => Happening::Ran(text_of(&input["command"])),
        ("tool_use", Some("Edit" | "MultiEdit" | "Write")) => Happening::Edited(text_of(&input["file_path"])),
        ("tool_use", Some(tool)) => {
            let values = input.as_object().into_iter().flat_map(|input| input.values());
            Happening::Used(format!("{tool} {}", values.filter_map(Value::as_str).next().unwrap_or_default()))
        }
        _ => return None,
    })
}

fn tokens(usage: &Value) -> Usage {
    let count = |name: &str| usage[name].as_u64().unwrap_or(0);
    let cached_tokens = count("cache_read_input_tokens");
    let fresh_tokens = count("input_tokens").saturating_add(count("cache_creation_input_tokens"));
    let input_tokens = fresh_tokens.saturating_add(cached_tokens);
    Usage { input_tokens, cached_tokens, output_tokens: count("output_tokens"), ..Usage::default() }
}

/// Keeps a running total, for a run that is closed before its result. One message comes as several events.
fn count_message(transcript: &mut Transcript, message: &Value) {
    let (id, usage) = (text_of(&message["id"]), tokens(&message["usage"]));
    if transcript.counted.0 == id {
        transcript.usage = transcript.usage.since(&transcript.counted.1);
    }
    transcript.usage = transcript.usage.plus(&usage);
    transcript.counted = (id, usage);
}

fn read_result(transcript: &mut Transcript, event: &Value) {
    let result = event["result"].as_str().unwrap_or_default();
    let total_cost = Usage { cost_usd: event["total_cost_usd"].as_f64(), ..Usage::default() };
    transcript.usage =
        Usage { cost_usd: total_cost.since(&transcript.used_before()).cost_usd, ..tokens(&event["usage"]) };
    let denial = |denial: &Value| {
        let input = &denial["tool_input"];
        let about = input["command"].as_str().or(input["file_path"].as_str()).map_or(input.to_string(), str::to_owned);
        format!("{} {}", denial["tool_name"].as_str().unwrap_or("a tool"), text::one_line(&about, 200))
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
            let fault = api_fault(event["api_error_status"].as_u64(), &detail);
            Some(Fault { resets_at: resets_at.or(fault.resets_at), ..fault })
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
