//! A tab's one WebSocket. It says when any task has changed, and carries the open task's timeline.
//! A browser allows only six plain connections to a host, so long polls would starve the later tabs.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use bid_core::{Error, Result, TaskRef};
use serde::{Deserialize, Serialize};

use super::Site;
use super::timeline::{News, Timeline};
use crate::Runner;
use crate::api::{Parameters, Shared};

/// A busy Runner changes far more often than anyone can read.
const FRAME: Duration = Duration::from_millis(150);

#[derive(Deserialize)]
pub struct Subject {
    task: Option<String>,
}

#[derive(Serialize)]
struct Frame {
    version: String,
    #[serde(flatten)]
    news: News,
}

pub async fn connect(
    State(runner): Shared,
    Extension(site): Extension<Arc<Site>>,
    Parameters(Subject { task }): Parameters<Subject>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.read_buffer_size(1024).max_message_size(1024).on_upgrade(async move |mut socket| {
        let mut is_closed = site.is_closed.subscribe();
        tokio::select! {
            _ = feed(&runner, task.and_then(|id| id.parse().ok()), &mut socket) => {}
            _ = async { is_closed.wait_for(|is_closed| *is_closed).await.is_ok() } => {
                socket.send(Message::text(r#"{"closed":true}"#)).await.ok();
            }
            () = runner.stopped() => {}
        }
    })
}

async fn feed(runner: &Runner, task: Option<TaskRef>, socket: &mut WebSocket) -> Result<()> {
    let mut versions = runner.version.subscribe();
    let mut timeline = task.and_then(|task| runner.find(task).ok()).map(Timeline::new);
    let mut last_frame = String::new();
    loop {
        let version = versions.borrow_and_update().to_string();
        // The task may have been deleted, which the page finds out for itself.
        let news = timeline.as_mut().and_then(|timeline| timeline.news(runner).ok()).unwrap_or_default();
        let (has_more, has_output) = (news.has_more, !news.outputs.is_empty());
        let frame = serde_json::to_string(&Frame { version, news }).map_err(Error::internal)?;
        if frame != last_frame || has_output {
            socket.send(Message::text(&frame)).await.map_err(Error::internal)?;
        }
        last_frame = frame;
        if has_more {
            continue;
        }
        tokio::time::sleep(FRAME).await;
        let grown = async {
            match &mut timeline {
                Some(timeline) => timeline.grown().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = versions.changed() => {}
            () = grown => {}
            // The page says nothing but goodbye.
            _ = socket.recv() => return Ok(()),
        }
    }
}
