//! `logs`: a task's record, page by page.

use bid_core::api::{LogPage, TaskView};
use bid_core::{Code, Error, Result, TaskId};

use super::stream::{self, Piece};
use crate::args::Logs;
use crate::client::Client;
use crate::output::{self, Output, log};

pub async fn run(client: &Client, flags: Logs, output: Output) -> Result<()> {
    // A bare code is resolved once, so that a handoff does not switch tasks midway.
    let id = match &flags.id {
        Some(id) => client.task(id).await?.id,
        None => newest(client).await?,
    };
    if !flags.stream {
        return print_pages(client, id, &flags, output).await;
    }
    let show = |piece: Piece| match piece {
        Piece::End if output.json => {}
        _ if output.json => drop(output.show(&piece, |_| String::new())),
        _ => drop(output::print(piece.text())),
    };
    tokio::select! {
        biased;
        never = stream::preview(client, id, show) => never,
        printed = print_pages(client, id, &flags, output) => printed,
    }
}

async fn newest(client: &Client) -> Result<TaskId> {
    let newest = client.get::<Vec<TaskView>>("/v1/tasks?limit=1").await?.pop().map(|view| view.id);
    newest.ok_or_else(|| Error::new(Code::UnknownTask, "there are no tasks yet", "Start one with `bidctl run PROMPT`."))
}

async fn print_pages(client: &Client, id: TaskId, flags: &Logs, output: Output) -> Result<()> {
    let (follows, mut entry, mut offset) = (flags.follow || flags.stream, 0, 0);
    loop {
        let page: LogPage =
            client.follow(&format!("/v1/tasks/{id}/logs?entry={entry}&offset={offset}&wait={follows}")).await?;
        for record in &page.records {
            match (output.json, flags.raw) {
                (true, _) => output.show(record, log::raw)?,
                (false, true) => output::print(&log::raw(record))?,
                (false, false) => output::print(&log::prose(record))?,
            }
        }
        if !(page.more || follows && page.active) {
            return Ok(());
        }
        entry = page.entry;
        offset = page.offset;
    }
}
