//! The routes of a page that may act. They are the spool's own, with the variables of whoever ran `bidctl view`.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use bid_core::api::{Actor, Instruction, TaskView};
use bid_core::config::{Config, Permission};
use bid_core::flow::ApprovalRequest;
use bid_core::keys::PrivateKey;
use bid_core::{Code, Error};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tower::ServiceBuilder;

use super::Site;
use super::guards::{require_own_origin, require_session};
use crate::api::{self, Body, JsonReply, Named, Refusal, Shared};
use crate::cluster::relay;
use crate::commands::effects;
use crate::{Runner, blocking};

pub fn routes(runner: &Arc<Runner>) -> Router<Arc<Runner>> {
    let acts = api::acting().into_router().route("/v1/tasks/{id}/sign", post(sign)).route("/v1/choices", post(choices));
    let acts = acts.route_layer(from_fn_with_state(runner.clone(), relay::layer));
    let acts = acts.route_layer(ServiceBuilder::new().layer(from_fn(require_session)).layer(from_fn(add_variables)));
    Router::new().nest("/act", acts).route("/act/session", post(open_session)).route_layer(from_fn(require_own_origin))
}

async fn add_variables(
    Extension(actor): Extension<Arc<Actor>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    let Body(mut fields) = Body::<Map<String, Value>>::from_request(Request::new(body), &()).await?;
    fields.insert("env".into(), json!(actor.env));
    parts.headers.clear();
    Ok(next.run(Request::from_parts(parts, Value::from(fields).to_string().into())).await)
}

#[derive(Deserialize)]
struct Invitation {
    link: String,
}

async fn open_session(
    Extension(site): Extension<Arc<Site>>,
    Body(Invitation { link }): Body<Invitation>,
) -> JsonReply<Value> {
    let spent =
        || Error::new(Code::Unauthorized, "that link has been used, or is too old", "Run `bidctl view` for a new one.");
    Ok(Json(json!({"session": site.sessions.redeem(&link).ok_or_else(spent)?})))
}

/// What the page's forms can offer.
#[derive(Serialize)]
struct Choices {
    dir: Option<PathBuf>,
    executors: Vec<String>,
    unconfined: Vec<String>,
    default_executor: String,
    permission: Permission,
    keys: Vec<String>,
}

async fn choices(State(runner): Shared, Extension(actor): Extension<Arc<Actor>>) -> JsonReply<Choices> {
    let config = blocking(|| Config::load(&runner.home.config))?;
    let executors = Vec::from_iter(config.executor_names().into_iter().map(str::to_owned));
    let is_unconfined = |name: &&String| config.executor(name, &actor.env).is_ok_and(|it| it.is_unconfined());
    Ok(Json(Choices {
        dir: actor.dir.clone(),
        unconfined: executors.iter().filter(is_unconfined).cloned().collect(),
        executors,
        default_executor: config.default_executor.clone(),
        permission: config.permission,
        keys: local_keys(&runner).iter().map(|key| key.public.name().to_owned()).collect(),
    }))
}

fn local_keys(runner: &Runner) -> Vec<PrivateKey> {
    let files = || std::fs::read_dir(runner.home.keys()).into_iter().flatten().flatten();
    blocking(|| files().filter_map(|file| PrivateKey::read(&file.path()).ok()).collect())
}

#[derive(Deserialize)]
struct Signing {
    /// As the user was shown it, so that nothing else can be signed for.
    request: ApprovalRequest,
    key: String,
    approved: bool,
}

async fn sign(
    State(runner): Shared,
    Named(handle): Named,
    Extension(actor): Extension<Arc<Actor>>,
    Body(signing): Body<Signing>,
) -> JsonReply<TaskView> {
    let key = local_keys(&runner).into_iter().find(|key| key.public.name() == signing.key).ok_or_else(|| {
        Error::new(
            Code::InvalidKey,
            format!("there is no key of {} here", signing.key),
            "`bidctl approve keygen NAME` makes one.",
        )
    })?;
    let decision = Some(signing.request.decide(&key, signing.approved, Timestamp::now())?);
    effects::approve(&runner, &handle, &Instruction { decision, env: actor.env.clone(), ..Instruction::default() })?;
    Ok(Json(runner.view(&handle)))
}
