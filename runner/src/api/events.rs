//! A task's entries and its model's text, as server-sent events.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event as Message, Sse};
use bid_core::task::Event;
use bid_core::{Error, Result, text};
use futures_util::Stream;
use serde_json::json;
use tokio::sync::watch;

use super::routes::Shared;
use super::wire::Named;
use crate::live::Draft;
use crate::tasks::Handle;
use crate::{Runner, blocking};

const ENTRIES_AT_ONCE: u32 = 16;

struct Reader {
    runner: Arc<Runner>,
    handle: Arc<Handle>,
    changes: watch::Receiver<()>,
    drafts: watch::Receiver<Draft>,
    /// The last entry, and the turn and the length of the text, that it has been given.
    entry: u32,
    shown: (u64, usize),
    ready: VecDeque<Message>,
}

/// Entries carry their numbers, so `Last-Event-ID` resumes without a gap. The stream ends when the task stops.
pub async fn events(
    State(runner): Shared,
    Named(handle): Named,
    headers: HeaderMap,
) -> Sse<impl Stream<Item = Result<Message>>> {
    let entry = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).unwrap_or(0);
    let (changes, drafts) = (handle.changes(), handle.draft.subscribe());
    let reader = Reader { runner, handle, changes, drafts, entry, shown: (0, 0), ready: VecDeque::new() };
    Sse::new(futures_util::stream::try_unfold(reader, async |mut reader| {
        Ok(reader.next().await?.map(|message| (message, reader)))
    }))
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Message>> {
        loop {
            if let Some(message) = self.ready.pop_front() {
                return Ok(Some(message));
            }
            let (revision, is_active) = self.handle.read(|task| (task.revision, task.state.is_active()));
            if self.entry < revision {
                self.read_entries()?;
                continue;
            }
            if !is_active {
                return Ok(None);
            }
            self.read_draft();
            if self.ready.is_empty() {
                tokio::select! {
                    _ = self.changes.changed() => {}
                    _ = self.drafts.changed() => {}
                    () = self.runner.stopped() => return Ok(None),
                }
            }
        }
    }

    fn read_entries(&mut self) -> Result<()> {
        for entry in blocking(|| self.runner.journal.entries::<Event>(self.handle.id, self.entry, ENTRIES_AT_ONCE))? {
            self.entry = entry.number;
            let message = Message::default().event("entry").id(entry.number.to_string());
            self.ready.push_back(message.json_data(entry).map_err(Error::internal)?);
        }
        Ok(())
    }

    fn read_draft(&mut self) {
        let draft = self.drafts.borrow_and_update();
        let (turn, length) = std::mem::replace(&mut self.shown, (draft.turn, draft.text.len()));
        if turn != draft.turn && draft.is_restart && length > 0 {
            self.ready.push_back(Message::default().event("restart").data("{}"));
        }
        let more = if turn == draft.turn { &draft.text[length..] } else { &draft.text };
        if !more.is_empty() {
            self.ready
                .push_back(Message::default().event("delta").data(json!({"text": text::harmless(more)}).to_string()));
        }
    }
}
