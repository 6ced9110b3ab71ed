//! A model's reply as it is being written. It is never stored, and a slow reader only sees less of it on the way.

use std::sync::Mutex;

use tokio::sync::watch;

use crate::lock;

#[derive(Clone, Default)]
pub struct Draft {
    /// Moves on with each reply, and whenever text that was shown is taken back.
    pub turn: u64,
    pub text: String,
    /// Whether the turn before was taken back, and not finished.
    pub is_restart: bool,
}

/// Shows one call's text. Of endpoints that race, the first to write is shown until it fails.
pub struct Drafter<'a> {
    draft: &'a watch::Sender<Draft>,
    shown: Mutex<Option<usize>>,
}

impl<'a> Drafter<'a> {
    pub fn begin(draft: &'a watch::Sender<Draft>) -> Self {
        draft.send_modify(|draft| *draft = Draft { turn: draft.turn + 1, ..Draft::default() });
        Self { draft, shown: Mutex::default() }
    }

    /// `text` is all that `endpoint` has written in this try.
    pub fn write(&self, endpoint: usize, text: &str) {
        let mut shown = lock(&self.shown);
        if shown.is_none_or(|shown| shown == endpoint) {
            *shown = (!text.is_empty()).then_some(endpoint);
            self.show(text);
        }
    }

    pub fn show(&self, text: &str) {
        self.draft.send_modify(|draft| match text.strip_prefix(&draft.text) {
            Some(more) => draft.text += more,
            None => *draft = Draft { turn: draft.turn + 1, text: text.into(), is_restart: true },
        });
    }
}
