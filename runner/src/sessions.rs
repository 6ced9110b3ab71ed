//! Keeping an agent's session for as long as its chain may still be continued, and deleting it afterwards.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bid_adapters::agent::AgentContext;
use bid_adapters::trust::Exposed;
use bid_core::config::{Agent, environment};
use bid_core::task::{Event, Task};
use bid_core::{IoContext, Result, TaskCode, TaskId, TaskRef, create_private_dir};
use jiff::Timestamp;

use crate::driver::sleep_until;
use crate::{Runner, blocking};

/// Before a deletion that failed is tried again.
const RETRY: Duration = Duration::from_secs(86_400);

impl Runner {
    pub(crate) fn agent_context<'a>(&'a self, task: &'a Task, agent: &'a Agent) -> AgentContext<'a> {
        let spec = &task.spec;
        let mut env = blocking(|| spec.repointed(spec.env.clone()));
        env.set(environment::TASK_ID, task.id.to_string());
        AgentContext {
            agent,
            folder: if spec.workdir().is_dir() { spec.workdir() } else { &self.home.data },
            env,
            distrusts_folder: spec.sandboxed_caller,
            exposed: Exposed { folder: spec.work_top().into(), since: task.copied.unwrap_or(task.created) },
        }
    }

    /// Deletes one iteration's sessions, and says whether they are all gone.
    pub(crate) async fn delete_sessions(&self, task: &Task, kept: &[String]) -> bool {
        let mut is_gone = true;
        for (executor, id) in task.sessions.iter().filter(|(_, id)| !kept.contains(id)) {
            let Some(agent) = executor.agent() else { continue };
            if !self.agent_context(task, agent).delete_session(id).await {
                tracing::warn!(task = %task.id, session = id, "could not delete an agent's session");
                is_gone = false;
            }
        }
        is_gone
    }

    /// Sets when the chain's sessions expire. The file's time is that moment.
    pub(crate) fn keep_sessions_for(&self, chain: TaskCode, time: Duration) -> Result<()> {
        let path = self.home.sessions().join(chain.to_string());
        create_private_dir(&self.home.sessions())?;
        fs::File::create(&path).and_then(|file| file.set_modified(SystemTime::now() + time)).at("write", &path)?;
        self.sessions_changed.notify_one();
        Ok(())
    }

    /// Deletes the sessions of a chain that has ended, apart from those that are kept for good.
    pub(crate) async fn delete_chains_sessions(&self, chain: &[Arc<Task>]) -> Vec<TaskId> {
        let (mut cleared, mut gone) = (Vec::new(), Vec::new());
        for task in chain.iter().filter(|task| !task.spec.settings.runs.keep_sessions && !task.sessions.is_empty()) {
            // Iterations share a session.
            if self.delete_sessions(task, &gone).await {
                gone.extend(task.sessions.iter().map(|(_, id)| id.clone()));
                cleared.push(task.id);
            }
        }
        cleared
    }
}

/// Sleeps until the next chain's sessions expire.
pub async fn run(runner: Arc<Runner>) {
    loop {
        let entries = blocking(|| Vec::from_iter(fs::read_dir(runner.home.sessions()).into_iter().flatten().flatten()));
        let expiry = |entry: &fs::DirEntry| {
            let time = Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok()?;
            Some((time, entry.file_name().to_str()?.parse::<TaskRef>().ok()?))
        };
        let Some((time, chain)) = blocking(|| entries.iter().filter_map(expiry).min_by_key(|(time, _)| *time)) else {
            runner.sessions_changed.notified().await;
            continue;
        };
        tokio::select! {
            () = runner.sessions_changed.notified() => continue,
            () = sleep_until(time) => {}
        }
        if let Err(error) = expire(&runner, chain).await {
            tracing::warn!(%error, "could not delete a chain's sessions");
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }
}

async fn expire(runner: &Runner, chain: TaskRef) -> Result<()> {
    let marker = runner.home.sessions().join(chain.code.to_string());
    blocking(|| fs::remove_file(&marker)).at("remove", &marker)?;
    // One that is under way again sets a new time when it stops.
    let Some(head) = runner.find(chain).ok().filter(|head| head.read(|task| task.state.is_final())) else {
        return Ok(());
    };
    let handles = runner
        .tasks
        .readable((1..=head.id.iteration).map(|iteration| TaskId { code: chain.code, iteration }).collect())?;
    let cleared = runner.delete_chains_sessions(&Vec::from_iter(handles.iter().map(|handle| handle.task()))).await;
    for handle in handles.iter().filter(|handle| cleared.contains(&handle.id)) {
        runner.record(handle, |_| Ok(vec![Event::SessionsDeleted]))?;
    }
    let is_left = |task: &Task| !task.sessions.is_empty() && !task.spec.settings.runs.keep_sessions;
    match handles.iter().any(|handle| handle.read(is_left)) {
        true => blocking(|| runner.keep_sessions_for(chain.code, RETRY)),
        false => Ok(()),
    }
}
