//! Collecting old snapshots.

use std::sync::atomic::Ordering;

use bid_core::Result;
use bid_core::config::Config;
use bid_core::journal::TermIndex;
use bid_core::snapshot::{self, Change, Holdings, Node};
use bid_core::task::Task;

use crate::{Runner, blocking};

impl Runner {
    /// Collects if the store has outgrown its budget or a task was deleted. It waits for a moment when nothing
    /// runs, because a running task may be relying on objects that no entry names yet.
    pub fn collect_if_due(&self) {
        if let Err(error) = blocking(|| self.collect()) {
            tracing::warn!(%error, "could not collect snapshots");
        }
    }

    fn collect(&self) -> Result<()> {
        let Ok(config) = Config::load(&self.home.config) else { return Ok(()) };
        let (budget, size) = (u64::from(config.snapshots.budget_mb.get()) << 20, self.objects.disk_bytes()?);
        // What must be spared can be over budget by itself. Collecting again before it has grown would free nothing.
        let outgrown = size > budget.max(self.collected_bytes.load(Ordering::Relaxed) / 10 * 11);
        if !outgrown && !self.collection_due.load(Ordering::Relaxed) {
            return Ok(());
        }
        let Some(_everything) = self.queue.take_all() else { return Ok(()) };
        self.collection_due.store(false, Ordering::Relaxed);
        let tasks = self.journal.list(None, None, u32::MAX)?.into_iter().map(|id| Ok(self.task(id)?.read(holdings)));
        snapshot::collect(&self.objects, &tasks.collect::<Result<Vec<_>>>()?, budget / 5 * 4)?;
        TermIndex::clear(&self.home.term_index())?;
        self.collected_bytes.store(self.objects.disk_bytes()?, Ordering::Relaxed);
        Ok(())
    }
}

fn holdings(task: &Task) -> Holdings {
    let ledger = &task.ledger;
    let (own, pending) = (ledger.all(), ledger.pending.iter().flat_map(|patch| &patch.changes));
    let changes = own.iter().chain(&ledger.applied).chain(ledger.undone.iter().flatten()).chain(pending);
    let changes = changes.chain(task.loop_state.candidate_changes());
    let overwritten = ledger.reverted.iter().filter_map(|change| change.before.as_ref());
    Holdings {
        spared: !task.state.is_final() || task.has_unapplied_work() || ledger.pending.is_some(),
        only_copies: overwritten.filter_map(Node::digest).collect(),
        changed: changes.flat_map(Change::digests).collect(),
        snapshots: task.snapshots.iter().copied().chain(task.run.as_ref().map(|run| run.before)).collect(),
    }
}
