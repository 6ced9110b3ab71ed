//! One Worker's try at one item: the phase that it is in, and what the phases before it found.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::effort::Effort;
use super::locate::{Context, Stage};
use super::lookups::Observation;
use super::propose::{Candidate, Draft, FileOp};
use super::protocol::Command;
use super::reproduce::{Report, Reproduction};
use super::scope::{RequestKind, Scope};
use super::select::{Assessment, Rank};
use super::tools::ToolSession;
use crate::ledger::Ledger;
use crate::run::{Probe, RunResult};
use crate::snapshot::Change;
use crate::team::LoopEvent;
use crate::team::state::Setbacks;
use crate::text;

/// A model Worker goes through these in order, and back to `Proposing` for each further candidate.
/// An agent works in the folder itself, and goes from the first straight to `Reviewing`.
#[derive(Debug, Clone, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Locating(Stage),
    Scoping,
    /// A model that has tools takes the place of all the phases up to its review.
    Working,
    Answering,
    Reproducing,
    Proposing,
    #[strum(to_string = "trying a candidate")]
    Trying(Box<Trial>),
    /// The chosen candidate is in the folder.
    #[strum(to_string = "reviewing")]
    Submitting(Assessment),
    Reviewing(Review),
    /// An agent has been given this failure.
    Repairing(String),
    /// Begun by an earlier release.
    #[strum(to_string = "working")]
    Legacy,
}

#[derive(Debug, Clone)]
pub struct Trial {
    pub candidate: Candidate,
    /// The ledger's position before it was written.
    pub mark: usize,
    pub is_written: bool,
    /// Whether it was chosen as the best, and is only being written and run again.
    pub is_final: bool,
    /// A write or a command of its own that went wrong.
    pub failure: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Review {
    pub diff: String,
    pub answer: Option<String>,
    pub assessment: Assessment,
    pub votes: Vec<(String, Option<String>)>,
}

#[derive(Debug, Clone)]
pub struct Attempt {
    /// Where its changes start in the ledger.
    pub mark: usize,
    pub phase: Phase,
    pub effort: Effort,
    pub context: Context,
    /// Lookups and runs that have yet to be carried out.
    pub commands: VecDeque<Command>,
    /// What they gave, which the Worker is shown from then on, and the FINDs among them.
    pub notes: Vec<String>,
    pub found: Vec<String>,
    /// What was run, or what an agent said, for the Reviewer.
    pub transcript: Vec<String>,
    pub last_run_had_no_tests: bool,
    /// What was wrong with the last reply.
    pub complaint: Option<String>,
    pub scope: Scope,
    /// The Worker's word on each removal: whether the request asks for it.
    pub removals: BTreeMap<String, bool>,
    /// The same, on whether a request that it took for a question wants a change after all.
    pub wants_change: Option<bool>,
    /// The calls written so far, and how often they were asked for.
    pub calls: Option<Probe>,
    pub call_requests: u32,
    /// What probes of the scope's files gave before any candidate.
    pub before: Vec<(Probe, Report)>,
    pub reproduction: Option<Arc<Reproduction>>,
    pub draft: Draft,
    /// The places that have yet to be tried for some new lines. The first is the one on trial.
    pub places: VecDeque<FileOp>,
    /// How often the model has proposed.
    pub rounds: usize,
    /// Each candidate so far. A reply that gave none has only its assessment.
    pub tried: Vec<(Option<Candidate>, Assessment)>,
    /// The changes of the candidate that was kept.
    pub kept: Vec<Change>,
    /// How often an agent was sent back to a failed check.
    pub repairs: u32,
    pub tools: Option<ToolSession>,
}

impl Attempt {
    pub fn new(mark: usize) -> Self {
        Self {
            mark,
            phase: Phase::Locating(Stage::Request),
            effort: Effort::default(),
            context: Context::default(),
            commands: VecDeque::new(),
            notes: Vec::new(),
            found: Vec::new(),
            transcript: Vec::new(),
            last_run_had_no_tests: false,
            complaint: None,
            scope: Scope::default(),
            removals: BTreeMap::new(),
            wants_change: None,
            calls: None,
            call_requests: 0,
            before: Vec::new(),
            reproduction: None,
            draft: Draft::default(),
            places: VecDeque::new(),
            rounds: 0,
            tried: Vec::new(),
            kept: Vec::new(),
            repairs: 0,
            tools: None,
        }
    }

    pub fn is_legacy(&self) -> bool {
        matches!(self.phase, Phase::Legacy)
    }

    pub fn mark_legacy(&mut self) {
        self.phase = Phase::Legacy;
    }

    pub fn is_searching(&self) -> bool {
        matches!(self.commands.front(), Some(Command::Search { .. }))
    }

    /// Its own reproduction if that has an example, and otherwise an earlier attempt's.
    pub fn reproduction_or<'a>(&'a self, setbacks: &'a Setbacks) -> Option<&'a Arc<Reproduction>> {
        self.reproduction.as_ref().filter(|own| own.example().is_some()).or(setbacks.reproduction.as_ref())
    }

    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        let on_trial = if let Phase::Trying(trial) = &self.phase { Some(&trial.candidate) } else { None };
        let edit = self.tools.iter().flat_map(|session| &session.edit);
        self.tried.iter().filter_map(|(candidate, _)| candidate.as_ref()).chain(on_trial).chain(edit)
    }

    /// The best that it came to, and the diff of that. `in_folder` is what it has changed and not taken back.
    pub fn best(&self, in_folder: Vec<Change>) -> (Option<(Rank, Vec<Change>)>, String) {
        if let Phase::Reviewing(review) = &self.phase {
            let best = (!in_folder.is_empty()).then(|| (review.assessment.rank(), in_folder));
            return (best, review.diff.clone());
        }
        let built =
            self.tried.iter().filter_map(|(candidate, assessment)| Some((assessment.rank(), candidate.as_ref()?)));
        match built.filter(|(_, candidate)| !candidate.changes.is_empty()).min_by_key(|(rank, _)| *rank) {
            Some((rank, candidate)) => (Some((rank, candidate.changes.clone())), candidate.diff.clone()),
            None => (None, String::new()),
        }
    }

    /// `probes` are the results on the files as they are now.
    pub fn apply(&mut self, event: LoopEvent, ledger: &mut Ledger, probes: &[(Probe, Report)]) {
        let event = match &mut self.tools {
            Some(session) => session.apply(event, &mut self.effort),
            None => Some(event),
        };
        let Some(event) = event else { return };
        let complaint = self.complaint.take();
        match event {
            LoopEvent::Briefed { text } => {
                self.effort.take_turn();
                self.tools.get_or_insert_with(|| ToolSession::seeing(self.context.seen_whole())).brief(text);
                self.phase = Phase::Working;
            }
            LoopEvent::Located(context) => self.take_in(context),
            LoopEvent::Commanded { commands } => {
                self.effort.take_turn();
                self.commands = commands.into();
            }
            LoopEvent::Looked(observation) => self.observe(observation),
            LoopEvent::Complained { complaint } => {
                self.effort.take_turn();
                self.complaint = Some(complaint);
                if matches!(self.phase, Phase::Reproducing) {
                    self.phase = Phase::Scoping;
                }
            }
            LoopEvent::Reset => {
                *self = Self { effort: self.effort.reset(), ..Self::new(self.mark) };
                ledger.revert_from = Some(self.mark);
            }
            LoopEvent::Scoped(scope) => {
                self.draft = scope.draft.clone().unwrap_or_default();
                // When the ranking has missed altogether, what it chose only distracts.
                let is_elsewhere =
                    |path: &String| self.context.others.contains(path) && self.context.of(path).next().is_none();
                if !scope.write.is_empty() && scope.write.iter().all(is_elsewhere) && self.notes.is_empty() {
                    self.context.excerpts.retain(|excerpt| excerpt.is_whole);
                }
                self.phase = Phase::Locating(Stage::Scope);
                self.scope = scope;
            }
            LoopEvent::RemovalWeighed { removal, intended } => {
                self.removals.insert(removal, intended);
            }
            LoopEvent::QuestionWeighed { wants_change } => {
                self.wants_change = Some(wants_change);
                if wants_change {
                    self.phase = Phase::Scoping;
                }
            }
            LoopEvent::CallsWritten(probe) => {
                self.call_requests += 1;
                self.calls = Some(probe);
            }
            LoopEvent::Reproduced => self.note_reproduction(probes),
            LoopEvent::Drafted { ops, runs } => {
                self.draft.ops.extend(ops);
                self.draft.runs.extend(runs);
                self.draft.replies += 1;
            }
            LoopEvent::Placed { places } => self.places = places.into(),
            LoopEvent::Built(candidate) => self.begin_trial(candidate, ledger, false),
            LoopEvent::Chosen { candidate } => {
                self.places.clear();
                if let Some(candidate) = self.tried.get_mut(candidate).and_then(|(candidate, _)| candidate.take()) {
                    self.begin_trial(candidate, ledger, true);
                }
            }
            LoopEvent::Judged { assessment, kept } => self.end_trial(assessment, kept, ledger),
            LoopEvent::Explained { answer } => {
                self.phase = Phase::Reviewing(Review { answer: Some(answer), ..Review::default() });
                ledger.revert_from = (ledger.mark() > self.mark).then_some(self.mark);
            }
            LoopEvent::Proposed { diff, .. } => {
                let assessment = match (&self.phase, &self.tools) {
                    (Phase::Submitting(assessment), _) => assessment.clone(),
                    (_, Some(session)) => Assessment { doubts: session.doubts.clone(), ..Assessment::default() },
                    _ => Assessment::default(),
                };
                self.phase = Phase::Reviewing(Review { diff, assessment, ..Review::default() });
            }
            LoopEvent::Voted { reviewer, objection } => {
                if let Phase::Reviewing(review) = &mut self.phase {
                    review.votes.push((reviewer, objection));
                }
            }
            LoopEvent::SentForRepair { failure, .. } => {
                self.repairs += 1;
                self.phase = Phase::Repairing(failure);
            }
            _ => self.complaint = complaint,
        }
    }

    fn take_in(&mut self, context: Context) {
        let Phase::Locating(stage) = self.phase else { return };
        self.context.extend(context);
        self.phase = match stage {
            Stage::Request => Phase::Scoping,
            Stage::Scope if self.scope.kind == RequestKind::Question => Phase::Answering,
            Stage::Scope => Phase::Reproducing,
            Stage::Trace => Phase::Proposing,
        };
    }

    fn note_reproduction(&mut self, probes: &[(Probe, Report)]) {
        self.before = probes.to_vec();
        let ran = probes.iter().find(|(probe, _)| Some(probe) == self.calls.as_ref());
        self.reproduction = ran.map(|(probe, report)| Arc::new(Reproduction::new(probe, report)));
        let has_trace = self.reproduction.as_ref().is_some_and(|reproduction| !reproduction.trace().is_empty());
        self.phase = if has_trace { Phase::Locating(Stage::Trace) } else { Phase::Proposing };
    }

    fn begin_trial(&mut self, candidate: Candidate, ledger: &Ledger, is_final: bool) {
        let trial = Trial { candidate, mark: ledger.mark(), is_written: false, is_final, failure: None };
        self.phase = Phase::Trying(Box::new(trial));
    }

    fn end_trial(&mut self, assessment: Assessment, kept: bool, ledger: &mut Ledger) {
        self.draft = Draft::default();
        self.last_run_had_no_tests = false;
        self.places.pop_front();
        self.rounds += usize::from(self.places.is_empty());
        self.commands.clear();
        let Phase::Trying(trial) = std::mem::replace(&mut self.phase, Phase::Proposing) else {
            return self.tried.push((None, assessment));
        };
        if kept {
            self.kept = trial.candidate.changes;
            self.phase = Phase::Submitting(assessment);
            return;
        }
        ledger.revert_from = (ledger.mark() > trial.mark).then_some(trial.mark);
        self.tried.push((Some(trial.candidate), assessment));
    }

    fn observe(&mut self, Observation { text, excerpt }: Observation) {
        if let Some(Command::Find { .. }) = self.commands.pop_front() {
            self.found.push(text.clone());
        }
        match (&mut self.phase, excerpt) {
            (Phase::Trying(trial), _) => {
                trial.failure = Some(text);
                self.commands.clear();
            }
            (_, Some(excerpt)) => {
                self.effort.learn(&excerpt.text);
                self.context.add(excerpt);
                self.note(text);
            }
            (_, None) => self.note(text),
        }
    }

    fn note(&mut self, text: String) {
        if !text.is_empty() && !self.notes.contains(&text) {
            self.effort.learn(&text);
            self.notes.push(text);
        }
    }

    pub fn note_written(&mut self, whole: bool) {
        if let Some(session) = &mut self.tools {
            return session.note_written(whole, &mut self.effort);
        }
        let Phase::Trying(trial) = &mut self.phase else { return };
        trial.is_written = true;
        if whole {
            self.commands = trial.candidate.runs.iter().map(|argv| Command::Run { argv: argv.clone() }).collect();
        } else {
            trial.failure = Some("A file changed while it was being written.".into());
        }
    }

    pub fn note_command(&mut self, result: &RunResult) {
        if let Some(session) = &mut self.tools {
            return self.transcript.push(session.note_run(result, &mut self.effort));
        }
        let Some(Command::Run { argv }) = self.commands.pop_front() else { return };
        let output = text::fenced(&text::clip(&result.output, 3000));
        let report = format!("`{}` {}:\n{output}", argv.join(" "), result.exit);
        self.effort.spend(result.millis);
        self.last_run_had_no_tests = result.no_tests;
        self.transcript.push(report.clone());
        match &mut self.phase {
            Phase::Trying(_) if result.exited_cleanly() => {}
            Phase::Trying(trial) => trial.failure = Some(report),
            _ => self.note(report),
        }
    }

    pub fn note_agent_reply(&mut self, said: &str) {
        if !matches!(self.phase, Phase::Reviewing(_)) {
            self.transcript.push(format!("The Worker said:\n{}", text::fenced(&text::clip(said, 2000))));
        }
    }

    pub fn note_interruption(&mut self) {
        const INTERRUPTED: &str = "Your command was interrupted, and may or may not have taken effect.";
        if let Some(session) = &mut self.tools {
            session.end_call(Err(INTERRUPTED.into()), &mut self.effort);
        } else if !self.commands.is_empty() {
            self.observe(Observation::said(INTERRUPTED));
        }
    }
}
