//! Web search: `GET endpoint?q=…`, answered by JSON with a `results` list.

use std::time::Duration;

use bid_core::team::search::{RESULTS_SHOWN, SearchResult};
use reqwest::Url;
use serde::Deserialize;

use crate::http;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 2 << 20;

#[derive(Deserialize)]
struct SearchResponse {
    results: Vec<SearchResult>,
}

/// The error is for the Worker to read, and leaves out the address, which can hold a key.
pub async fn search(endpoint: &str, query: &str) -> Result<Vec<SearchResult>, String> {
    let failed = |error: reqwest::Error| http::cause(&error.without_url());
    let url = Url::parse_with_params(endpoint, [("q", query)]).map_err(|error| error.to_string())?;
    let response = http::client(endpoint).map_err(failed)?.get(url).timeout(TIMEOUT).send().await;
    let response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let body = http::read_at_most(response, MAX_BYTES + 1).await.map_err(failed)?;
    if body.len() > MAX_BYTES {
        return Err("the answer is too large".into());
    }
    let SearchResponse { mut results } =
        serde_json::from_slice(&body).map_err(|error| format!("the answer is not JSON with `results`: {error}"))?;
    results.truncate(RESULTS_SHOWN);
    Ok(results)
}

pub fn stand_in() -> Vec<SearchResult> {
    let content = Some("BID_SEARCH_MOCK is set, so nothing was searched.".into());
    vec![SearchResult { title: Some("Mock result".into()), url: None, content }]
}
