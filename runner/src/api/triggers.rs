//! The routes for triggers. A trigger outlives whoever adds it, so no task that was given a grant may change one.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use bid_core::trigger::{FireRequest, Fired, Occasion, Trigger, TriggerView};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::routes::{JsonReply, Shared};
use super::wire::{Body, Unrestricted};
use crate::Runner;
use crate::triggers::{self, listener};

pub fn routes() -> Router<Arc<Runner>> {
    Router::new()
        .route("/v1/triggers", get(list).post(add))
        .route("/v1/triggers/{name}", get(show))
        .route("/v1/triggers/{name}/pause", pause_route(true))
        .route("/v1/triggers/{name}/resume", pause_route(false))
        .route("/v1/triggers/{name}/remove", post(remove))
        .route("/v1/triggers/{name}/fire", post(fire))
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

fn pause_route(is_paused: bool) -> MethodRouter<Arc<Runner>> {
    post(async move |State(runner): Shared, Path(name): Path<String>, _: Unrestricted| -> JsonReply<TriggerView> {
        Ok(Json(runner.triggers.view(&*runner.triggers.set_paused(&name, is_paused)?)))
    })
}

async fn remove(State(runner): Shared, Path(name): Path<String>, _: Unrestricted) -> JsonReply<Value> {
    runner.triggers.remove(&name)?;
    Ok(Json(json!({"name": name})))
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
