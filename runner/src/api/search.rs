//! Listing tasks by what they are about, and totalling what they spent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use bid_core::Result;
use bid_core::api::{ListQuery, TaskView, UsageQuery, UsageRow, UsageView};
use bid_core::journal::{Filter, Spending};
use bid_core::usage::Usage;

use super::reading::views;
use super::routes::{JsonReply, Shared};
use super::wire::Parameters;
use crate::commands::folders::enclosing_repository;
use crate::{Runner, blocking};

const INDEXED_AT_ONCE: u32 = 500;

pub async fn list(State(runner): Shared, Parameters(query): Parameters<ListQuery>) -> JsonReply<Vec<TaskView>> {
    let ListQuery { state, before, limit, dir, executor, since, unapplied, min_cost, search } = query;
    let ids = blocking(|| {
        let project = dir.map(|dir| project_of(&runner, dir)).transpose()?;
        let (filter, limit) =
            (Filter { project, executor, since, unapplied, min_cost, search }, limit.unwrap_or(u32::MAX));
        if filter == Filter::default() {
            return runner.tasks.list(state, before, limit);
        }
        index_old_tasks(&runner)?;
        runner.journal.find(state.map(Into::into), before, limit, &filter)
    });
    views(&runner, ids?)
}

pub async fn usage(State(runner): Shared, Parameters(query): Parameters<UsageQuery>) -> JsonReply<UsageView> {
    let spending = blocking(|| -> Result<_> {
        index_old_tasks(&runner)?;
        let project = query.dir.map(|dir| project_of(&runner, dir)).transpose()?;
        let mut spending = runner.journal.spending(query.since)?;
        spending.retain(|row| project.as_ref().is_none_or(|project| row.project == *project));
        Ok(spending)
    })?;
    let totals = |name: fn(&Spending) -> &str| {
        let mut rows = BTreeMap::new();
        for part in &spending {
            let row = rows.entry(name(part)).or_insert((0, Usage::default()));
            *row = (row.0 + part.tasks, row.1.plus(&part.usage));
        }
        rows.into_iter().map(|(name, (tasks, usage))| UsageRow { name: name.into(), tasks, usage }).collect()
    };
    Ok(Json(UsageView {
        total: spending.iter().fold(Usage::default(), |total, part| total.plus(&part.usage)),
        executors: totals(|part| &part.executor),
        projects: totals(|part| &part.project),
    }))
}

fn project_of(runner: &Runner, dir: PathBuf) -> Result<String> {
    let dir = dir.canonicalize().unwrap_or(dir);
    let mut env = bid_core::config::Variables::default();
    env.inherit(["HOME", "XDG_CONFIG_HOME"]);
    Ok(enclosing_repository(runner, &dir, &env)?.unwrap_or(dir).to_string_lossy().into_owned())
}

/// Replays the tasks that an earlier format stored, once.
pub fn index_old_tasks(runner: &Runner) -> Result<()> {
    loop {
        let mut details = Vec::new();
        for id in runner.journal.unindexed(INDEXED_AT_ONCE)? {
            details.push((id, runner.tasks.load_if_readable(id)?.map(|handle| handle.read(|task| task.details(true)))));
        }
        if details.is_empty() {
            return Ok(());
        }
        runner.journal.index(details)?;
    }
}
