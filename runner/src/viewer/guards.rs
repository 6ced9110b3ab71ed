//! The layers that a request passes: its host name, the address's token, its origin and its session.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use bid_core::{Code, Error};
use subtle::ConstantTimeEq;
use tower::ServiceBuilder;
use tower_http::set_header::SetResponseHeaderLayer;

use super::Site;
use crate::api::Refusal;

const POLICY: &str = "default-src 'self'; img-src data:; object-src 'none'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// What every request passes, and what every reply carries.
pub fn around(pages: Router) -> Router {
    let set = |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    pages.layer(
        ServiceBuilder::new()
            .layer(set(header::CONTENT_SECURITY_POLICY, POLICY))
            .layer(set(header::REFERRER_POLICY, "same-origin"))
            .layer(set(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .layer(set(header::CACHE_CONTROL, "no-store"))
            .layer(from_fn(require_loopback_name))
            .layer(from_fn(require_token)),
    )
}

fn header_of(request: &Request, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Any other name could be a site that has pointed itself at this machine. The port differs behind `ssh -L`.
async fn require_loopback_name(request: Request, next: Next) -> Response {
    let host = header_of(&request, header::HOST).parse::<Authority>();
    if !host.is_ok_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())) {
        return (StatusCode::FORBIDDEN, "Open this page as 127.0.0.1 or localhost.").into_response();
    }
    next.run(request).await
}

async fn require_token(Extension(site): Extension<Arc<Site>>, request: Request, next: Next) -> Response {
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    if *site.is_closed.borrow() || !bool::from(given.as_bytes().ct_eq(site.address.token.as_bytes())) {
        return (StatusCode::UNAUTHORIZED, "Open the address that `bidctl view` prints.").into_response();
    }
    next.run(request).await
}

/// Refuses what another site's page sends.
pub async fn require_own_origin(request: Request, next: Next) -> Response {
    if header_of(&request, header::ORIGIN).strip_prefix("http://") != Some(header_of(&request, header::HOST)) {
        return (StatusCode::FORBIDDEN, "Only the viewer's own page may send this.").into_response();
    }
    next.run(request).await
}

/// Passes on whom the session acts for. It is no cookie, since a browser gives those to every port of a host.
pub async fn require_session(
    Extension(site): Extension<Arc<Site>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let token = header_of(&request, header::AUTHORIZATION).strip_prefix("Bearer ");
    let refusal = || Error::new(Code::Unauthorized, "this page may only read", "Run `bidctl view`, and open its link.");
    let actor = token.and_then(|token| site.sessions.actor(token)).ok_or_else(refusal)?;
    request.extensions_mut().insert(actor);
    Ok(next.run(request).await)
}
