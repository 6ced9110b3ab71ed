//! Writing an undo, redo, restore, apply or rollback to the project: all of it, or none if that can be done.

use bid_core::ledger::{Patch, Purpose};
use bid_core::snapshot::{HardLinks, RelPath};
use bid_core::spec::Spec;
use bid_core::task::Event;
use bid_core::{Error, Result};

use crate::Runner;

impl Runner {
    /// Returns the entry to record, and the paths that were left alone or the error for the user.
    pub(crate) fn write_patch(&self, spec: &Spec, patch: &Patch) -> (Event, Result<Vec<RelPath>>) {
        let error = match self.in_folder(spec, &spec.dir, |project| project.apply(&patch.changes, HardLinks::Keep)) {
            Ok(skipped) => return (Event::PatchApplied { skipped: skipped.clone() }, Ok(skipped)),
            Err(error) => error,
        };
        let (cause, purpose) = (error.message.clone(), patch.purpose);
        // A rollback has already taken the plan back, so its files can only go forward.
        let is_taken_back = purpose != Purpose::Rollback
            && self.in_folder(spec, &spec.dir, |project| project.roll_back(&patch.changes)).is_ok();
        let (event, outcome) = match is_taken_back {
            true => (Event::PatchAbandoned { cause }, "Nothing was changed.".to_owned()),
            false => {
                (Event::PatchFailed { cause }, format!("The {purpose} is unfinished, and repeating it finishes it."))
            }
        };
        (event, Err(Error { hint: format!("{outcome} {}", error.hint), ..error }))
    }
}
