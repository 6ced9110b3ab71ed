//! Taking tasks: queued ones as slots come free, and those of a Runner whose lease has lapsed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bid_core::journal::Epoch;
use bid_core::task::Task;
use bid_core::{Result, TaskId};
use tokio::sync::Notify;

use super::offer::Machine;
use super::{Cluster, repeat};
use crate::{Runner, blocking, driver, lock};

/// Of the tasks that need no slot. A few at a time, so that a lost Runner's are spread over the others.
const AT_ONCE: u32 = 32;

#[derive(Default)]
pub struct Intake {
    pub due: Notify,
    /// Taken for a slot, and not yet in this Runner's own queue.
    arriving: AtomicUsize,
    /// The tasks that have been given a driver, with the epoch that they had.
    adopted: Mutex<HashMap<TaskId, Epoch>>,
}

/// Keeps a slot for a task until it is dropped.
pub struct Arrival(Arc<Cluster>);

impl Drop for Arrival {
    fn drop(&mut self) {
        self.0.intake.arriving.fetch_sub(1, Ordering::Relaxed);
        self.0.intake.due.notify_one();
    }
}

pub async fn run(runner: Arc<Runner>, cluster: Arc<Cluster>) {
    let mut reviewed = Instant::now();
    let work = || {
        if reviewed.elapsed() > cluster.lease / 4 {
            adopt_strays(&runner, &cluster)?;
            reviewed = Instant::now();
        }
        take(&runner, &cluster)
    };
    repeat(&runner, "take tasks", &cluster.intake.due, cluster.poll(), work).await;
}

/// Wakes this Runner's tasks whenever it is drained, since one that rests has no driver to hand it on.
pub async fn hand_on_when_drained(runner: Arc<Runner>, cluster: Arc<Cluster>) {
    let mut draining = cluster.is_draining.subscribe();
    while draining.changed().await.is_ok() {
        if !*draining.borrow_and_update() {
            continue;
        }
        let owned = || runner.tasks.readable(cluster.store.owned()?.into_iter().map(|(id, _)| id).collect());
        match blocking(owned) {
            Ok(owned) => owned.iter().filter(|it| it.read(Task::can_leave)).for_each(|it| driver::wake(&runner, it)),
            Err(error) => tracing::warn!(%error, "could not hand on the tasks that rest"),
        }
    }
}

fn take(runner: &Arc<Runner>, cluster: &Arc<Cluster>) -> Result<()> {
    if *cluster.is_draining.borrow() {
        return Ok(());
    }
    let available = cluster.store.available_needs()?;
    if available.is_empty() {
        return Ok(());
    }
    let machine = Machine::of_runner(&runner.home)?;
    runner.follow(&machine.config);
    let room = runner.queue.room().saturating_sub(cluster.intake.arriving.load(Ordering::Relaxed));
    for (for_slots, most) in [(false, AT_ONCE), (true, room as u32)] {
        // Needs that cannot be read are those of a later release.
        let is_met =
            |needs: &str| serde_json::from_str(needs).is_ok_and(|needs| machine.may_take(&cluster.name, &needs));
        let met = available.iter().filter(|(needs, wants_slot)| *wants_slot == for_slots && is_met(needs));
        let met = Vec::from_iter(met.map(|(needs, _)| needs.as_str()));
        if most == 0 || met.is_empty() {
            continue;
        }
        for (id, epoch) in cluster.store.acquire(&met, for_slots, most)? {
            cluster.intake.arriving.fetch_add(1, Ordering::Relaxed);
            adopt(runner, cluster, id, epoch, Some(Arrival(cluster.clone())));
        }
    }
    Ok(())
}

/// Finds the tasks that became this Runner's without its knowing, as when a reply was lost.
fn adopt_strays(runner: &Arc<Runner>, cluster: &Arc<Cluster>) -> Result<()> {
    let owned = HashMap::<_, _>::from_iter(cluster.store.owned()?);
    lock(&cluster.intake.adopted).retain(|id, epoch| owned.get(id) == Some(epoch));
    for (id, epoch) in owned {
        if epoch != Epoch::default() && !lock(&cluster.intake.adopted).contains_key(&id) {
            adopt(runner, cluster, id, epoch, None);
        }
    }
    Ok(())
}

fn adopt(runner: &Arc<Runner>, cluster: &Arc<Cluster>, id: TaskId, epoch: Epoch, arrival: Option<Arrival>) {
    lock(&cluster.intake.adopted).insert(id, epoch);
    let (runner, cluster) = (runner.clone(), cluster.clone());
    tokio::spawn(async move {
        let load = || match runner.tasks.once_loaded(id) {
            Some(handle) => runner.refresh(&handle).map(|()| handle),
            None => runner.task(id),
        };
        match blocking(load) {
            Ok(handle) => driver::receive(&runner, handle, arrival),
            Err(error) if error.code.may_pass() => drop(lock(&cluster.intake.adopted).remove(&id)),
            Err(error) => tracing::error!(task = %id, %error, "cannot take it on"),
        }
    });
}
