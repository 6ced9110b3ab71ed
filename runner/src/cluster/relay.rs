//! Requests about a task whose files are on another machine. They go through that Runner's inbox, and so does the reply.
//!
//! What needs only the journal is done by whichever Runner is asked. No variable is ever sent, since some are secrets.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bid_core::api::CALLER;
use bid_core::journal::Letter;
use bid_core::{Code, Error, Result, TaskId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tower::ServiceExt;

use super::offer::Machine;
use super::{Cluster, repeat, runner_down};
use crate::api::{self, Body, Refusal};
use crate::tasks::Handle;
use crate::{Runner, blocking, driver, viewer};

/// For a task's files to be brought from the Runner that it ended on.
const ARRIVAL_PATIENCE: Duration = Duration::from_secs(300);

/// Where a request about a task is carried out.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Venue {
    /// On the Runner that has it, or here if that is down. Less may then be shown.
    OwnerIfUp,
    /// Likewise, on the Runner that has its runs' output.
    LastRunnerIfUp,
    Owner,
    /// It needs the user at that machine.
    InPerson,
}

#[derive(Serialize, Deserialize)]
struct Relayed {
    task: TaskId,
    method: String,
    uri: String,
    caller: Option<String>,
    body: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    status: u16,
    body: String,
}

/// Marks a request that has been relayed, and must not be again.
#[derive(Clone)]
struct FromInbox;

/// The task that a route names, and where the route is carried out. `None` if any Runner can.
fn venue(path: &str) -> Option<(&str, Venue)> {
    let (id, action) = path.strip_prefix("/v1/tasks/").or(path.strip_prefix("/page/tasks/"))?.split_once('/')?;
    let venue = match action {
        "diff" | "files" | "replay" | "delete" | "send" | "respond" | "dispatch" | "recover" | "retry" => {
            Venue::OwnerIfUp
        }
        "logs" => Venue::LastRunnerIfUp,
        "apply" | "undo" | "redo" | "restore" | "rollback" | "handoff" | "rebase" | "reassign" | "resume" => {
            Venue::Owner
        }
        "attach" | "detach" => Venue::InPerson,
        _ => return None,
    };
    Some((id, venue))
}

pub async fn layer(State(runner): State<Arc<Runner>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let (Some(cluster), Some((id, venue))) = (&runner.cluster, venue(request.uri().path())) else {
        return Ok(next.run(request).await);
    };
    // The route itself says what is wrong with the id, or with the task.
    let Ok(handle) = id.parse().and_then(|id| runner.find_current(id)) else { return Ok(next.run(request).await) };
    let last_ran_on = handle.read(|task| task.whereabouts.last_ran_on.clone());
    let target = last_ran_on.filter(|_| venue == Venue::LastRunnerIfUp).or(handle.holder().runner);
    let target = target.filter(|name| *name != cluster.name && request.extensions().get::<FromInbox>().is_none());
    if let Some(name) = target {
        if venue == Venue::InPerson {
            let message = format!("the folder of {} is on the Runner {name}", handle.id);
            return Err(Error::new(Code::WrongState, message, format!("Run this command on {name}.")).into());
        }
        if cluster.read_members()?.iter().any(|member| member.name == name && member.is_up) {
            return api::unless_stopping(&runner, forward(cluster, &name, handle.id, request)).await?;
        }
    }
    if matches!(venue, Venue::Owner | Venue::InPerson) {
        runner.require_ours(&handle)?;
    }
    if venue != Venue::LastRunnerIfUp {
        await_files(&runner, cluster, &handle).await?;
    }
    Ok(next.run(request).await)
}

/// A task that has just ended elsewhere is this Runner's a moment before its files are here.
async fn await_files(runner: &Arc<Runner>, cluster: &Cluster, handle: &Arc<Handle>) -> Result<()> {
    if handle.holder().is_elsewhere || handle.read(|task| !task.state.is_final() || task.is_settled_on(&cluster.name)) {
        return Ok(());
    }
    let (runner, handle) = (runner.clone(), handle.clone());
    let arrival = tokio::time::timeout(ARRIVAL_PATIENCE, driver::bring_home(runner, handle.clone()));
    arrival.await.unwrap_or_else(|_| {
        Err(Error::new(Code::Unavailable, format!("the files of {} are still on their way", handle.id), "Try again."))
    })
}

/// Withdraws its request when it is dropped, as when the client goes away.
struct Posted(Arc<Cluster>, String);

impl Drop for Posted {
    fn drop(&mut self) {
        let (cluster, id) = (self.0.clone(), std::mem::take(&mut self.1));
        tokio::task::spawn_blocking(move || cluster.store.withdraw(&id));
    }
}

async fn forward(cluster: &Arc<Cluster>, name: &str, task: TaskId, request: Request) -> Result<Response, Refusal> {
    let (method, uri) = (request.method().to_string(), request.uri().to_string());
    let caller = request.headers().get(CALLER).and_then(|caller| caller.to_str().ok()).map(str::to_owned);
    let Body(mut body) = Body::<Map<String, Value>>::from_request(request, &()).await?;
    body.remove("env");
    let request = json!(Relayed { task, method, uri, caller, body }).to_string();
    let (posted, mut replies) =
        (Posted(cluster.clone(), uuid::Uuid::new_v4().to_string()), cluster.replies.subscribe());
    blocking(|| cluster.store.post(&posted.1, name, request.as_bytes()))?;
    loop {
        tokio::time::timeout(cluster.poll(), replies.changed()).await.ok();
        match blocking(|| cluster.store.reply(&posted.1)) {
            Ok(Some(reply)) => {
                let Reply { status, body } = serde_json::from_slice(&reply).map_err(Error::internal)?;
                let status = StatusCode::from_u16(status).map_err(Error::internal)?;
                return Ok((status, [(CONTENT_TYPE, "application/json")], body).into_response());
            }
            Ok(None) if cluster.is_down(name) => {
                let was_not_begun = blocking(|| cluster.store.withdraw(&posted.1))?;
                return Err(if was_not_begun { runner_down(name, task) } else { interrupted(name, task) }.into());
            }
            // It may be under way, so a lost database is waited for.
            Ok(None) | Err(_) => {}
        }
    }
}

fn interrupted(name: &str, task: TaskId) -> Error {
    let message = format!("the Runner {name} went down after it had begun this, and may have done it");
    Error::new(Code::RunnerDown, message, format!("Once it is back, see `bidctl task status {task}`."))
}

/// Carries out the requests of other Runners, each at most once.
pub async fn serve(runner: Arc<Runner>, cluster: Arc<Cluster>) {
    let mut begun = HashSet::new();
    let read = || {
        let letters = cluster.store.letters()?;
        begun.retain(|id| letters.iter().any(|letter| letter.id == *id));
        for letter in letters.into_iter().filter(|letter| begun.insert(letter.id.clone())) {
            tokio::spawn(answer(runner.clone(), cluster.clone(), letter));
        }
        Ok(())
    };
    repeat(&runner, "read the inbox", &cluster.inbox, cluster.poll(), read).await;
}

async fn answer(runner: Arc<Runner>, cluster: Arc<Cluster>, letter: Letter) {
    let response =
        carry_out(&runner, &cluster, &letter).await.unwrap_or_else(|error| Refusal::from(error).into_response());
    let status = response.status().as_u16();
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let reply = json!(Reply { status, body: String::from_utf8_lossy(&body).into_owned() }).to_string();
    while blocking(|| cluster.store.answer(&letter.id, reply.as_bytes())).is_err_and(|error| error.code.may_pass()) {
        tokio::time::sleep(cluster.poll()).await;
    }
}

async fn carry_out(runner: &Arc<Runner>, cluster: &Cluster, letter: &Letter) -> Result<Response> {
    let Relayed { task, method, uri, caller, mut body } =
        serde_json::from_slice(&letter.request).map_err(Error::internal)?;
    if letter.was_interrupted && method != "GET" {
        return Err(interrupted(&cluster.name, task));
    }
    // It acts with the variables that the task has on this machine, and with this Runner's secrets.
    let mut env = blocking(|| Machine::of_runner(&runner.home)).map(|machine| machine.env).unwrap_or_default();
    let handle = runner.find(task.into())?;
    handle.read(|task| env.0.extend(task.spec.env.0.clone().into_iter().filter(|_| task.is_settled_on(&cluster.name))));
    env.0.extend(runner.tasks.secrets(task).0);
    body.insert("env".into(), json!(env));
    let mut request = Request::builder().method(method.as_str()).uri(uri).extension(FromInbox);
    if let Some(caller) = caller {
        request = request.header(CALLER, caller);
    }
    let request = request.body(axum::body::Body::from(Value::from(body).to_string())).map_err(Error::internal)?;
    let routes = viewer::page_routes().with_state(runner.clone()).fallback_service(api::router(runner.clone()));
    routes.oneshot(request).await.map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_needs_a_tasks_files_is_relayed() {
        for (path, wanted) in [
            ("/v1/tasks", None),
            ("/v1/tasks/AB12", None),
            ("/v1/tasks/AB12/signal", None),
            ("/v1/tasks/AB12/close", None),
            ("/v1/tasks/AB12/apply", Some(Venue::Owner)),
            ("/v1/tasks/AB12/logs", Some(Venue::LastRunnerIfUp)),
            ("/v1/tasks/AB12/attach", Some(Venue::InPerson)),
            ("/page/tasks/AB12/files", Some(Venue::OwnerIfUp)),
            ("/v1/triggers/apply/remove", None),
        ] {
            assert_eq!(venue(path), wanted.map(|venue| ("AB12", venue)), "{path}");
        }
    }
}
