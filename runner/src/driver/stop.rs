//! Stopping a task. Everything is tidied before the new state is recorded, so the state can be trusted.

use std::fs;
use std::path::Path;
use std::time::Duration;

use bid_core::checks::with_advice;
use bid_core::flow::EffectEvent;
use bid_core::outcome::{Outcome, Reason, State};
use bid_core::snapshot::{Change, compare};
use bid_core::task::{Event, Task};
use bid_core::{Code, Digest, Result, remove_tree};

use super::{Driver, wake};
use crate::blocking;
use crate::commands::changes::with_markers;

/// Long enough for a stop to be recorded, before its chain is looked at again.
const SETTLING: Duration = Duration::from_secs(2);

impl Driver {
    pub(super) async fn stop(&self, outcome: Outcome) -> Vec<Event> {
        while outcome.state == State::Closed
            && let Err(error) = self.close_descendants().await
        {
            if error.code != Code::StoreUnavailable {
                tracing::warn!(task = %self.handle.id, %error, "could not close the tasks that it dispatched");
                break;
            }
            self.wait_for_store(&error.message).await;
        }
        let (state, outcome) = (self.handle.read(|task| task.state), self.unless_unmerged(outcome));
        // Only a task that holds its folder may look at it, and failing to must not keep it from stopping.
        let has_folder = self.handle.read(Task::is_equipped);
        let captured = (state == State::Running && has_folder).then(|| self.snapshot());
        let snapshot = captured.clone().and_then(Result::ok);
        let mut events = Vec::new();
        if let Some(captured) = captured
            && self.handle.read(|task| task.work.acts_by_effects())
        {
            match captured.and_then(|now| self.changed_since_start(now)) {
                Ok(changed) => events.extend(changed),
                Err(error) => events.push(Event::ChangesUnrecorded { cause: error.message }),
            }
        }
        match snapshot.map(|snapshot| self.left_behind(snapshot)).transpose() {
            Ok(left) => events.extend(left.flatten()),
            Err(error) => events.push(Event::ChangesUnrecorded { cause: error.message }),
        }
        if outcome.state.is_final() {
            events.extend(Box::pin(self.settle_sessions()).await);
        }
        if outcome.state.is_final() && self.spec.managed && has_folder && blocking(|| holds_no_file(&self.spec.dir)) {
            blocking(|| remove_empty(&self.spec.dir));
            self.spec.dir.parent().map(fs::remove_dir);
        }
        if outcome.state.is_final() {
            blocking(|| remove_tree(&self.runner.home.tool_caches(self.handle.id))).ok();
        }
        events.push(Event::Stopped { outcome: with_advice(outcome, &self.spec), snapshot });
        events
    }

    /// A task that took over conflicting work has not completed while it leaves markers.
    fn unless_unmerged(&self, outcome: Outcome) -> Outcome {
        let has_carried = self.spec.previous.as_ref().is_some_and(|previous| !previous.carried.is_empty());
        if outcome.state != State::Completed || !has_carried {
            return outcome;
        }
        let summary = match with_markers(&self.runner, &self.handle.read(|task| task.ledger.since(0))) {
            Ok(paths) if paths.is_empty() => return outcome,
            Ok(paths) => format!("These still have conflict markers: {}", paths.join(", ")),
            Err(error) => error.message,
        };
        Outcome::failed(Reason::ConflictUnresolved, summary)
    }

    /// An agent with the whole job keeps its session, for a follow-up. The loop's roles have no further use for theirs.
    async fn settle_sessions(&self) -> Option<Event> {
        let (task, settings) = (self.handle.task(), &self.spec.settings.runs);
        let has_earlier = task.id.iteration > 1;
        if settings.keep_sessions || task.sessions.is_empty() && !has_earlier {
            return None;
        }
        let retention = Duration::from_secs(settings.session_retention.into());
        let is_kept = task.work.agent().is_some() && !retention.is_zero();
        let is_deleted = !is_kept && !task.sessions.is_empty() && self.runner.delete_sessions(&task, &[]).await;
        if (has_earlier || !is_deleted)
            && let Err(error) = blocking(|| self.runner.keep_sessions_for(task.id.code, retention.max(SETTLING)))
        {
            tracing::warn!(task = %task.id, %error, "its sessions will not expire");
        }
        is_deleted.then_some(Event::SessionsDeleted)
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
