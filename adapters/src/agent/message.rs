use std::collections::VecDeque;

use bid_core::agent::marker;
use bid_core::text;

const KEPT_BYTES: usize = 256 << 10;

/// The end of a message of any length, and its marker lines wherever they were.
#[derive(Default)]
pub struct MessageTail {
    /// Two are enough to know that there were too many.
    earlier_markers: Vec<String>,
    lines: VecDeque<String>,
    bytes: usize,
    has_marker: bool,
}

impl MessageTail {
    pub fn of(text: &str) -> Self {
        let mut message = Self::default();
        text.lines().for_each(|line| message.push(line));
        message
    }

    pub fn push(&mut self, line: &str) {
        self.has_marker |= marker::payload(line).is_some();
        let line = text::clip(line, KEPT_BYTES - 100);
        self.bytes += line.len() + 1;
        self.lines.push_back(line);
        while self.bytes > KEPT_BYTES
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.len() + 1;
            if self.earlier_markers.len() < 2 && marker::payload(&oldest).is_some() {
                self.earlier_markers.push(oldest);
            }
        }
    }

    pub fn has_marker(&self) -> bool {
        self.has_marker
    }

    pub fn text(&self) -> String {
        self.earlier_markers.iter().chain(&self.lines).map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
