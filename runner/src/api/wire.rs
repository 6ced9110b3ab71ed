//! Requests in and errors out, so that every refusal has the same JSON shape.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bid_core::api::{CALLER, ErrorBody};
use bid_core::{Code, Error, limits};
use serde::de::DeserializeOwned;

use crate::tasks::Handle;
use crate::{Runner, grants};

pub struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::GrantExceeded => StatusCode::FORBIDDEN,
            Code::UnknownTask
            | Code::UnknownRoute
            | Code::UnknownState
            | Code::UnknownTrigger
            | Code::UnknownLadder
            | Code::UnknownRunner => StatusCode::NOT_FOUND,
            Code::KeyConflict | Code::WrongState | Code::Conflict | Code::StaleInput | Code::TaskMoved => {
                StatusCode::CONFLICT
            }
            Code::SnapshotMissing => StatusCode::GONE,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Code::ModelFailed | Code::GitFailed | Code::ToolServerFailed => StatusCode::BAD_GATEWAY,
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::RunnerStopped
            | Code::TriggerPaused
            | Code::Unavailable
            | Code::StoreUnavailable
            | Code::RunnerDown => StatusCode::SERVICE_UNAVAILABLE,
            Code::JournalDamaged | Code::Io | Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, Json(ErrorBody { error: self.0 })).into_response()
    }
}

fn malformed(cause: impl std::fmt::Display) -> Refusal {
    Error::new(
        Code::InvalidRequest,
        format!("the request is not valid: {cause}"),
        "docs/spool.md describes each route.",
    )
    .into()
}

/// A JSON body. An empty one counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let declared = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        limits::require_at_most("the request", declared.unwrap_or(0), limits::REQUEST_BYTES)?;
        let bytes = axum::body::to_bytes(request.into_body(), limits::REQUEST_BYTES).await.map_err(malformed)?;
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self).map_err(malformed)
    }
}

pub struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Query::try_from_uri(&parts.uri).map(|Query(parameters)| Self(parameters)).map_err(malformed)
    }
}

/// The task that the path names.
pub struct Named(pub Arc<Handle>);

impl FromRequestParts<Arc<Runner>> for Named {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, runner: &Arc<Runner>) -> Result<Self, Refusal> {
        let parameters = RawPathParams::from_request_parts(parts, runner).await.map_err(malformed)?;
        let id = parameters.iter().last().map_or("", |(_, id)| id);
        let handle = runner.find_current(id.parse()?)?;
        if !parts.method.is_safe()
            && let Caller(Some(caller)) = Caller::from_request_parts(parts, runner).await?
        {
            grants::require_reach(&caller, &handle)?;
        }
        Ok(Self(handle))
    }
}

/// The task on whose behalf the request is made.
pub struct Caller(pub Option<Arc<Handle>>);

impl FromRequestParts<Arc<Runner>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, runner: &Arc<Runner>) -> Result<Self, Refusal> {
        let id = parts.headers.get(CALLER).map(|id| id.to_str().unwrap_or_default().parse()).transpose()?;
        Ok(Self(runner.grants.caller(id)?))
    }
}

/// Lets a request through unless its caller was given a grant. It guards what changes the Runner as a whole.
pub struct Unrestricted;

impl FromRequestParts<Arc<Runner>> for Unrestricted {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, runner: &Arc<Runner>) -> Result<Self, Refusal> {
        let Caller(caller) = Caller::from_request_parts(parts, runner).await?;
        grants::require_unrestricted(caller.as_deref())?;
        Ok(Self)
    }
}
