//! A step's HTTP request. It runs as a supervised program of its own, so that it outlives the Runner as a command does.

use std::io::Write;

use bid_core::flow::{Http, UNKNOWN};
use reqwest::{Method, RequestBuilder, Response, redirect};

use crate::http;

/// The hidden subcommand that calls [`send`].
pub const HELPER: &str = "request";

const FAILED: i32 = 1;

/// Prints the reply's body, and gives the exit code that says whether the request took effect.
pub async fn send(request: &Http) -> i32 {
    let reply = match prepare(request) {
        Ok(prepared) => prepared.send().await,
        Err(problem) => return say(FAILED, problem),
    };
    let mut reply = match reply {
        Ok(reply) => reply,
        Err(error) if error.is_connect() || error.is_builder() => return say(FAILED, http::cause(&error)),
        Err(error) => return say(UNKNOWN, http::cause(&error)),
    };
    let status = reply.status();
    match print(&mut reply).await {
        Ok(()) if status.is_success() => 0,
        _ if status.is_client_error() => say(FAILED, format!("HTTP {status}")),
        // A server that fails or redirects may have acted first.
        Ok(()) => say(UNKNOWN, format!("HTTP {status}")),
        Err(error) => say(UNKNOWN, format!("HTTP {status}, and then {}", http::cause(&error))),
    }
}

fn prepare(request: &Http) -> Result<RequestBuilder, String> {
    // A redirect would carry secret headers to wherever it points.
    let client =
        http::builder(&request.url).redirect(redirect::Policy::none()).build().map_err(|error| http::cause(&error))?;
    let method: Method = request.method().parse().map_err(|error| format!("{error}"))?;
    let headers = request.headers.iter();
    let prepared =
        headers.fold(client.request(method, &request.url), |prepared, (name, value)| prepared.header(name, value));
    Ok(match (&request.json, &request.body) {
        (Some(json), _) => prepared.json(json),
        (None, Some(body)) => prepared.body(body.clone()),
        (None, None) => prepared,
    })
}

async fn print(reply: &mut Response) -> reqwest::Result<()> {
    let mut stdout = std::io::stdout();
    while let Some(chunk) = reply.chunk().await? {
        stdout.write_all(&chunk).and_then(|()| stdout.flush()).ok();
    }
    Ok(())
}

fn say(code: i32, words: String) -> i32 {
    writeln!(std::io::stderr(), "{words}").ok();
    code
}
