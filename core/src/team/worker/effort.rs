//! How much an attempt has spent, and whether it is getting anywhere.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Digest;
use crate::config::LoopSettings;

const MOST_TURNS: u32 = 60;

#[derive(Debug, Clone, Default)]
pub struct Effort {
    /// Replies that were lookups, or of no use.
    turns: u32,
    millis: u64,
    /// The same, since it last learned something.
    idle_turns: u32,
    idle_millis: u64,
    pub was_reset: bool,
    /// Everything that it has been told, so that going round in a cycle is not progress.
    known: BTreeSet<Digest>,
}

impl Effort {
    pub fn take_turn(&mut self) {
        self.turns += 1;
        self.idle_turns += 1;
    }

    pub fn spend(&mut self, millis: u64) {
        self.millis += millis;
        self.idle_millis += millis;
    }

    pub fn learn(&mut self, fact: &str) {
        // Timings differ on every run, and are nothing learned.
        if self.known.insert(Digest::of(crate::regex!(r"\d+\.\d+|\d+ ?ms").replace_all(fact, "").as_bytes())) {
            self.idle_turns = 0;
            self.idle_millis = 0;
        }
    }

    pub fn reset(&self) -> Self {
        Self { idle_turns: 0, was_reset: true, ..self.clone() }
    }

    /// Whether the last reply led nowhere, so that the next should be sampled.
    pub fn is_repeating(&self) -> bool {
        self.idle_turns > 0 || self.was_reset
    }

    pub fn has_stalled(&self, limits: &LoopSettings) -> bool {
        self.idle_turns >= limits.repeat_action_limit.get()
    }

    pub fn time_left(&self, limits: &LoopSettings) -> Duration {
        Duration::from_secs(limits.worker_timeout.get()).saturating_sub(Duration::from_millis(self.millis))
    }

    /// Names the limit that it has passed, if it has.
    pub fn overrun(&self, limits: &LoopSettings) -> Option<&'static str> {
        if self.millis / 1000 >= limits.worker_timeout.get() || self.turns >= MOST_TURNS {
            return Some("The Worker ran out of time or turns.");
        }
        let is_idle = self.idle_turns > 0 && self.idle_millis / 1000 >= limits.inactivity_timeout.get();
        is_idle.then_some("The Worker made no progress for too long.")
    }
}
