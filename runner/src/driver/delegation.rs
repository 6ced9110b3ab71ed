//! A flow's agent step. It is an ordinary task, submitted with the step's key so that there is only ever one.

use bid_core::api::Submission;
use bid_core::flow::{Act, Declared, EffectEvent, Ending, Verdict, Witness, Work};
use bid_core::task::{Event, State, Task};
use bid_core::{Code, Digest, Error};

use super::{Driver, Step};
use crate::blocking;
use crate::commands::{lifecycle, submit};

impl Driver {
    pub(super) async fn delegate(&self, declared: &Declared, position: usize, act: &Act) -> Step {
        let ended = |ending| Event::from(EffectEvent::Ended { act: position, ending });
        let unfinished = |verdict, detail: String| Ok(vec![ended(Ending::new(verdict, Witness::Task, detail))]);
        let Some(id) = act.child else {
            let key = format!("step-{}", act.key);
            let task = match blocking(|| self.runner.journal.with_key(Digest::of(&key)))? {
                Some(earlier) => earlier,
                None if self.handle.read(|task| task.closing) => {
                    return unfinished(Verdict::Cancelled, "the flow was closed".into());
                }
                None => match submit::submit(&self.runner, &self.submission(declared, act, key)?) {
                    Ok(child) => child.id,
                    Err(error) if matches!(error.code, Code::DiskFull | Code::Io | Code::InvalidConfig) => {
                        return Err(error.into());
                    }
                    Err(error) => return unfinished(Verdict::Failed, format!("its task was refused: {error}")),
                },
            };
            return Ok(vec![EffectEvent::Delegated { act: position, task }.into()]);
        };
        let child = match self.runner.find(id.into()) {
            Err(error) if error.code == Code::UnknownTask => {
                return unfinished(Verdict::Failed, format!("{id} was deleted"));
            }
            found => found?,
        };
        tokio::select! {
            biased;
            () = child.until(|task| task.state.is_final()) => {}
            // It may end by itself first.
            () = self.handle.until(|task| task.closing) => drop(lifecycle::close(&self.runner, &child).await),
        }
        let (closing, (ending, changes)) =
            (self.handle.read(|task| task.closing), child.read(|task| (ending(task), task.ledger.since(0))));
        let verdict = if closing && ending.verdict != Verdict::Done { Verdict::Cancelled } else { ending.verdict };
        Ok(self.changed(changes).into_iter().chain([ended(Ending { verdict, ..ending })]).collect())
    }

    fn submission(&self, declared: &Declared, act: &Act, key: String) -> Result<Submission, super::Halt> {
        let Work::Agent(delegation) = act.work.clone() else {
            return Err(Error::internal("the step is no agent's").into());
        };
        let mut env = declared.env.clone();
        env.0.extend(self.kept_secrets(&declared.secrets)?.0);
        Ok(Submission {
            prompt: delegation.prompt,
            dir: Some(self.spec.dir.clone()),
            executor: delegation.executor,
            checks: delegation.checks,
            permission: delegation.permission.or(Some(self.spec.permission)),
            key: Some(key),
            parent: Some(self.handle.id),
            sandboxed_caller: self.spec.sandboxed_caller,
            dispatcher: self.spec.dispatcher.clone(),
            env,
            ..Submission::default()
        })
    }
}

fn ending(child: &Task) -> Ending {
    let summary = child.outcome.as_ref().map(|outcome| outcome.summary.clone()).unwrap_or_default();
    let verdict = if child.state == State::Completed { Verdict::Done } else { Verdict::Failed };
    Ending { output: summary, ..Ending::new(verdict, Witness::Task, format!("{} is {}", child.id, child.state)) }
}
