//! Launching llama.cpp's server.

use std::io;
use std::net::TcpListener;
use std::time::Duration;

use bid_core::config::{LocalServer, Variables};

use crate::process::Invocation;

pub struct Launch {
    pub invocation: Invocation,
    pub address: Address,
}

#[derive(Clone)]
pub struct Address {
    pub url: String,
    /// Other users of the machine can reach the port, so the server wants a key.
    pub key: String,
}

pub fn launch(server: &LocalServer, env: &Variables) -> io::Result<Launch> {
    let port = TcpListener::bind(("127.0.0.1", 0))?.local_addr()?.port().to_string();
    let (model, context) = (server.gguf.to_string_lossy(), server.context_tokens.to_string());
    let program = server.program.to_string_lossy();
    let own = [
        &program,
        "--model",
        &model,
        "--ctx-size",
        &context,
        "--host",
        "127.0.0.1",
        "--port",
        &port,
        "--parallel",
        "1",
        "--jinja",
    ];
    let argv = own.into_iter().map(str::to_owned).chain(server.args.iter().cloned()).collect();
    let (mut env, key) = (env.clone(), uuid::Uuid::new_v4().simple().to_string());
    env.set("LLAMA_API_KEY", &key);
    let invocation = Invocation { argv, cwd: "/".into(), env, stdin: String::new() };
    Ok(Launch { invocation, address: Address { url: format!("http://127.0.0.1:{port}"), key } })
}

/// Returns once the model is loaded. The server gives no other sign than answering.
pub async fn ready(address: &Address) -> reqwest::Result<()> {
    let client = crate::http::client(&address.url)?;
    let health = || client.get(format!("{}/health", address.url)).timeout(Duration::from_secs(5)).send();
    while !health().await.is_ok_and(|reply| reply.status().is_success()) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
