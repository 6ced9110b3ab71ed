//! The tools that change nothing.

use std::time::Duration;

use bid_core::api::{DiffView, ListQuery, LogPage, ReportView, TaskView};
use bid_core::{Result, text};
use serde_json::{Value, json};

use super::tools::{Arguments, Tool};
use crate::client::{Client, with_query};
use crate::output::log;

/// Clients give up on a call after about a minute.
const LONGEST_WAIT: u64 = 50;
const LONGEST_TEXT: usize = 40_000;
const LISTED: u32 = 30;

pub async fn read(client: &Client, tool: Tool, arguments: Arguments) -> Result<Value> {
    match tool {
        Tool::List => return list(client, arguments).await,
        Tool::Usage => return client.get("/v1/usage").await,
        _ => {}
    }
    let task = client.task(&arguments.id).await?;
    let route = format!("/v1/tasks/{}/{tool}", task.id);
    let (field, whole) = match tool {
        Tool::Report => ("markdown", client.get::<ReportView>(&route).await?.markdown),
        Tool::Diff => ("patch", client.get::<DiffView>(&route).await?.patch),
        Tool::Logs => ("log", whole_log(client, &route).await?),
        _ => return status(client, task, Duration::from_secs(arguments.wait_seconds.min(LONGEST_WAIT))).await,
    };
    Ok(json!({"id": task.id, field: text::clip(&whole, LONGEST_TEXT)}))
}

async fn list(client: &Client, Arguments { search, unapplied, .. }: Arguments) -> Result<Value> {
    let route = match search.is_some() || unapplied {
        true => with_query("/v1/tasks", &ListQuery { search, unapplied, limit: Some(LISTED), ..ListQuery::default() })?,
        false => format!("/v1/board?limit={LISTED}"),
    };
    let brief = |TaskView { id, state, executor, title, dir, unapplied, .. }| json!({"id": id, "state": state, "executor": executor, "title": title, "dir": dir, "unapplied": unapplied});
    Ok(json!({"tasks": Vec::from_iter(client.get::<Vec<TaskView>>(&route).await?.into_iter().map(brief))}))
}

async fn whole_log(client: &Client, route: &str) -> Result<String> {
    let (mut whole, mut cursor) = (String::new(), String::new());
    loop {
        let page: LogPage = client.get(&format!("{route}?{cursor}")).await?;
        whole.extend(page.records.iter().map(log::prose));
        if !page.more {
            return Ok(whole);
        }
        cursor = format!("entry={}&offset={}", page.entry, page.offset);
    }
}

async fn status(client: &Client, mut task: TaskView, patience: Duration) -> Result<Value> {
    let wait = async {
        while task.state.is_active() {
            task = client.follow(&format!("/v1/tasks/{}?since={}", task.id, task.revision)).await?;
        }
        Ok(())
    };
    let waited: Result<Result<()>, _> = tokio::time::timeout(patience, wait).await;
    waited.unwrap_or(Ok(()))?;
    task.files.truncate(100);
    Ok(json!(task))
}
