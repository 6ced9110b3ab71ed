//! Proof of one step of a task, which shows nothing of the request or of the other steps.

use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::excerpt::Excerpt;
use super::{Notary, Proven, require, unproven};
use crate::flow::{EffectEvent, OutcomeSource, StepAction, StepOutcome, StepRun, StepVerdict};
use crate::keys::PublicKey;
use crate::outcome::Answer;
use crate::task::{Event, Task};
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
    /// Whether its `undo` has since run, and succeeded.
    pub undone: bool,
    /// As the Runner counted them. Counting them again takes the whole evidence.
    pub approved: Vec<String>,
}

impl Notary<'_> {
    /// The label of a step's last run, and the numbers of the entries about that run and about undoing it.
    /// `NAME#N` names an earlier run.
    pub fn entries_of_step(&self, id: TaskId, step: &str) -> Result<(String, Vec<u32>)> {
        let entries = self.journal.entries::<Event>(id, 0, u32::MAX)?;
        let ended = Task::replay(id, entries.clone())?;
        let step_runs = &ended.effects().step_runs;
        let is_meant = |step_run: &StepRun| match step_run.label.split_once('#') {
            Some((name, _)) => step == name || step == step_run.label,
            None => step.strip_suffix("#1").unwrap_or(step) == step_run.label,
        };
        let position = step_runs.iter().rposition(is_meant).ok_or_else(|| {
            let hint = format!("`bidctl task status {id} --json` lists those that have, as `effects`.");
            Error::new(Code::InvalidRequest, format!("no step {step:?} of {id} has begun"), hint)
        })?;
        let (mut task, mut numbers) = (Task::replay(id, entries[..1].to_vec())?, Vec::new());
        for entry in entries.into_iter().skip(1) {
            let about = match &entry.event {
                Event::Effect(event) => event.step_run(),
                Event::Responded { .. } => task.effects().question().map(|(_, asking)| asking),
                _ => None,
            };
            if about.is_some_and(|about| about == position || step_runs[about].undoes == Some(position)) {
                numbers.push(entry.number);
            }
            task.apply(entry);
        }
        Ok((step_runs[position].label.clone(), numbers))
    }

    pub fn disclose(&self, task: TaskId, step: &str) -> Result<Disclosure> {
        let (size, (label, numbers)) = (self.journal.size()?, self.entries_of_step(task, step)?);
        let leaves = (1..).zip(self.journal.leaves(task, size)?).filter(|(number, _)| numbers.contains(number));
        let entries = self.include(leaves.map(|(_, leaf)| leaf).collect(), size)?;
        let excerpt = self.excerpt(&task.to_string(), Some(&label), entries, size)?;
        Ok(Disclosure { format: FORMAT.into(), checkpoint: self.checkpoint_at(size)?, excerpt })
    }
}

impl Disclosure {
    pub(super) fn verify(&self, key: &PublicKey) -> Result<(Proven, Vec<Checkpoint>)> {
        let checkpoint = Checkpoint::open(&self.checkpoint, key)?;
        let entries = self.excerpt.open::<Event>(&checkpoint, key)?;
        let Some(Event::Effect(EffectEvent::Began { step_run, label, work, .. })) = entries.first().map(|it| &it.event)
        else {
            return Err(unproven("it does not begin with a step"));
        };
        require(self.excerpt.step.as_ref() == Some(label), "its entries are not those of the step that it names")?;
        let (task, step, work, own) = (self.excerpt.subject.parse()?, label.clone(), work.clone(), *step_run);
        let (mut ending, mut approved, mut undos, mut undone) = (None, Vec::new(), Vec::new(), false);
        for entry in entries.into_iter().skip(1) {
            match entry.event {
                Event::Responded { answer: Answer::Text(text), .. } => {
                    ending = Some(StepOutcome::done(OutcomeSource::User, text));
                }
                Event::Effect(EffectEvent::Began { step_run, undoes, .. }) if undoes == Some(own) => {
                    undos.push(step_run)
                }
                Event::Effect(event) if event.step_run().is_some_and(|it| undos.contains(&it)) => {
                    undone |= matches!(event, EffectEvent::Ended { ending, .. } if ending.verdict == StepVerdict::Done);
                }
                Event::Effect(event) if event.step_run() == Some(own) => match event {
                    EffectEvent::Tallied { approved: names, .. } => approved = names,
                    EffectEvent::Claimed { .. } => ending = None,
                    EffectEvent::Ended { ending: last, .. } => ending = Some(last),
                    _ => {}
                },
                _ => return Err(unproven("it has an entry of another step")),
            }
        }
        let (verdict, by) = ending.as_ref().map(|ending| (ending.verdict, ending.by)).unzip();
        let found =
            DisclosedStep { task, step, work, verdict, by, output: ending.map(|it| it.output), undone, approved };
        Ok((Proven::Disclosure { size: checkpoint.size, step: found.into() }, vec![checkpoint]))
    }
}
