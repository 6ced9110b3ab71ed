//! What only the page reads. These routes change with it, and are no part of the public contract.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use axum::middleware::from_fn;
use axum::routing::get;
use axum::{Json, Router};
use bid_core::Result;
use bid_core::api::TaskView;
use bid_core::journal::Count;
use bid_core::snapshot::review::{FileReview, file_edits};
use serde::{Deserialize, Serialize};

use super::{guards, live};
use crate::api::{JsonReply, Named, Parameters, Shared, index_old_tasks};
use crate::commands::changes;
use crate::{Runner, blocking};

/// Past these, a file's lines are sent only when they are asked for.
const LINES_OF_A_FILE: usize = 600;
const BYTES_OF_ALL: usize = 300_000;

pub fn routes() -> Router<Arc<Runner>> {
    page_routes()
        .route("/page/counts", get(counts))
        .route("/page/tasks/{id}", get(task))
        .route("/page/live", get(live::connect).route_layer(from_fn(guards::require_own_origin)))
}

/// Those that another Runner's page may ask of this one.
pub fn page_routes() -> Router<Arc<Runner>> {
    Router::new().route("/page/tasks/{id}/files", get(files))
}

#[derive(Deserialize)]
struct Search {
    search: Option<String>,
}

async fn counts(State(runner): Shared, Parameters(Search { search }): Parameters<Search>) -> JsonReply<Vec<Count>> {
    Ok(Json(blocking(|| index_old_tasks(&runner).and_then(|()| runner.journal.count(search.as_deref())))?))
}

#[derive(Serialize)]
struct TaskPage {
    #[serde(flatten)]
    view: TaskView,
    request: String,
    /// In words: what it waits for, and what approving and denying its question do.
    waiting: Option<String>,
    consequences: Option<[&'static str; 2]>,
    /// For each step of a flow, the positions of those that come before it.
    graph: Vec<BTreeSet<usize>>,
}

async fn task(State(runner): Shared, Named(handle): Named) -> Json<TaskPage> {
    let (view, spec) = (runner.view(&handle), handle.read(|task| task.spec.clone()));
    Json(TaskPage {
        request: spec.prompt.clone(),
        waiting: view.waiting_on.as_ref().map(ToString::to_string),
        consequences: view.question.as_ref().and_then(|question| question.consequences()),
        graph: spec.flow().iter().flat_map(|flow| &flow.definition.steps).map(|step| step.after.clone()).collect(),
        view,
    })
}

#[derive(Deserialize)]
struct OneFile {
    path: Option<String>,
}

async fn files(
    State(runner): Shared,
    Named(handle): Named,
    Parameters(OneFile { path }): Parameters<OneFile>,
) -> JsonReply<Vec<FileReview>> {
    let _pin = runner.collector.pin();
    let changes = changes::so_far(&runner, &handle)?;
    let review = || -> Result<_> {
        let (mut files, mut room) = (Vec::new(), BYTES_OF_ALL);
        for edit in file_edits(&runner.objects, &changes)? {
            if path.as_ref().is_some_and(|path| *path != edit.path()) {
                continue;
            }
            let mut file = edit.review(&runner.objects)?;
            let is_large = |hunks: &mut String| hunks.len() > room || file.added + file.removed > LINES_OF_A_FILE;
            file.hunks.take_if(|hunks| path.is_none() && is_large(hunks));
            room = room.saturating_sub(file.hunks.as_ref().map_or(0, String::len));
            files.push(file);
        }
        Ok(files)
    };
    Ok(Json(blocking(review)?))
}
