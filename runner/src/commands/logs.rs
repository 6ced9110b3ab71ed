//! A task's log: its entries, with each run's output after its claim.

use std::path::PathBuf;
use std::time::Duration;

use bid_adapters::agent::prose;
use bid_core::api::{LogPage, LogRecord};
use bid_core::flow::{EffectEvent, StepPhase};
use bid_core::run::{Program, Run};
use bid_core::task::{Event, Task};
use bid_core::{IoContext, Result};

use crate::supervisor::read_log;
use crate::tasks::Handle;
use crate::{Runner, blocking};

const PAGE_ENTRIES: usize = 200;
/// A page ends at the next claim, which is seldom far.
const ENTRIES_READ_AT_ONCE: u32 = 16;

/// How a run's output is meant to be read.
#[derive(Clone, Copy)]
pub enum Voice {
    Agent,
    /// A probe prints only for us.
    Silent,
    Plain,
}

impl Voice {
    pub fn of(claim: &Event) -> Self {
        match claim {
            Event::RunClaimed(Run { program: Program::Agent(_), .. }) => Self::Agent,
            Event::RunClaimed(Run { program: Program::Probe(_), .. }) => Self::Silent,
            _ => Self::Plain,
        }
    }

    /// `None` for output that people can read as it is.
    pub fn translate(self, output: &str) -> Option<String> {
        match self {
            Self::Agent => Some(prose(output)),
            Self::Silent => Some(String::new()),
            Self::Plain => None,
        }
    }
}

/// Whether the output so far ends in the middle of a line of JSON, which cannot be read yet.
pub fn is_half_an_event(output: &str) -> bool {
    output.starts_with('{') && !output.ends_with('\n') && output.len() < 100_000
}

/// Returns when it is time to read a run's output again, and never while nothing runs.
/// It is a timer, since macOS reports no write to a file that stays open.
pub async fn output_due(is_running: bool) {
    if is_running { tokio::time::sleep(Duration::from_millis(100)).await } else { std::future::pending().await }
}

/// What comes after entry `entry` and, if that claimed a run, after byte `offset` of its output.
pub fn page(runner: &Runner, handle: &Handle, entry: u32, offset: u64) -> Result<LogPage> {
    let (active, live) = handle.read(|task| (task.state.is_active(), live_runs(runner, task)));
    let read = |after: u32, limit: u32| blocking(|| runner.journal.entries::<Event>(handle.id, after, limit));
    let last_shown = if entry == 0 { None } else { read(entry - 1, 1)?.pop() };
    let mut page = LogPage { records: Vec::new(), entry, offset, more: false, active };
    if let Some(last) = last_shown
        && let Some((run, folder)) = claimed(runner, handle, &last.event)
    {
        let (output, offset) = blocking(|| read_log(&folder, offset)).at("read", &folder)?;
        if offset > page.offset && !(live.contains(&folder) && is_half_an_event(&output)) {
            let prose = Voice::of(&last.event).translate(&output);
            return Ok(LogPage { records: vec![LogRecord::Output { run, output, prose }], offset, more: true, ..page });
        }
        if live.contains(&folder) {
            return Ok(page);
        }
    }
    loop {
        let entries = read(page.entry, ENTRIES_READ_AT_ONCE)?;
        if entries.is_empty() {
            return Ok(page);
        }
        for entry in entries {
            page.more = claimed(runner, handle, &entry.event).is_some() || page.records.len() + 1 == PAGE_ENTRIES;
            page.entry = entry.number;
            page.offset = 0;
            page.records.push(LogRecord::Entry(Box::new(entry)));
            if page.more {
                return Ok(page);
            }
        }
    }
}

/// Like [`page`], but waits until there is something new or the task has stopped.
pub async fn next_page(runner: &Runner, handle: &Handle, entry: u32, offset: u64) -> Result<LogPage> {
    let mut changes = handle.changes();
    loop {
        let page = page(runner, handle, entry, offset)?;
        if !page.records.is_empty() || !page.active {
            return Ok(page);
        }
        tokio::select! {
            _ = changes.changed() => {}
            () = output_due(handle.read(|task| !live_runs(runner, task).is_empty())) => {}
        }
    }
}

/// The number and the folder of the run that `event` claims.
pub fn claimed(runner: &Runner, handle: &Handle, event: &Event) -> Option<(u32, PathBuf)> {
    match event {
        Event::RunClaimed(run) => Some((run.number, runner.home.run(handle.id, run.number))),
        Event::Effect(EffectEvent::Claimed { run, .. }) => Some((*run, runner.home.effect_run(handle.id, *run))),
        _ => None,
    }
}

pub fn live_runs(runner: &Runner, task: &Task) -> Vec<PathBuf> {
    if !task.holds_folder() {
        return Vec::new();
    }
    let effects = task.effects().open().filter_map(|(_, step_run)| match step_run.phase {
        StepPhase::Claimed { run, .. } => Some(runner.home.effect_run(task.id, run)),
        _ => None,
    });
    let own = task.run.iter().map(|run| runner.home.run(task.id, run.number));
    own.chain(effects).collect()
}
