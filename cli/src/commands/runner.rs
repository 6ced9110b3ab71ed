use bid_core::api::{DrainRequest, RunnerView, StopRunner};
use bid_core::{Error, Result};
use hyper::Method;

use crate::client::Client;
use crate::daemon::{self, PATIENCE};
use crate::output::{Output, table};

pub async fn start(client: &Client, output: Output) -> Result<()> {
    output.show(&client.get("/v1/runner").await?, describe)
}

pub async fn status(client: &Client, output: Output) -> Result<()> {
    output.show(&look(client).await?, describe)
}

pub async fn list(client: &Client, output: Output) -> Result<()> {
    output.show(&client.get("/v1/runners").await?, table::runners)
}

pub async fn drain(client: &Client, request: DrainRequest, output: Output) -> Result<()> {
    output.show(&client.post("/v1/runners/drain", &request).await?, table::runners)
}

/// Never starts one.
pub async fn look(client: &Client) -> Result<RunnerView> {
    match client.connect()? {
        Some(stream) => {
            let answer = tokio::time::timeout(PATIENCE, client.exchange(stream, Method::GET, "/v1/runner", Vec::new()));
            answer.await.unwrap_or_else(|_| Err(daemon::unreachable(&client.home)))
        }
        // It is starting or stopping, or has lost its spool.
        None if daemon::is_running(&client.home) => Err(daemon::unreachable(&client.home)),
        None => Ok(not_running(client)),
    }
}

pub async fn stop(client: &Client, cancel: bool, output: Output) -> Result<()> {
    halt(client, cancel).await?;
    output.show(&not_running(client), |_| "The Runner is stopped. It starts again on demand.".into())
}

pub async fn halt(client: &Client, cancel: bool) -> Result<()> {
    // Runs outlive their Runner, so ending them can mean starting one.
    if daemon::is_running(&client.home) || cancel && client.home.has_tasks() {
        let _: serde_json::Value = client.post("/v1/runner/stop", &StopRunner { cancel }).await?;
        let home = client.home.clone();
        tokio::task::spawn_blocking(move || daemon::wait_until_stopped(&home)).await.map_err(Error::internal)??;
    }
    Ok(())
}

fn not_running(client: &Client) -> RunnerView {
    let home = &client.home;
    RunnerView {
        running: false,
        pid: None,
        version: None,
        journal_format: None,
        home: home.data.clone(),
        spool: home.spool.clone(),
    }
}

fn describe(view: &RunnerView) -> String {
    match view.pid.zip(view.version.as_ref()) {
        Some((pid, version)) => {
            format!("The Runner is running: version {version}, pid {pid}, in {}", view.home.display())
        }
        None => "The Runner is not running. It starts on demand.".into(),
    }
}
