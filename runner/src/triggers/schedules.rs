//! Firing schedules as they fall due.

use std::collections::HashMap;
use std::sync::Arc;

use bid_core::trigger::{Action, Fired, FiringOutcome, Occasion, Overlap, Source, StoredTrigger};
use bid_core::{Code, Result};
use jiff::{SignedDuration, Timestamp};

use super::{added_elsewhere, fire, fired, refused};
use crate::Runner;
use crate::driver::sleep_until;

/// A firing that meets trouble which may pass, such as a network that is not up yet, is tried so often, so far apart.
const TRIES: u32 = 20;
const PAUSE: SignedDuration = SignedDuration::from_secs(15);

pub async fn run(runner: Arc<Runner>) {
    // For each schedule that is in trouble: its tries so far, and when the next is.
    let mut troubled = HashMap::<String, (u32, Timestamp)>::new();
    loop {
        let due = |stored: &StoredTrigger, troubled: &HashMap<_, (u32, Timestamp)>| {
            Some(
                stored
                    .next()
                    .filter(|_| is_ours_to_fire(&runner, stored))?
                    .max(troubled.get(&stored.trigger.name).map_or(Timestamp::MIN, |(_, time)| *time)),
            )
        };
        for stored in runner.triggers.all() {
            if due(&stored, &troubled).is_none_or(|time| time > Timestamp::now()) {
                continue;
            }
            let name = &stored.trigger.name;
            let tries = troubled.remove(name).map_or(0, |(tries, _)| tries) + 1;
            if let Err(error) = catch_up(&runner, &stored, tries < TRIES) {
                tracing::warn!(trigger = name, %error, "could not fire, and will try again");
                troubled.insert(name.clone(), (tries, Timestamp::now() + PAUSE));
            }
        }
        let next = runner.triggers.all().iter().filter_map(|stored| due(stored, &troubled)).min();
        tokio::select! {
            biased;
            () = runner.stopped() => return,
            () = runner.triggers.changed.notified() => {}
            () = sleep_until(next.unwrap_or(Timestamp::MAX)), if next.is_some() => {}
        }
    }
}

/// A schedule is fired by the Runner that it was added on. While that is down, any may fire one whose task can move.
fn is_ours_to_fire(runner: &Runner, stored: &StoredTrigger) -> bool {
    let (Some(cluster), Some(name)) = (&runner.cluster, added_elsewhere(runner, stored)) else { return true };
    cluster.is_down(&name)
        && !matches!(&stored.trigger.action, Action::Start { submission, .. } if !submission.may_move())
}

/// The schedule moves on only afterwards. A Runner that dies between finds the same instants due, and their keys used.
fn catch_up(runner: &Arc<Runner>, stored: &StoredTrigger, may_try_again: bool) -> Result<()> {
    let Source::Schedule(schedule) = &stored.trigger.source else { return Ok(()) };
    let (instants, done_until) = schedule.due(stored.done_until, Timestamp::now());
    let last_task = stored.last_task.map(|id| runner.tasks.load_if_readable(id)).transpose()?.flatten();
    let blocker = last_task.filter(|last| schedule.overlap == Overlap::Skip && !last.task().state.is_final());
    let mut last = None;
    for at in instants {
        let occasion =
            Occasion { id: at.to_string(), is_keyed: true, at, body: String::new(), headers: Default::default() };
        let result = match blocker.as_ref().map(|last| last.task()) {
            Some(last) => Ok(Fired {
                problem: Some(format!("{} is {}", last.id, last.state)),
                ..fired(FiringOutcome::Skipped, None)
            }),
            None => fire(runner, &stored.trigger, &occasion),
        };
        last = Some(match result {
            // What this machine lacks, the trigger's own may have.
            Err(error) if added_elsewhere(runner, stored).is_some() => return Err(error),
            Err(error) if may_try_again && (error.code.may_pass() || error.code == Code::ToolServerFailed) => {
                return Err(error);
            }
            Err(error) => {
                tracing::warn!(trigger = stored.trigger.name, %error, "its task was refused");
                refused(&error)
            }
            Ok(fired) => fired,
        });
    }
    runner.triggers.note(&stored.trigger.name, last, Some(done_until))
}
