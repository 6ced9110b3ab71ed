//! Stopping a task. Everything is tidied before the new state is recorded, so the state can be trusted.

use std::fs;
use std::path::Path;

use bid_core::checks::with_advice;
use bid_core::flow::EffectEvent;
use bid_core::outcome::{Outcome, Reason, State};
use bid_core::snapshot::{Change, compare};
use bid_core::task::{Event, Work};
use bid_core::{Digest, Result, remove_tree};

use super::{Driver, wake};
use crate::blocking;

impl Driver {
    pub(super) async fn stop(&self, outcome: Outcome) -> Vec<Event> {
        if outcome.state == State::Closed
            && let Err(error) = self.close_descendants().await
        {
            tracing::warn!(task = %self.handle.id, %error, "could not close the tasks that it dispatched");
        }
        let (state, sessions) = self.handle.read(|task| (task.state, task.sessions.clone()));
        // Only a task that holds its folder may look at it, and failing to must not keep it from stopping.
        let captured = (state == State::Running).then(|| self.snapshot());
        let snapshot = captured.clone().and_then(Result::ok);
        let mut events = Vec::new();
        if let Some(captured) = captured
            && self.handle.read(|task| matches!(task.work, Work::Flow(_)))
        {
            match captured.and_then(|now| self.changed_since_start(now)) {
                Ok(changed) => events.extend(changed),
                Err(error) => events.push(Event::ChangesUnrecorded { cause: error.message }),
            }
        }
        if outcome.state.is_final() && !self.spec.settings.runs.keep_sessions && !sessions.is_empty() {
            let mut deleted = true;
            for (agent, id) in sessions.iter().filter_map(|(executor, id)| Some((executor.agent()?, id))) {
                if !self.agent_context(agent).delete_session(id).await {
                    tracing::warn!(task = %self.handle.id, session = id, "could not delete an agent's session");
                    deleted = false;
                }
            }
            events.extend(deleted.then_some(Event::SessionsDeleted));
        }
        if outcome.state.is_final() && self.spec.managed && blocking(|| holds_no_file(&self.spec.dir)) {
            blocking(|| remove_empty(&self.spec.dir));
            self.spec.dir.parent().map(fs::remove_dir);
        }
        if outcome.state.is_final() {
            blocking(|| remove_tree(&self.runner.home.tool_caches(self.handle.id))).ok();
        }
        events.push(Event::Stopped { outcome: with_advice(outcome, &self.spec), snapshot });
        events
    }

    /// Returns once every task that this one dispatched, at any depth, has ended.
    async fn close_descendants(&self) -> Result<()> {
        let (runner, id) = (&self.runner, self.handle.id);
        let outcome = Outcome::new(
            State::Closed,
            Some(Reason::ParentClosed),
            format!("Closed with {id}. Its work so far is kept."),
        );
        let below = blocking(|| runner.admission.alone(|| runner.journal.unsettled_below(id)))?;
        let below = runner.tasks.readable(below)?;
        // Newest first, so that none that was queued starts in a folder just given up.
        for handle in &below {
            runner.record(handle, |task| Ok(task.revoke(outcome.clone())))?;
            wake(runner, handle);
        }
        for handle in &below {
            handle.until(|task| !task.closing).await;
        }
        Ok(())
    }

    /// Compares the folder once for all of a flow's steps, since they run side by side.
    fn changed_since_start(&self, now: Digest) -> Result<Option<Event>> {
        let Some(base) = self.handle.read(|task| task.snapshots.last().copied()) else { return Ok(None) };
        Ok(self.changed(blocking(|| compare(&self.runner.objects, base, now))?))
    }

    pub(super) fn changed(&self, changes: Vec<Change>) -> Option<Event> {
        let changes = self.handle.read(|task| task.ledger.unseen(changes));
        (!changes.is_empty()).then(|| EffectEvent::Changed { changes }.into())
    }
}

/// Agents' sandboxes leave empty folders behind, and those are no deliverable.
fn holds_no_file(folder: &Path) -> bool {
    let empty_folder =
        |entry: fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir()) && holds_no_file(&entry.path());
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(empty_folder)))
}

fn remove_empty(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| remove_empty(&entry.path()));
    fs::remove_dir(folder).ok();
}
