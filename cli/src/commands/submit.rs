//! `run` and `task submit`, for one request or for a batch.

use std::path::Path;
use std::process::ExitCode;

use bid_core::api::{Submission, TaskView};
use bid_core::batch::parse_batch;
use bid_core::config::Config;
use bid_core::{Error, Result, limits};

use super::follow;
use crate::args::{Request, read_file};
use crate::client::Client;
use crate::output::{self, Output};

pub async fn run(client: &Client, request: Request, streams: bool, output: Output) -> Result<ExitCode> {
    let is_batch = request.batch.is_some();
    let mut views = submit_all(client, request).await?;
    if is_batch {
        return follow::wait_for_all(client, views, None, output).await;
    }
    let view = views.remove(0);
    if streams {
        follow::stream_with(client, view, output).await
    } else {
        follow::stay_with(client, view, output).await
    }
}

pub async fn submit(client: &Client, request: Request, output: Output) -> Result<()> {
    let is_batch = request.batch.is_some();
    let views = submit_all(client, request).await?;
    if is_batch && output.json {
        return output.show(&views, |_| String::new());
    }
    views.iter().try_for_each(|view| accepted(view, output))
}

/// Prints a new task's id alone on standard output, for scripts.
pub fn accepted(view: &TaskView, output: Output) -> Result<()> {
    if !output.json {
        view.warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
    }
    output.show(view, |view| view.id.to_string())
}

async fn submit_all(client: &Client, Request { prompt, batch, place, options }: Request) -> Result<Vec<TaskView>> {
    let shared = place.locate(options.submission(prompt.unwrap_or_default(), client.variables()?)?)?;
    let submissions = match batch {
        Some(file) => read_batch(client, &file, &shared)?,
        None => vec![shared],
    };
    let mut views: Vec<TaskView> = Vec::new();
    for submission in &submissions {
        let view = client.post("/v1/tasks", submission).await;
        views.push(view.map_err(|error| with_progress(error, &views))?);
    }
    Ok(views)
}

/// Finds what it can wrong with a batch before any of it is queued.
fn read_batch(client: &Client, file: &Path, shared: &Submission) -> Result<Vec<Submission>> {
    let (entries, config) =
        (parse_batch(&read_file(file, limits::REQUEST_BYTES)?, file)?, Config::load(&client.home.config)?);
    for entry in &entries {
        limits::require_at_most("a request of the batch", entry.prompt.len(), limits::PROMPT_BYTES)?;
        entry.executor.iter().try_for_each(|name| config.executor(name, &shared.env).map(drop))?;
    }
    Ok((1..).zip(entries).map(|(number, entry)| entry.submission(number, shared)).collect())
}

fn with_progress(error: Error, queued: &[TaskView]) -> Error {
    if queued.is_empty() {
        return error;
    }
    let ids = Vec::from_iter(queued.iter().map(|view| view.id.to_string())).join(" ");
    let message = format!("request {}: {}. Those before it are queued: {ids}", queued.len() + 1, error.message);
    Error { message, ..error }
}
