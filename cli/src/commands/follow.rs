//! `run` and `task wait`: staying with a task until it ends or needs the user.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bid_core::api::{Instruction, TaskView, Wait};
use bid_core::outcome::State;
use bid_core::text::harmless;
use bid_core::{Code, Error, IoContext, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::stream::{self, Piece};
use crate::client::Client;
use crate::daemon;
use crate::output::live::Live;
use crate::output::{self, Output, table, task};

const TIMED_OUT: u8 = 124;
const DETACHED: u8 = 130;
/// However short the time-out, the Runner gets this long to start and to say how the task stands.
const FIRST_ANSWER: Duration = Duration::from_secs(2);
/// A view lists every step, so a long plan is looked at less often.
const PAUSE_PER_STEP: Duration = Duration::from_micros(250);

pub async fn stay_with(client: &Client, view: TaskView, output: Output) -> Result<ExitCode> {
    accompany(client, view, Live::new(!output.json), output).await
}

/// Like [`stay_with`], with a model's text on standard error where the progress would be.
pub async fn stream_with(client: &Client, view: TaskView, output: Output) -> Result<ExitCode> {
    let show = |piece: Piece| drop(console::Term::stderr().write_str(&harmless(piece.text())));
    tokio::select! {
        biased;
        never = stream::preview(client, view.id, show) => never,
        code = accompany(client, view, Live::new(false), output) => code,
    }
}

async fn accompany(client: &Client, mut view: TaskView, mut live: Live, output: Output) -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    let asks = !output.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let detached = tokio::select! {
        attended = attend(client, &mut view, &mut live, asks) => attended.map(|()| false),
        _ = interrupt.recv() => Ok(true),
    };
    live.clear();
    if detached? {
        let id = view.id;
        output::note(&format!(
            "\nDetached. {id} goes on in the background.\n  Follow it: bidctl task wait {id}\n  Close it:  bidctl task close {id}"
        ));
        return if output.json { output.show(&view, task::status) } else { Ok(()) }.map(|()| DETACHED.into());
    }
    if is_planned(&view) {
        return output.show(&view, task::status).map(|()| ExitCode::SUCCESS);
    }
    conclude(client, view, output).await
}

/// Shows how a task ended. A `--best-of` ends as its best task did.
async fn conclude(client: &Client, view: TaskView, output: Output) -> Result<ExitCode> {
    let Some(winner) = view.winner else { return output.show(&view, task::status).map(|()| exit_code(view.state)) };
    let best = TaskView { candidates: view.candidates, ..client.task(&winner.to_string()).await? };
    let lead = view.summary.unwrap_or_default();
    output.show(&best, |best| format!("{lead}\n\n{}", task::status(best))).map(|()| exit_code(best.state))
}

/// An `init` task that waits for the user to set it going.
fn is_planned(view: &TaskView) -> bool {
    view.checklist && view.waiting_on == Some(Wait::Dispatch)
}

pub async fn wait(client: &Client, ids: &[String], timeout: Option<Duration>, output: Output) -> Result<ExitCode> {
    let (timeout, started, mut views) = (timeout.unwrap_or(Duration::MAX), Instant::now(), Vec::new());
    for id in ids {
        let Ok(view) = tokio::time::timeout(timeout.max(FIRST_ANSWER), client.task_once_stored(id)).await else {
            output.fail(&daemon::unresponsive(&client.home));
            return Ok(TIMED_OUT.into());
        };
        views.push(view?);
    }
    let timeout = timeout.saturating_sub(started.elapsed());
    if views.len() > 1 {
        return wait_for_all(client, views, Some(timeout), output).await;
    }
    attend_all(client, &mut views, timeout, output).await?;
    conclude(client, views.remove(0), output).await
}

/// Exits as the first task that did not complete.
pub async fn wait_for_all(
    client: &Client,
    mut views: Vec<TaskView>,
    timeout: Option<Duration>,
    output: Output,
) -> Result<ExitCode> {
    attend_all(client, &mut views, timeout.unwrap_or(Duration::MAX), output).await?;
    for view in views.iter_mut().filter(|view| view.state.is_active()) {
        *view = client.task_once_stored(&view.id.to_string()).await?;
    }
    let decisive = views.iter().map(|view| view.state).find(|state| *state != State::Completed);
    output.show(&views, |views| table::tasks(views)).map(|()| exit_code(decisive.unwrap_or(State::Completed)))
}

async fn attend_all(client: &Client, views: &mut [TaskView], timeout: Duration, output: Output) -> Result<()> {
    let mut live = Live::new(!output.json && std::io::stderr().is_terminal());
    let in_turn = async {
        for view in views {
            attend(client, view, &mut live, false).await?;
        }
        Ok(())
    };
    let attended = tokio::time::timeout(timeout, in_turn).await;
    live.clear();
    attended.unwrap_or(Ok(()))
}

async fn attend(client: &Client, view: &mut TaskView, live: &mut Live, asks: bool) -> Result<()> {
    loop {
        if view.state.is_active() && !is_planned(view) {
            live.show(view);
            if view.steps.len() > 1 {
                tokio::time::sleep(PAUSE_PER_STEP * view.steps.len() as u32).await;
            }
            *view = client.follow(&format!("/v1/tasks/{}?since={}", view.id, view.revision)).await?;
            continue;
        }
        if !asks {
            return Ok(());
        }
        let Some(question) = view.question.clone() else { return Ok(()) };
        live.clear();
        output::note(&task::question(&question));
        let Some(answer) = read_line().await? else { return Ok(()) };
        let instruction = Instruction { answer: Some(answer), input: Some(question.id), ..Instruction::default() };
        *view = match client.instruct(&view.id.to_string(), "/respond", instruction).await {
            Err(error) if matches!(error.code, Code::InvalidAnswer | Code::StaleInput) => {
                output::note(&format!("{}. {}", error.message, error.hint));
                client.get(&format!("/v1/tasks/{}", view.id)).await?
            }
            answered => answered?,
        };
    }
}

/// `None` at the end of input.
async fn read_line() -> Result<Option<String>> {
    console::Term::stderr().write_str("> ").ok();
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await.map_err(Error::internal)?;
    line.transpose().at("read", "standard input")
}

fn exit_code(state: State) -> ExitCode {
    ExitCode::from(match state {
        State::Completed => 0,
        State::NeedsRecovery => 3,
        State::InputRequired => 4,
        State::Failed => 5,
        State::Closed => 6,
        State::Pending | State::Running => TIMED_OUT,
    })
}
