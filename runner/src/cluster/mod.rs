//! Working beside other Runners on one shared store. The database coordinates them, and they never talk to each other.

pub mod enrol;
mod follower;
pub mod intake;
pub mod late;
pub mod offer;
pub mod relay;
pub mod roster;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bid_core::api::Wait;
use bid_core::journal::{News, Postgres, RunnerRow};
use bid_core::spec::Spec;
use bid_core::task::Task;
use bid_core::{Code, Error, Result};
use tokio::sync::{Notify, watch};

use crate::tasks::Handle;
use crate::{Runner, blocking, lock};

/// The longest wait between two looks at the database, for when notifications do not arrive.
const POLL: Duration = Duration::from_millis(500);

pub struct Cluster {
    pub name: String,
    pub lease: Duration,
    pub store: Arc<Postgres>,
    /// As of the last heartbeat.
    members: Mutex<Vec<RunnerRow>>,
    pub is_draining: watch::Sender<bool>,
    pub intake: intake::Intake,
    entries: Notify,
    inbox: Notify,
    replies: watch::Sender<()>,
    heartbeat: Notify,
}

impl Cluster {
    fn new(name: String, lease: Duration, store: Arc<Postgres>) -> Self {
        let (members, is_draining, intake, entries, inbox, replies, heartbeat) = Default::default();
        Self { name, lease, store, members, is_draining, intake, entries, inbox, replies, heartbeat }
    }

    fn poll(&self) -> Duration {
        POLL.min(self.lease / 8)
    }

    pub fn is_down(&self, name: &str) -> bool {
        lock(&self.members).iter().any(|member| member.name == name && !member.is_up)
    }

    pub fn read_members(&self) -> Result<Vec<RunnerRow>> {
        let members = blocking(|| self.store.runners())?;
        let is_draining = members.iter().any(|member| member.name == self.name && member.is_draining);
        self.is_draining.send_if_modified(|was| std::mem::replace(was, is_draining) != is_draining);
        lock(&self.members).clone_from(&members);
        Ok(members)
    }

    /// What an active task that this Runner does not drive is waiting for, if that is a Runner.
    pub fn wait_of(&self, handle: &Handle, task: &Task) -> Option<Wait> {
        match handle.holder().runner {
            _ if !task.state.is_active() => None,
            Some(name) => {
                self.is_down(&name).then_some(Wait::Runner { name: Some(name), is_down: true, needs: Vec::new() })
            }
            None => task.needs().map(|needs| Wait::Runner { needs: needs.listed(), name: needs.on, is_down: false }),
        }
    }
}

impl Runner {
    /// Whether the task's paths are of this machine. On another, the same path is another folder.
    pub(crate) fn has_files_of(&self, task: &Task) -> bool {
        let Some(cluster) = &self.cluster else { return true };
        match task.runner() {
            Some(name) => name == cluster.name && task.is_equipped(),
            None => blocking(|| self.journal.holder(task.id)).is_ok_and(|holder| !holder.is_elsewhere),
        }
    }

    /// Whether its user has promised that the task's folder is one and the same on every Runner.
    pub(crate) fn shares_folder(&self, spec: &Spec) -> Result<bool> {
        let mut is_shared = spec.mobility.is_some();
        // A flow's promise covers its agent steps.
        for above in self.tasks.readable(spec.grant.tasks().collect())? {
            is_shared |= above
                .read(|it| it.spec.mobility.is_some() && it.spec.is_in_place() && spec.dir.starts_with(&it.spec.dir));
        }
        Ok(is_shared && spec.is_in_place())
    }

    /// Refuses what only the Runner that has the task's files can do.
    pub(crate) fn require_ours(&self, handle: &Handle) -> Result<()> {
        let (holder, id) = (handle.holder(), handle.id);
        match holder.runner {
            _ if !holder.is_elsewhere => Ok(()),
            Some(name) => Err(runner_down(&name, id)),
            None => Err(Error::new(
                Code::WrongState,
                format!("{id} is waiting for a Runner to take it"),
                format!("Wait for that, or run `bidctl task close {id}`."),
            )),
        }
    }
}

fn runner_down(name: &str, id: impl std::fmt::Display) -> Error {
    let hint = format!("Run `bidctl runner start` on {name}, and try again.");
    Error::new(Code::RunnerDown, format!("that needs the Runner {name}, which has {id} and is down"), hint)
}

/// Starts the Runner's background work. `size` is that of the tree before it loaded any task.
pub fn start(runner: &Arc<Runner>, cluster: &Arc<Cluster>, size: u64) -> Result<()> {
    let heard = cluster.clone();
    cluster.store.listen(move |news| match news {
        News::Entries => heard.entries.notify_one(),
        News::Queue => heard.intake.due.notify_one(),
        News::Inbox => heard.inbox.notify_one(),
        News::Reply => heard.replies.send_replace(()),
        News::Runners | News::Triggers => heard.heartbeat.notify_one(),
    })?;
    let slots = cluster.clone();
    runner.queue.on_free_slot(move || slots.intake.due.notify_one());
    tokio::spawn(heartbeat(runner.clone(), cluster.clone()));
    tokio::spawn(follower::run(runner.clone(), cluster.clone(), size));
    tokio::spawn(intake::run(runner.clone(), cluster.clone()));
    tokio::spawn(intake::hand_on_when_drained(runner.clone(), cluster.clone()));
    tokio::spawn(late::resume(runner.clone()));
    tokio::spawn(relay::serve(runner.clone(), cluster.clone()));
    Ok(())
}

/// Does `work` now, whenever `due` is notified, and at least once in each `interval`, until the Runner stops.
async fn repeat(runner: &Runner, what: &str, due: &Notify, interval: Duration, mut work: impl FnMut() -> Result<()>) {
    let mut is_failing = false;
    loop {
        let outcome = blocking(&mut work);
        if let (Err(error), false) = (&outcome, is_failing) {
            tracing::warn!(%error, "could not {what}, and will keep trying");
        }
        is_failing = outcome.is_err();
        tokio::select! {
            biased;
            () = runner.stopped() => return,
            () = due.notified(), if !is_failing => {}
            () = tokio::time::sleep(if is_failing { interval.min(POLL) } else { interval }) => {}
        }
    }
}

/// Renews the lease, and learns what has become of the other Runners and of the triggers.
async fn heartbeat(runner: Arc<Runner>, cluster: Arc<Cluster>) {
    let mut offered = String::new();
    let beat = || {
        cluster.store.renew().inspect_err(|error| {
            if error.code == Code::RunnerStopped {
                tracing::error!(%error, "stopping");
                runner.stopping.send_replace(true);
            }
        })?;
        let down =
            |members: &[RunnerRow]| Vec::from_iter(members.iter().filter(|it| !it.is_up).map(|it| it.name.clone()));
        let were_down = down(&lock(&cluster.members));
        if down(&cluster.read_members()?) != were_down {
            runner.tasks.announce_all();
            runner.note_change();
        }
        let offer = offer::Offer::of(&runner.home).to_json();
        if offer != offered {
            cluster.store.set_offer(&offer)?;
            offered = offer;
        }
        runner.triggers.reload()
    };
    repeat(&runner, "renew the lease", &cluster.heartbeat, cluster.lease / 4, beat).await;
}
