//! Firing schedules as they fall due.

use std::sync::Arc;
use std::time::Duration;

use bid_core::trigger::{FiringOutcome, Occasion, Overlap, Source, StoredTrigger};
use bid_core::{Code, Result};
use jiff::Timestamp;

use super::{fire, fired, refused};
use crate::Runner;
use crate::driver::sleep_until;

const AFTER_STORAGE_TROUBLE: Duration = Duration::from_secs(10);

pub async fn run(runner: Arc<Runner>) {
    loop {
        for stored in runner.triggers.all() {
            if stored.next().is_some_and(|time| time <= Timestamp::now())
                && let Err(error) = catch_up(&runner, &stored)
            {
                tracing::warn!(trigger = stored.trigger.name, %error, "could not fire, and will try again");
                tokio::time::sleep(AFTER_STORAGE_TROUBLE).await;
            }
        }
        let next = runner.triggers.all().iter().filter_map(|stored| stored.next()).min();
        tokio::select! {
            biased;
            () = runner.stopped() => return,
            () = runner.triggers.changed.notified() => {}
            () = sleep_until(next.unwrap_or(Timestamp::MAX)), if next.is_some() => {}
        }
    }
}

/// The schedule moves on only afterwards. A Runner that dies between finds the same instants due, and their keys used.
fn catch_up(runner: &Arc<Runner>, stored: &StoredTrigger) -> Result<()> {
    let Source::Schedule(schedule) = &stored.trigger.source else { return Ok(()) };
    let (instants, done_until) = schedule.due(stored.done_until, Timestamp::now());
    let last_task = stored.last_task.map(|id| runner.tasks.load_if_readable(id)).transpose()?.flatten();
    let is_busy = schedule.overlap == Overlap::Skip && last_task.is_some_and(|last| !last.task().state.is_final());
    let mut last = None;
    for at in instants {
        let occasion =
            Occasion { id: at.to_string(), is_keyed: true, at, body: String::new(), headers: Default::default() };
        let result =
            if is_busy { Ok(fired(FiringOutcome::Skipped, None)) } else { fire(runner, &stored.trigger, &occasion) };
        last = Some(match result {
            Err(error) if error.code == Code::DiskFull => return Err(error),
            Err(error) => {
                tracing::warn!(trigger = stored.trigger.name, %error, "its task was refused");
                refused(&error)
            }
            Ok(fired) => fired,
        });
    }
    runner.triggers.note(&stored.trigger.name, last, Some(done_until))
}
