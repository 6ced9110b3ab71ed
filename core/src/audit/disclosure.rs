//! Proof of one step of a task, which shows nothing of the request or of the other steps.

use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::excerpt::Excerpt;
use super::{Notary, Proven, require, unproven};
use crate::flow::{EffectEvent, OutcomeSource, StepAction, StepVerdict};
use crate::journal::Entry;
use crate::keys::PublicKey;
use crate::task::Event;
use crate::{Code, Error, Result, TaskId};

pub const FORMAT: &str = "bid disclosure v1";

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Disclosure {
    format: String,
    checkpoint: String,
    excerpt: Excerpt,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DisclosedStep {
    pub task: TaskId,
    pub step: String,
    pub work: StepAction,
    pub verdict: Option<StepVerdict>,
    pub by: Option<OutcomeSource>,
    pub output: Option<String>,
    /// As the Runner counted them. Counting them again takes the whole evidence.
    pub approved: Vec<String>,
}

fn step_run_of(entry: &Entry<Event>) -> Option<usize> {
    if let Event::Effect(event) = &entry.event { event.step_run() } else { None }
}

impl Notary<'_> {
    /// The numbers of the entries about the newest step run that is called `step`.
    pub fn entries_of_step(&self, task: TaskId, step: &str) -> Result<Vec<u32>> {
        let entries = self.journal.entries::<Event>(task, 0, u32::MAX)?;
        let begins = |entry: &&Entry<Event>| matches!(&entry.event, Event::Effect(EffectEvent::Began { label, .. }) if label == step);
        let position = entries.iter().rfind(begins).and_then(step_run_of).ok_or_else(|| {
            let hint = format!("`bidctl task status {task} --json` lists those that have, as `effects`.");
            Error::new(Code::InvalidRequest, format!("no step {step:?} of {task} has begun"), hint)
        })?;
        Ok(entries.iter().filter(|entry| step_run_of(entry) == Some(position)).map(|entry| entry.number).collect())
    }

    pub fn disclose(&self, task: TaskId, step: &str) -> Result<Disclosure> {
        let (size, numbers, subject) = (self.journal.size()?, self.entries_of_step(task, step)?, task.to_string());
        let leaves = (1..).zip(self.journal.leaves(&subject, size)?).filter(|(number, _)| numbers.contains(number));
        let entries = self.include(leaves.map(|(_, leaf)| leaf).collect(), size)?;
        let excerpt = self.excerpt(&subject, Some(step), entries, size)?;
        Ok(Disclosure { format: FORMAT.into(), checkpoint: self.checkpoint_at(size)?, excerpt })
    }
}

impl Disclosure {
    pub(super) fn verify(&self, key: &PublicKey) -> Result<Proven> {
        let checkpoint = Checkpoint::open(&self.checkpoint, key)?;
        let entries = self.excerpt.open::<Event>(&checkpoint, key)?;
        let Some(Event::Effect(EffectEvent::Began { step_run, label, work, .. })) = entries.first().map(|it| &it.event)
        else {
            return Err(unproven("it does not begin with a step"));
        };
        let is_one_step = entries.iter().all(|entry| step_run_of(entry) == Some(*step_run));
        require(
            is_one_step && self.excerpt.step.as_ref() == Some(label),
            "its entries are not those of the step that it names",
        )?;
        let (task, step, work) = (self.excerpt.subject.parse()?, label.clone(), work.clone());
        let mut found = DisclosedStep { task, step, work, verdict: None, by: None, output: None, approved: Vec::new() };
        for entry in entries {
            match entry.event {
                Event::Effect(EffectEvent::Tallied { approved, .. }) => found.approved = approved,
                Event::Effect(EffectEvent::Claimed { .. }) => {
                    found = DisclosedStep { verdict: None, by: None, output: None, ..found }
                }
                Event::Effect(EffectEvent::Ended { ending, .. }) => {
                    found = DisclosedStep {
                        verdict: Some(ending.verdict),
                        by: Some(ending.by),
                        output: Some(ending.output),
                        ..found
                    };
                }
                _ => {}
            }
        }
        Ok(Proven::Disclosure { size: checkpoint.size, step: found.into() })
    }
}
