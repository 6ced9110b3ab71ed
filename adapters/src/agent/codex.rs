//! `codex exec --json`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bid_core::config::{Agent, environment};
use bid_core::run::{Access, AgentLaunch};
use bid_core::usage::Usage;
use bid_core::{Result, text};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::narration::{Happening, text_of};
use super::{Adapter, AgentContext, Attachments, EFFECTS_SERVER, MessageTail, Transcript, api_fault};
use crate::process::Invocation;

/// How much of the end of a session's record is searched for its totals.
const RECORD_TAIL: u64 = 256 << 10;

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

    fn resume_flag(&self) -> Option<&'static str> {
        Some("resume")
    }

    fn narrate(&self, event: &Value) -> Option<Vec<Happening>> {
        let (stage, item) = (event["type"].as_str()?, &event["item"]);
        Some(match (stage, item["type"].as_str()) {
            ("item.completed", Some("agent_message")) => vec![Happening::Said(text_of(&item["text"]))],
            ("item.started", Some("command_execution")) => vec![Happening::Ran(command_of(item))],
            ("item.completed", Some("command_execution")) => vec![Happening::Gave(text_of(&item["aggregated_output"]))],
            ("item.completed", Some("file_change")) => item["changes"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| Happening::Edited(text_of(&it["path"])))
                .collect(),
            ("item.started", Some("mcp_tool_call")) => vec![Happening::Used(text_of(&item["tool"]))],
            ("item.completed", Some("web_search")) => {
                vec![Happening::Used(format!("search {}", text_of(&item["query"])))]
            }
            ("turn.failed", _) => vec![Happening::Trouble(text_of(&event["error"]["message"]))],
            ("error", _) => vec![Happening::Trouble(text_of(&event["message"]))],
            _ if ["item.", "turn.", "thread."].iter().any(|family| stage.starts_with(family)) => Vec::new(),
            _ => return None,
        })
    }

    /// It reports tokens only when a turn ends, but its record of the session has them as it goes.
    fn session_usage<'a>(&self, context: &'a AgentContext, id: &'a str) -> BoxFuture<'a, Option<Usage>> {
        let (env, id) = (context.with_arguments(&[]).env, id.to_owned());
        let home = env.get("CODEX_HOME").map_or(env.expand(Path::new("~/.codex")), PathBuf::from);
        Box::pin(async { tokio::task::spawn_blocking(move || recorded_usage(&home, &id)).await.ok()? })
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
            Some("item.completed") if event["item"]["status"] == "declined" => {
                transcript.denied.push(text::one_line(&command_of(&event["item"]), 200));
            }
            Some("turn.completed") => {
                transcript.usage = tokens(&event["usage"]).since(&transcript.used_before());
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

/// A command without the shell that Codex puts around it.
fn command_of(item: &Value) -> String {
    let command = text_of(&item["command"]);
    match shlex::split(&command).as_deref() {
        Some([_, flag, script]) if flag == "-lc" || flag == "-c" => script.clone(),
        _ => command,
    }
}

fn tokens(usage: &Value) -> Usage {
    let count = |name: &str| usage[name].as_u64().unwrap_or(0);
    let (input_tokens, output_tokens) = (count("input_tokens"), count("output_tokens"));
    Usage { input_tokens, cached_tokens: count("cached_input_tokens"), output_tokens, ..Usage::default() }
}

fn recorded_usage(home: &Path, session: &str) -> Option<Usage> {
    let mut file = File::open(find_record(&home.join("sessions"), &format!("{session}.jsonl"), 3)?).ok()?;
    let (start, mut end) = (file.metadata().ok()?.len().saturating_sub(RECORD_TAIL), Vec::new());
    file.seek(SeekFrom::Start(start)).and_then(|_| file.take(RECORD_TAIL).read_to_end(&mut end)).ok()?;
    String::from_utf8_lossy(&end).lines().rev().filter(|line| line.contains("total_token_usage")).find_map(|line| {
        let event: Value = serde_json::from_str(line).ok()?;
        event["payload"]["info"].get("total_token_usage").map(tokens)
    })
}

/// Records lie in folders by year, month and day. The newest are tried first.
fn find_record(folder: &Path, ending: &str, depth: u8) -> Option<PathBuf> {
    let mut members = Vec::from_iter(fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()));
    members.sort();
    members.into_iter().rev().find_map(|path| match depth {
        0 => path.to_string_lossy().ends_with(ending).then_some(path),
        _ => find_record(&path, ending, depth - 1),
    })
}
