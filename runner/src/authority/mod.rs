//! Keeping the entries about grants: revoking one, and moving a ladder.

pub mod ladders;

use std::sync::{Arc, Mutex};

use bid_core::authority::{Authority, GrantEvent};
use bid_core::grant::Chain;
use bid_core::journal::{Entry, Journal};
use bid_core::{Code, Result};
use jiff::Timestamp;

use crate::{blocking, crash, lock};

pub struct Standing {
    journal: Arc<Journal>,
    known: Mutex<Authority>,
}

impl Standing {
    pub fn new(journal: Arc<Journal>) -> Self {
        Self { journal, known: Mutex::default() }
    }

    /// As of the journal's last entry, whichever Runner wrote that.
    pub fn read<T>(&self, look: impl FnOnce(&Authority) -> T) -> Result<T> {
        blocking(|| {
            let revision = lock(&self.known).revision;
            let (entries, mut known) = (self.journal.grant_entries(revision)?, lock(&self.known));
            for entry in entries {
                if entry.number > known.revision {
                    known.apply(entry);
                }
            }
            Ok(look(&known))
        })
    }

    /// Appends the event that `decide` gives, if any. It is asked again if another writer comes first.
    pub fn change(&self, decide: impl Fn(&Authority) -> Result<Option<GrantEvent>>) -> Result<()> {
        loop {
            let (number, decided) = self.read(|authority| (authority.revision + 1, decide(authority)))?;
            let Some(event) = decided? else { return Ok(()) };
            crash::point();
            match blocking(|| self.journal.append_to_grants(&Entry { number, at: Timestamp::now(), event })) {
                Err(error) if error.code == Code::Conflict => {}
                appended => return appended.inspect(|()| crash::point()),
            }
        }
    }

    /// Why a task that holds `chain` may start nothing more.
    pub fn withdrawal(&self, chain: &Chain) -> Result<Option<String>> {
        if !chain.is_issued() {
            return Ok(None);
        }
        self.read(|authority| authority.lapse(chain).filter(|lapse| lapse.binds_running).map(|lapse| lapse.why.clone()))
    }
}
