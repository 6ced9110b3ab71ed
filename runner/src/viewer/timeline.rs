//! A task's entries as rows for the page. Each run's output is followed by itself, so a slow one holds up no other.

use std::path::PathBuf;
use std::sync::Arc;

use bid_core::conversation::ConversationEvent;
use bid_core::flow::{EffectEvent, StepVerdict};
use bid_core::journal::Entry;
use bid_core::outcome::State;
use bid_core::run::{Exit, Program, Role, RunResult};
use bid_core::task::Event;
use bid_core::team::{LoopEvent, Verdict};
use bid_core::{IoContext, Result, narration, text};
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::watch;

use crate::commands::logs::{Voice, claimed, is_half_an_event, live_runs, output_due};
use crate::live::Draft;
use crate::supervisor::read_log;
use crate::tasks::Handle;
use crate::{Runner, blocking};

const ENTRIES_AT_ONCE: u32 = 200;
const TEXT_BYTES: usize = 100_000;

#[derive(Default, Serialize)]
pub struct News {
    rows: Vec<Row>,
    pub outputs: Vec<Output>,
    /// What a model has written of its present reply.
    draft: String,
    #[serde(skip)]
    pub has_more: bool,
}

/// A row with a number that was sent before takes that row's place.
#[derive(Clone, Serialize)]
struct Row {
    number: u32,
    at: Timestamp,
    who: String,
    title: String,
    body: String,
    note: String,
    is_failure: bool,
    is_running: bool,
}

#[derive(Serialize)]
pub struct Output {
    number: u32,
    text: String,
}

/// A run whose output has not been read to its end.
struct Source {
    row: Row,
    folder: PathBuf,
    voice: Voice,
    offset: u64,
}

pub struct Timeline {
    handle: Arc<Handle>,
    changes: watch::Receiver<()>,
    drafts: watch::Receiver<Draft>,
    entry: u32,
    sources: Vec<Source>,
    /// The row of the task's own latest run, and the names of a flow's step runs.
    last_run: Option<Row>,
    labels: Vec<String>,
    is_asking: bool,
}

impl Timeline {
    pub fn new(handle: Arc<Handle>) -> Self {
        let (changes, drafts) = (handle.changes(), handle.draft.subscribe());
        Self {
            handle,
            changes,
            drafts,
            entry: 0,
            sources: Vec::new(),
            last_run: None,
            labels: Vec::new(),
            is_asking: false,
        }
    }

    pub async fn grown(&mut self) {
        tokio::select! {
            _ = self.changes.changed() => {}
            _ = self.drafts.changed() => {}
            () = output_due(!self.sources.is_empty()) => {}
        }
    }

    pub fn news(&mut self, runner: &Runner) -> Result<News> {
        let entries = blocking(|| runner.journal.entries::<Event>(self.handle.id, self.entry, ENTRIES_AT_ONCE))?;
        let mut news = News { has_more: entries.len() == ENTRIES_AT_ONCE as usize, ..News::default() };
        let live = self.handle.read(|task| live_runs(runner, task));
        for entry in entries {
            self.entry = entry.number;
            let Some(mut row) = self.row(&entry) else { continue };
            if let Some((_, folder)) = claimed(runner, &self.handle, &entry.event) {
                row.is_running = live.contains(&folder);
                self.sources.push(Source { row: row.clone(), folder, voice: Voice::of(&entry.event), offset: 0 });
            }
            news.rows.push(row);
        }
        for source in &mut self.sources {
            let is_live = live.contains(&source.folder);
            let text = blocking(|| source.read(is_live))?;
            news.outputs.extend((!text.is_empty()).then_some(Output { number: source.row.number, text }));
            // A step's run has no entry of its own for its end.
            if source.row.is_running && !is_live && source.row.who == "step" {
                news.rows.push(Row { is_running: false, ..source.row.clone() });
            }
        }
        self.sources.retain(|source| live.contains(&source.folder));
        let draft = self.drafts.borrow_and_update();
        news.draft = if self.is_asking { text::clip(&draft.text, TEXT_BYTES) } else { String::new() };
        Ok(news)
    }

    fn row(&mut self, Entry { number, at, event, .. }: &Entry<Event>) -> Option<Row> {
        self.is_asking = matches!(event, Event::Loop(LoopEvent::Asked(_)));
        match event {
            Event::RunEnded { result, .. } => {
                return Some(Row { note: ending(result), is_failure: has_failed(result), ..self.last_run.take()? });
            }
            Event::Effect(EffectEvent::Began { label, .. }) => self.labels.push(label.clone()),
            Event::Started { .. } | Event::Loop(LoopEvent::Proposed { .. }) => return None,
            _ => {}
        }
        let (title, body) = self.reworded(event).or_else(|| narration::describe(event))?;
        let (who, body, is_failure) = (who(event), text::clip(&body, TEXT_BYTES), is_failure(event));
        let title = title.trim_end_matches(':').into();
        let row =
            Row { number: *number, at: *at, who, title, body, note: String::new(), is_failure, is_running: false };
        if matches!(event, Event::RunClaimed(_)) {
            self.last_run = Some(row.clone());
        }
        Some(row)
    }

    /// The rows that the log words with codes and numbers.
    fn reworded(&self, event: &Event) -> Option<(String, String)> {
        let label = |position: &usize| self.labels.get(*position).cloned().unwrap_or_default();
        let title = match event {
            Event::Submitted(_) => "submitted it".into(),
            Event::Stopped { outcome, .. } => {
                return Some((outcome.state.to_string().replace('_', " "), outcome.summary.clone()));
            }
            Event::RunClaimed(run) => match &run.program {
                Program::Agent(launch) => format!("worked with {} permission", launch.access).replace('_', "-"),
                Program::Check { command } => command.clone(),
                Program::Baseline { command } => format!("before the work: {command}"),
                Program::Command { argv } => argv.join(" "),
                Program::Probe(probe) => format!("tried {}", probe.path),
            },
            Event::Effect(EffectEvent::Began { label, work, .. }) => {
                return Some((format!("{label} is next"), work.to_string()));
            }
            Event::Effect(EffectEvent::Claimed { step_run, reconciles: false, .. }) => label(step_run),
            Event::Effect(
                EffectEvent::Claimed { step_run, .. }
                | EffectEvent::Decided { step_run, .. }
                | EffectEvent::Tallied { step_run, .. }
                | EffectEvent::Observed { step_run, .. }
                | EffectEvent::Orphaned { step_run, .. }
                | EffectEvent::Delegated { step_run, .. }
                | EffectEvent::Ended { step_run, .. },
            ) => {
                let (title, body) = narration::describe(event)?;
                return Some((format!("{}: {}", label(step_run), title.split_once(": ")?.1.replace('_', " ")), body));
            }
            _ => return None,
        };
        Some((title, String::new()))
    }
}

impl Source {
    /// What it has printed since the last reading. Of a flood, the start and the end.
    fn read(&mut self, is_live: bool) -> Result<String> {
        let mut whole = String::new();
        loop {
            let (output, offset) = read_log(&self.folder, self.offset).at("read", &self.folder)?;
            if offset == self.offset || is_live && is_half_an_event(&output) {
                return Ok(text::clip(&whole, TEXT_BYTES));
            }
            self.offset = offset;
            whole += &self.voice.translate(&output).unwrap_or(output);
        }
    }
}

fn ending(result: &RunResult) -> String {
    let how = if result.no_tests { "ran no tests".into() } else { result.exit.to_string() };
    format!("{how} after {:.1} s", result.millis as f64 / 1000.0)
}

fn has_failed(result: &RunResult) -> bool {
    result.no_tests || !matches!(result.exit, Exit::Code(0) | Exit::Lingered | Exit::Stopped)
}

fn who(event: &Event) -> String {
    let who = match event {
        Event::RunClaimed(run) => match &run.program {
            Program::Agent(launch) if launch.role == Role::Solo => "agent",
            Program::Agent(launch) => return launch.role.to_string(),
            Program::Check { .. } | Program::Baseline { .. } => "check",
            Program::Command { .. } | Program::Probe(_) => "run",
        },
        Event::Loop(LoopEvent::Answered(_)) | Event::Conversation(ConversationEvent::Replied(_)) => "model",
        Event::Effect(EffectEvent::Claimed { .. }) => "step",
        Event::Submitted(_)
        | Event::Dispatched
        | Event::CloseRequested
        | Event::MessageSent { .. }
        | Event::Responded { .. }
        | Event::ToolAnswered { .. }
        | Event::Resumed(_)
        | Event::Attached { .. }
        | Event::UserEdited { .. }
        | Event::Branched(_)
        | Event::Effect(EffectEvent::Decided { .. } | EffectEvent::Signalled { .. }) => "you",
        _ => "bid",
    };
    who.into()
}

fn is_failure(event: &Event) -> bool {
    match event {
        Event::Stopped { outcome, .. } => matches!(outcome.state, State::Failed | State::NeedsRecovery),
        Event::Loop(LoopEvent::Reviewed { verdict, .. }) => matches!(verdict, Verdict::Rework { .. }),
        Event::Loop(LoopEvent::Judged { assessment, .. }) => assessment.fault.is_some(),
        Event::Effect(EffectEvent::Ended { ending, .. }) => ending.verdict != StepVerdict::Done,
        _ => false,
    }
}
