//! The part of a task that the loop can see.

use super::LoopState;
use crate::checks::{CheckStatus, Checks, Evidence};
use crate::config::Executor;
use crate::ledger::Ledger;
use crate::run::Role;
use crate::spec::Spec;
use crate::{Digest, TaskId};

/// What the loop decides from.
pub struct LoopTask<'a> {
    pub id: TaskId,
    pub spec: &'a Spec,
    pub ledger: &'a Ledger,
    pub checks: &'a Checks,
    pub state: &'a LoopState,
    /// The latest snapshot of the folder.
    pub snapshot: Option<Digest>,
    /// Whether the user has set it going since it was submitted.
    pub released: bool,
    /// The user's messages that no item stands for yet, and whether the attempt is to begin again for them.
    pub unread: &'a [String],
    pub is_interrupted: bool,
}

impl<'a> LoopTask<'a> {
    /// Who plays `role` just now. A panel's Reviewers take turns.
    pub fn executor(&self, role: Role) -> &'a Executor {
        let team = &self.spec.team;
        match team.reviewers().nth(self.state.votes().len()) {
            Some(seated) if role == Role::Reviewer => seated,
            _ => team.executor(role),
        }
    }

    /// What the checks and the examples show of the files as they are now.
    pub fn evidence(&self) -> Evidence {
        let by_checks = self.checks.evidence(self.ledger);
        let regressed = matches!(self.checks.status(), CheckStatus::Failed(_) | CheckStatus::Next(_));
        let is_tampered = matches!(by_checks, Evidence::CheckInputsChanged(_) | Evidence::ChangedOutside(_));
        if !by_checks.confirms() && !regressed && !is_tampered && self.state.examples_pass() {
            let changed_others = self.state.accepted().any(|item| item.changed_other_calls);
            return if changed_others { Evidence::OtherCallsChanged } else { Evidence::ExamplesCured };
        }
        by_checks
    }
}
