//! A series of ever wider limits. A streak of clean tasks climbs one rung, and any trouble leads back to the first.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Conduct, Lapse};
use crate::grant::{Chain, Limits, Party, exceeded};
use crate::shared::is_name;
use crate::{Code, Digest, Error, Result, TaskId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LadderTerms {
    pub name: String,
    pub root: Chain,
    /// The narrowest first.
    pub rungs: Vec<Limits>,
    /// The links of the grants that the rungs were taken from. Revoking one ends the ladder.
    pub sources: Vec<Digest>,
    pub promote_after: NonZeroU32,
    /// If there are any, they are the checks of every task on it.
    pub checks: Vec<String>,
}

#[derive(Debug)]
pub struct Ladder {
    pub terms: LadderTerms,
    /// Counted from 0.
    pub rung: usize,
    pub streak: u32,
    pub last_reset: Option<String>,
    /// It issues no further grant.
    pub(super) is_revoked: bool,
    /// The tasks that have begun since the last reset, and have not been judged.
    pub open: BTreeSet<TaskId>,
    /// The entry at which its present grant was issued.
    issued_at: u32,
    /// The last link of each grant that it has issued since the last reset.
    issued: Vec<Digest>,
}

impl LadderTerms {
    pub fn validate(&self) -> Result<()> {
        let refuse = |problem: &str, hint: &str| Err(Error::new(Code::InvalidRequest, problem, hint));
        if !is_name(&self.name) {
            return refuse("that cannot be a ladder's name", "Use up to 64 letters, digits, dashes and underscores.");
        }
        if self.rungs.len() < 2 || self.checks.iter().any(|check| check.trim().is_empty()) {
            return refuse(
                "a ladder needs two rungs or more, and no empty check",
                "Give --rung for each, the narrowest first.",
            );
        }
        for (number, pair) in (1..).zip(self.rungs.windows(2)) {
            if let Some(limit) = pair[0].wider_than(&pair[1]) {
                let problem = exceeded(format!("rung {number} is wider than rung {} in its {limit}", number + 1));
                return Err(Error { hint: "Give the rungs in order, the narrowest first.".into(), ..problem });
            }
        }
        self.rungs.iter().try_for_each(|rung| self.grant(rung, 0).map(drop))
    }

    /// It follows from the entries alone, so that an auditor arrives at the same grant.
    fn grant(&self, rung: &Limits, issued_at: u32) -> Result<Chain> {
        let holder = Party::Name(format!("ladder {}", self.name));
        self.root.clone().narrowed_as(holder, rung.clone(), format!("entry {issued_at}"))
    }
}

impl Ladder {
    pub(super) fn new(terms: LadderTerms, entry: u32) -> Self {
        let (open, issued) = Default::default();
        let mut ladder =
            Self { terms, rung: 0, streak: 0, last_reset: None, is_revoked: false, open, issued_at: 0, issued };
        ladder.issue(0, entry);
        ladder
    }

    pub fn grant(&self) -> Result<Chain> {
        self.terms.grant(&self.terms.rungs[self.rung], self.issued_at)
    }

    pub(super) fn has_issued(&self, link: Digest) -> bool {
        self.issued.contains(&link)
    }

    /// Ends the ladder if it rests on `link`, and then gives the links of the grants that it has issued.
    pub(super) fn revoke(&mut self, link: Digest) -> Vec<Digest> {
        self.is_revoked |= self.has_issued(link) || self.terms.sources.contains(&link);
        if self.is_revoked { self.issued.clone() } else { Vec::new() }
    }

    pub(super) fn enter(&mut self, task: TaskId) -> Vec<(Digest, Lapse)> {
        self.open.insert(task);
        Vec::new()
    }

    /// Gives the grants that this puts out of force.
    pub(super) fn judge(&mut self, task: TaskId, conduct: Conduct, entry: u32) -> Vec<(Digest, Lapse)> {
        if !self.open.remove(&task) {
            return Vec::new();
        }
        match conduct {
            Conduct::Clean => self.streak += 1,
            Conduct::Neutral => {}
            Conduct::Unconfirmed => self.streak = 0,
            Conduct::Trouble(reason) => return self.reset(format!("{task} {reason}"), entry),
        }
        if self.streak < self.terms.promote_after.get() || self.rung + 1 == self.terms.rungs.len() {
            return Vec::new();
        }
        let why = format!("the ladder {} has issued a newer grant", self.terms.name);
        let superseded = self.issued.last().map(|link| (*link, Lapse { why, binds_running: false }));
        self.issue(self.rung + 1, entry);
        superseded.into_iter().collect()
    }

    pub(super) fn reset(&mut self, reason: String, entry: u32) -> Vec<(Digest, Lapse)> {
        let lapse = Lapse { why: format!("the ladder {} was reset: {reason}", self.terms.name), binds_running: true };
        let withdrawn = self.issued.drain(..).map(|link| (link, lapse.clone())).collect();
        self.last_reset = Some(reason);
        self.open.clear();
        self.issue(0, entry);
        withdrawn
    }

    fn issue(&mut self, rung: usize, entry: u32) {
        self.rung = rung;
        self.streak = 0;
        self.issued_at = entry;
        self.issued.extend(self.grant().map(|chain| chain.last().digest()));
    }
}
