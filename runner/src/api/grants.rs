//! The routes for grants.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use bid_core::api::{GrantRequest, GrantView};
use bid_core::grant::Grant;

use super::routes::{JsonReply, Shared};
use super::wire::{Body, Caller};
use crate::Runner;

pub fn routes() -> Router<Arc<Runner>> {
    Router::new().route("/v1/grants", post(issue)).route("/v1/grants/show", post(show))
}

async fn issue(State(runner): Shared, Caller(caller): Caller, Body(request): Body<GrantRequest>) -> JsonReply<Grant> {
    Ok(Json(runner.grants.issue(request, caller.as_deref())?))
}

async fn show(State(runner): Shared, Body(grant): Body<Grant>) -> JsonReply<GrantView> {
    Ok(Json(runner.grants.describe(&grant)?))
}
