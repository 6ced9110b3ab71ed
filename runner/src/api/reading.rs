//! The routes that change nothing, which the viewer has too.

use axum::Json;
use axum::extract::State;
use bid_core::api::{Changes, DiffView, LogPage, StateView, TaskView};
use bid_core::{TaskId, outcome};
use serde::Deserialize;

use super::routes::{JsonReply, Shared, unless_stopping};
use super::table::{Routes, get};
use super::wire::{Named, Parameters};
use crate::commands::{changes, logs};
use crate::{Runner, blocking};

pub fn reading() -> Routes {
    Routes::default()
        .route("/v1/board", "List the tasks that need the user, then the live ones, then the newest", get(board))
        .route("/v1/changes", "Wait until any task has changed", get(version))
        .route("/v1/tasks", "List tasks, newest first", get(super::search::list))
        .route("/v1/usage", "Total the tokens and costs", get(super::search::usage))
        .route("/v1/tasks/{id}", "Show a task, or wait for it to change", get(status))
        .route("/v1/tasks/{id}/logs", "Read a page of its log", get(log))
        .route("/v1/tasks/{id}/events", "Follow its entries and its model's text", get(super::events::events))
        .route("/v1/tasks/{id}/diff", "Show its changes", get(diff))
        .route("/v1/tasks/{id}/states", "List the states of its plan", get(states))
        .route("/v1/tasks/{id}/verdict", "Have the Runner verify its evidence", get(super::audit::verdict))
}

pub fn views(runner: &Runner, ids: Vec<TaskId>) -> JsonReply<Vec<TaskView>> {
    Ok(Json(blocking(|| runner.summaries.rows(ids, |handle| runner.view(handle)))?))
}

#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Limit {
    limit: Option<u32>,
}

/// Tasks that need the user, then those under way, then the newest of the rest.
async fn board(State(runner): Shared, Parameters(Limit { limit }): Parameters<Limit>) -> JsonReply<Vec<TaskView>> {
    use outcome::State::{InputRequired, NeedsRecovery, Pending, Running};
    let (limit, mut ids) = (limit.unwrap_or(100), Vec::new());
    for state in [Some(InputRequired), Some(NeedsRecovery), Some(Running), Some(Pending), None] {
        ids.extend(blocking(|| runner.tasks.list(state, None, limit))?);
    }
    let mut seen = std::collections::HashSet::new();
    views(&runner, ids.into_iter().filter(|id| seen.insert(*id)).take(limit as usize).collect())
}

#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Seen {
    since: Option<String>,
}

/// With `since`, answers only when some task has changed from that version.
async fn version(State(runner): Shared, Parameters(Seen { since }): Parameters<Seen>) -> JsonReply<Changes> {
    let mut versions = runner.version.subscribe();
    let is_new = |version: &u64| since != Some(version.to_string());
    unless_stopping(&runner, async { versions.wait_for(is_new).await.is_ok() }).await?;
    Ok(Json(Changes { version: runner.version.borrow().to_string() }))
}

#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Since {
    since: Option<u32>,
}

/// With `since`, answers only when the task has moved on from that revision.
async fn status(
    State(runner): Shared,
    Named(handle): Named,
    Parameters(Since { since }): Parameters<Since>,
) -> JsonReply<TaskView> {
    let mut changes = handle.changes();
    if since == Some(handle.read(|task| task.revision)) {
        unless_stopping(&runner, changes.changed()).await?.ok();
    }
    Ok(Json(runner.view(&handle)))
}

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Cursor {
    entry: u32,
    offset: u64,
    wait: bool,
}

async fn log(
    State(runner): Shared,
    Named(handle): Named,
    Parameters(cursor): Parameters<Cursor>,
) -> JsonReply<LogPage> {
    let page = logs::page(&runner, &handle, cursor.entry, cursor.offset)?;
    if !(cursor.wait && page.active && page.records.is_empty()) {
        return Ok(Json(page));
    }
    Ok(Json(unless_stopping(&runner, logs::next_page(&runner, &handle, cursor.entry, cursor.offset)).await??))
}

async fn diff(State(runner): Shared, Named(handle): Named) -> JsonReply<DiffView> {
    Ok(Json(changes::diff(&runner, &*runner.winner_or(handle)?)?))
}

async fn states(Named(handle): Named) -> Json<Vec<StateView>> {
    Json(handle.read(|task| task.history().view(&task.ledger)))
}
