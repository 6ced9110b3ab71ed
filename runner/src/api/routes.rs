//! The spool's routes: those that only read, and those that act.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::middleware::from_fn_with_state;
use axum::{Json, Router};
use bid_core::api::{
    AttachView, DrainRequest, EffectCall, EffectView, Instruction, Note, ProbeRequest, ProbeSample, Removal,
    ReportView, RosterView, RunnerView, StopRunner, Submission, TaskView, ViewerRequest, ViewerView, WorkspaceQuery,
};
use bid_core::ledger::Purpose;
use bid_core::replay::{ReplayRequest, Replayed};
use bid_core::{Code, Error, Result, TaskRef, journal};
use jiff::Timestamp;

use super::table::{Endpoint, Routes, get, post};
use super::wire::{Body, Caller, Named, Refusal, Unrestricted};
use crate::cluster::{relay, roster};
use crate::commands::follow_up::{self, Sequel};
use crate::commands::{branch, changes, effects, lifecycle, removal, submit, takeover, workspace};
use crate::tasks::Handle;
use crate::{Runner, blocking, grants, models, records, viewer};

pub type Shared = State<Arc<Runner>>;
pub type JsonReply<T> = Result<Json<T>, Refusal>;

pub fn router(runner: Arc<Runner>) -> Router {
    let unknown = async || {
        Refusal::from(Error::new(
            Code::UnknownRoute,
            "there is no such route",
            "docs/spool.md lists them. After an upgrade, run `bidctl runner stop`.",
        ))
    };
    all()
        .into_router()
        .route_layer(from_fn_with_state(runner.clone(), relay::layer))
        .route_layer(from_fn_with_state(runner.clone(), super::grants::watch_caller))
        .fallback(unknown)
        .method_not_allowed_fallback(unknown)
        .with_state(runner)
}

pub(super) fn all() -> Routes {
    super::reading()
        .merge(acting())
        .merge(super::audit::routes())
        .merge(super::grants::routes())
        .merge(super::runs::routes())
        .merge(super::states::routes())
        .merge(super::triggers::routes())
        .route("/v1/runner", "Describe this Runner", get(async |State(runner): Shared| Json(describe(&runner))))
        .route("/v1/runner/reach", "Find what the Runner cannot get at", post(super::reach::reach))
        .route("/v1/runner/stop", "Stop this Runner", post(stop))
        .route("/v1/runners", "List the Runners", get(runners))
        .route("/v1/runners/drain", "Drain a Runner", post(drain))
        .route("/v1/records/clean", "Remove old logs and copies", post(clean))
        .route("/v1/tasks/{id}/report", "Write and give a task's report", get(report))
        .route("/v1/tasks/{id}/replay", "Make its decisions again", post(replay))
        .route("/v1/tasks/{id}/graph", "Draw what ran, in Mermaid", get(graph))
        .route("/v1/tasks/{id}/handoff", "Start its next iteration", post(handoff))
        .route("/v1/tasks/{id}/attach", "Hand its folder to the user", post(attach))
        .route("/v1/tasks/{id}/detach", "Record the user's edits", post(detach))
        .route("/v1/tasks/{id}/delete", "Delete its chain's records", post(delete))
        .route("/v1/tasks/{id}/reassign", "Change its executor", transition_route(lifecycle::reassign))
        .route("/v1/tasks/{id}/signal", "Send it a signal", signal_route(effects::signal))
        .route("/v1/tasks/{id}/approve", "Hand in a signed decision", signal_route(effects::approve))
        .route("/v1/tasks/{id}/effects", "Call one of its effects", post(effect))
        .route("/v1/tasks/{id}/restore", "Bring back reverted files", patch_route(Purpose::Restore))
        .route("/v1/tasks/{id}/resume", "Go on with a plan", transition_route(workspace::resume))
        .route("/v1/tasks/{id}/rollback", "Take a plan back to a state", patch_route(Purpose::Rollback))
        .route("/v1/viewer", "Open or close the viewer", post(view))
        .route("/v1/workspace", "Find a folder's planned task", post(planned))
        .route("/v1/probes/{id}", "Try a model once", post(probe))
}

/// The routes that the viewer has too, once it may act.
pub fn acting() -> Routes {
    Routes::default()
        .route("/v1/tasks", "Submit a task", post(create))
        .route("/v1/tasks/{id}/send", "Send it a message", post(send))
        .route("/v1/tasks/{id}/rebase", "Bring its work up to date", post(rebase))
        .route("/v1/tasks/{id}/close", "Close it", post(close))
        .route("/v1/tasks/{id}/dispatch", "Start a held task", transition_route(lifecycle::dispatch))
        .route("/v1/tasks/{id}/respond", "Answer its question", transition_route(lifecycle::respond))
        .route("/v1/tasks/{id}/recover", "Recover it", transition_route(lifecycle::recover))
        .route("/v1/tasks/{id}/retry", "Retry it", transition_route(lifecycle::retry))
        .route("/v1/tasks/{id}/undo", "Undo its changes", patch_route(Purpose::Undo))
        .route("/v1/tasks/{id}/redo", "Redo its changes", patch_route(Purpose::Redo))
        .route("/v1/tasks/{id}/apply", "Apply its changes, or commit them", patch_route(Purpose::Apply))
}

fn describe(runner: &Runner) -> RunnerView {
    RunnerView {
        running: true,
        pid: Some(std::process::id()),
        version: Some(env!("CARGO_PKG_VERSION").into()),
        journal_format: Some(journal::FORMAT),
        home: runner.home.data.clone(),
        spool: runner.home.spool.clone(),
    }
}

async fn stop(
    State(runner): Shared,
    _: Unrestricted,
    Body(StopRunner { cancel }): Body<StopRunner>,
) -> JsonReply<RunnerView> {
    if cancel {
        lifecycle::close_active(&runner).await?;
    }
    runner.stopping.send_replace(true);
    Ok(Json(RunnerView { running: false, ..describe(&runner) }))
}

async fn runners(State(runner): Shared) -> JsonReply<RosterView> {
    Ok(Json(blocking(|| roster::list(&runner))?))
}

async fn drain(State(runner): Shared, _: Unrestricted, Body(request): Body<DrainRequest>) -> JsonReply<RosterView> {
    Ok(Json(blocking(|| roster::drain(&runner, request))?))
}

/// Puts a submission under its caller's grant, whatever parent it names.
fn on_behalf_of(Caller(caller): Caller, submission: Submission) -> Submission {
    Submission { parent: caller.map(|caller| caller.id).or(submission.parent), ..submission }
}

async fn create(State(runner): Shared, caller: Caller, Body(submission): Body<Submission>) -> JsonReply<TaskView> {
    let submission = on_behalf_of(caller, submission);
    once_copied(&runner, &*submit::submit(&runner, &submission)?).await
}

async fn handoff(
    State(runner): Shared,
    Named(from): Named,
    caller: Caller,
    Body(submission): Body<Submission>,
) -> JsonReply<TaskView> {
    let submission = on_behalf_of(caller, submission);
    let from = runner.winner_or(from)?;
    once_copied(&runner, &*follow_up::handoff(&runner, &from, &submission, Sequel::Handoff).await?).await
}

/// What an iteration that an instruction starts is submitted with.
fn submission_of(caller: Caller, instruction: &Instruction) -> Submission {
    let (env, sandboxed_caller) = (instruction.env.clone(), instruction.sandboxed_caller);
    on_behalf_of(caller, Submission { env, sandboxed_caller, ..Submission::default() })
}

async fn send(
    State(runner): Shared,
    Named(handle): Named,
    caller: Caller,
    Body(instruction): Body<Instruction>,
) -> JsonReply<TaskView> {
    let (handle, submission) = (runner.winner_or(handle)?, submission_of(caller, &instruction));
    once_copied(&runner, &*follow_up::send(&runner, handle, &instruction, submission).await?).await
}

async fn rebase(
    State(runner): Shared,
    Named(handle): Named,
    caller: Caller,
    Body(instruction): Body<Instruction>,
) -> JsonReply<TaskView> {
    let (handle, submission) = (runner.winner_or(handle)?, submission_of(caller, &instruction));
    once_copied(&runner, &*follow_up::rebase(&runner, &handle, submission).await?).await
}

async fn attach(State(runner): Shared, Named(handle): Named, _: Unrestricted) -> JsonReply<AttachView> {
    Ok(Json(takeover::attach(&runner, &*runner.winner_or(handle)?)?))
}

async fn detach(State(runner): Shared, Named(handle): Named, _: Unrestricted) -> JsonReply<TaskView> {
    takeover::detach(&runner, &handle)?;
    Ok(Json(runner.view(&handle)))
}

/// Replies once an isolated task has its copy, so that whatever the user does next is not in it.
async fn once_copied(runner: &Runner, handle: &Handle) -> JsonReply<TaskView> {
    // The task is recorded, so its id is given even if the Runner stops.
    unless_stopping(runner, handle.until(|task| !task.is_copying())).await.ok();
    Ok(Json(runner.view(handle)))
}

async fn report(State(runner): Shared, Named(handle): Named) -> JsonReply<ReportView> {
    let markdown = blocking(|| {
        let _writer = handle.writer()?;
        let task = handle.task();
        let view = task.view();
        runner.records.write_report(&task, &view);
        Ok::<_, Error>(records::report(&task, &view))
    })?;
    Ok(Json(ReportView { task: runner.view(&handle), path: runner.records.report_path(handle.id), markdown }))
}

async fn replay(
    State(runner): Shared,
    Named(handle): Named,
    Body(request): Body<ReplayRequest>,
) -> JsonReply<Replayed> {
    Ok(Json(unless_stopping(&runner, crate::replay::run(&runner, &handle, request)).await??))
}

async fn graph(State(runner): Shared, Named(handle): Named) -> JsonReply<Note> {
    let draw = || bid_core::replay::graph(handle.id, runner.journal.entries(handle.id, 0, u32::MAX)?);
    Ok(Json(Note { text: blocking(draw)? }))
}

async fn view(State(runner): Shared, _: Unrestricted, Body(request): Body<ViewerRequest>) -> JsonReply<ViewerView> {
    Ok(Json(viewer::set(&runner, request).await?))
}

async fn planned(State(runner): Shared, Body(WorkspaceQuery { dir }): Body<WorkspaceQuery>) -> JsonReply<TaskView> {
    Ok(Json(runner.view(&*workspace::find(&runner, &dir)?)))
}

async fn probe(
    State(runner): Shared,
    Path(id): Path<String>,
    _: Unrestricted,
    Body(request): Body<ProbeRequest>,
) -> JsonReply<ProbeSample> {
    Ok(Json(unless_stopping(&runner, models::probe(&runner, &id, request)).await??))
}

async fn effect(State(runner): Shared, Named(handle): Named, Body(call): Body<EffectCall>) -> JsonReply<EffectView> {
    Ok(Json(unless_stopping(&runner, effects::call(&runner, &handle, call)).await??))
}

async fn close(State(runner): Shared, Named(handle): Named) -> JsonReply<TaskView> {
    unless_stopping(&runner, lifecycle::close(&runner, &handle)).await??;
    Ok(Json(runner.view(&handle)))
}

/// Deletes a chain. Unlike the other routes, it takes a task that is damaged.
async fn delete(
    State(runner): Shared,
    Path(id): Path<String>,
    Caller(caller): Caller,
    Body(instruction): Body<Instruction>,
) -> JsonReply<Removal> {
    let named: TaskRef = id.parse()?;
    match (runner.find(named), caller) {
        (Err(error), caller) if error.code == Code::JournalDamaged => grants::require_unrestricted(caller.as_deref())?,
        (Err(error), _) => return Err(error.into()),
        (Ok(target), Some(caller)) => grants::require_reach(&caller, &target)?,
        (Ok(_), None) => {}
    }
    Ok(Json(removal::delete(&runner, named.code, &instruction).await?))
}

async fn clean(State(runner): Shared, _: Unrestricted, Body(instruction): Body<Instruction>) -> JsonReply<Removal> {
    Ok(Json(blocking(|| removal::clean(&runner, instruction.dry_run))?))
}

type TaskHandler = fn(&Arc<Runner>, &Arc<Handle>, &Instruction) -> Result<()>;

fn transition_route(command: TaskHandler) -> Endpoint {
    post(async move |State(runner): Shared, Named(handle): Named, Body(instruction): Body<Instruction>| {
        command(&runner, &handle, &instruction)?;
        once_copied(&runner, &handle).await
    })
}

/// Replies once the task has drawn its conclusions, so that a wait that follows does not end on its old state.
fn signal_route(command: TaskHandler) -> Endpoint {
    post(
        async move |State(runner): Shared,
                    Named(handle): Named,
                    Body(instruction): Body<Instruction>|
                    -> JsonReply<_> {
            command(&runner, &handle, &instruction)?;
            // A full disk can hold it up.
            let concluded = handle.until(|task| !task.is_reconsidering(Timestamp::now()));
            tokio::time::timeout(Duration::from_secs(10), concluded).await.ok();
            Ok(Json(runner.view(&handle)))
        },
    )
}

/// A client that goes away while it is queued gives up its place. Once writing starts, nothing interrupts it.
fn patch_route(purpose: Purpose) -> Endpoint {
    post(
        async move |State(runner): Shared,
                    Named(handle): Named,
                    Caller(caller): Caller,
                    Body(instruction): Body<Instruction>| {
            let handle = runner.winner_or(handle)?;
            if let (Purpose::Apply, Some(name)) = (purpose, &instruction.branch) {
                grants::require_unrestricted(caller.as_deref())?;
                return Ok(Json(branch::land(&runner, &handle, name, &instruction).await?));
            }
            let patch = changes::patch(runner.clone(), handle, purpose, instruction, caller.map(|caller| caller.id));
            unless_stopping(&runner, patch).await.flatten().map(Json).map_err(Refusal::from)
        },
    )
}

pub async fn unless_stopping<T>(runner: &Runner, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = runner.stopped() => Err(Error::new(Code::RunnerStopped, "the Runner was stopped", "Tasks go on when it next starts: `bidctl runner start`.")),
    }
}
