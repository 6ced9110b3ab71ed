//! `task list --watch` and `view`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::Duration;

use bid_core::Result;
use bid_core::api::{Changes, ListQuery, TaskView, ViewerRequest, ViewerView};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::{Client, with_query};
use crate::output::Output;
use crate::output::board::Board;

/// A busy Runner changes far more often than anyone can read.
const FRAME: Duration = Duration::from_millis(200);

pub async fn watch(client: &Client, query: ListQuery, output: Output) -> Result<()> {
    let (mut board, mut resized) =
        (Board::default(), signal(SignalKind::window_change()).map_err(bid_core::Error::internal)?);
    let mut seen: Changes = client.get("/v1/changes").await?;
    let route = match query == (ListQuery { limit: query.limit, ..ListQuery::default() }) {
        true => format!("/v1/board?limit={}", query.limit.unwrap_or(u32::MAX)),
        false => with_query("/v1/tasks", &query)?,
    };
    loop {
        let tasks: Vec<TaskView> = client.follow(&route).await?;
        if output.json { output.show(&tasks, |_| String::new()) } else { board.show(&tasks) }?;
        tokio::time::sleep(FRAME).await;
        let next = format!("/v1/changes?since={}", seen.version);
        tokio::select! {
            changed = client.follow(&next) => seen = changed?,
            _ = resized.recv() => {}
        }
    }
}

pub async fn view(client: &Client, request: ViewerRequest, open: bool, output: Output) -> Result<()> {
    let view: ViewerView = client.post("/v1/viewer", &request).await?;
    if open
        && !output.json
        && std::io::stdout().is_terminal()
        && let Some(url) = &view.url
    {
        let mut opener = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
        // Without a browser the printed address is enough.
        opener.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
    }
    output.show(&view, |view| view.url.clone().unwrap_or("The viewer is closed.".into()))
}
