//! The spool: HTTP and JSON over a Unix socket, for the Runner's own user only.

mod audit;
mod events;
mod grants;
#[cfg(feature = "openapi")]
pub mod openapi;
mod reach;
mod reading;
mod routes;
mod runs;
mod search;
mod states;
mod table;
mod triggers;
mod wire;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::serve::IncomingStream;
use bid_adapters::socket::with_address;
use bid_core::{Code, Error, IoContext, Result, create_private_dir, write_atomically};
use nix::unistd::geteuid;
use subtle::ConstantTimeEq;
use tokio::net::UnixListener;

use crate::Runner;
pub use reading::reading;
pub use routes::{JsonReply, Shared, acting, router, unless_stopping};
pub use search::index_old_tasks;
pub use wire::{Body, Named, Parameters, Refusal};

/// Opens the spool with a new token, and returns the server to run on it.
pub fn listen(runner: &Arc<Runner>) -> Result<impl Future<Output = ()> + use<>> {
    let (spool, socket) = (&runner.home.spool, runner.home.socket());
    create_private_dir(spool)?;
    let metadata = fs::metadata(spool).at("inspect", spool)?;
    // A sticky folder is a shared one like /tmp, which must not be made private.
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o1000 != 0 {
        let message = format!("the spool {} is shared or belongs to another user", spool.display());
        return Err(Error::new(Code::UnsafeFolder, message, "Point BID_RUNNER_SPOOL at a folder of its own."));
    }
    if with_address(&socket, |address| std::os::unix::net::UnixStream::connect(address)).is_ok() {
        let message = format!("the Runner of another BID_HOME is using the spool {}", spool.display());
        return Err(Error::new(Code::InvalidSetting, message, "Give each BID_HOME a spool of its own."));
    }
    fs::set_permissions(spool, Permissions::from_mode(0o700)).at("protect", spool)?;
    let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
    write_atomically(&runner.home.token(), token.as_bytes())?;
    fs::remove_file(&socket).ok();
    let listener = with_address(&socket, |address| UnixListener::bind(address)).at("listen on", &socket)?;
    fs::set_permissions(&socket, Permissions::from_mode(0o600)).at("protect", &socket)?;

    let service = routes::router(runner.clone()).layer(from_fn_with_state(Arc::from(token), authenticate));
    let runner = runner.clone();
    let server = axum::serve(listener, service.into_make_service_with_connect_info::<Peer>());
    Ok(async move { drop(server.with_graceful_shutdown(async move { runner.stopped().await }).await) })
}

#[derive(Clone)]
struct Peer {
    is_owner: bool,
}

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self { is_owner: stream.io().peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw()) }
    }
}

async fn authenticate(
    State(token): State<Arc<str>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if peer.is_owner && given.is_some_and(|given| given.ct_eq(token.as_bytes()).into()) {
        return Ok(next.run(request).await);
    }
    let hint = "Send the spool's `token` file as a bearer token, as the Runner's user. A Runner writes a new one when it starts.";
    Err(Error::new(Code::Unauthorized, "the Runner refused this token or user", hint).into())
}
