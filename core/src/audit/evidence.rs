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
#[serde(deny_unknown_fields)]
struct Included {
    index: u64,
    body: String,
    content: String,
    proof: Vec<String>,
}

fn seal(task: &str, entries: usize, root: tlog_tiles::Hash) -> String {
    format!("{FORMAT}\n{task}\n{entries}\n{root}\n")
}

impl Notary<'_> {
    pub fn evidence(&self, task: TaskId) -> Result<EvidenceFile> {
        let size = self.journal.size()?;
        let include = |Leaf { index, body, content }| {
            let proof = in_base64(self.journal.inclusion(index, size)?);
            Ok(Included { index, body, content: content.unwrap_or_default(), proof })
        };
        let entries = self.journal.leaves(task, size)?.into_iter().map(include).collect::<Result<Vec<_>>>()?;
        Ok(EvidenceFile {
            format: FORMAT.into(),
            task: task.to_string(),
            summary: serde_json::json!(Summary::of(&replay(task, &entries)?)),
            checkpoint: self.checkpoint_at(size)?,
            seal: self.key.note(&seal(&task.to_string(), entries.len(), self.journal.root(size)?))?,
            entries,
        })
    }
}

impl EvidenceFile {
    pub fn verify(&self, key: &PublicKey) -> Result<Proven> {
        let checkpoint = Checkpoint::open(&self.checkpoint, key)?;
        require(checkpoint.signatures == 1, "its checkpoint has a signature that cannot be checked")?;
        let sealed = Some((seal(&self.task, self.entries.len(), checkpoint.root), 1));
        require(key.open(&self.seal) == sealed, "its seal is not for this task and this many entries")?;
        require(self.entries.is_sorted_by(|a, b| a.index < b.index), "its entries are out of order")?;
        self.entries
            .iter()
            .try_for_each(|entry| checkpoint.require_leaf(entry.index, entry.body.as_bytes(), &entry.proof))?;
        let summary = Summary::of(&replay(self.task.parse()?, &self.entries)?);
        require(serde_json::json!(summary) == self.summary, "its summary is not what its entries say")?;
        Ok(Proven::Evidence { size: checkpoint.size, entries: self.entries.len(), summary: summary.into() })
    }
}

/// Folds the entries, and holds each to the rules that the Runner had to follow. That counts the approvals again.
fn replay(id: TaskId, included: &[Included]) -> Result<Task> {
    let mut entries = (1..).zip(included).map(|(number, entry)| {
        Entry::read(&id.to_string(), number, entry.body.as_bytes(), Some(entry.content.as_bytes())).map_err(unproven)
    });
    let Some(Entry { event: Event::Submitted(spec), at, .. }) = entries.next().transpose()? else {
        return Err(unproven("it does not begin with a submission"));
    };
    require(spec.effects.as_ref().is_none_or(|flow| flow.task == id), "its definition is another task's")?;
    require(*spec.grant.holder() == Party::Task(id), "its grant is another task's")?;
    spec.require_granted().map_err(unproven)?;
    let mut task = Task::new(id, *spec, at);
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
        task.apply(entry);
    }
    Ok(task)
}
