//! Handing checkpoints to the user's program, which keeps them where this machine cannot rewrite them.

use std::sync::Arc;
use std::time::Duration;

use bid_adapters::process::Invocation;
use bid_core::config::{Config, PublishOn, Variables};
use bid_core::{IoContext, Result};
use tokio::sync::watch;

use crate::{Runner, blocking, lock};

const PATIENCE: Duration = Duration::from_secs(60);

/// Publishes after a task has stopped, or after each entry. No task waits for it, and a failure is tried again.
pub async fn run(runner: Arc<Runner>, mut due: watch::Receiver<Variables>) {
    while due.changed().await.is_ok() {
        let settings = blocking(|| Config::load(&runner.home.config)).unwrap_or_default().audit;
        if settings.publish.is_empty() {
            continue;
        }
        let env = due.borrow_and_update().clone();
        let published = publish(&runner, settings.publish, env).await;
        *lock(&runner.publishing_fault) = published.as_ref().err().map(|error| error.message.clone());
        if let Err(error) = &published {
            tracing::warn!(%error, "could not publish a checkpoint");
            due.mark_changed();
        }
        if published.is_err() || settings.publish_on == PublishOn::Stop {
            tokio::time::sleep(Duration::from_secs(settings.publish_interval.get().into())).await;
        }
    }
}

async fn publish(runner: &Runner, argv: Vec<String>, env: Variables) -> Result<()> {
    let (program, stdin) = (argv[0].clone(), runner.notarize(|notary| notary.checkpoint())?);
    Invocation { argv, cwd: "/".into(), env, stdin }.feed(PATIENCE).await.at("run", program)
}
