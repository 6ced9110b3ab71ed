//! `task list --watch`.

use std::time::Duration;

use bid_core::Result;
use bid_core::api::{Changes, ListQuery, TaskView};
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
