//! Giving every stop and question to the user's own program or webhook. Each is a file until it has been delivered, so
//! that it outlasts the Runner. No task waits for this.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bid_adapters::http;
use bid_adapters::process::Invocation;
use bid_core::config::{Config, NotificationSettings, Variables, environment};
use bid_core::task::Task;
use bid_core::{Error, Result, create_private_dir, write_atomically};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{Runner, blocking};

const PATIENCE: Duration = Duration::from_secs(30);
/// The pause doubles from one second, so these take about an hour.
const TRIES: u32 = 12;
const AT_ONCE: usize = 4;

#[derive(Clone, Copy, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Target {
    Command,
    Webhook,
}

#[derive(Serialize, Deserialize)]
struct Letter {
    target: Target,
    task: String,
    env: Variables,
}

impl Runner {
    pub(crate) fn post_notifications(&self, task: &Task, settings: &NotificationSettings) -> Result<()> {
        let targets = [(Target::Command, !settings.command.is_empty()), (Target::Webhook, settings.webhook.is_some())];
        for (target, _) in targets.into_iter().filter(|(_, is_set)| *is_set) {
            let view = serde_json::to_string(&task.view()).map_err(Error::internal)?;
            let letter = Letter { target, task: view, env: task.spec.own_variables() };
            let path = self.home.outbox().join(format!("{}-{}.{target}", task.id, task.revision));
            create_private_dir(&self.home.outbox())?;
            write_atomically(&path, &serde_json::to_vec(&letter).map_err(Error::internal)?)?;
            self.outbox.send(path).ok();
        }
        Ok(())
    }
}

/// What an earlier Runner left undelivered.
pub fn waiting(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub async fn run(runner: Arc<Runner>, mut letters: UnboundedReceiver<PathBuf>) {
    let places = Arc::new(Semaphore::new(AT_ONCE));
    while let Some(path) = letters.recv().await {
        let (runner, places) = (runner.clone(), places.clone());
        tokio::spawn(async move {
            for attempt in 0..TRIES {
                let place = places.acquire().await;
                let Err(cause) = deliver(&runner, &path).await else { break };
                tracing::warn!(letter = %path.display(), attempt, cause, "could not deliver a notification");
                drop(place);
                tokio::time::sleep(Duration::from_secs(1 << attempt)).await;
            }
            blocking(|| fs::remove_file(&path)).ok();
        });
    }
}

/// The settings are read afresh, so that a corrected address gets what is still waiting.
async fn deliver(runner: &Runner, path: &Path) -> Result<(), String> {
    let letter = blocking(|| serde_json::from_slice::<Letter>(&fs::read(path).ok()?).ok());
    let Some(Letter { target, task, mut env }) = letter else { return Ok(()) };
    let settings = blocking(|| Config::load(&runner.home.config)).map_err(|error| error.message)?.notifications;
    match (target, settings.webhook) {
        (Target::Command, _) if !settings.command.is_empty() => {
            env.inherit(environment::WHEREABOUTS.iter().chain(environment::PROXIES));
            let invocation = Invocation { argv: settings.command, cwd: "/".into(), env, stdin: task + "\n" };
            invocation.feed(PATIENCE).await.map_err(|error| error.to_string())
        }
        (Target::Webhook, Some(url)) => {
            let key = path.file_stem().unwrap_or_default().to_string_lossy();
            http::post_json(&url, task, &key, PATIENCE).await
        }
        _ => Ok(()),
    }
}
