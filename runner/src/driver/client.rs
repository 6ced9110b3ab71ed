//! Watching over a step that a program has claimed. If its heartbeats stop, its outcome is unknown.

use std::collections::HashMap;
use std::sync::Mutex;

use bid_core::TaskId;
use bid_core::flow::{EffectEvent, StepRun};
use bid_core::task::Task;
use tokio::time::Instant;

use super::{ActionResult, Driver};
use crate::lock;

/// When each step that is being watched was last heard of. A Runner that starts gives every one its full time again.
#[derive(Default)]
pub struct Heartbeats(Mutex<HashMap<(TaskId, usize), Instant>>);

impl Heartbeats {
    pub fn beat(&self, task: TaskId, position: usize) {
        lock(&self.0).entry((task, position)).and_modify(|last| *last = Instant::now());
    }
}

impl Driver {
    pub(super) async fn watch_client(&self, position: usize, step_run: &StepRun) -> ActionResult {
        let (beats, key) = (&self.runner.heartbeats.0, (self.handle.id, position));
        let patience = step_run.work.call().map(|call| call.timeout.0.unsigned_abs()).unwrap_or_default();
        let is_open = |task: &Task| task.effects().step_runs[position].phase == step_run.phase;
        lock(beats).insert(key, Instant::now());
        let silence = async {
            let deadline = || lock(beats).get(&key).map(|last| *last + patience);
            while let Some(deadline) = deadline().filter(|deadline| *deadline > Instant::now()) {
                tokio::time::sleep_until(deadline).await;
            }
        };
        tokio::select! {
            () = self.handle.until(|task| task.closing || !is_open(task)) => {}
            () = silence => {}
        }
        lock(beats).remove(&key);
        self.record_with_retry(|task, until| {
            let orphaned = EffectEvent::Orphaned { step_run: position, runner: String::new(), until };
            Ok(Vec::from_iter(is_open(task).then(|| orphaned.into())))
        })
        .await?;
        Ok(Vec::new())
    }
}
