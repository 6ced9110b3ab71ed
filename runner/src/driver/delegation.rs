//! A flow's agent step. It is an ordinary task, submitted with the step's key so that there is only ever one.

use bid_core::api::{Instruction, Submission};
use bid_core::config::{Config, ExecutorKind};
use bid_core::flow::{
    EffectEvent, FlowSpec, OutcomeSource, StepAction, StepOutcome, StepRun, StepVerdict, ballot_schema,
};
use bid_core::outcome::State;
use bid_core::task::{Event, Task};
use bid_core::{Code, Digest, Error, Result, TaskId, text};

use super::{ActionResult, Driver};
use crate::blocking;
use crate::commands::{lifecycle, submit};
use crate::tasks::Handle;

impl Driver {
    pub(super) async fn delegate(&self, flow: &FlowSpec, position: usize, step_run: &StepRun) -> ActionResult {
        let ended = |ending| Event::from(EffectEvent::Ended { step_run: position, ending });
        let unfinished =
            |verdict, detail: String| Ok(vec![ended(StepOutcome::new(verdict, OutcomeSource::Task, detail))]);
        let Some(id) = step_run.child else {
            let key = format!("step-{}", step_run.key);
            let task = match blocking(|| self.runner.journal.with_key(Digest::of(&key)))? {
                Some(earlier) => earlier,
                None if self.handle.read(|task| task.closing) => {
                    return unfinished(StepVerdict::Cancelled, "the flow was closed".into());
                }
                None => match self.set_going(position, step_run, self.submission(flow, step_run, key)?) {
                    Ok(child) => child,
                    Err(error) if error.code.may_pass() || error.code == Code::InvalidConfig => {
                        return Err(error.into());
                    }
                    Err(error) => return unfinished(StepVerdict::Failed, format!("its task was refused: {error}")),
                },
            };
            return Ok(vec![EffectEvent::Delegated { step_run: position, task }.into()]);
        };
        let child = match self.runner.find(id.into()) {
            Err(error) if error.code == Code::UnknownTask => {
                return unfinished(StepVerdict::Failed, format!("{id} was deleted"));
            }
            found => found?,
        };
        let is_voter = matches!(&step_run.work, StepAction::Agent(delegation) if !delegation.ballot.is_empty());
        let needs_user = |task: &Task| matches!(task.state, State::InputRequired | State::NeedsRecovery);
        tokio::select! {
            biased;
            // A voter is asked once, so one that cannot finish by itself abstains.
            () = child.until(needs_user), if is_voter => drop(lifecycle::close(&self.runner, &child).await),
            () = self.relay_states(&child) => {}
            // It may end by itself first.
            () = self.handle.until(|task| task.closing) => drop(lifecycle::close(&self.runner, &child).await),
        }
        let (closing, (ending, changes)) =
            (self.handle.read(|task| task.closing), child.read(|task| (ending(task), changes_in_place(task))));
        let verdict =
            if closing && ending.verdict != StepVerdict::Done { StepVerdict::Cancelled } else { ending.verdict };
        Ok(self.changed(changes).into_iter().chain([ended(StepOutcome { verdict, ..ending })]).collect())
    }

    /// A conversation that an earlier run of this step left unfinished goes on. A new one would make its calls again.
    fn set_going(&self, position: usize, step_run: &StepRun, submission: Submission) -> Result<TaskId> {
        let task = self.handle.task();
        let earlier = task.effects().step_runs.iter().take(position).rfind(|earlier| earlier.step == step_run.step);
        let earlier = earlier.filter(|earlier| earlier.superseded && submission.converses()).and_then(|it| it.child);
        let Some(child) = earlier.map(|id| self.runner.tasks.load_if_readable(id)).transpose()?.flatten() else {
            return Ok(submit::submit(&self.runner, &submission)?.id);
        };
        if child.read(|child| matches!(child.state, State::Failed | State::Closed)) {
            lifecycle::retry(&self.runner, &child, &Instruction { env: submission.env, ..Instruction::default() })?;
        }
        Ok(child.id)
    }

    /// Returns once `child` has ended. Until then, whoever follows the flow is woken when the child's state changes.
    async fn relay_states(&self, child: &Handle) {
        let mut state = child.read(|task| task.state);
        while !state.is_final() {
            child.until(|task| task.state != state).await;
            state = child.read(|task| task.state);
            self.handle.announce();
        }
    }

    fn submission(&self, flow: &FlowSpec, step_run: &StepRun, key: String) -> Result<Submission, super::Halt> {
        let StepAction::Agent(delegation) = step_run.work.clone() else {
            return Err(Error::internal("the step is no agent's").into());
        };
        let mut env = flow.env.clone();
        env.0.extend(self.kept_secrets(&flow.secrets)?.0);
        self.prepare_folder()?;
        let submission = Submission {
            dir: Some(self.spec.dir.clone()),
            permission: delegation.permission.or(Some(self.spec.permission)),
            secret_files: self.spec.secret_files.clone(),
            key: Some(key),
            parent: Some(self.handle.id),
            sandboxed_caller: self.spec.sandboxed_caller,
            dispatcher: self.spec.dispatcher.clone(),
            env,
            ..Submission::of_step(&delegation, &flow.files)?
        };
        if delegation.ballot.is_empty() { Ok(submission) } else { self.for_voter(submission, &delegation.ballot) }
    }

    /// A model is held to the options by a schema. An agent looks at a copy, so that no voter can leave word for another.
    fn for_voter(&self, mut submission: Submission, options: &[String]) -> Result<Submission, super::Halt> {
        let config = blocking(|| Config::load(&self.runner.home.config))?;
        let listed = serde_json::json!(options);
        if config.kind_of(submission.executor.as_deref().unwrap_or_default()) == Ok(ExecutorKind::Model) {
            submission.output_schema = Some(ballot_schema(options));
            submission.prompt += &format!("\n\nVote for one of {listed}.");
        } else {
            submission.isolate = true;
            submission.prompt +=
                &format!("\n\nChange nothing. Your summary is your vote, and must be exactly one of {listed}.");
        }
        submission.without_project_file = true;
        Ok(submission)
    }
}

fn ending(child: &Task) -> StepOutcome {
    let summary = match child.final_answer() {
        Some(answer) => answer.text.clone(),
        None => child.outcome.as_ref().map(|outcome| outcome.summary.clone()).unwrap_or_default(),
    };
    let detail = format!("{} is {}\n{}", child.id, child.state, child.call_warnings().join("\n"));
    let verdict = if child.state == State::Completed { StepVerdict::Done } else { StepVerdict::Failed };
    StepOutcome {
        is_inexact: text::was_clipped(&summary),
        output: summary,
        ..StepOutcome::new(verdict, OutcomeSource::Task, detail.trim_end())
    }
}

fn changes_in_place(child: &Task) -> Vec<bid_core::snapshot::Change> {
    if child.spec.copy.is_some() { Vec::new() } else { child.ledger.since(0) }
}
