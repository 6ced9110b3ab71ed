//! The routes that sign.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use bid_core::api::{Note, VerdictView};
use bid_core::audit::{Consistency, EvidenceFile};
use serde::Deserialize;

use super::routes::{JsonReply, Shared};
use super::wire::{Body, Named, Parameters};
use crate::Runner;

pub fn routes() -> Router<Arc<Runner>> {
    Router::new()
        .route("/v1/audit/checkpoint", get(checkpoint))
        .route("/v1/audit/consistency", post(consistency))
        .route("/v1/tasks/{id}/evidence", get(evidence))
        .route("/v1/tasks/{id}/proof", get(proof))
}

async fn checkpoint(State(runner): Shared) -> JsonReply<Note> {
    Ok(Json(Note { text: runner.notarize(|notary| notary.checkpoint())? }))
}

async fn consistency(State(runner): Shared, Body(Note { text }): Body<Note>) -> JsonReply<Consistency> {
    Ok(Json(runner.notarize(|notary| notary.consistency(&text))?))
}

async fn evidence(State(runner): Shared, Named(handle): Named) -> JsonReply<EvidenceFile> {
    Ok(Json(runner.notarize(|notary| notary.evidence(handle.id))?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    entry: Option<usize>,
}

async fn proof(
    State(runner): Shared,
    Named(handle): Named,
    Parameters(Which { entry }): Parameters<Which>,
) -> JsonReply<Note> {
    Ok(Json(Note { text: runner.notarize(|notary| notary.prove(handle.id, entry))? }))
}

pub async fn verdict(State(runner): Shared, Named(handle): Named) -> Json<VerdictView> {
    let checked = runner.notarize(|notary| notary.evidence(handle.id)?.verify(&notary.key.public));
    Json(VerdictView { verified: checked.is_ok(), problem: checked.err().map(|error| error.message) })
}
