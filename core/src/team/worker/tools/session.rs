//! What a Worker that has tools has said and been told, in one attempt.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{ChatTurn, Ending, Reply, ToolCall, ToolResult};
use crate::run::RunResult;
use crate::snapshot::Node;
use crate::team::worker::effort::Effort;
use crate::team::worker::propose::{Candidate, Finding};
use crate::team::{LoopEvent, Observation};
use crate::{Digest, text};

const OUTPUT_BYTES: usize = 8000;

#[derive(Debug, Clone, Default)]
pub struct ToolSession {
    pub exchange: Vec<ChatTurn>,
    /// The last reply's calls that have no result yet. They are carried out in order, since one may rest on another.
    pub calls: VecDeque<ToolCall>,
    results: Vec<ToolResult>,
    /// The first of those calls as a candidate, if it is an edit that has been built.
    pub edit: Option<Candidate>,
    /// A reply with no call to carry out.
    pub last_word: Option<(Ending, String)>,
    /// The files whose whole content it knows.
    pub seen: BTreeMap<String, Digest>,
    /// What the guards held against edits that were written.
    pub doubts: Vec<String>,
}

impl ToolSession {
    pub fn seeing(seen: BTreeMap<String, Digest>) -> Self {
        Self { seen, ..Self::default() }
    }

    pub fn brief(&mut self, text: String) {
        self.exchange.push(ChatTurn::User(text));
        self.last_word = None;
    }

    pub fn note_reply(&mut self, Reply { text, ending, mut calls, mut verbatim, .. }: Reply) {
        if ending != Ending::Complete {
            calls.clear();
            verbatim = None;
        }
        self.calls = calls.clone().into();
        self.last_word = calls.is_empty().then(|| (ending, text.clone()));
        self.exchange.push(ChatTurn::Model { text, calls, verbatim });
    }

    /// Returns the event if it is not about a call.
    pub fn apply(&mut self, event: LoopEvent, effort: &mut Effort) -> Option<LoopEvent> {
        match event {
            LoopEvent::Built(candidate) => self.edit = Some(candidate),
            LoopEvent::Refused { problem } => self.end_call(Err(problem), effort),
            LoopEvent::Looked(Observation { text, excerpt: None }) => self.end_call(Ok(text), effort),
            LoopEvent::Looked(Observation { text, excerpt: Some(excerpt) }) => {
                let next = excerpt.line + excerpt.text.lines().count();
                let rest = if text.is_empty() { String::new() } else { format!("\n(It goes on from line {next}.)") };
                self.seen.extend(excerpt.is_whole.then_some((excerpt.path, excerpt.file)));
                self.end_call(Ok(text::fenced(&excerpt.text) + &rest), effort);
            }
            other => return Some(other),
        }
        None
    }

    pub fn note_written(&mut self, is_whole: bool, effort: &mut Effort) {
        let Some(candidate) = self.edit.take() else { return };
        if !is_whole {
            return self.end_call(Err("The file changed while it was being written. Read it again.".into()), effort);
        }
        let mut told = String::new();
        for change in &candidate.changes {
            let path = change.path.to_string();
            told += &format!("{path} was changed.");
            let (before, after) =
                (change.before.as_ref().and_then(Node::digest), change.after.as_ref().and_then(Node::digest));
            if before == self.seen.get(&path).copied() {
                self.seen.extend(after.map(|digest| (path, digest)));
            }
        }
        for doubt in candidate.findings.iter().filter(|it| it.removal().is_none()).map(Finding::to_string) {
            told += &format!(" {doubt}");
            if !self.doubts.contains(&doubt) {
                self.doubts.push(doubt);
            }
        }
        self.end_call(Ok(told), effort);
    }

    /// Returns what the Reviewer may be shown of it.
    pub fn note_run(&mut self, result: &RunResult, effort: &mut Effort) -> String {
        let command = self.calls.front().map_or("", |call| &call.arguments);
        let no_tests = if result.no_tests { ", and ran no test" } else { "" };
        let report =
            format!("It {}{no_tests}:\n{}", result.exit, text::fenced(&text::clip(&result.output, OUTPUT_BYTES)));
        let shown = format!("It ran {}. {}", text::one_line(command, 300), text::clip(&report, 3000));
        effort.spend(result.millis);
        self.end_call(Ok(report), effort);
        shown
    }

    pub fn end_call(&mut self, told: Result<String, String>, effort: &mut Effort) {
        let Some(call) = self.calls.pop_front() else { return };
        self.edit = None;
        let result = told.map_or_else(|problem| call.failed(problem), |text| call.gave(text));
        if !result.is_error {
            effort.learn(&format!("{}\n{}", call.arguments, result.text));
        }
        self.results.push(result);
        if self.calls.is_empty() {
            self.exchange.push(ChatTurn::Results(std::mem::take(&mut self.results)));
        }
    }
}
