//! The routes by which a program drives a run of its own.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use bid_core::api::{ClaimAnswer, ClaimRequest, ClientResult, RunRequest, Submission, TaskView};
use bid_core::outcome::State as TaskState;
use bid_core::{Code, Error, Result};
use serde::Serialize;

use super::routes::{JsonReply, Shared};
use super::table::{Routes, post};
use super::wire::{Body, Unrestricted};
use crate::commands::submit;
use crate::tasks::Handle;
use crate::{Runner, driver};

type Step = Path<(String, String)>;

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
struct Heartbeat {
    /// Whether the claim still stands.
    claimed: bool,
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
struct Recorded {
    revision: u32,
}

pub fn routes() -> Routes {
    Routes::default()
        .route("/v1/runs", "Open the run with a key", post(open))
        .route("/v1/runs/{id}/finish", "End a run", post(finish))
        .route("/v1/runs/{id}/steps/{name}/claim", "Claim a step", post(claim))
        .route("/v1/runs/{id}/steps/{name}/heartbeat", "Keep a claim", post(heartbeat))
        .route("/v1/runs/{id}/steps/{name}/result", "Hand in a step's result", post(result))
}

/// Heartbeats are kept in memory, so a run is driven through the Runner that has it.
fn find(runner: &Runner, id: &str) -> Result<Arc<Handle>> {
    let handle = runner.find_current(id.parse()?)?;
    match handle.holder() {
        holder if !holder.is_elsewhere => Ok(handle),
        holder => {
            let name = holder.runner.unwrap_or_default();
            Err(Error::new(
                Code::WrongState,
                format!("{} is on the Runner {name}", handle.id),
                format!("Drive it from {name}."),
            ))
        }
    }
}

async fn open(
    State(runner): Shared,
    _: Unrestricted,
    Body(RunRequest { key, title }): Body<RunRequest>,
) -> JsonReply<TaskView> {
    let (prompt, key) = (format!("Run {key}"), Some(key));
    let submission =
        Submission { prompt, title, key, managed: true, flow: true, is_client_run: true, ..Submission::default() };
    Ok(Json(runner.view(&*submit::submit(&runner, &submission)?)))
}

async fn claim(
    State(runner): Shared,
    Path((id, name)): Step,
    _: Unrestricted,
    Body(request): Body<ClaimRequest>,
) -> JsonReply<ClaimAnswer> {
    let (handle, mut answer) = (find(&runner, &id)?, ClaimAnswer::Busy);
    let token = request.token.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    runner.record(&handle, |task| {
        let (given, events) = task.claim_step(&name, &request, &token)?;
        answer = given;
        Ok(events)
    })?;
    Ok(Json(answer))
}

async fn heartbeat(
    State(runner): Shared,
    Path((id, name)): Step,
    _: Unrestricted,
    Body(beat): Body<ClientResult>,
) -> JsonReply<Heartbeat> {
    let handle = find(&runner, &id)?;
    let (position, is_open) = handle.read(|task| task.claimed_step(&name, &beat.token))?;
    runner.heartbeats.beat(handle.id, position);
    Ok(Json(Heartbeat { claimed: is_open }))
}

async fn result(
    State(runner): Shared,
    Path((id, name)): Step,
    _: Unrestricted,
    Body(result): Body<ClientResult>,
) -> JsonReply<Recorded> {
    let (handle, mut had_halted) = (find(&runner, &id)?, false);
    runner.record_at(&handle, |task, now| {
        had_halted = task.state == TaskState::NeedsRecovery;
        task.step_result(&name, &result, now)
    })?;
    if had_halted {
        driver::wake(&runner, &handle);
    }
    Ok(Json(Recorded { revision: handle.task().revision }))
}

async fn finish(
    State(runner): Shared,
    Path(id): Path<String>,
    _: Unrestricted,
    Body(result): Body<ClientResult>,
) -> JsonReply<TaskView> {
    let handle = find(&runner, &id)?;
    runner.record(&handle, |task| task.finish_run(&result))?;
    Ok(Json(runner.view(&handle)))
}
