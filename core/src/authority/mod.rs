//! Which grants still stand: revocations, and ladders on which an executor earns wider ones. It is the fold of one
//! series of entries in the journal.

mod conduct;
mod ladder;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

pub use conduct::Conduct;
pub use ladder::{Ladder, LadderTerms};

use crate::grant::Chain;
use crate::journal::{Entry, Fact};
use crate::{Code, Digest, Error, Result, TaskId};

/// Their JSON is a stored format.
#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", prefix = "grant_")]
pub enum GrantEvent {
    Revoked {
        link: Digest,
        reason: Option<String>,
    },
    LadderMade(Box<LadderTerms>),
    /// It is on disk before the task is.
    Entered {
        ladder: String,
        task: TaskId,
    },
    /// One entry holds the verdict and, by the fold, any promotion that follows from it.
    Judged {
        ladder: String,
        task: TaskId,
        conduct: Conduct,
    },
    Flagged {
        ladder: String,
        reason: String,
    },
}

impl Fact for GrantEvent {
    fn kind(&self) -> &'static str {
        self.into()
    }
}

/// Why a link no longer stands.
#[derive(Debug, Clone, PartialEq)]
pub struct Lapse {
    pub why: String,
    /// Whether the tasks that already hold it are stopped too. A promotion leaves them be.
    pub binds_running: bool,
}

#[derive(Debug, Default)]
pub struct Authority {
    /// The number of the last entry.
    pub revision: u32,
    pub ladders: BTreeMap<String, Ladder>,
    lapses: HashMap<Digest, Lapse>,
}

impl Authority {
    pub fn apply(&mut self, Entry { number, event, .. }: Entry<GrantEvent>) {
        self.revision = number;
        match event {
            GrantEvent::Revoked { link, reason } => {
                let why =
                    reason.iter().fold("the grant was revoked".to_owned(), |why, reason| format!("{why}: {reason}"));
                let of_ladders = self.ladders.values_mut().filter(|it| !it.is_revoked).flat_map(|it| it.revoke(link));
                let lapse = Lapse { why, binds_running: true };
                self.lapses.extend(of_ladders.chain([link]).map(|link| (link, lapse.clone())));
            }
            GrantEvent::LadderMade(terms) => drop(self.ladders.insert(terms.name.clone(), Ladder::new(*terms, number))),
            GrantEvent::Entered { ladder, task } => self.change(&ladder, |ladder| ladder.enter(task)),
            GrantEvent::Judged { ladder, task, conduct } => {
                self.change(&ladder, |ladder| ladder.judge(task, conduct, number))
            }
            GrantEvent::Flagged { ladder, reason } => self.change(&ladder, |ladder| ladder.reset(reason, number)),
        }
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Ladder) -> Vec<(Digest, Lapse)>) {
        for (link, lapse) in self.ladders.get_mut(name).filter(|it| !it.is_revoked).map(change).unwrap_or_default() {
            if self.lapses.get(&link).is_none_or(|earlier| !earlier.binds_running) {
                self.lapses.insert(link, lapse);
            }
        }
    }

    /// Why no new task may start under the grant, or under any that it was made from.
    pub fn lapse(&self, chain: &Chain) -> Option<&Lapse> {
        let lapses = chain.links().iter().filter_map(|link| self.lapses.get(&link.digest()));
        // A task that began before a promotion may still dispatch others.
        lapses
            .filter(|lapse| lapse.binds_running || chain.tasks().next().is_none())
            .max_by_key(|lapse| lapse.binds_running)
    }

    pub fn ladder(&self, name: &str) -> Result<&Ladder> {
        self.ladders.get(name).ok_or_else(|| {
            let known = Vec::from_iter(self.ladders.keys().map(String::as_str)).join(", ");
            let hint = if known.is_empty() {
                "`bidctl grant ladder` makes one.".into()
            } else {
                format!("Use one of {known}.")
            };
            Error::new(Code::UnknownLadder, format!("there is no ladder {name:?}"), hint)
        })
    }

    /// The ladder whose present grant is a part of `chain`.
    pub fn ladder_behind(&self, chain: &Chain) -> Option<&Ladder> {
        self.ladders
            .values()
            .find(|ladder| !ladder.is_revoked && chain.links().iter().any(|link| ladder.has_issued(link.digest())))
    }
}
