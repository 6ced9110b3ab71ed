//! A task's log as text.

use bid_core::api::LogRecord;
use bid_core::journal::Entry;
use bid_core::narration::{describe, is_detail};
use bid_core::task::Event;
use bid_core::text::without_colours;

/// Everything, with programs' output as they wrote it.
pub fn raw(record: &LogRecord) -> String {
    match record {
        LogRecord::Output { output, .. } => output.clone(),
        LogRecord::Entry(entry) => paragraph(entry),
    }
}

/// What was said, run and edited.
pub fn prose(record: &LogRecord) -> String {
    match record {
        LogRecord::Output { output, prose, .. } => without_colours(prose.as_ref().unwrap_or(output)),
        LogRecord::Entry(entry) if is_detail(&entry.event) => String::new(),
        LogRecord::Entry(entry) => paragraph(entry),
    }
}

fn paragraph(entry: &Entry<Event>) -> String {
    let Some((title, body)) = describe(&entry.event) else { return String::new() };
    let body: String = body.trim().lines().map(|line| format!("    {line}\n")).collect();
    format!("{:.0} {title}\n{body}", entry.at)
}
