//! A sealed series of entries: all those of a shared state or about grants, or those of one step of a task.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::evidence::Included;
use super::{Notary, require, unproven};
use crate::Result;
use crate::journal::Entry;
use crate::keys::PublicKey;

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Excerpt {
    pub subject: String,
    /// Which of the subject's entries it has. Without this, it has them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    pub entries: Vec<Included>,
    /// Says how many entries belong in it, which inclusion proofs alone cannot.
    seal: String,
}

fn seal(subject: &str, step: Option<&str>, entries: usize, root: tlog_tiles::Hash) -> String {
    format!("bid excerpt v1\n{subject}\n{}\n{entries}\n{root}\n", serde_json::json!(step))
}

impl Notary<'_> {
    pub(super) fn excerpt(
        &self,
        subject: &str,
        step: Option<&str>,
        entries: Vec<Included>,
        size: u64,
    ) -> Result<Excerpt> {
        let seal = self.key.note(&seal(subject, step, entries.len(), self.journal.root(size)?))?;
        Ok(Excerpt { subject: subject.into(), step: step.map(Into::into), entries, seal })
    }

    pub(super) fn whole(&self, subject: &str, size: u64) -> Result<Excerpt> {
        self.excerpt(subject, None, self.include(self.journal.leaves(subject, size)?, size)?, size)
    }
}

impl Excerpt {
    pub fn open<E: DeserializeOwned>(&self, checkpoint: &Checkpoint, key: &PublicKey) -> Result<Vec<Entry<E>>> {
        #[derive(Deserialize)]
        struct Numbered {
            number: u32,
        }
        let sealed = Some((seal(&self.subject, self.step.as_deref(), self.entries.len(), checkpoint.root), 1));
        require(key.open(&self.seal) == sealed, format!("its seal is not for this many entries of {}", self.subject))?;
        require(self.entries.is_sorted_by(|a, b| a.index < b.index), "its entries are out of order")?;
        let read = |(position, entry): (u32, &Included)| {
            checkpoint.require_leaf(entry.index, entry.body.as_bytes(), &entry.proof)?;
            let own = serde_json::from_str::<Numbered>(&entry.body).map_err(unproven)?.number;
            let number = if self.step.is_some() { own } else { position };
            Entry::read(&self.subject, number, entry.body.as_bytes(), Some(entry.content.as_bytes())).map_err(unproven)
        };
        (1..).zip(&self.entries).map(read).collect()
    }
}
