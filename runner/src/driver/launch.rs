//! Starting a task's driver, and containing one that goes wrong.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bid_core::Result;
use bid_core::journal::Epoch;
use bid_core::outcome::{Outcome, Reason};
use bid_core::task::{Action, decide};
use futures_util::FutureExt;
use jiff::Timestamp;

use super::{Driver, Halt, placement, sleep_until};
use crate::cluster::intake::Arrival;
use crate::cluster::late;
use crate::queue::{Need, Ticket};
use crate::supervisor::Lease;
use crate::tasks::Handle;
use crate::{Runner, blocking};

/// Sets the task moving. If it already has a driver, this one waits its turn and finds nothing to do.
/// Another Runner's task is left to that Runner, which learns of every entry.
pub fn wake(runner: &Arc<Runner>, handle: &Arc<Handle>) {
    spawn(runner, handle.clone(), None, None);
}

/// Starts the driver of a task that this Runner has taken.
pub fn receive(runner: &Arc<Runner>, handle: Arc<Handle>, arrival: Option<Arrival>) {
    spawn(runner, handle, None, arrival);
}

/// Returns once the files of a task that has ended on another Runner are here.
pub async fn bring_home(runner: Arc<Runner>, handle: Arc<Handle>) -> Result<()> {
    let (_turn, _pin) = (handle.turn.lock().await, runner.collector.pin());
    let Some(cluster) = runner.cluster.as_ref().filter(|it| !handle.read(|task| task.is_settled_on(&it.name))) else {
        return Ok(());
    };
    Lease::end_all_but_steps(&runner.home.runs(handle.id)).await?;
    let placed = blocking(|| placement::place(&runner, cluster, &handle.task()))?;
    runner.record_in(Some(handle.holder().epoch), &handle, |task, now| Ok(task.arrival(placed.clone(), now)))
}

/// Starts a task's first driver. It joins the queue at once, so tasks run in the order of their submission.
pub fn begin(runner: &Arc<Runner>, handle: Arc<Handle>) {
    let task = handle.task();
    let find_place = || {
        let _mark = runner.suspects.mark(&handle);
        if task.holds_folder() {
            return Some(runner.queue.reclaim(Need::to_run(&task)));
        }
        match decide(&task, Timestamp::now()) {
            Action::ApplyPatch => Some(runner.queue.reclaim(Need::to_patch(task.id, &task.spec, None))),
            Action::Start { after: None } => Some(runner.queue.join(Need::to_run(&task))),
            _ => None,
        }
    };
    // The driver meets the same panic, and records it.
    let ticket = std::panic::catch_unwind(AssertUnwindSafe(find_place)).unwrap_or(None);
    spawn(runner, handle, ticket, None);
}

/// Picks up the tasks of an earlier Runner. Work that was under way gets its folders back before work that was waiting.
pub fn resume_all(runner: &Arc<Runner>, mut tasks: Vec<Arc<Handle>>) {
    tasks.retain(|handle| !handle.holder().is_elsewhere);
    tasks.sort_by_cached_key(|handle| handle.read(|task| !task.holds_folder() && task.ledger.pending.is_none()));
    tasks.iter().for_each(|handle| runner.queue.note_limit(&handle.task()));
    for handle in tasks {
        if runner.suspects.is_guilty(&handle) {
            let summary = "The Runner kept dying while it worked on this task, so the task was set aside.";
            let hint = "runner.log may have the cause. Recover it to try again, or close it.";
            set_aside(
                runner,
                &handle,
                handle.holder().epoch,
                Outcome::needs_recovery(Reason::RunnerCrashed, summary, hint),
            );
        } else {
            begin(runner, handle);
        }
    }
}

fn spawn(runner: &Arc<Runner>, handle: Arc<Handle>, ticket: Option<Ticket>, arrival: Option<Arrival>) {
    let runner = runner.clone();
    tokio::spawn(async move {
        // A driver that must wait for another keeps no slot meanwhile.
        let arrival = arrival.filter(|_| handle.turn.try_lock().is_ok());
        let _turn = handle.turn.lock().await;
        let (holder, task) = (handle.holder(), handle.task());
        if holder.is_elsewhere {
            return;
        }
        let was_taken_over = task.spec.mobility.is_some() && task.holds_folder();
        let ticket = ticket.or_else(|| was_taken_over.then(|| runner.queue.reclaim(Need::to_run(&task))));
        let (epoch, spec) = (holder.epoch, task.spec.clone());
        drop(task);
        let mut driver = Driver {
            runner: runner.clone(),
            handle: handle.clone(),
            epoch,
            spec,
            ticket,
            arrival,
            servers: Default::default(),
            pin: Default::default(),
            survey: None,
            catalog: Default::default(),
        };
        tokio::select! {
            biased;
            // The ticket is kept, so that nothing else starts in this folder on the way out.
            () = runner.stopped() => std::mem::forget(driver.ticket.take()),
            () = handle.moved_on_from(epoch), if runner.cluster.is_some() => {
                handle.set_waiting(None);
                handle.set_progress(Default::default());
                late::see_off(&runner, handle.clone());
            }
            () = placement::hand_over_when_due(&runner, &handle, epoch) => {}
            () = expire(&runner, &handle) => {}
            driven = runner.suspects.watch(&handle, AssertUnwindSafe(driver.drive()).catch_unwind()) => match driven {
                Ok(Ok(())) => {}
                Ok(Err(Halt(outcome))) => set_aside(&runner, &handle, epoch, *outcome),
                Err(_panic) => {
                    let hint = "Please report it with runner.log. Recover the task to try again, or close it.";
                    set_aside(&runner, &handle, epoch, Outcome::needs_recovery(Reason::InternalError, "A fault in BID stopped it.", hint));
                }
            },
        }
    });
}

/// Stops a task whose driver cannot go on. Its programs are stopped too, since its folder is given up.
fn set_aside(runner: &Runner, handle: &Handle, epoch: Epoch, outcome: Outcome) {
    tracing::error!(task = %handle.id, cause = outcome.summary, "set aside");
    blocking(|| Lease::stop_all(&runner.home.runs(handle.id)));
    if let Err(error) = runner.record_in(Some(epoch), handle, |task, _| Ok(task.set_aside(outcome.clone()))) {
        tracing::error!(task = %handle.id, %error, "could not record that it was set aside");
    }
}

/// Revokes the task when its grant expires, and never returns. It is polled before the driver, so that such a task
/// takes no further step.
async fn expire(runner: &Runner, handle: &Handle) {
    if let Some(time) = handle.read(|task| task.spec.grant.limits().expires) {
        sleep_until(time).await;
        let mut changes = handle.changes();
        // The user may set the task going again before this driver has come to rest.
        loop {
            match runner.record_at(handle, |task, now| Ok(task.expire(now))) {
                Ok(()) => drop(changes.changed().await),
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }
    std::future::pending().await
}
