//! The viewer: a read-only page on loopback. Its address holds its token, and it comes back with the next Runner.

use std::io::ErrorKind;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bid_core::api::{ViewerRequest, ViewerView};
use bid_core::{Code, Error, IoContext, Result, write_atomically};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::{Runner, api};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 8] = [
    ("", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("app.js", SCRIPT, include_str!("page/app.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("task.js", SCRIPT, include_str!("page/task.js")),
    ("timeline.js", SCRIPT, include_str!("page/timeline.js")),
    ("effects.js", SCRIPT, include_str!("page/effects.js")),
    ("diff.js", SCRIPT, include_str!("page/diff.js")),
];

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone, Serialize, Deserialize)]
struct ViewerAddress {
    port: u16,
    token: String,
}

#[derive(Default)]
pub struct Viewer(Mutex<Option<(ViewerAddress, JoinHandle<()>)>>);

pub async fn set(runner: &Arc<Runner>, ViewerRequest { port, stop }: ViewerRequest) -> Result<ViewerView> {
    let (mut open, path) = (runner.viewer.0.lock().await, runner.home.viewer());
    if let Some((_, server)) = open.take_if(|(address, _)| stop || port.is_some_and(|port| port != address.port)) {
        server.abort();
        server.await.ok();
    }
    if stop {
        std::fs::remove_file(&path)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
            .at("remove", &path)?;
    } else if open.is_none() {
        let opened =
            serve(runner, ViewerAddress { port: port.unwrap_or(0), token: uuid::Uuid::new_v4().simple().to_string() });
        let (address, _) = open.insert(opened.await?);
        write_atomically(&path, serde_json::json!(address).to_string().as_bytes())?;
    }
    Ok(ViewerView {
        url: open.as_ref().map(|(ViewerAddress { port, token }, _)| format!("http://127.0.0.1:{port}/{token}/")),
    })
}

/// So that a page that was left open goes on working.
pub async fn reopen(runner: &Arc<Runner>) {
    if let Some(address) =
        std::fs::read(runner.home.viewer()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok())
    {
        *runner.viewer.0.lock().await = serve(runner, address).await.ok();
    }
}

async fn serve(runner: &Arc<Runner>, mut address: ViewerAddress) -> Result<(ViewerAddress, JoinHandle<()>)> {
    let listener = TcpListener::bind(("127.0.0.1", address.port)).await.map_err(|error| {
        Error::new(
            Code::InvalidRequest,
            format!("cannot listen on port {}: {error}", address.port),
            "Leave out --port.",
        )
    })?;
    address.port = listener.local_addr().map_err(Error::internal)?.port();
    let prefix = format!("/{}", address.token);
    let mut pages = Router::new().nest(&prefix, api::reading()).with_state(runner.clone());
    for (name, kind, content) in ASSETS {
        pages = pages.route(&format!("{prefix}/{name}"), get(async move || ([(header::CONTENT_TYPE, kind)], content)));
    }
    let pages = pages.layer(from_fn_with_state((runner.clone(), address.clone()), guard));
    Ok((address, tokio::spawn(async move { drop(axum::serve(listener, pages).await) })))
}

async fn guard(
    State((runner, address)): State<(Arc<Runner>, ViewerAddress)>,
    request: Request,
    next: Next,
) -> Response {
    // Any other name could be a site that has pointed itself at this machine.
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    if !["127.0.0.1", "localhost"].iter().any(|name| host == Some(&format!("{name}:{}", address.port))) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    // A connection can outlast the viewer that accepted it.
    let accepts = |(open, _): &(ViewerAddress, _)| bool::from(given.as_bytes().ct_eq(open.token.as_bytes()));
    if !runner.viewer.0.lock().await.as_ref().is_some_and(accepts) {
        return (StatusCode::UNAUTHORIZED, "Open the address that `bidctl view` prints.").into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
