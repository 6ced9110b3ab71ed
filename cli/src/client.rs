//! Talking to the Runner over the spool.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bid_adapters::socket::with_address;
use bid_core::api::{CALLER, ErrorBody, Instruction, TaskView};
use bid_core::config::{Config, Variables};
use bid_core::{Code, Error, Home, IoContext, Result, TaskRef, limits};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, Request};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::args::parent_task;
use crate::daemon;

const PING_INTERVAL: Duration = Duration::from_secs(5);

pub struct Client {
    pub home: Home,
}

/// The route of a task as the user named it, with `action` appended.
pub fn task_route(id: &str, action: &str) -> Result<String> {
    Ok(format!("/v1/tasks/{}{action}", id.parse::<TaskRef>()?))
}

pub fn with_query(route: &str, query: &impl Serialize) -> Result<String> {
    let query = serde_urlencoded::to_string(query)
        .map_err(|error| Error::new(Code::InvalidRequest, error.to_string(), "Use UTF-8 paths."))?;
    Ok(format!("{route}?{query}"))
}

impl Client {
    pub async fn task(&self, id: &str) -> Result<TaskView> {
        self.get(&task_route(id, "")?).await
    }

    /// Like [`task`](Self::task), but it waits for a shared store that is out of reach.
    pub async fn task_once_stored(&self, id: &str) -> Result<TaskView> {
        match self.task(id).await {
            Err(error) if error.code == Code::StoreUnavailable && daemon::is_running(&self.home) => {
                self.follow(&task_route(id, "")?).await
            }
            found => found,
        }
    }

    /// The body of a reply that goes on for as long as there is something to tell.
    pub async fn stream(&self, route: &str) -> Result<Incoming> {
        let stream = self.connect_or_start().await?;
        Ok(send(stream, self.build(Method::GET, route, Vec::new())?).await.map_err(went_away)?.into_body())
    }

    /// The part of this process's environment that tasks may get.
    pub fn variables(&self) -> Result<Variables> {
        Config::load(&self.home.config).map(|config| Variables::of_submitter(&config))
    }

    /// Reading changes nothing, so a Runner that dies before it answers is asked again.
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        match self.get_once(route).await {
            Err(error) if error.code == Code::RunnerUnreachable => self.follow(route).await,
            result => result,
        }
    }

    async fn get_once<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.exchange(self.connect_or_start().await?, Method::GET, route, Vec::new()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body)
            .map_err(|error| Error::new(Code::InvalidRequest, error.to_string(), "Use UTF-8 paths."))?;
        limits::require_at_most("the request", body.len(), limits::REQUEST_BYTES)?;
        self.exchange(self.connect_or_start().await?, Method::POST, route, body).await
    }

    /// Moves a task on, and sends its secrets again in case the Runner has restarted.
    pub async fn instruct(&self, id: &str, action: &str, instruction: Instruction) -> Result<TaskView> {
        let (task, mut env) = (self.task(id).await?, self.variables()?);
        env.inherit(&task.secrets);
        self.post(&format!("/v1/tasks/{}{action}", task.id), &Instruction { env, ..instruction }).await
    }

    /// A long wait. It outlasts a Runner that crashes, and respects one that was stopped.
    pub async fn follow<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.persist(async || self.get_once(route).await).await
    }

    /// For a request that is safe to repeat.
    pub async fn persist<T>(&self, request: impl AsyncFn() -> Result<T>) -> Result<T> {
        let mut crashes = 0;
        loop {
            if !self.home.socket().exists() && !daemon::is_running(&self.home) {
                return Err(Error::new(
                    Code::RunnerStopped,
                    "the Runner was stopped",
                    "Tasks go on when it next starts: `bidctl runner start`.",
                ));
            }
            match request().await {
                Err(error) if error.code == Code::RunnerUnreachable && crashes < 3 => crashes += 1,
                // Its tasks wait for the database, so a wait for them does too.
                Err(error) if error.code == Code::StoreUnavailable && daemon::is_running(&self.home) => {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                result => return result,
            }
        }
    }

    /// `None` if no Runner is listening.
    pub fn connect(&self) -> Result<Option<UnixStream>> {
        let socket = self.home.socket();
        match with_address(&socket, |address| UnixStream::connect(address)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(Error::new(
                Code::SocketDenied,
                format!("this process may not connect to {}; agents' sandboxes refuse Unix sockets", socket.display()),
                "Use the tools of the `bid` MCP server, which the user registers with `bidctl setup`.",
            )),
            stream => stream.map(Some).at("connect to", &socket),
        }
    }

    async fn connect_or_start(&self) -> Result<UnixStream> {
        match self.connect()? {
            Some(stream) => Ok(stream),
            None => daemon::start(self).await,
        }
    }

    /// Makes one request. It may take any time, as long as the Runner goes on answering others.
    pub async fn exchange<T: DeserializeOwned>(
        &self,
        stream: UnixStream,
        method: Method,
        route: &str,
        body: Vec<u8>,
    ) -> Result<T> {
        tokio::select! {
                    biased;
                    answer = self.request(stream, method, route, body) => answer,
                    () = self.until_unresponsive() => Err(daemon::unresponsive(&self.home)),
        }
    }

    async fn until_unresponsive(&self) {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            let Ok(Some(stream)) = self.connect() else { continue };
            let ping = self.request::<IgnoredAny>(stream, Method::GET, "/v1/runner", Vec::new());
            if tokio::time::timeout(daemon::PATIENCE, ping).await.is_err() {
                return;
            }
        }
    }

    fn build(&self, method: Method, route: &str, body: Vec<u8>) -> Result<Request<Full<Bytes>>> {
        // Read after connecting: a Runner writes its token before it listens.
        let token = std::fs::read_to_string(self.home.token()).at("read", self.home.token())?;
        let request = Request::builder()
            .method(method)
            .uri(route)
            .header(HOST, "bid")
            .header(CONTENT_TYPE, "application/json")
            .header(AUTHORIZATION, format!("Bearer {}", token.trim()));
        let request = parent_task().into_iter().fold(request, |request, id| request.header(CALLER, id.to_string()));
        request.body(Full::new(Bytes::from(body))).map_err(|_| self.wrong_token())
    }

    async fn request<T: DeserializeOwned>(
        &self,
        stream: UnixStream,
        method: Method,
        route: &str,
        body: Vec<u8>,
    ) -> Result<T> {
        let response = send(stream, self.build(method, route, body)?).await.map_err(went_away)?;
        let status = response.status();
        let bytes = response.collect().await.map_err(went_away)?.to_bytes();
        let unreadable = |error| {
            Error::new(
                Code::Internal,
                format!("the Runner's answer is unreadable: {error}"),
                "After an upgrade, run `bidctl runner stop`.",
            )
        };
        match status {
            hyper::StatusCode::UNAUTHORIZED => Err(self.wrong_token()),
            status if status.is_success() => serde_json::from_slice(&bytes).map_err(unreadable),
            _ => Err(serde_json::from_slice::<ErrorBody>(&bytes).map_err(unreadable)?.error),
        }
    }

    fn wrong_token(&self) -> Error {
        Error::new(
            Code::Unauthorized,
            format!("the Runner does not accept {}", self.home.token().display()),
            daemon::restart_hint(&self.home),
        )
    }
}

fn went_away(error: impl std::fmt::Display) -> Error {
    let hint = "It may have acted first: see `bidctl task list`. A submission with --key is safe to repeat.";
    Error::new(Code::RunnerUnreachable, format!("the Runner went away before it answered: {error}"), hint)
}

async fn send(stream: UnixStream, request: Request<Full<Bytes>>) -> io::Result<hyper::Response<Incoming>> {
    stream.set_nonblocking(true)?;
    let stream = hyper_util::rt::TokioIo::new(tokio::net::UnixStream::from_std(stream)?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}
