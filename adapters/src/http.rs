//! HTTP clients.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Url};

/// A client for `url`. Retries are the caller's business, and a proxy is never used for this machine.
pub fn client(url: &str) -> reqwest::Result<Client> {
    builder(url).build()
}

pub fn builder(url: &str) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("bidctl/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .retry(reqwest::retry::never());
    if Url::parse(url).is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))) {
        builder = builder.no_proxy();
    }
    if url.starts_with("http://") {
        // Loading the system's certificates is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// The first `limit` bytes of a body. The rest is not read.
pub async fn read_at_most(mut response: reqwest::Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    Ok(body)
}

/// A body as JSON. It is `null` if it is not JSON, or is larger than a server's word about itself could be.
pub async fn json(response: reqwest::Response) -> reqwest::Result<serde_json::Value> {
    Ok(serde_json::from_slice(&read_at_most(response, 16 << 20).await?).unwrap_or_default())
}

/// Posts `body`, and says what went wrong without the address, which may hold a token.
pub async fn post_json(url: &str, body: String, key: &str, patience: Duration) -> Result<(), String> {
    let post = async {
        let request = client(url)?.post(url).timeout(patience).header("Idempotency-Key", key);
        request.header(reqwest::header::CONTENT_TYPE, "application/json").body(body).send().await?.error_for_status()
    };
    post.await.map(drop).map_err(|error| cause(&error.without_url()))
}
