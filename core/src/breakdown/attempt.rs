//! What one attempt has seen, written and still owes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Command, Observation};
use crate::Digest;
use crate::task::Ledger;

/// One Worker's try at the first open item.
#[derive(Debug, Clone, Default)]
pub struct Attempt {
    /// Where its changes start in the ledger.
    pub mark: usize,
    pub queue: VecDeque<Command>,
    /// Files that it has yet to write.
    pub owed: Vec<String>,
    /// Files that it has seen whole, and as what.
    pub seen: BTreeMap<String, Digest>,
    pub shown: BTreeSet<String>,
    pub written: BTreeSet<String>,
    /// What it must be told on its next turn.
    pub news: Vec<String>,
    /// What it ran, for the Reviewer.
    pub evidence: Vec<String>,
    pub last_run_had_no_tests: bool,
    /// Turns since it began, was reset or was sent for repair.
    pub turns: u32,
    pub edited: bool,
    pub done: bool,
    pub idle_turns: u32,
    pub idle_millis: u64,
    pub millis: u64,
    pub was_reset: bool,
    pub repairs: u32,
    /// The failure being repaired, and the ledger's position when it happened.
    pub failure: Option<(String, usize)>,
    /// Whether the checks showed the item's fault before any work was done.
    pub saw_the_fault: bool,
    /// Files that it wrote back as they were, and whether it has been told so.
    pub unchanged: BTreeSet<String>,
    pub was_pressed: bool,
    /// Files of which its rewrite lost a part.
    pub lossy: BTreeSet<String>,
    /// The results of its FINDs.
    pub found: Vec<String>,
    /// How many of its edits did not parse.
    pub syntax_faults: u32,
    /// The candidate's diff.
    pub candidate: Option<String>,
    /// A panel's word on the candidate so far: each Reviewer, and its objection.
    pub votes: Vec<(String, Option<String>)>,
    /// Everything it has read or written, so that going round in a cycle is not progress.
    pub(super) known: BTreeSet<Digest>,
}

impl Attempt {
    /// Whether the file may have changed since the survey.
    pub fn has_just_written(&self, path: &str) -> bool {
        self.edited && self.written.contains(path)
    }

    /// Whether it was sent for repair, and has changed nothing since.
    pub fn is_idle_repair(&self, ledger: &Ledger) -> bool {
        self.failure.as_ref().is_some_and(|(_, mark)| *mark == ledger.mark())
    }

    pub(super) fn learn(&mut self, fact: String) {
        if self.known.insert(Digest::of(fact)) {
            (self.idle_turns, self.idle_millis) = (0, 0);
        }
    }

    pub(super) fn spend(&mut self, millis: u64) {
        self.millis += millis;
        self.idle_millis += millis;
    }

    pub(super) fn finish_edit(&mut self, path: &str) {
        self.owed.retain(|owed| owed != path);
        self.written.insert(path.to_owned());
        self.edited = true;
    }

    pub(super) fn press(&mut self) {
        (self.was_pressed, self.edited) = (true, false);
        self.owed = self.unchanged.iter().cloned().collect();
    }

    pub(super) fn next_round(&mut self) {
        (self.turns, self.edited, self.done, self.idle_turns) = (0, false, false, 0);
        self.owed.clear();
        self.news.clear();
        self.unchanged.clear();
        self.was_pressed = false;
    }

    pub(super) fn observe(&mut self, observation: Observation) {
        let command = self.queue.pop_front();
        let path = command.as_ref().and_then(Command::path).unwrap_or_default().to_owned();
        let (text, whole) = match observation {
            Observation::Unchanged => {
                self.finish_edit(&path);
                self.unchanged.insert(path);
                return;
            }
            Observation::Malformed { text } => {
                self.syntax_faults += 1;
                (text, None)
            }
            Observation::Lossy { text } => {
                self.owed.retain(|owed| *owed != path);
                self.owed.insert(0, path.clone());
                self.lossy.insert(path.clone());
                (text, None)
            }
            Observation::Refused { text, whole } => (text, whole),
            Observation::Shown { text, whole } => {
                self.learn(text.clone());
                self.shown.extend(command.as_ref().and_then(Command::path).map(str::to_owned));
                self.found.extend(matches!(command, Some(Command::Find { .. })).then(|| text.clone()));
                (text, whole)
            }
        };
        self.seen.extend(whole.map(|digest| (path, digest)));
        self.news.push(text);
        self.done = false;
    }
}
