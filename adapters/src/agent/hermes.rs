//! `hermes chat -Q`, which prints plain text and has no sandbox.

use bid_core::config::Agent;
use bid_core::run::{Access, AgentLaunch, Fault, FaultKind};
use bid_core::usage::Usage;
use bid_core::{IoContext, Result, regex};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Adapter, AgentContext, Attachments, Transcript, api_fault};
use crate::process::Invocation;

/// Hermes takes its prompt only as an argument, and Linux allows 131,071 bytes in one.
const LONGEST_ARGUMENT: usize = 120_000;

pub struct Hermes;

impl Adapter for Hermes {
    fn prepare(
        &self,
        invocation: &mut Invocation,
        agent: &Agent,
        launch: &AgentLaunch,
        attachments: &Attachments,
    ) -> Result<()> {
        invocation.push(&["chat", "-Q", "--source", "tool"]);
        match launch.access {
            // This holds its file tools. Its shell still writes anywhere.
            Access::Safe => invocation.env.set("HERMES_WRITE_SAFE_ROOT", invocation.cwd.to_string_lossy()),
            Access::ReadOnly => {
                invocation.push(&["--toolsets=file"]);
                invocation.env.set("HERMES_WRITE_SAFE_ROOT", "/dev/null");
            }
            Access::Full => invocation.push(&["--yolo"]),
            Access::Inherit => {}
        }
        invocation.option("--model", agent.model.as_ref());
        invocation.option("--max-turns", agent.max_turns);
        match &launch.resume {
            Some(session) => invocation.push(&["--resume", &session.id]),
            None => invocation.option("--image", attachments.images.first().map(|image| image.display())),
        }
        let mut message = std::mem::take(&mut invocation.stdin).replace('\0', "");
        if message.len() > LONGEST_ARGUMENT {
            let path = attachments.scratch.join("brief.md");
            std::fs::write(&path, message).at("write", &path)?;
            message = format!("Read all of {} and do what it says.", path.display());
        }
        invocation.push(&["-q", &message]);
        // Both would print footers after the answer.
        invocation.env.set("HERMES_FILE_MUTATION_VERIFIER", "0");
        invocation.env.set("HERMES_TURN_COMPLETION_EXPLAINER", "0");
        Ok(())
    }

    fn resume_flag(&self) -> Option<&'static str> {
        Some("--resume")
    }

    fn read_stderr(&self, transcript: &mut Transcript, line: &str) {
        transcript.note_session(line.strip_prefix("session_id: ").map(str::trim));
    }

    fn delete_session<'a>(&self, context: &'a AgentContext, id: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move { context.ask(&["sessions", "delete", id, "--yes"]).await.is_some() })
    }

    fn session_usage<'a>(&self, context: &'a AgentContext, id: &'a str) -> BoxFuture<'a, Option<Usage>> {
        Box::pin(async move { usage(&context.ask(&["sessions", "export", "--session-id", id, "-"]).await?) })
    }

    /// An API error takes the place of the answer, so it is believed only together with a failing exit.
    fn fault_in_text(&self, output: &str, errors: &str, failed: bool) -> Option<Fault> {
        if let Some(line) = regex!(r"(?m)^\W*Reached maximum iterations \(\d+\)").find(output) {
            return Some(super::fault(
                FaultKind::Budget,
                line.as_str().trim_start_matches(|c: char| !c.is_alphabetic()),
            ));
        }
        if output.trim().is_empty()
            && let Some(line) = regex!(r"(?m)^Error: Response remained truncated.*").find(errors)
        {
            return Some(super::fault(FaultKind::Transport, line.as_str()));
        }
        if !failed {
            return None;
        }
        let line = regex!(r"(?m)^(HTTP \d{3}\b|API call failed|Billing or credits exhausted:|Invalid API response after \d+ retries).*").find(output)?;
        Some(api_fault(None, line.as_str()))
    }
}

/// A session's totals, from its export.
fn usage(export: &str) -> Option<Usage> {
    let session = export.lines().find_map(|line| serde_json::from_str::<Value>(line).ok().filter(Value::is_object))?;
    let count = |name: &str| session[name].as_u64().unwrap_or(0);
    Some(Usage {
        cache_write_tokens: 0,
        input_tokens: count("input_tokens") + count("cache_read_tokens") + count("cache_write_tokens"),
        cached_tokens: count("cache_read_tokens"),
        output_tokens: count("output_tokens"),
        cost_usd: if session["cost_status"] == "unknown" { None } else { session["estimated_cost_usd"].as_f64() },
    })
}
