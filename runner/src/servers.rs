//! The llama-server processes that the Runner starts: one a model, shared, and stopped when idle.
//! Each is tethered to this Runner, so none is left holding gigabytes after a crash.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bid_adapters::llama::{self, Address};
use bid_core::config::{LocalServer, Variables};
use bid_core::outcome::{Outcome, Reason};
use bid_core::{Digest, IoContext, Result, text};
use tokio::sync::watch;

use crate::supervisor::{Lease, Reader, RunSpec};
use crate::{Runner, lock};

const LOAD_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Servers(Mutex<HashMap<LocalServer, Arc<Slot>>>);

#[derive(Default)]
struct Slot {
    running: tokio::sync::Mutex<Option<Running>>,
    users: watch::Sender<usize>,
}

struct Running {
    address: Address,
    lease: Lease,
    supervisor: tokio::process::Child,
    /// Kept apart from the child, because waiting for a child closes its input.
    _tether: Option<tokio::process::ChildStdin>,
}

/// Keeps the server up until it is dropped.
pub struct InUse {
    slot: Arc<Slot>,
    idle: Duration,
}

impl Servers {
    pub fn reserve(&self, server: &LocalServer) -> InUse {
        let slot = lock(&self.0).entry(server.clone()).or_default().clone();
        slot.users.send_modify(|users| *users += 1);
        InUse { slot, idle: Duration::from_secs(server.idle) }
    }

    pub async fn stop_all(&self) {
        let slots: Vec<_> = lock(&self.0).values().cloned().collect();
        for slot in slots {
            stop(&mut *slot.running.lock().await).await;
        }
    }
}

impl InUse {
    pub fn is_same_server(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slot, &other.slot)
    }

    /// The server's address, after starting it if it is not up.
    pub async fn address(&self, runner: &Runner, server: &LocalServer, env: &Variables) -> Result<Address, Outcome> {
        let failed = |cause: String| {
            let hint = "Check `gguf` and `llama_server` in config.toml, or run `bidctl model pull`.";
            Outcome::needs_recovery(Reason::ModelServerFailed, format!("llama-server {cause}"), hint)
        };
        let mut slot = self.slot.running.lock().await;
        slot.take_if(|running| !matches!(running.supervisor.try_wait(), Ok(None)));
        let running = match &mut *slot {
            Some(running) => running,
            None => slot.insert(
                start(runner, server, env).await.map_err(|error| failed(format!("could not be started: {error}")))?,
            ),
        };
        tokio::select! {
            Ok(Ok(())) = tokio::time::timeout(LOAD_TIMEOUT, llama::ready(&running.address)) => return Ok(running.address.clone()),
            _ = tokio::time::timeout(LOAD_TIMEOUT, running.supervisor.wait()) => {}
        }
        let lease = running.lease.clone();
        stop(&mut slot).await;
        let result = lease.finished().await.ok().flatten();
        Err(failed(
            result.map_or("did not start".into(), |result| {
                format!("{}\n{}", result.exit, text::clip(&result.output, 900))
            }),
        ))
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.slot.users.send_modify(|users| *users -= 1);
        let (slot, idle, mut users) = (self.slot.clone(), self.idle, self.slot.users.subscribe());
        tokio::spawn(async move {
            if tokio::time::timeout(idle, users.changed()).await.is_err() {
                let mut running = slot.running.lock().await;
                if *users.borrow() == 0 {
                    stop(&mut running).await;
                }
            }
        });
    }
}

async fn start(runner: &Runner, server: &LocalServer, env: &Variables) -> Result<Running> {
    std::fs::metadata(&server.gguf).at("find", &server.gguf)?;
    let folder = runner.home.servers().join(Digest::of(format!("{server:?}")).short());
    let lease = Lease::at(folder.clone());
    // The last server here may still be on its way out, or have outlived its supervisor.
    lease.finished().await?;
    std::fs::remove_dir_all(&folder).at("remove", &folder)?;
    lease.prepare()?;
    let llama::Launch { invocation, address } = llama::launch(server, env).at("start", &server.program)?;
    let run_spec = RunSpec {
        invocation,
        reader: Reader::Plain,
        timeout: None,
        idle_timeout: None,
        log_bytes: 4 << 20,
        umask: Default::default(),
        scratch: None,
        tethered: true,
        start_by: None,
    };
    let mut supervisor = lease.start(&runner.bidctl, &run_spec).await?;
    Ok(Running { address, lease, _tether: supervisor.stdin.take(), supervisor })
}

async fn stop(running: &mut Option<Running>) {
    if let Some(mut running) = running.take() {
        running.lease.stop();
        running.lease.keeping_awake(running.supervisor.wait()).await.ok();
    }
}
