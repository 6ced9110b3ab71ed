//! What an agent does, as people would say it.

use std::fmt;

use bid_core::agent::marker;
use bid_core::config::AgentKind;
use bid_core::text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::adapter;

const OUTPUT_LINES: usize = 12;
const LONGEST_LINE: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Happening {
    Said(String),
    Ran(String),
    Edited(String),
    Used(String),
    /// What a command printed, or why a tool failed.
    Gave(String),
    Trouble(String),
}

impl Happening {
    /// What the agent is doing from now on, if this says.
    pub(super) fn activity(&self) -> Option<String> {
        let words = match self {
            Self::Said(text) => marker::without_marker(text),
            Self::Ran(command) => format!("running: {command}"),
            Self::Edited(path) => format!("editing {path}"),
            Self::Used(tool) => format!("using {tool}"),
            Self::Gave(_) | Self::Trouble(_) => return None,
        };
        Some(text::one_line(&words, 200)).filter(|words| !words.is_empty())
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Said(text) => marker::without_marker(text).trim().lines().try_for_each(|line| writeln!(f, "{line}")),
            Self::Ran(command) => writeln!(f, "$ {}", command.trim()),
            Self::Edited(path) => writeln!(f, "edit: {path}"),
            Self::Used(tool) => writeln!(f, "tool: {}", text::one_line(tool, 200)),
            Self::Trouble(text) => writeln!(f, "error: {}", text::one_line(text, LONGEST_LINE)),
            Self::Gave(output) => {
                let lines = Vec::from_iter(output.trim_end().lines());
                let earlier = lines.len().saturating_sub(OUTPUT_LINES);
                if earlier > 0 {
                    writeln!(f, "  [{earlier} earlier lines]")?;
                }
                lines[earlier..].iter().try_for_each(|line| writeln!(f, "  {}", text::clip(line, 300)))
            }
        }
    }
}

/// A stretch of an agent's output as prose. A task can change hands, so each line is known by its own shape.
pub fn prose(output: &str) -> String {
    let mut prose = String::new();
    for line in output.split_inclusive('\n') {
        let event = serde_json::from_str::<Value>(line).unwrap_or_default();
        let kinds = [AgentKind::Codex, AgentKind::Claude, AgentKind::Acp];
        match kinds.into_iter().find_map(|kind| adapter(kind).narrate(&event)) {
            Some(happenings) => prose.extend(happenings.iter().map(Happening::to_string)),
            None if marker::payload(line.trim_end()).is_some() => {}
            None => prose += &text::clip(line, LONGEST_LINE),
        }
    }
    prose
}

/// A member of an event as text, or nothing.
pub(super) fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
