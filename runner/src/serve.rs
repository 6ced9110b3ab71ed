//! Starting and stopping the Runner.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bid_core::config::Config;
use bid_core::journal::{Journal, Objects};
use bid_core::{Code, Error, Home, IoContext, Result, create_private_dir};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::grants::Grants;
use crate::queue::Queue;
use crate::records::Records;
use crate::states::States;
use crate::summaries::Summaries;
use crate::suspects::Suspects;
use crate::tasks::{Handle, Tasks};
use crate::triggers::{self, Triggers};
use crate::{Runner, api, blocking, cluster, driver, idle, notifier, outbox, publisher, sessions, viewer};

/// Enough to walk or remove the deepest tree that the limits on paths and open files allow.
const STACK_BYTES: usize = 8 << 20;

/// Runs until it is told to stop. `ready` is called once clients can connect.
///
/// Stopping is no different from crashing: runs go on under their supervisors, and the next Runner
/// picks everything up from the journal.
pub fn serve(mut home: Home, ready: impl FnOnce()) -> Result<()> {
    // Whoever started us may have had signals blocked, or a mask under which we could not use our own files.
    nix::sys::signal::SigSet::empty().thread_set_mask().ok();
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    create_private_dir(&home.data)?;
    home.data = home.data.canonicalize().at("resolve", &home.data)?;
    let lock = claim(&home)?;
    // Each run and each waiting client holds descriptors, and macOS starts a process with 256.
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(10_240)), hard).ok();
    }
    let (notifications, inbox) = tokio::sync::mpsc::unbounded_channel();
    let (stops, to_export) = tokio::sync::mpsc::unbounded_channel();
    let (letters, to_deliver) = tokio::sync::mpsc::unbounded_channel();
    outbox::waiting(&home.outbox()).into_iter().for_each(|letter| drop(letters.send(letter)));
    let bidctl = std::env::current_exe().map_err(Error::internal)?;
    bid_adapters::memory::share_pools();
    let build = Summaries::build_of(&bidctl);
    let cluster = cluster::enrol::join(&home, build)?.map(Arc::new);
    let shared = cluster.as_ref().map(|cluster| cluster.store.clone());
    let journal =
        Arc::new(shared.clone().map_or_else(|| Journal::open(&home.journal()), |store| Ok(Journal::shared(store)))?);
    let tasks = Arc::new(Tasks::new(journal.clone()));
    let runner = Arc::new(Runner {
        cluster,
        objects: Objects::open(&home.snapshots())?.backed_by(shared),
        queue: Queue::default(),
        waking_flows: tokio::sync::Semaphore::new(driver::WAKING_AT_ONCE),
        grants: Grants::new(home.clone(), journal.clone(), tasks.clone()),
        summaries: Summaries::new(journal.clone(), tasks.clone(), build),
        states: States::new(journal.clone()),
        triggers: Triggers::load(journal.clone())?,
        records: Records::at(home.records()),
        suspects: Suspects::open(&home),
        tasks,
        bidctl,
        journal,
        home,
        heartbeats: Default::default(),
        publishing_fault: Default::default(),
        publishes_entries: Default::default(),
        servers: Default::default(),
        traffic: Default::default(),
        admission: Default::default(),
        sandbox: Default::default(),
        collector: Default::default(),
        version: tokio::sync::watch::Sender::new(uuid::Uuid::new_v4().as_u64_pair().0),
        notifications,
        outbox: letters,
        sessions_changed: Default::default(),
        stops,
        publication: Default::default(),
        viewer: Default::default(),
        stopping: Default::default(),
    });
    // A typo in the config must not keep the user from their tasks. Submitting reports it.
    runner.follow(&Config::load(&runner.home.config).unwrap_or_default());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_keep_alive(idle::SPARE_THREADS)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    runtime.spawn(notifier::run(runner.clone(), inbox));
    runtime.spawn(outbox::run(runner.clone(), to_deliver));
    runtime.spawn(idle::run(runner.clone()));
    runtime.spawn(sessions::run(runner.clone()));
    runtime.spawn(publisher::run(runner.clone(), runner.publication.subscribe()));
    #[cfg(feature = "otlp")]
    let exporter = runtime.spawn(crate::telemetry::run(runner.clone(), to_export));
    #[cfg(not(feature = "otlp"))]
    let exporter = {
        drop(to_export);
        std::future::ready(())
    };
    let result = runtime.block_on(async {
        run(runner, ready).await?;
        tokio::time::timeout(Duration::from_secs(2), exporter).await.ok();
        Ok(())
    });
    // Threads that wait on a supervisor's lease would never join, and one may be in the middle of a write.
    // So the lock is held until the process is gone.
    runtime.shutdown_background();
    std::mem::forget(lock);
    result
}

/// The lock decides who the Runner is. The pid inside is only there for people.
pub(crate) fn claim(home: &Home) -> Result<File> {
    let path = home.lock();
    let mut file = File::options().create(true).append(true).open(&path).at("open", &path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(error).at("lock", &path),
        Err(TryLockError::WouldBlock) => {
            let message = format!("a Runner is already running for {}", home.data.display());
            return Err(Error::new(Code::RunnerAlreadyRunning, message, "`bidctl runner stop` ends it."));
        }
    }
    file.set_len(0).and_then(|()| write!(file, "{}", std::process::id())).ok();
    Ok(file)
}

/// The tasks that an earlier Runner of this home had not done with.
fn left_unsettled(runner: &Runner) -> Result<Vec<Arc<Handle>>> {
    let mut ids = runner.journal.unsettled()?;
    if let Some(cluster) = &runner.cluster {
        let owned = HashMap::<_, _>::from_iter(cluster.store.owned()?);
        ids.retain(|id| owned.contains_key(id));
    }
    let mut tasks = Vec::new();
    for id in ids {
        match runner.task(id) {
            Ok(handle) => tasks.push(handle),
            Err(error) if error.code == Code::StoreUnavailable => return Err(error),
            // One damaged task does not hold up the others. Asking about it gives the error.
            Err(error) => tracing::error!(task = %id, %error, "cannot resume"),
        }
    }
    Ok(tasks)
}

async fn run(runner: Arc<Runner>, ready: impl FnOnce()) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::internal)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    let (size, unsettled) = (runner.journal.size()?, blocking(|| left_unsettled(&runner))?);
    blocking(|| bid_core::remove_tree(&runner.home.replays())).ok();
    let server = api::listen(&runner)?;
    driver::resume_all(&runner, unsettled);
    runner.cluster.iter().try_for_each(|cluster| cluster::start(&runner, cluster, size))?;
    viewer::reopen(&runner).await;
    triggers::listener::follow_config(&runner).await;
    tokio::spawn(triggers::schedules::run(runner.clone()));
    let server = tokio::spawn(server);
    tracing::info!(pid = std::process::id(), version = env!("CARGO_PKG_VERSION"), "started");
    ready();
    tokio::select! {
        () = runner.stopped() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    runner.stopping.send_replace(true);
    std::fs::remove_file(runner.home.socket()).ok();
    // Lets replies go out, but not a client that has stopped reading hold us up.
    tokio::time::timeout(Duration::from_secs(2), server).await.ok();
    runner.servers.stop_all().await;
    if let Err(error) = blocking(|| runner.journal.compact().and_then(|()| runner.objects.compact())) {
        tracing::warn!(%error, "could not empty the write-ahead logs");
    }
    tracing::info!("stopped");
    Ok(())
}
