//! Where a task is, and what moving it to another Runner does to the work that was under way.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Event, Resumption, Task};
use crate::flow::{EffectEvent, StepAction, StepOutcome, StepPhase};
use crate::journal::{Listing, Routing};
use crate::outcome::{Reason, State};
use crate::run::{Exit, RunResult};
use crate::snapshot::RelPath;
use crate::spec::{Needs, Packed, Spec, Surroundings};
use crate::{Code, Digest, Error, Result, text};

/// A Runner has taken the task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Placed {
    pub runner: String,
    /// In seconds. A step that has not started so long after its claim never will.
    pub lease: u16,
    /// `None` at home, where its own come back, and on a Runner that takes it only to close it.
    pub surroundings: Option<Surroundings>,
    /// Its folder, as that Runner has it.
    pub snapshot: Option<Digest>,
}

/// What a task has made on another Runner that no snapshot holds, because it is ignored or too large.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftBehind {
    pub runner: String,
    pub folder: PathBuf,
    /// From `folder`.
    pub paths: Vec<RelPath>,
}

#[derive(Debug, Clone, Default)]
pub struct Whereabouts {
    /// The Runner that took it last, and that one's lease.
    placed: Option<(String, u16)>,
    /// Whether that Runner took it only to close it.
    is_unequipped: bool,
    at_home: Option<Box<Surroundings>>,
    pub packed: Option<Packed>,
    /// One for each Runner that still has something.
    pub left: Vec<LeftBehind>,
    /// The Runner that has the output of its latest run.
    pub last_ran_on: Option<String>,
}

impl Whereabouts {
    pub(super) fn note_left(&mut self, left: LeftBehind) {
        self.left.retain(|earlier| earlier.runner != left.runner);
        self.left.extend((!left.paths.is_empty()).then_some(left));
    }
}

impl fmt::Display for LeftBehind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = text::one_line(&Vec::from_iter(self.paths.iter().map(ToString::to_string)).join(", "), 300);
        let (folder, runner) = (self.folder.display(), &self.runner);
        write!(f, "These are ignored or too large to store, and are only in {folder} on the Runner {runner}: {paths}")
    }
}

impl Task {
    /// The Runner that it is on, or was on last. `None` if it was submitted where there is only one.
    pub fn runner(&self) -> Option<&str> {
        self.whereabouts.placed.as_ref().map(|(runner, _)| runner.as_str()).or(self.spec.runner.as_deref())
    }

    pub fn is_away(&self) -> bool {
        self.runner() != self.spec.runner.as_deref()
    }

    /// Whether the paths in its specification are those of the Runner that has it.
    pub fn is_equipped(&self) -> bool {
        !self.whereabouts.is_unequipped
    }

    /// Whether its files have yet to come home, so that nothing can be done with the project.
    pub fn has_files_away(&self) -> bool {
        self.is_away() && !self.state.is_final() && !self.spec.is_in_place()
    }

    pub(super) fn require_files_at_home(&self, verb: &str) -> Result<()> {
        let (id, Some(runner), true) = (self.id, self.runner(), self.has_files_away()) else { return Ok(()) };
        let message = format!("cannot {verb} {id}: its files are on the Runner {runner} until it ends");
        Err(Error::new(Code::WrongState, message, format!("`bidctl task close {id}` brings them home.")))
    }

    /// Whether `runner` can go on with it as it is, without an entry that places it there.
    pub fn is_settled_on(&self, runner: &str) -> bool {
        let is_equipped = self.is_equipped() || self.closing || self.state.is_final();
        self.runner().is_none_or(|name| name == runner) && is_equipped
    }

    /// How long after its claim a step may still start. `None` if no other Runner can take the task.
    pub fn lease(&self) -> Option<Duration> {
        let at_home = self.spec.mobility.as_ref()?.lease;
        Some(Duration::from_secs(self.whereabouts.placed.as_ref().map_or(at_home, |(_, lease)| *lease).into()))
    }

    /// Whether its copy, or what earlier iterations left in its managed folder, must be stored before it can move.
    pub fn is_unpacked(&self) -> bool {
        let has_files = self.spec.copy.is_some() || self.spec.managed && self.spec.previous.is_some();
        self.spec.mobility.is_some() && has_files && self.whereabouts.packed.is_none()
    }

    /// `None` while it cannot move. Any Runner can close a task.
    pub fn needs(&self) -> Option<Needs> {
        let needs = self.spec.needs()?;
        // An agent step is a task of this Runner's own, and a half-written patch is in this machine's folder.
        let delegates = self.effects().open().any(|(_, step_run)| matches!(step_run.work, StepAction::Agent(_)));
        match self.state.is_final() || self.is_unpacked() || delegates || self.ledger.unfinished().is_some() {
            true => None,
            false if self.closing => Some(Needs::default()),
            false => Some(needs),
        }
    }

    /// Whether it can be handed to another Runner without leaving anything in doubt.
    pub fn can_leave(&self) -> bool {
        let is_busy = self.holds_folder() || self.effects().has_claim() || self.ledger.pending.is_some();
        !is_busy && !self.closing && self.needs().is_some()
    }

    /// Adds to `listing` what passes the task between Runners, as it is now. One that has ended takes its files home.
    pub fn routed(&self, listing: Listing) -> Listing {
        // A follow-up starts from its folder, so only a flow that made nothing can do without one.
        let has_files = !self.spec.is_in_place() && (self.work.takes_messages() || self.ledger.mark() > 0);
        let goes_home = self.state.is_final() && self.is_away() && (has_files || self.whereabouts.is_unequipped);
        let needs = self.needs().map(|needs| serde_json::json!(needs).to_string());
        let routing = Routing { needs, is_urgent: self.closing, goes_home, holds_folder: self.holds_folder() };
        Listing { routing, unsettled: listing.unsettled || goes_home, ..listing }
    }

    /// Its specification once it has been `placed`.
    pub fn spec_after(&self, placed: &Placed) -> Spec {
        let mut task = self.clone();
        task.place(placed.clone());
        Arc::unwrap_or_clone(task.spec)
    }

    /// The entries with which a Runner takes the task. Whatever the one before had claimed may still be running there.
    pub fn arrival(&self, placed: Placed, now: Timestamp) -> Vec<Event> {
        let (runner, mut events) = (self.runner().unwrap_or_default(), self.deny_tool());
        for (position, step_run) in self.effects().open() {
            if let (StepPhase::Claimed { .. }, Some(call)) = (step_run.phase, step_run.work.call()) {
                // From now, and not from the claim, so that the two machines' clocks need not agree.
                let until = call.timeout.after(now + self.lease().unwrap_or_default());
                events.push(EffectEvent::Orphaned { step_run: position, runner: runner.into(), until }.into());
            }
        }
        if self.run.is_some() && self.holds_folder() {
            let diagnostics = format!("The Runner {runner} was lost, and what the run changed there is not recorded.");
            let result = RunResult { diagnostics, ..RunResult::new(Exit::Lost) };
            events.push(Event::RunEnded { result, changes: Vec::new() });
        }
        if self.holds_folder() && self.spec.is_in_place() {
            events.push(Event::ChangesUnrecorded { cause: format!("the Runner {runner} was lost while it worked") });
        }
        events.push(Event::Placed(Box::new(placed)));
        events
    }

    /// The entries for the outcome of an orphaned `run`. A task that had stopped only for want of it goes on.
    pub fn late_result(&self, position: usize, run: u32, ending: StepOutcome, now: Timestamp) -> Vec<Event> {
        let (Some(flow), step_run) = (self.spec.effects.as_deref(), &self.effects().step_runs[position]) else {
            return Vec::new();
        };
        if !step_run.takes_late_result() || step_run.orphan.as_ref().is_none_or(|orphan| orphan.run != run) {
            return Vec::new();
        }
        let (ended, mut effects) = (EffectEvent::Ended { step_run: position, ending }, self.effects().clone());
        effects.apply(flow, ended.clone(), now);
        let was_halted = self.outcome.as_ref().is_some_and(|outcome| outcome.reason == Some(Reason::EffectUnknown));
        let goes_on = self.state == State::NeedsRecovery && was_halted && !effects.is_halted();
        let can_resume = goes_on && !self.closing && self.ledger.undone.is_none() && self.continued_by.is_none();
        [ended.into()].into_iter().chain(can_resume.then_some(Event::Resumed(Resumption::Recover))).collect()
    }

    pub(super) fn place(&mut self, Placed { runner, lease, surroundings, snapshot }: Placed) {
        let is_home = self.spec.runner.as_ref() == Some(&runner);
        self.whereabouts.is_unequipped = !is_home && surroundings.is_none();
        self.whereabouts.placed = Some((runner, lease));
        self.snapshots.extend(snapshot);
        self.spec_mut().unpacked = self.whereabouts.packed.filter(|_| !is_home);
        if let Some(own) = self.whereabouts.at_home.take_if(|_| is_home) {
            self.spec_mut().exchange(*own);
        } else if let Some(surroundings) = surroundings {
            let before = self.spec_mut().exchange(surroundings);
            self.whereabouts.at_home.get_or_insert(Box::new(before));
        }
    }

    /// Keeps its whereabouts true of an entry that is about to be folded in.
    pub(super) fn note_whereabouts(&mut self, event: &Event) {
        match event {
            Event::RunClaimed(_) | Event::Effect(EffectEvent::Claimed { .. }) => {
                self.whereabouts.last_ran_on = self.runner().map(str::to_owned);
            }
            Event::Copied { .. } => self.whereabouts.packed = None,
            // At home it may be given a new copy.
            Event::Resumed(Resumption::Retry | Resumption::Reassign(_)) if !self.is_away() => {
                self.whereabouts.packed = None;
            }
            Event::Resumed(Resumption::Reassign(team)) => {
                self.whereabouts.at_home.iter_mut().for_each(|home| home.team = (**team).clone());
            }
            _ => {}
        }
    }
}
