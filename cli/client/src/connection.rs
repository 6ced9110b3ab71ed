//! Finding the Runner's socket, and finding it again after a restart.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::blocking::Client as Http;
use reqwest::{StatusCode, Url};
use serde_json::Value;

use crate::Error;

const PAUSE: Duration = Duration::from_millis(250);

pub struct Connection {
    bidctl: Box<dyn Fn() -> Command + Send + Sync>,
    /// With the spool's token.
    open: Mutex<Option<(Http, String)>>,
}

fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::Unreachable(cause.to_string())
}

fn refusal(reply: &Value) -> Error {
    let field = |name: &str| reply["error"][name].as_str().unwrap_or_default().to_owned();
    Error::Refused { code: field("code"), message: field("message"), hint: field("hint") }
}

impl Connection {
    pub fn new(bidctl: Box<dyn Fn() -> Command + Send + Sync>) -> Self {
        Self { bidctl, open: Mutex::default() }
    }

    /// Every request of this crate is safe to repeat, so it is tried until the Runner answers or `patience` is used up.
    pub fn post(&self, route: &[&str], body: &Value, patience: Duration) -> Result<Value, Error> {
        let mut url = Url::parse("http://bid/v1").map_err(unreachable)?;
        url.path_segments_mut().map_err(|()| unreachable("its address has no path"))?.extend(route);
        let began = Instant::now();
        loop {
            let passing = match self.send(url.clone(), body) {
                Ok((status, reply)) if status.is_success() => return Ok(reply),
                Ok((status, reply)) if status == StatusCode::UNAUTHORIZED || status.is_server_error() => {
                    refusal(&reply)
                }
                Ok((_, reply)) => return Err(refusal(&reply)),
                Err(error) => error,
            };
            if began.elapsed() > patience {
                return Err(passing);
            }
            *self.open.lock().unwrap_or_else(PoisonError::into_inner) = None;
            std::thread::sleep(PAUSE);
        }
    }

    fn send(&self, url: Url, body: &Value) -> Result<(StatusCode, Value), Error> {
        let (http, token) = self.connect()?;
        let reply = http.post(url).bearer_auth(token).json(body).send().map_err(unreachable)?;
        Ok((reply.status(), reply.json().map_err(unreachable)?))
    }

    fn connect(&self) -> Result<(Http, String), Error> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(open) = &*open {
            return Ok(open.clone());
        }
        let started = (self.bidctl)().args(["runner", "start", "--json"]).output();
        let runner: Value =
            serde_json::from_slice(&started.map_err(|error| unreachable(format!("bidctl: {error}")))?.stdout)?;
        let spool = Path::new(runner["spool"].as_str().ok_or_else(|| refusal(&runner))?);
        let token = std::fs::read_to_string(spool.join("token")).map_err(unreachable)?;
        let http = Http::builder().unix_socket(spool.join("socket")).no_proxy().build().map_err(unreachable)?;
        Ok(open.insert((http, token.trim().into())).clone())
    }
}
