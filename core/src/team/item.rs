//! One item of the plan.

use std::sync::Arc;

use super::worker::reproduce::Reproduction;
use crate::checks::CheckResult;
use crate::outcome::Reason;
use crate::run::Role;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ItemStatus {
    #[default]
    Open,
    Provisional,
    Ratified,
}

impl ItemStatus {
    pub fn mark(self) -> char {
        match self {
            Self::Open => ' ',
            Self::Provisional => '-',
            Self::Ratified => 'x',
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Item {
    pub id: i64,
    pub description: String,
    pub status: ItemStatus,
    /// How many times the Manager has revised the plan on the way to this item.
    pub revisions: u32,
    pub rejections: u32,
    pub last_rejection: Option<Rejection>,
    pub handed_up: bool,
    pub searches: u32,
    /// The files that its accepted attempt changed, and who made it.
    pub files: Vec<String>,
    pub worker: Option<String>,
    /// The results of the checks when it was accepted.
    pub checks: Arc<[CheckResult]>,
    /// Its example, and whether the accepted attempt passed it.
    pub example: Option<(Arc<Reproduction>, bool)>,
    pub changed_other_calls: bool,
    pub answer: Option<String>,
    /// What the user should know about the accepted attempt.
    pub doubts: Vec<String>,
    /// Where its accepted changes start in the ledger.
    pub(super) mark: usize,
}

impl Item {
    pub fn role(&self) -> Role {
        if self.handed_up { Role::Escalation } else { Role::Worker }
    }

    /// Whether it was rejected for something that another attempt by the same Worker would not change.
    pub fn is_beyond_its_worker(&self) -> bool {
        let is_lasting = |last: &Rejection| matches!(last.cause, Reason::Unconfirmed | Reason::FileNotEditable);
        self.rejections > 0 && self.last_rejection.as_ref().is_some_and(is_lasting)
    }

    pub(super) fn reopen(&mut self) {
        self.status = ItemStatus::Open;
        self.files.clear();
        self.worker = None;
        self.example = None;
        self.changed_other_calls = false;
        self.answer = None;
        self.doubts.clear();
    }
}

#[derive(Debug, Clone)]
pub struct Rejection {
    pub reason: String,
    pub cause: Reason,
    pub diff: String,
}
