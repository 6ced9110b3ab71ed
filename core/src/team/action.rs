//! What the loop can ask of the Runner.

use super::{Draft, Lookup, LoopEvent, Query};
use crate::model::ModelRequest;
use crate::outcome::Outcome;
use crate::run::Program;
use crate::snapshot::Change;

#[derive(Debug)]
pub enum LoopAction {
    /// A decision that needs nothing from outside.
    Record(Box<LoopEvent>),
    Locate(Query),
    Ask(ModelRequest),
    BeginAttempt {
        item: i64,
    },
    Look(Lookup),
    /// Make a candidate of a Worker's edits, without writing to the folder.
    Build(Draft),
    /// Claim a candidate's changes, if the files still hold what it was made from.
    Write(Vec<Change>),
    /// Snapshot the attempt's result.
    Propose(Vec<Change>),
    /// Take up the user's edits to the checklist's file, or else bring it up to date.
    SyncChecklist,
    Launch(Program),
    /// Find which of these changes are to files that the checks run.
    InspectCheckInputs(Vec<Change>),
    Stop(Outcome),
}

impl From<LoopEvent> for LoopAction {
    fn from(event: LoopEvent) -> Self {
        Self::Record(Box::new(event))
    }
}
