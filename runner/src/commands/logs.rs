//! A task's log: its entries, with each run's output after its claim.

use std::path::PathBuf;

use bid_core::api::{LogPage, LogRecord};
use bid_core::task::{Event, State};
use bid_core::{Error, IoContext, Result};
use notify::Watcher;
use tokio::sync::watch;

use crate::supervisor::read_log;
use crate::tasks::Handle;
use crate::{Runner, blocking};

const PAGE_ENTRIES: usize = 200;

/// What comes after entry `entry` and, if that claimed a run, after byte `offset` of its output.
pub fn page(runner: &Runner, handle: &Handle, entry: u32, offset: u64) -> Result<LogPage> {
    let (active, live) = handle.read(|task| {
        (task.state.is_active(), task.run.as_ref().map(|run| run.number).filter(|_| task.state == State::Running))
    });
    let mut entries = blocking(|| runner.journal.entries(handle.id, entry.saturating_sub(1)))?.into_iter().peekable();
    let mut page = LogPage { records: Vec::new(), entry, offset, more: false, active };
    if let Some(Event::RunClaimed(run)) = entries.next_if(|first| first.number == entry).map(|first| first.event) {
        let folder = run_folder(runner, handle, run.number);
        let (output, offset) = blocking(|| read_log(&folder, offset)).at("read", &folder)?;
        if offset > page.offset {
            return Ok(LogPage {
                records: vec![LogRecord::Output { run: run.number, output }],
                offset,
                more: true,
                ..page
            });
        }
        if live == Some(run.number) {
            return Ok(page);
        }
    }
    for entry in entries {
        page.more = matches!(entry.event, Event::RunClaimed(_)) || page.records.len() + 1 == PAGE_ENTRIES;
        (page.entry, page.offset) = (entry.number, 0);
        page.records.push(LogRecord::Entry(Box::new(entry)));
        if page.more {
            break;
        }
    }
    Ok(page)
}

/// Like [`page`], but waits until there is something new or the task has stopped.
pub async fn next_page(runner: &Runner, handle: &Handle, entry: u32, offset: u64) -> Result<LogPage> {
    let mut changes = handle.changes();
    let (wrote, mut written) = watch::channel(());
    let notify = move |event: notify::Result<notify::Event>| {
        // Our own reading is reported too.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            wrote.send_replace(());
        }
    };
    let mut watcher = notify::recommended_watcher(notify).map_err(Error::internal)?;
    loop {
        if let Some(run) = handle.read(|task| task.run.as_ref().map(|run| run.number)) {
            let folder = run_folder(runner, handle, run);
            bid_core::create_private_dir(&folder)?;
            watcher.watch(&folder, notify::RecursiveMode::NonRecursive).map_err(Error::internal)?;
        }
        let page = page(runner, handle, entry, offset)?;
        if !page.records.is_empty() || !page.active {
            return Ok(page);
        }
        tokio::select! {
            _ = changes.changed() => {}
            _ = written.changed() => {}
        }
    }
}

fn run_folder(runner: &Runner, handle: &Handle, run: u32) -> PathBuf {
    runner.home.runs(handle.id).join(run.to_string())
}
