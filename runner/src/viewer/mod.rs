//! The viewer: a page on loopback. Its address holds a token that only reads, and it comes back with the next Runner.

mod acting;
mod assets;
mod guards;
mod live;
mod reading;
mod sessions;
mod timeline;

use std::io::ErrorKind;
use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use bid_core::api::{ViewerRequest, ViewerView};
use bid_core::{Code, Error, IoContext, Result, write_atomically};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;

use crate::cluster::relay;
use crate::{Runner, api};
pub use reading::page_routes;
use sessions::Sessions;

#[derive(Clone, Serialize, Deserialize)]
struct ViewerAddress {
    port: u16,
    token: String,
}

/// One opening of the viewer. A connection can outlast it, so each request looks at `is_closed`.
struct Site {
    address: ViewerAddress,
    sessions: Sessions,
    is_closed: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Viewer(Mutex<Option<(Arc<Site>, JoinHandle<()>)>>);

fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub async fn set(runner: &Arc<Runner>, ViewerRequest { port, stop, actor }: ViewerRequest) -> Result<ViewerView> {
    let (mut open, path) = (runner.viewer.0.lock().await, runner.home.viewer());
    if let Some((site, server)) = open.take_if(|(site, _)| stop || port.is_some_and(|port| port != site.address.port)) {
        site.is_closed.send_replace(true);
        server.abort();
        server.await.ok();
    }
    if stop {
        std::fs::remove_file(&path)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
            .at("remove", &path)?;
        return Ok(ViewerView { url: None, link: None });
    }
    let (site, _) = match &mut *open {
        Some(opened) => opened,
        closed => {
            let opened =
                closed.insert(serve(runner, ViewerAddress { port: port.unwrap_or(0), token: secret() }).await?);
            write_atomically(&path, serde_json::json!(opened.0.address).to_string().as_bytes())?;
            opened
        }
    };
    let url = format!("http://127.0.0.1:{}/{}/", site.address.port, site.address.token);
    // In the fragment, which a browser sends to no server.
    let link = actor.map(|actor| format!("{url}#link={}", site.sessions.invite(actor)));
    Ok(ViewerView { url: Some(url), link })
}

/// So that a page that was left open goes on working.
pub async fn reopen(runner: &Arc<Runner>) {
    if let Some(address) =
        std::fs::read(runner.home.viewer()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok())
    {
        *runner.viewer.0.lock().await = serve(runner, address).await.ok();
    }
}

async fn serve(runner: &Arc<Runner>, mut address: ViewerAddress) -> Result<(Arc<Site>, JoinHandle<()>)> {
    let listener = TcpListener::bind(("127.0.0.1", address.port)).await.map_err(|error| {
        Error::new(
            Code::InvalidRequest,
            format!("cannot listen on port {}: {error}", address.port),
            "Leave out --port.",
        )
    })?;
    address.port = listener.local_addr().map_err(Error::internal)?.port();
    let prefix = format!("/{}", address.token);
    let site = Arc::new(Site { address, sessions: Sessions::default(), is_closed: watch::Sender::new(false) });
    let reads = api::reading()
        .into_router()
        .merge(reading::routes())
        .route_layer(from_fn_with_state(runner.clone(), relay::layer));
    let routes = reads.merge(acting::routes(runner));
    let pages = Router::new().nest(&prefix, routes).with_state(runner.clone()).merge(assets::routes(&prefix));
    let pages = guards::around(pages).layer(Extension(site.clone()));
    Ok((site, tokio::spawn(async move { drop(axum::serve(listener, pages).await) })))
}
