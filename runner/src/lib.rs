//! The daemon. It performs the actions that `bid_core` decides on, and journals what happened.

mod admission;
mod api;
mod authority;
mod checklist;
mod cluster;
mod collector;
mod commands;
mod crash;
mod driver;
mod grants;
mod idle;
mod live;
mod models;
mod notifier;
mod outbox;
mod patches;
mod publisher;
mod queue;
mod recording;
mod records;
mod replay;
mod serve;
mod servers;
mod sessions;
mod states;
mod summaries;
pub mod supervisor;
mod suspects;
mod tasks;
#[cfg(feature = "otlp")]
mod telemetry;
mod triggers;
mod viewer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bid_adapters::sandbox::{self, Strength};
use bid_core::api::{TaskView, Wait};
use bid_core::audit::{Notary, journal_key};
use bid_core::config::{Config, Executor, PublishOn, Variables};
use bid_core::journal::{Journal, Objects};
use bid_core::outcome::State;
use bid_core::snapshot::Workspace;
use bid_core::spec::Spec;
use bid_core::task::Task;
use bid_core::{Home, Result, TaskId, TaskRef};
use tokio::sync::{Semaphore, mpsc, watch};

#[cfg(feature = "openapi")]
pub use api::openapi::openapi;
pub use cluster::enrol as store;
pub use serve::serve;
use tasks::Handle;

struct Runner {
    home: Home,
    /// This program, which also plays the supervisor and the sandbox's helper.
    bidctl: PathBuf,
    journal: Arc<Journal>,
    /// `None` for a Runner that has a journal of its own.
    cluster: Option<Arc<cluster::Cluster>>,
    objects: Objects,
    tasks: Arc<tasks::Tasks>,
    summaries: summaries::Summaries,
    grants: grants::Grants,
    heartbeats: driver::Heartbeats,
    queue: queue::Queue,
    waking_flows: Semaphore,
    servers: servers::Servers,
    traffic: models::Traffic,
    states: states::States,
    triggers: triggers::Triggers,
    admission: admission::Admission,
    sandbox: OnceLock<Strength>,
    collector: collector::Collector,
    records: records::Records,
    suspects: suspects::Suspects,
    /// Moves on whenever any task changes. It starts at random, so that a restart counts as a change.
    version: watch::Sender<u64>,
    notifications: mpsc::UnboundedSender<notifier::Notification>,
    outbox: mpsc::UnboundedSender<PathBuf>,
    sessions_changed: tokio::sync::Notify,
    /// Asks for a checkpoint to be published, with the variables to do it with.
    publication: watch::Sender<Variables>,
    /// Whether every entry asks for that, and not only a stop.
    publishes_entries: AtomicBool,
    /// Why the last checkpoint could not be published.
    publishing_fault: Mutex<Option<String>>,
    /// The entries at which tasks stop, for whoever exports spans.
    stops: mpsc::UnboundedSender<(TaskId, u32)>,
    viewer: viewer::Viewer,
    stopping: watch::Sender<bool>,
}

impl Runner {
    fn task(&self, id: TaskId) -> Result<Arc<Handle>> {
        self.tasks.load(id)
    }

    fn find(&self, task: TaskRef) -> Result<Arc<Handle>> {
        blocking(|| self.task(self.journal.resolve(task)?))
    }

    /// Like [`find`](Self::find), with whatever another Runner has added up to this moment.
    fn find_current(&self, task: TaskRef) -> Result<Arc<Handle>> {
        blocking(|| {
            let id = self.journal.resolve(task)?;
            match self.cluster.as_ref().and_then(|_| self.tasks.once_loaded(id)) {
                Some(handle) => self.refresh(&handle).map(|()| handle),
                None => self.task(id),
            }
        })
    }

    /// The best task of a `--best-of` that has ended. Any other task stands for itself.
    fn winner_or(&self, handle: Arc<Handle>) -> Result<Arc<Handle>> {
        match handle.read(Task::winner) {
            Some(winner) => self.find(TaskRef { code: winner.code, iteration: None }),
            None => Ok(handle),
        }
    }

    /// The task as clients see it, with what it is waiting for in this Runner.
    fn view(&self, handle: &Handle) -> TaskView {
        let mut view = handle.read(Task::view);
        let for_runner = self.cluster.as_ref().and_then(|cluster| handle.read(|task| cluster.wait_of(handle, task)));
        if let Some(wait) = for_runner.or_else(|| handle.waiting()) {
            view.waiting_on = Some(wait);
        } else if let (State::Pending, Some(Wait::Queue { .. })) = (view.state, &view.waiting_on) {
            view.waiting_on =
                self.queue.limit_on(handle.id).or(Some(Wait::Queue { behind: self.queue.ahead_of(handle.id) }));
        }
        if let (Some(Wait::Task { id }), true) = (&view.waiting_on, view.flow)
            && let Some(child) = self.tasks.in_memory(*id).map(|child| child.task())
            && matches!(child.state, State::InputRequired | State::NeedsRecovery)
        {
            view.hint = Some(format!("{id} needs you: it is {}. See `bidctl task status {id}`.", child.state));
            view.next.splice(..0, child.next_steps());
        }
        if view.state == State::Running {
            view.seconds += jiff::Timestamp::now().duration_since(view.updated_at).as_millis().max(0) as f64 / 1000.0;
        }
        if let Some(progress) = handle.progress().filter(|_| handle.read(|task| task.run.is_some())) {
            view.usage = view.usage.plus(&progress.usage);
            let is_shown = view.state == State::Running && !handle.read(|task| task.closing);
            view.activity = progress.activity.filter(|_| is_shown).or(view.activity);
        }
        view
    }

    fn sandbox(&self) -> &Strength {
        self.sandbox.get_or_init(|| blocking(|| sandbox::probe(&self.bidctl)))
    }

    /// What a task's commands, its Workers and its snapshots must never see.
    fn private_paths(&self, spec: &Spec) -> Vec<PathBuf> {
        let configured = Config::load(&self.home.config).map(|config| config.key_files(&spec.env));
        let in_use = spec.team.members().into_iter().flat_map(Executor::endpoints);
        let in_use = in_use.filter_map(|executor| executor.api_key_file.clone());
        let keys = configured.into_iter().flatten().chain(in_use).chain(spec.key_files.iter().cloned());
        let keys = keys.chain(spec.secret_files.values().cloned()).chain(self.triggers.secret_files());
        self.own_paths().into_iter().chain(keys.filter_map(|path| path.canonicalize().ok())).collect()
    }

    fn own_paths(&self) -> Vec<PathBuf> {
        [&self.home.data, &self.home.spool, &self.home.config]
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect()
    }

    fn in_folder<T>(&self, spec: &Spec, root: &Path, work: impl FnOnce(&Workspace) -> Result<T>) -> Result<T> {
        let _pin = self.collector.pin();
        let max_file_bytes = spec.settings.snapshots.max_file_bytes();
        blocking(|| {
            let (private, git, umask) = (&self.private_paths(spec), &spec.env.git_user(), spec.settings.umask.0);
            let rules = spec.rules_in(root);
            work(&Workspace { root, objects: &self.objects, max_file_bytes, private, git, rules, umask })
        })
    }

    fn notarize<T>(&self, work: impl FnOnce(&Notary) -> Result<T>) -> Result<T> {
        blocking(|| work(&Notary { journal: &self.journal, key: journal_key(&self.home)? }))
    }

    /// Takes up the settings that no task freezes.
    fn follow(&self, config: &Config) {
        self.queue.set_max_parallel(config.max_parallel.get());
        self.publishes_entries.store(config.audit.publish_on == PublishOn::Entry, Ordering::Relaxed);
    }

    fn note_change(&self) {
        self.version.send_modify(|version| *version = version.wrapping_add(1));
    }

    async fn stopped(&self) {
        self.stopping.subscribe().wait_for(|stopping| *stopping).await.ok();
    }
}

/// Disk work is done in place, while the runtime moves this thread's other tasks elsewhere.
fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}

/// What these locks guard is changed only after the journal has been, so a panic leaves it usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
