//! Handing checkpoints to the user's program, which keeps them where this machine cannot rewrite them.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bid_adapters::process::Invocation;
use bid_core::config::{Config, Variables};
use bid_core::{Code, Error, IoContext, Result};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use crate::Runner;

const PATIENCE: Duration = Duration::from_secs(60);

/// Publishes after a task has stopped. No task waits for it, and a failure is tried again.
pub async fn run(runner: Arc<Runner>, mut due: watch::Receiver<Variables>) {
    while due.changed().await.is_ok() {
        let settings = Config::load(&runner.home.config).unwrap_or_default().audit;
        if settings.publish.is_empty() {
            continue;
        }
        let env = due.borrow_and_update().clone();
        if let Err(error) = publish(&runner, settings.publish, env).await {
            tracing::warn!(%error, "could not publish a checkpoint");
            due.mark_changed();
        }
        tokio::time::sleep(Duration::from_secs(settings.publish_interval.get().into())).await;
    }
}

async fn publish(runner: &Runner, mut argv: Vec<String>, env: Variables) -> Result<()> {
    argv[0] = env.expand(argv[0].as_ref()).to_string_lossy().into_owned();
    let invocation = Invocation { argv, cwd: "/".into(), env, stdin: runner.notarize(|notary| notary.checkpoint())? };
    let run = async {
        let mut command = tokio::process::Command::from(invocation.command()?);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(invocation.stdin.as_bytes()).await.ok();
        }
        tokio::time::timeout(PATIENCE, child.wait()).await?
    };
    match run.await.at("run", &invocation.argv[0])? {
        status if status.success() => Ok(()),
        status => {
            Err(Error::new(Code::Io, format!("{} ended with {status}", invocation.argv[0]), "Check `audit.publish`."))
        }
    }
}
