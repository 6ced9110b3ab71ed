//! The routes for triggers. A trigger outlives whoever adds it, so no task that was given a grant may change one.

use axum::Json;
use axum::extract::{Path, State};
use bid_core::trigger::{FireRequest, Fired, Occasion, Trigger, TriggerView};
use jiff::Timestamp;
use serde::Serialize;

use super::routes::{JsonReply, Shared};
use super::table::{Endpoint, Routes, get, post};
use super::wire::{Body, Unrestricted};
use crate::triggers::{self, listener};

pub fn routes() -> Routes {
    Routes::default()
        .route("/v1/triggers", "List the triggers", get(list))
        .route("/v1/triggers", "Add a trigger", post(add))
        .route("/v1/triggers/{name}", "Show a trigger", get(show))
        .route("/v1/triggers/{name}/pause", "Pause a trigger", pause_route(true))
        .route("/v1/triggers/{name}/resume", "Resume a trigger", pause_route(false))
        .route("/v1/triggers/{name}/remove", "Remove a trigger", post(remove))
        .route("/v1/triggers/{name}/fire", "Fire a trigger now", post(fire))
}

async fn list(State(runner): Shared) -> JsonReply<Vec<TriggerView>> {
    listener::follow_config(&runner).await;
    runner.triggers.reload()?;
    Ok(Json(runner.triggers.all().iter().map(|stored| runner.triggers.view(stored)).collect()))
}

async fn add(State(runner): Shared, _: Unrestricted, Body(trigger): Body<Trigger>) -> JsonReply<TriggerView> {
    let stored = triggers::add(&runner, trigger)?;
    listener::follow_config(&runner).await;
    Ok(Json(runner.triggers.view(&stored)))
}

async fn show(State(runner): Shared, Path(name): Path<String>) -> JsonReply<TriggerView> {
    listener::follow_config(&runner).await;
    runner.triggers.reload()?;
    Ok(Json(runner.triggers.view(&*runner.triggers.get(&name)?)))
}

fn pause_route(is_paused: bool) -> Endpoint {
    post(async move |State(runner): Shared, Path(name): Path<String>, _: Unrestricted| -> JsonReply<TriggerView> {
        Ok(Json(runner.triggers.view(&*runner.triggers.set_paused(&name, is_paused)?)))
    })
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
struct RemovedTrigger {
    name: String,
}

async fn remove(State(runner): Shared, Path(name): Path<String>, _: Unrestricted) -> JsonReply<RemovedTrigger> {
    runner.triggers.remove(&name)?;
    Ok(Json(RemovedTrigger { name }))
}

async fn fire(
    State(runner): Shared,
    Path(name): Path<String>,
    _: Unrestricted,
    Body(FireRequest { key, data }): Body<FireRequest>,
) -> JsonReply<Fired> {
    runner.triggers.reload()?;
    let (is_keyed, id) = (key.is_some(), key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()));
    let occasion = Occasion { id, is_keyed, at: Timestamp::now(), body: data, headers: Default::default() };
    Ok(Json(triggers::fire_and_note(&runner, &runner.triggers.get(&name)?.trigger, &occasion)?))
}
