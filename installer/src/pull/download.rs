//! Downloads, with progress and checksums.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bid_adapters::http;
use bid_core::{Code, Error, IoContext, Result};
use futures_util::StreamExt;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::say;

const SILENCE: Duration = Duration::from_secs(120);

fn failed(url: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::DownloadFailed,
        format!("could not get {url}: {cause}"),
        "Check the network, and run the command again.",
    )
}

async fn get(url: &str) -> Result<reqwest::Response> {
    let request = async { http::client(url)?.get(url).send().await };
    let response = tokio::time::timeout(SILENCE, request).await.map_err(|error| failed(url, error))?;
    let response = response.map_err(|error| failed(url, http::cause(&error)))?;
    if response.status().is_success() { Ok(response) } else { Err(failed(url, response.status())) }
}

pub async fn json<T: DeserializeOwned>(url: &str) -> Result<T> {
    get(url).await?.json().await.map_err(|error| failed(url, http::cause(&error)))
}

/// `target` appears only once it is whole and has that checksum.
pub async fn file(url: &str, target: &Path, sha256: &str) -> Result<()> {
    let response = get(url).await?;
    let size = response.content_length();
    say(format!("Downloading {url}{}", size.map(|size| format!(" ({})", HumanBytes(size))).unwrap_or_default()));
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")
        .map_err(Error::internal)?;
    let progress = size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    let partial = target.with_added_extension("partial");
    let (mut file, mut hash, mut chunks) =
        (File::create(&partial).at("create", &partial)?, Sha256::new(), response.bytes_stream());
    while let Some(chunk) = tokio::time::timeout(SILENCE, chunks.next()).await.map_err(|error| failed(url, error))? {
        let chunk = chunk.map_err(|error| failed(url, http::cause(&error)))?;
        file.write_all(&chunk).at("write", &partial)?;
        hash.update(&chunk);
        let tenth = |bytes: u64| size.filter(|size| *size > 100 << 20).map(|size| bytes * 10 / size);
        let before = tenth(progress.position());
        progress.inc(chunk.len() as u64);
        if let Some(tenths) = tenth(progress.position()).filter(|now| progress.is_hidden() && Some(*now) != before) {
            say(format!("  {tenths}0%"));
        }
    }
    progress.finish_and_clear();
    if sha256 != hex::encode(hash.finalize()) {
        fs::remove_file(&partial).ok();
        return Err(failed(url, "its checksum is wrong"));
    }
    file.sync_all().and_then(|()| fs::rename(&partial, target)).at("write", target)
}
