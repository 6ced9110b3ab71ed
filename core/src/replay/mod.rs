//! Making a task's decisions again, from the replies, outputs, answers and times that its entries hold.
//! Nothing is run or asked.

mod graph;
mod matching;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use graph::graph;
use matching::{Match, compare, explains, is_given};

use crate::journal::Entry;
use crate::run::Program;
use crate::task::{Action, Event, Task, decide};
use crate::{Digest, Result, TaskId, narration, text};

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Replayed {
    pub id: TaskId,
    pub identical: bool,
    /// How many entries were replayed, and how many of those were decisions.
    pub entries: u32,
    pub decisions: u32,
    /// The first decision that this build makes differently. Nothing after it is compared.
    pub divergence: Option<Divergence>,
    /// The entries in which only the words for a model or an agent would differ.
    pub reworded: Vec<u32>,
    pub checks: Vec<LiveCheck>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Divergence {
    pub entry: u32,
    pub recorded: String,
    pub replayed: String,
}

/// A check that was run again on the snapshot that it had run on.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct LiveCheck {
    pub entry: u32,
    pub command: String,
    pub passed_then: bool,
    pub passes_now: bool,
    /// The end of its output, if the two differ.
    pub output: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReplayRequest {
    pub until: Option<u32>,
    pub live_checks: bool,
}

pub fn replay(id: TaskId, entries: Vec<Entry<Event>>, until: Option<u32>) -> Result<Replayed> {
    let mut entries = entries.into_iter().take_while(|entry| entry.number <= until.unwrap_or(u32::MAX).max(1));
    let task = Task::replay(id, Vec::from_iter(entries.next()))?;
    let mut replayer = Replayer { task, candidates: Vec::new(), due: VecDeque::new() };
    let (divergence, reworded, checks) = Default::default();
    let mut found = Replayed { id, identical: true, entries: 1, decisions: 0, divergence, reworded, checks };
    for entry in entries {
        found.entries += 1;
        let verdict = replayer.judge(&entry);
        found.decisions += u32::from(verdict.is_some());
        match verdict {
            Some(Match::Reworded) => found.reworded.push(entry.number),
            Some(Match::Different) => {
                let (recorded, replayed) = (in_words(&entry.event), replayer.intention(&entry));
                found.divergence = Some(Divergence { entry: entry.number, recorded, replayed });
                found.identical = false;
                break;
            }
            Some(Match::Same) | None => {}
        }
        replayer.task.apply(entry);
    }
    Ok(found)
}

struct Replayer {
    task: Task,
    /// What was decided at each revision since the driver's last entry. The user may add entries while an action is
    /// under way, so its result can follow from any of them.
    candidates: Vec<Action>,
    /// The rest of a decision that is several entries.
    due: VecDeque<Event>,
}

impl Replayer {
    /// `None` for an entry that is no decision of ours, such as a signal.
    fn judge(&mut self, entry: &Entry<Event>) -> Option<Match> {
        if let Some(due) = self.due.pop_front() {
            return Some(compare(&due, &entry.event));
        }
        // It was decided at some time between the two entries, and a timer may have run out meanwhile.
        self.candidates.extend([self.task.updated, entry.at].map(|time| decide(&self.task, time)));
        let newest_first = self.candidates.iter().enumerate().rev();
        let best =
            newest_first.map(|(position, action)| (explains(action, &entry.event), position)).min_by_key(|it| it.0);
        if let Some((verdict @ (Match::Same | Match::Reworded), position)) = best {
            if let Action::Record(events) = &self.candidates[position] {
                self.due.extend(events.iter().skip(1).cloned());
            }
            self.candidates.clear();
            return Some(verdict);
        }
        match (&entry.event, self.task.spec.effects.as_deref()) {
            (event, _) if is_given(event, &self.task) => None,
            (Event::Effect(event), Some(flow)) if self.task.effects().permits(flow, event, entry.at) => {
                Some(Match::Same)
            }
            _ => Some(Match::Different),
        }
    }

    /// What this build would have done in the entry's place.
    fn intention(&self, entry: &Entry<Event>) -> String {
        let next_move = |flow| self.task.effects().next_move(flow, entry.at, true);
        match (decide(&self.task, entry.at), self.task.spec.effects.as_deref().and_then(next_move)) {
            (Action::DriveEffects, Some(event)) => in_words(&event.into()),
            (action, _) => matching::describe(action),
        }
    }
}

fn in_words(event: &Event) -> String {
    let (title, body) =
        narration::describe(event).unwrap_or_else(|| (crate::journal::Fact::kind(event).into(), String::new()));
    text::one_line(&format!("{title} {body}"), 300)
}

/// A check as it was recorded, with the snapshot of the folder that it ran in.
pub struct RecordedCheck {
    pub entry: u32,
    pub command: String,
    pub snapshot: Digest,
    pub passed: bool,
}

/// The checks among `entries` that ran to their end.
pub fn recorded_checks(entries: &[Entry<Event>]) -> Vec<RecordedCheck> {
    let (mut checks, mut claimed) = (Vec::new(), None);
    for entry in entries {
        match &entry.event {
            Event::RunClaimed(run) => claimed = Some((entry.number, run)),
            Event::RunEnded { result, .. } if matches!(result.exit, crate::run::Exit::Code(_)) => {
                if let Some((entry, run)) = claimed.take()
                    && let Program::Check { command } | Program::Baseline { command } = &run.program
                {
                    let (command, passed) = (command.clone(), result.exited_cleanly());
                    checks.push(RecordedCheck { entry, command, snapshot: run.before, passed });
                }
            }
            _ => {}
        }
    }
    checks
}
