//! What trying a candidate showed, and the order of candidates.

use serde::{Deserialize, Serialize};

use crate::outcome::Reason;

/// How far a candidate got, from the best to the worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Support {
    /// Something that failed before it passes with it.
    Proven,
    /// It fails an example that a model worked out, but gives the same result as another candidate.
    Corroborated,
    /// It runs, and nothing shows that it is right.
    #[default]
    Untested,
    /// Its place was a guess, which the example did not bear out.
    Misplaced,
    /// It was not even run.
    Unusable,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Defect {
    pub reason: String,
    pub cause: Reason,
    /// Whether the Worker is not told, so that its next candidate owes nothing to this one.
    pub is_quiet: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Assessment {
    pub support: Support,
    /// Why it is out.
    pub fault: Option<Defect>,
    /// What speaks against it without ruling it out. The Reviewer and the user are told.
    pub doubts: Vec<String>,
    /// Whether a call that was right before gives something else now.
    pub changes_other_calls: bool,
    /// What the calls give with it, for the Reviewer.
    pub observed: Vec<String>,
    /// What the example gives with it, if that is neither what it gave before nor a crash.
    pub example_result: Option<String>,
    pub size: usize,
}

/// The least is the best: a survivor, then by support, then the fewest doubts, and then the smallest change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_out: bool,
    support: Support,
    doubts: usize,
    size: usize,
}

impl Assessment {
    pub fn unusable(reason: impl Into<String>) -> Self {
        Self { support: Support::Unusable, ..Self::default() }.ruled_out(reason, super::SHOWN_WRONG)
    }

    pub fn misplaced(reason: String) -> Self {
        Self { support: Support::Misplaced, ..Self::default() }.ruled_out_quietly(reason)
    }

    pub fn ruled_out(self, reason: impl Into<String>, cause: Reason) -> Self {
        Self { fault: Some(Defect { reason: reason.into(), cause, is_quiet: false }), ..self }
    }

    pub fn ruled_out_quietly(self, reason: String) -> Self {
        Self { fault: Some(Defect { reason, cause: super::SHOWN_WRONG, is_quiet: true }), ..self }
    }

    pub fn rank(&self) -> Rank {
        Rank { is_out: self.fault.is_some(), support: self.support, doubts: self.doubts.len(), size: self.size }
    }

    /// What the Worker is told before it proposes the next candidate.
    pub fn feedback(&self) -> Option<&str> {
        match &self.fault {
            Some(fault) if fault.is_quiet => None,
            Some(fault) => Some(&fault.reason),
            None => self.doubts.first().map(String::as_str),
        }
    }
}
