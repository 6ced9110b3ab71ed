//! Measuring whether n-gram speculation makes llama-server faster here. An edit is mostly a copy of its prompt, which
//! speculation can write several tokens at a time, but on some hardware checking the guesses costs more than it saves.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bid_adapters::llama;
use bid_core::config::{LocalServer, Variables};

const TIMEOUT: Duration = Duration::from_secs(180);
/// A smaller gain than this could be noise.
const WORTHWHILE: f64 = 1.15;

/// Starts the server with and without it. A server that lacks the flags, or fails in any other way, goes without.
pub async fn is_faster(program: &Path, gguf: &Path, env: &Variables) -> bool {
    let server = |args: &[&str]| LocalServer {
        gguf: gguf.into(),
        program: program.into(),
        args: args.iter().map(|arg| (*arg).to_owned()).collect(),
        context_tokens: 2048,
        idle: 0,
    };
    super::say("Measuring whether n-gram speculation is faster on this machine.");
    let Some(with) = speed(&server(&llama::SPECULATION), env).await else { return false };
    let Some(without) = speed(&server(&[]), env).await else { return false };
    super::say(format!("It copies {with:.1} tokens a second with it, and {without:.1} without."));
    with > without * WORTHWHILE
}

async fn speed(server: &LocalServer, env: &Variables) -> Option<f64> {
    let llama::Launch { invocation, address } = llama::launch(server, env).ok()?;
    let mut command = tokio::process::Command::from(invocation.command().ok()?);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().ok()?;
    let measure = async {
        llama::ready(&address).await.ok()?;
        llama::copying_speed(&address).await
    };
    let speed = tokio::select! {
        _ = child.wait() => None,
        measured = tokio::time::timeout(TIMEOUT, measure) => measured.ok().flatten(),
    };
    child.kill().await.ok();
    speed
}
