//! Launching llama.cpp's server.

use std::io;
use std::net::TcpListener;
use std::time::Duration;

use bid_core::config::{LocalServer, Variables};

use crate::process::Invocation;

/// The flags for n-gram speculation, which needs no second model.
pub const SPECULATION: [&str; 6] =
    ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "4", "--spec-ngram-simple-size-m", "15"];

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

/// Has the model write out a function again, as it does for an edit. Gives the server's own count of tokens a second.
pub async fn copying_speed(address: &Address) -> Option<f64> {
    let function = "def mean(values, default=None):\n    total = 0\n    count = 0\n    for value in values:\n        \
                    total += value\n        count += 1\n    if count == 0:\n        return default\n    return total / count\n";
    let prompt = format!("{function}\n# The same function again:\ndef mean(");
    let body = serde_json::json!({"prompt": prompt, "n_predict": 48, "temperature": 0, "ignore_eos": true});
    let request = crate::http::client(&address.url).ok()?.post(format!("{}/completion", address.url));
    let reply = crate::http::json(request.bearer_auth(&address.key).json(&body).send().await.ok()?).await.ok()?;
    reply["timings"]["predicted_per_second"].as_f64()
}
