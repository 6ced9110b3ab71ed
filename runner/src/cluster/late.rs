//! After a task has been taken away: stopping its agent here, and handing in what its steps come to.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use bid_core::flow::{OutcomeSource, StepOutcome, StepPhase, StepVerdict};
use bid_core::run::Exit;
use bid_core::task::Task;
use bid_core::{IoContext, Result, TaskId, create_private_dir};

use crate::supervisor::Lease;
use crate::tasks::Handle;
use crate::{Runner, blocking, driver};

const PAUSE: Duration = Duration::from_millis(250);

/// Notes on disk that a task which can move is at work here, so that it is seen off even if it ends while we are down.
pub fn note_visit(runner: &Runner, id: TaskId) -> Result<()> {
    let path = runner.home.visits().join(id.to_string());
    blocking(|| create_private_dir(&runner.home.visits()).and_then(|()| fs::write(&path, "").at("create", &path)))
}

/// For a task that has nothing running here.
pub fn forget_visit(runner: &Runner, id: TaskId) {
    blocking(|| fs::remove_file(runner.home.visits().join(id.to_string()))).ok();
}

/// Sees off the tasks that were at work here when an earlier Runner of this home stopped.
pub async fn resume(runner: Arc<Runner>) {
    let visits = blocking(|| Vec::from_iter(fs::read_dir(runner.home.visits()).into_iter().flatten().flatten()));
    for id in visits.iter().filter_map(|visit| visit.file_name().to_str()?.parse::<TaskId>().ok()) {
        loop {
            match runner.task(id) {
                Ok(handle) => break see_off(&runner, handle),
                Err(error) if error.code.may_pass() => tokio::time::sleep(PAUSE).await,
                Err(_) => {
                    blocking(|| Lease::stop_all(&runner.home.runs(id)));
                    break forget_visit(&runner, id);
                }
            }
        }
    }
}

/// A step is left to finish, since only its own result can settle whether it happened.
pub fn see_off(runner: &Arc<Runner>, handle: Arc<Handle>) {
    let Some(name) = runner.cluster.as_ref().map(|cluster| cluster.name.clone()) else { return };
    let runner = runner.clone();
    tokio::spawn(async move {
        let has_left = || handle.holder().is_elsewhere || handle.read(|task| task.state.is_final());
        if has_left()
            && let Err(error) = Lease::end_all_but_steps(&runner.home.runs(handle.id)).await
        {
            tracing::warn!(task = %handle.id, %error, "could not stop its programs");
        }
        let orphans = |task: &Task| {
            let all =
                task.effects().open().filter_map(|(position, step_run)| Some((position, step_run.orphan.as_ref()?)));
            Vec::from_iter(
                all.filter(|(_, orphan)| orphan.runner == name).map(|(position, orphan)| (position, orphan.run)),
            )
        };
        let has_own_claim = |task: &Task| task.runner() == Some(&name) && task.effects().has_claim();
        handle.until(|task| !has_own_claim(task) || !orphans(task).is_empty()).await;
        let results = handle.read(orphans).into_iter().map(|(position, run)| hand_in(&runner, &handle, position, run));
        for error in futures_util::future::join_all(results).await.into_iter().filter_map(Result::err) {
            tracing::warn!(task = %handle.id, %error, "could not hand in a step's result");
        }
        if has_left() {
            forget_visit(&runner, handle.id);
        }
    });
}

async fn hand_in(runner: &Arc<Runner>, handle: &Arc<Handle>, position: usize, run: u32) -> Result<()> {
    let lease = Lease::at(runner.home.effect_run(handle.id, run));
    if lease.finished().await?.is_none() {
        // Its supervisor could still be on its way.
        lease.stop();
    }
    let ending = match lease.finished().await? {
        Some(result) if result.exit == Exit::Lost => return Ok(()),
        Some(result) => StepOutcome::of_run(result, false),
        None => StepOutcome::new(StepVerdict::NotHappened, OutcomeSource::Program, "it was never started"),
    };
    let is_awaited = |task: &Task| task.effects().step_runs[position].orphan.as_ref().is_some_and(|it| it.run == run);
    while handle.read(is_awaited) {
        // Its reconciler may be answering just now.
        handle.until(|task| !matches!(task.effects().step_runs[position].phase, StepPhase::Claimed { .. })).await;
        match runner.record_at(handle, |task, now| Ok(task.late_result(position, run, ending.clone(), now))) {
            Err(error) if error.code.may_pass() => tokio::time::sleep(PAUSE).await,
            recorded => recorded?,
        }
    }
    driver::wake(runner, handle);
    Ok(())
}
