//! One file that proves everything that a task did.

use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, in_base64};
use super::{Notary, Proven, Summary, require, unproven};
use crate::grant::Party;
use crate::journal::{Entry, Fact, Leaf};
use crate::keys::PublicKey;
use crate::outcome::State;
use crate::task::{Event, Task};
use crate::{Result, TaskId};

pub const FORMAT: &str = "bid evidence v1";

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct EvidenceFile {
    format: String,
    /// As text, since an id can be spelled in several ways and only one was sealed.
    task: String,
    /// Kept as it was read, so that nothing can be added to it or left out unnoticed.
    summary: serde_json::Value,
    entries: Vec<Included>,
    checkpoint: String,
    /// Says how many entries the task had, which inclusion proofs alone cannot.
    seal: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Included {
    pub index: u64,
    pub body: String,
    pub content: String,
    pub proof: Vec<String>,
}

/// A task's entries, which have been held to the rules, and what they add up to.
pub(super) struct History {
    pub task: Task,
    pub entries: Vec<Entry<Event>>,
}

fn seal(task: &str, entries: usize, root: tlog_tiles::Hash) -> String {
    format!("{FORMAT}\n{task}\n{entries}\n{root}\n")
}

impl Notary<'_> {
    pub fn evidence(&self, task: TaskId) -> Result<EvidenceFile> {
        self.evidence_at(task, self.journal.size()?)
    }

    pub(super) fn include(&self, leaves: Vec<Leaf>, size: u64) -> Result<Vec<Included>> {
        let include = |Leaf { index, body, content }| {
            let proof = in_base64(self.journal.inclusion(index, size)?);
            Ok(Included { index, body, content: content.unwrap_or_default(), proof })
        };
        leaves.into_iter().map(include).collect()
    }

    pub(super) fn evidence_at(&self, task: TaskId, size: u64) -> Result<EvidenceFile> {
        let entries = self.include(self.journal.leaves(task, size)?, size)?;
        Ok(EvidenceFile {
            format: FORMAT.into(),
            task: task.to_string(),
            summary: serde_json::json!(Summary::of(&replay(task, &entries)?.task)),
            checkpoint: self.checkpoint_at(size)?,
            seal: self.key.note(&seal(&task.to_string(), entries.len(), self.journal.root(size)?))?,
            entries,
        })
    }
}

impl EvidenceFile {
    pub fn verify(&self, key: &PublicKey) -> Result<Proven> {
        self.open(key).map(|(checkpoint, history)| history.proven(checkpoint.size))
    }

    /// Its entries, each checked only against its own digest.
    pub(super) fn unverified(&self) -> Result<(TaskId, Vec<Entry<Event>>)> {
        let read = |(number, entry): (u32, &Included)| {
            Entry::read(&self.task, number, entry.body.as_bytes(), Some(entry.content.as_bytes())).map_err(unproven)
        };
        let entries = (1..).zip(&self.entries).map(read).collect::<Result<Vec<_>>>()?;
        require(
            matches!(entries.first(), Some(Entry { event: Event::Submitted(_), .. })),
            "it does not begin with a submission",
        )?;
        Ok((self.task.parse()?, entries))
    }

    /// Checks all of it, and gives its checkpoint too.
    pub(super) fn open(&self, key: &PublicKey) -> Result<(Checkpoint, History)> {
        let checkpoint = Checkpoint::open(&self.checkpoint, key)?;
        require(checkpoint.signatures == 1, "its checkpoint has a signature that cannot be checked")?;
        let sealed = Some((seal(&self.task, self.entries.len(), checkpoint.root), 1));
        require(key.open(&self.seal) == sealed, "its seal is not for this task and this many entries")?;
        require(self.entries.is_sorted_by(|a, b| a.index < b.index), "its entries are out of order")?;
        self.entries
            .iter()
            .try_for_each(|entry| checkpoint.require_leaf(entry.index, entry.body.as_bytes(), &entry.proof))?;
        let history = replay(self.task.parse()?, &self.entries)?;
        require(
            serde_json::json!(Summary::of(&history.task)) == self.summary,
            "its summary is not what its entries say",
        )?;
        Ok((checkpoint, history))
    }
}

impl History {
    pub fn proven(&self, size: u64) -> Proven {
        Proven::Evidence { size, entries: self.entries.len(), summary: Summary::of(&self.task).into() }
    }
}

/// Folds the entries, and holds each to the rules that the Runner had to follow. That counts approvals and votes again.
fn replay(id: TaskId, included: &[Included]) -> Result<History> {
    let mut entries = (1..).zip(included).map(|(number, entry)| {
        Entry::read(&id.to_string(), number, entry.body.as_bytes(), Some(entry.content.as_bytes())).map_err(unproven)
    });
    let Some(Entry { event: Event::Submitted(spec), at, .. }) = entries.next().transpose()? else {
        return Err(unproven("it does not begin with a submission"));
    };
    require(spec.effects.as_ref().is_none_or(|flow| flow.task == id), "its definition is another task's")?;
    require(*spec.grant.holder() == Party::Task(id), "its grant is another task's")?;
    spec.require_granted().map_err(unproven)?;
    let (mut task, mut all) =
        (Task::new(id, (*spec).clone(), at), vec![Entry { number: 1, at, event: Event::Submitted(spec) }]);
    for entry in entries {
        let entry = entry?;
        let is_allowed = match (&entry.event, task.spec.effects.as_deref()) {
            (Event::Submitted(_), _) | (Event::Effect(_), None) => false,
            (Event::Effect(event), Some(flow)) => task.effects().permits(flow, event, entry.at),
            (Event::Stopped { outcome, .. }, Some(flow)) if outcome.state == State::Completed => {
                task.effects().is_complete(flow)
            }
            _ => true,
        };
        require(
            is_allowed,
            format!("entry {} ({}) does not follow from the task's definition", entry.number, entry.event.kind()),
        )?;
        task.apply(entry.clone());
        all.push(entry);
    }
    Ok(History { task, entries: all })
}
