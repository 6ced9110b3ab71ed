//! The routes that sign.

use axum::Json;
use axum::extract::State;
use bid_core::api::{Note, VerdictView};
use bid_core::audit::{Consistency, Disclosure, Dossier, DossierRequest, EvidenceFile};
use serde::Deserialize;

use super::routes::{JsonReply, Shared};
use super::table::{Routes, get, post};
use super::wire::{Body, Named, Parameters};

pub fn routes() -> Routes {
    Routes::default()
        .route("/v1/audit/checkpoint", "Sign the journal's size and root hash", get(checkpoint))
        .route("/v1/audit/consistency", "Prove that the journal has only grown", post(consistency))
        .route("/v1/tasks/{id}/evidence", "Prove all that a task did", get(evidence))
        .route("/v1/tasks/{id}/proof", "Prove that one entry is in the journal", get(proof))
        .route("/v1/tasks/{id}/disclosure", "Prove one step, with its content", get(disclosure))
        .route("/v1/audit/dossier", "Prove a task, states and a grant under one checkpoint", post(dossier))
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
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Which {
    entry: Option<usize>,
    step: Option<String>,
}

async fn proof(
    State(runner): Shared,
    Named(handle): Named,
    Parameters(Which { entry, step }): Parameters<Which>,
) -> JsonReply<Note> {
    let text = runner.notarize(|notary| {
        let of_step = step.map(|step| notary.entries_of_step(handle.id, &step)).transpose()?;
        notary.prove(handle.id, entry.or(of_step.and_then(|(_, numbers)| Some(*numbers.last()? as usize))))
    })?;
    Ok(Json(Note { text }))
}

#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Step {
    step: String,
}

async fn disclosure(
    State(runner): Shared,
    Named(handle): Named,
    Parameters(Step { step }): Parameters<Step>,
) -> JsonReply<Disclosure> {
    Ok(Json(runner.notarize(|notary| notary.disclose(handle.id, &step))?))
}

async fn dossier(State(runner): Shared, Body(request): Body<DossierRequest>) -> JsonReply<Dossier> {
    let task = request.task.map(|task| runner.find(task)).transpose()?.map(|handle| handle.id);
    Ok(Json(runner.notarize(|notary| notary.dossier(task, request))?))
}

pub async fn verdict(State(runner): Shared, Named(handle): Named) -> Json<VerdictView> {
    let checked = runner.notarize(|notary| notary.evidence(handle.id)?.verify(&notary.key.public));
    Json(VerdictView { verified: checked.is_ok(), problem: checked.err().map(|error| error.message) })
}
