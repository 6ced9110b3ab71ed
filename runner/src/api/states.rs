//! The routes for shared states.

use axum::Json;
use axum::extract::{Path, State};
use bid_core::Result;
use bid_core::api::{EmitRequest, Emitted, NewState, SharedView};
use bid_core::grant::exceeded;

use super::routes::{JsonReply, Shared};
use super::table::{Routes, get, post};
use super::wire::{Body, Caller, Unrestricted};
use crate::blocking;

pub fn routes() -> Routes {
    Routes::default()
        .route("/v1/states", "List the shared states", get(list))
        .route("/v1/states", "Make a shared state", post(create))
        .route("/v1/states/{name}", "Show a shared state", get(show))
        .route("/v1/states/{name}/emit", "Apply an event", post(emit))
}

async fn list(State(runner): Shared) -> JsonReply<Vec<SharedView>> {
    Ok(Json(blocking(|| runner.journal.states()?.iter().map(|name| runner.states.show(name)).collect::<Result<_>>())?))
}

async fn create(State(runner): Shared, _: Unrestricted, Body(new): Body<NewState>) -> JsonReply<SharedView> {
    Ok(Json(runner.states.create(new)?))
}

async fn show(State(runner): Shared, Path(name): Path<String>) -> JsonReply<SharedView> {
    Ok(Json(blocking(|| runner.states.show(&name))?))
}

async fn emit(
    State(runner): Shared,
    Path(name): Path<String>,
    Caller(caller): Caller,
    Body(request): Body<EmitRequest>,
) -> JsonReply<Emitted> {
    let effect = format!("{name}.{}", request.event);
    if caller.as_ref().is_some_and(|caller| caller.read(|task| !task.spec.grant.limits().allows_effect(&effect, None)))
    {
        return Err(exceeded(format!("the grant does not allow the effect {effect}")).into());
    }
    Ok(Json(runner.states.emit(&name, request, caller.map(|caller| caller.id))?))
}
