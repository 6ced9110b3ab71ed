//! Following what other Runners append, so that tasks in memory stay current and this Runner's own are driven.

use std::sync::Arc;

use bid_core::journal::{DELETED, Moved};
use bid_core::outcome::State;
use bid_core::task::Event;
use bid_core::{Code, Result, TaskId};

use super::{Cluster, repeat};
use crate::commands::removal;
use crate::tasks::Handle;
use crate::{Runner, driver};

pub async fn run(runner: Arc<Runner>, cluster: Arc<Cluster>, mut size: u64) {
    let follow = || {
        let (all, newest) = cluster.store.moved_since(size)?;
        for moved in &all {
            match moved.task.map(|id| take_in(&runner, id, moved)) {
                None => runner.states.changed.send_replace(()),
                Some(Err(error)) if error.code == Code::StoreUnavailable => return Err(error),
                Some(Err(error)) => tracing::warn!(%error, "could not follow a task"),
                Some(Ok(())) => {}
            }
            runner.note_change();
        }
        size = newest;
        Ok(())
    };
    repeat(&runner, "follow the other Runners", &cluster.entries, cluster.poll(), follow).await;
}

fn take_in(runner: &Arc<Runner>, id: TaskId, moved: &Moved) -> Result<()> {
    let loaded = runner.tasks.once_loaded(id);
    if moved.state == DELETED {
        loaded.iter().filter_map(|handle| handle.writer().ok()).for_each(|writer| writer.retire());
        runner.tasks.forget_secrets(id);
        return removal::remove_local_traces(runner, id);
    }
    let is_active = [State::Pending, State::Running].map(<&str>::from).contains(&moved.state.as_str());
    let may_be_news = moved.is_from_here && !is_active;
    let handle = match loaded {
        Some(handle) => runner.refresh(&handle).map(|()| handle)?,
        None if moved.is_ours || may_be_news => runner.task(id)?,
        None => return Ok(()),
    };
    if moved.is_ours {
        driver::wake(runner, &handle);
    }
    if handle.read(|task| task.state.is_final()) {
        runner.tasks.forget_secrets(id);
    }
    if may_be_news { tell_submitter(runner, &handle, moved) } else { Ok(()) }
}

/// A task that stops on another machine is announced where its user is.
fn tell_submitter(runner: &Runner, handle: &Handle, moved: &Moved) -> Result<()> {
    let task = handle.task();
    if task.spec.mobility.is_some() {
        let newest = runner.journal.entries::<Event>(task.id, moved.revision - 1, 1)?;
        if newest.iter().any(|entry| entry.event.is_news()) {
            runner.notify_desktop(&task);
        }
    }
    Ok(())
}
