//! `run` and `task wait`: staying with a task until it ends or needs the user.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bid_core::api::{Instruction, TaskView, Wait};
use bid_core::outcome::State;
use bid_core::{Code, Error, IoContext, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Request;
use crate::client::{Client, task_route};
use crate::daemon;
use crate::output::live::Live;
use crate::output::{self, Output, task};

const TIMED_OUT: u8 = 124;
const DETACHED: u8 = 130;
/// However short the time-out, the Runner gets this long to start and to say how the task stands.
const FIRST_ANSWER: Duration = Duration::from_secs(2);
/// A view lists every step, so a long plan is looked at less often.
const PAUSE_PER_STEP: Duration = Duration::from_micros(250);

pub async fn run(client: &Client, request: Request, output: Output) -> Result<ExitCode> {
    stay_with(client, super::task::submit(client, request).await?, output).await
}

pub async fn stay_with(client: &Client, mut view: TaskView, output: Output) -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    let mut live = Live::new(!output.json);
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
    output.show(&view, task::status).map(|()| if is_planned(&view) { ExitCode::SUCCESS } else { exit_code(view.state) })
}

/// An `init` task that waits for the user to set it going.
fn is_planned(view: &TaskView) -> bool {
    view.checklist && view.waiting_on == Some(Wait::Dispatch)
}

pub async fn wait(client: &Client, id: &str, timeout: Option<Duration>, output: Output) -> Result<ExitCode> {
    let (route, timeout, started) = (task_route(id, "")?, timeout.unwrap_or(Duration::MAX), Instant::now());
    let Ok(first) = tokio::time::timeout(timeout.max(FIRST_ANSWER), client.get::<TaskView>(&route)).await else {
        output.fail(&daemon::unresponsive(&client.home));
        return Ok(TIMED_OUT.into());
    };
    let mut view = first?;
    let mut live = Live::new(!output.json && std::io::stderr().is_terminal());
    let attended =
        tokio::time::timeout(timeout.saturating_sub(started.elapsed()), attend(client, &mut view, &mut live, false))
            .await;
    live.clear();
    attended.unwrap_or(Ok(()))?;
    output.show(&view, task::status).map(|()| exit_code(view.state))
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
