//! Collecting old snapshots, while tasks run.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use bid_core::Result;
use bid_core::config::Config;
use bid_core::journal::TermIndex;
use bid_core::snapshot::{self, Change, Holdings, Node};
use bid_core::task::Task;

use crate::{Runner, blocking, lock};

#[derive(Default)]
pub struct Collector {
    gate: Arc<Gate>,
    /// The snapshot store's size after its last collection.
    collected_bytes: AtomicU64,
    is_requested: AtomicBool,
}

#[derive(Default)]
struct Gate {
    users: Mutex<Users>,
    collected: Condvar,
}

#[derive(Default)]
struct Users {
    pins: usize,
    is_collecting: bool,
    /// Whether the store's size has been looked at since the last pin was dropped. It grows only under a pin.
    is_measured: bool,
}

/// Keeps collection off until it is dropped. It is held from storing an object until an entry names that object.
pub struct Pin(Arc<Gate>);

/// Keeps pins off until it is dropped.
struct Collection<'a>(&'a Gate);

impl Collector {
    /// Waits for a collection that is under way.
    pub fn pin(&self) -> Pin {
        let mut users = lock(&self.gate.users);
        if users.is_collecting {
            let waited = blocking(|| self.gate.collected.wait_while(users, |users| users.is_collecting));
            users = waited.unwrap_or_else(PoisonError::into_inner);
        }
        users.pins += 1;
        Pin(self.gate.clone())
    }

    /// Has the next chance taken, though the store is within its budget.
    pub fn request(&self) {
        self.is_requested.store(true, Ordering::Relaxed);
    }

    /// Collects if the store has outgrown its budget or that was requested. If it is pinned, that is left for later.
    pub fn collect_if_due(&self, runner: &Runner) {
        let was_measured = std::mem::replace(&mut lock(&self.gate.users).is_measured, true);
        if was_measured && !self.is_requested.load(Ordering::Relaxed) {
            return;
        }
        if let Err(error) = blocking(|| self.collect(runner)) {
            tracing::warn!(%error, "could not collect snapshots");
        }
    }

    fn collect(&self, runner: &Runner) -> Result<()> {
        let Ok(config) = Config::load(&runner.home.config) else { return Ok(()) };
        let (budget, size) = (u64::from(config.snapshots.budget_mb.get()) << 20, runner.objects.disk_bytes()?);
        // What must be spared can be over budget by itself. Collecting again before it has grown would free nothing.
        let outgrown = size > budget.max(self.collected_bytes.load(Ordering::Relaxed) / 10 * 11);
        if !outgrown && !self.is_requested.load(Ordering::Relaxed) {
            return Ok(());
        }
        let Some(_collection) = self.begin() else { return Ok(()) };
        self.is_requested.store(false, Ordering::Relaxed);
        let mut tasks = Vec::new();
        for id in runner.journal.list(None, None, u32::MAX)? {
            // What another Runner's task needs is on that machine, or in the shared store.
            if !runner.journal.holder(id)?.is_elsewhere {
                tasks.extend(runner.tasks.load_if_readable(id)?.map(|handle| handle.read(holdings)));
            }
        }
        snapshot::collect(&runner.objects, &tasks, budget / 5 * 4)?;
        TermIndex::clear(&runner.home.term_index())?;
        self.collected_bytes.store(runner.objects.disk_bytes()?, Ordering::Relaxed);
        Ok(())
    }

    fn begin(&self) -> Option<Collection<'_>> {
        let mut users = lock(&self.gate.users);
        if users.pins > 0 || users.is_collecting {
            return None;
        }
        users.is_collecting = true;
        Some(Collection(&self.gate))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut users = lock(&self.0.users);
        users.pins -= 1;
        users.is_measured = false;
    }
}

impl Drop for Collection<'_> {
    fn drop(&mut self) {
        lock(&self.0.users).is_collecting = false;
        self.0.collected.notify_all();
    }
}

pub fn holdings(task: &Task) -> Holdings {
    let ledger = &task.ledger;
    let (own, pending) = (ledger.all(), ledger.pending.iter().flat_map(|patch| &patch.changes));
    let changes =
        own.iter().chain(&ledger.carried).chain(&ledger.applied).chain(ledger.undone.iter().flatten()).chain(pending);
    let changes = changes.chain(task.work.plan().into_iter().flat_map(|plan| plan.candidate_changes()));
    let overwritten = ledger.reverted.iter().filter_map(|change| change.before.as_ref());
    Holdings {
        spared: !task.state.is_final() || task.has_unapplied_work() || ledger.pending.is_some(),
        only_copies: overwritten.filter_map(Node::digest).collect(),
        changed: changes.flat_map(Change::digests).collect(),
        snapshots: task
            .snapshots
            .iter()
            .copied()
            .chain(task.run.as_ref().map(|run| run.before))
            .chain(task.whereabouts.packed.into_iter().flat_map(|packed| [packed.top, packed.workdir]))
            .collect(),
    }
}
