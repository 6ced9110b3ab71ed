//! The port that receives webhooks. It serves `/hooks/NAME` and nothing else, to whoever has that trigger's secret.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::http::header::{CONTENT_LENGTH, RETRY_AFTER};
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use bid_core::config::Config;
use bid_core::trigger::{BODY_BYTES, Fired, FiringOutcome, Occasion, Source, signature};
use bid_core::{Code, Error, Result, read_secret};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::api::Refusal;
use crate::{Runner, blocking, lock};

/// So that senders cannot use up the Runner's descriptors and memory.
const MOST_CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(15);
const MINUTE: Duration = Duration::from_secs(60);
const OFF: &str = "No webhook is received until you run `bidctl config set triggers.listen 8787`.";

#[derive(Default)]
pub struct Listener {
    open: Mutex<Option<Open>>,
    /// Why it is not open, though it should be.
    problem: Mutex<Option<String>>,
    /// For each trigger, when its present minute began and how many deliveries it has had.
    counts: Mutex<HashMap<String, (Instant, u32)>>,
    /// When each trigger last had a delivery whose signature was wrong. Strangers must not cause writes, so it is not stored.
    unsigned: Mutex<HashMap<String, Timestamp>>,
    changing: tokio::sync::Mutex<()>,
}

struct Open {
    configured: SocketAddr,
    per_minute: u32,
    address: SocketAddr,
    accepting: AbortHandle,
}

impl Listener {
    pub fn address(&self) -> Result<String, String> {
        match &*lock(&self.open) {
            Some(open) => Ok(open.address.to_string()),
            None => Err(lock(&self.problem).clone().unwrap_or(OFF.into())),
        }
    }

    pub fn last_unsigned(&self, name: &str) -> Option<Timestamp> {
        lock(&self.unsigned).get(name).copied()
    }

    /// Only signed deliveries count, so that a stranger cannot use up a sender's share.
    fn admits(&self, name: &str) -> bool {
        let (most, mut counts) = (lock(&self.open).as_ref().map_or(0, |open| open.per_minute), lock(&self.counts));
        counts.retain(|_, (since, _)| since.elapsed() < MINUTE);
        let (_, count) = counts.entry(name.into()).or_insert((Instant::now(), 0));
        *count = count.saturating_add(1);
        *count <= most
    }
}

/// Opens, moves or closes the port, as the config now says. A config that cannot be read changes nothing.
pub async fn follow_config(runner: &Arc<Runner>) {
    let listener = &runner.triggers.listener;
    let _changing = listener.changing.lock().await;
    let Ok(settings) = blocking(|| Config::load(&runner.home.config)).map(|config| config.triggers) else { return };
    let (wanted, per_minute) = (settings.listen.map(|address| address.0), settings.per_minute.get());
    let stale = match &mut *lock(&listener.open) {
        Some(open) if Some(open.configured) == wanted => return open.per_minute = per_minute,
        open => open.take(),
    };
    if let Some(stale) = stale {
        stale.accepting.abort();
        while !stale.accepting.is_finished() {
            tokio::task::yield_now().await;
        }
    }
    *lock(&listener.problem) = None;
    let Some(configured) = wanted else { return };
    match TcpListener::bind(configured).await.and_then(|socket| Ok((socket.local_addr()?, socket))) {
        Ok((address, socket)) => {
            let accepting = tokio::spawn(accept(runner.clone(), socket)).abort_handle();
            *lock(&listener.open) = Some(Open { configured, per_minute, address, accepting });
        }
        Err(error) => {
            tracing::error!(%configured, %error, "cannot listen for webhooks");
            *lock(&listener.problem) =
                Some(format!("The Runner cannot listen on {configured}: {error}. Change `triggers.listen`."));
        }
    }
}

async fn accept(runner: Arc<Runner>, socket: TcpListener) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let accepted = tokio::select! {
            () = runner.stopped() => return,
            accepted = socket.accept() => accepted,
        };
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let runner = runner.clone();
        tokio::spawn(async move {
            tokio::time::timeout(CONNECTION_TIME, converse(&runner, stream)).await.ok();
            drop(place);
        });
    }
}

async fn converse(runner: &Arc<Runner>, stream: TcpStream) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(respond(deliver(runner, request).await)) });
    http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await.ok();
}

async fn deliver(runner: &Arc<Runner>, request: Request<Incoming>) -> Result<Fired> {
    let (head, body) = request.into_parts();
    let no_route = || Error::new(Code::UnknownRoute, "there is no such webhook", "POST to /hooks/NAME.");
    let name = head.uri.path().strip_prefix("/hooks/").filter(|_| head.method == Method::POST).ok_or_else(no_route)?;
    let stored = runner.triggers.get(name).map_err(|_| no_route())?;
    let Source::Webhook { secret_file, .. } = &stored.trigger.source else { return Err(no_route()) };
    let too_large = || Error::new(Code::TooLarge, "the body is over 1 MiB, or broke off", "Send less.");
    let declared = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    // What is only a little too large is still read, or its sender would see a broken connection and not the refusal.
    let limit = if declared.is_some_and(|length| length > 4 * BODY_BYTES) { 0 } else { 4 * BODY_BYTES };
    let body =
        to_bytes(Body::new(body), limit).await.ok().filter(|body| body.len() <= BODY_BYTES).ok_or_else(too_large)?;
    let headers: BTreeMap<_, _> = head
        .headers
        .iter()
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
        .collect();
    let (secret, at) =
        (blocking(|| read_secret(secret_file)).map_err(|error| Error { code: Code::Io, ..error })?, Timestamp::now());
    let id = blocking(|| signature::verify(&secret, &headers, &body, at)).ok_or_else(|| {
        lock(&runner.triggers.listener.unsigned).insert(name.into(), at);
        let hint = "Sign it as Standard Webhooks or GitHub does, with the trigger's secret and a true clock.";
        Error::new(Code::Unauthorized, "the signature is missing, wrong or too old", hint)
    })?;
    if stored.is_paused {
        return Err(Error::new(Code::TriggerPaused, "the trigger is paused", "Send it again later."));
    }
    if !runner.triggers.listener.admits(name) {
        return Err(Error::new(
            Code::RateLimited,
            "the trigger has had too many deliveries",
            "Send it again in a minute.",
        ));
    }
    let body = String::from_utf8(body.into())
        .map_err(|_| Error::new(Code::InvalidRequest, "the body is not UTF-8", "Send application/json."))?;
    super::fire_and_note(runner, &stored.trigger, &Occasion { id, is_keyed: false, at, body, headers })
}

fn respond(delivered: Result<Fired>) -> Response {
    let error = match delivered {
        Ok(fired) if matches!(fired.outcome, FiringOutcome::Started | FiringOutcome::Signalled) => {
            return (StatusCode::ACCEPTED, Json(fired)).into_response();
        }
        Ok(fired) => return Json(fired).into_response(),
        Err(error) => error,
    };
    let is_about_delivery = matches!(
        error.code,
        Code::UnknownRoute
            | Code::TooLarge
            | Code::Unauthorized
            | Code::TriggerPaused
            | Code::RateLimited
            | Code::InvalidRequest
            | Code::InvalidFlow
            | Code::InvalidId
            | Code::UnknownTask
            | Code::KeyConflict
            | Code::WrongState
            | Code::GrantExceeded
    );
    // Any other trouble is this machine's. The sender should try again, and is not told its paths.
    let error = if is_about_delivery {
        error
    } else {
        tracing::error!(%error, "could not take a webhook");
        Error::new(
            Code::Unavailable,
            "the delivery could not be taken",
            "Send it again later. runner.log has the cause.",
        )
    };
    let mut response = Refusal::from(error).into_response();
    if matches!(response.status(), StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("60"));
    }
    response
}
