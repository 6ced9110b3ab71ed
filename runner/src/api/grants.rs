//! The routes for grants.

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use bid_core::api::{CALLER, FlagRequest, GrantRequest, GrantView, LadderRequest, LadderView, RevokeRequest};
use bid_core::grant::Grant;

use super::routes::{JsonReply, Shared};
use super::table::{Routes, get, post};
use super::wire::{Body, Caller, Refusal, Unrestricted};
use crate::authority::ladders;
use crate::blocking;

pub fn routes() -> Routes {
    Routes::default()
        .route("/v1/grants", "Issue a grant", post(issue))
        .route("/v1/grants/show", "Describe a grant", post(show))
        .route("/v1/grants/revoke", "Revoke a grant, and all below it", post(revoke))
        .route("/v1/ladders", "Make a ladder", post(make_ladder))
        .route("/v1/ladders/{name}", "Show a ladder", get(ladder))
        .route("/v1/ladders/{name}/flag", "Reset a ladder", post(flag))
}

/// What a task may still ask for once its grant has been withdrawn.
const HARMLESS: [&str; 5] = ["close", "undo", "revoke", "show", "replay"];

/// Keeps a task whose grant has been withdrawn from changing anything. One that is refused for going beyond its grant
/// resets its ladder, before it hears of the refusal.
pub async fn watch_caller(State(runner): Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    let Some(caller) = request.headers().get(CALLER).and_then(|id| id.to_str().ok()?.parse().ok()) else {
        return Ok(next.run(request).await);
    };
    let action = request.uri().path().rsplit('/').next().unwrap_or_default();
    if !request.method().is_safe() && !HARMLESS.contains(&action) {
        runner.grants.require_not_withdrawn(caller)?;
    }
    let response = next.run(request).await;
    if response.status() == StatusCode::FORBIDDEN
        && let Err(error) = ladders::note_excess(&runner, caller)
    {
        tracing::warn!(task = %caller, %error, "could not reset its ladder");
    }
    Ok(response)
}

async fn revoke(
    State(runner): Shared,
    Caller(caller): Caller,
    Body(request): Body<RevokeRequest>,
) -> JsonReply<GrantView> {
    let view = runner.grants.revoke(&request, caller.as_deref())?;
    runner.states.changed.send_replace(());
    Ok(Json(view))
}

async fn make_ladder(
    State(runner): Shared,
    _: Unrestricted,
    Body(request): Body<LadderRequest>,
) -> JsonReply<LadderView> {
    Ok(Json(blocking(|| ladders::make(&runner, request))?))
}

/// It holds the ladder's grant, which may be wider than a task's own.
async fn ladder(State(runner): Shared, Path(name): Path<String>, _: Unrestricted) -> JsonReply<LadderView> {
    Ok(Json(blocking(|| ladders::show(&runner, &name))?))
}

async fn flag(
    State(runner): Shared,
    Path(name): Path<String>,
    _: Unrestricted,
    Body(request): Body<FlagRequest>,
) -> JsonReply<LadderView> {
    Ok(Json(blocking(|| ladders::flag(&runner, &name, &request.reason))?))
}

async fn issue(State(runner): Shared, Caller(caller): Caller, Body(request): Body<GrantRequest>) -> JsonReply<Grant> {
    Ok(Json(runner.grants.issue(request, caller.as_deref())?))
}

async fn show(State(runner): Shared, Body(grant): Body<Grant>) -> JsonReply<GrantView> {
    Ok(Json(runner.grants.describe(&grant)?))
}
