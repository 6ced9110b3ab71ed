//! Carrying out a `--best-of`. Each try, and an agent's review, is an ordinary task with a key, so there is only ever one.

use std::sync::Arc;

use bid_core::api::{Submission, Wait};
use bid_core::contest::{self, Candidate, ContestAction, ContestEvent};
use bid_core::outcome::{Outcome, Reason};
use bid_core::run::Role;
use bid_core::snapshot::count_lines;
use bid_core::task::Event;
use bid_core::usage::Usage;
use bid_core::{Code, Digest, Error, TaskId, text};

use super::{ActionResult, Driver, Halt};
use crate::blocking;
use crate::commands::{changes, submit};
use crate::tasks::Handle;

impl Driver {
    pub(super) async fn perform_for_contest(&mut self, action: ContestAction, revision: u32) -> ActionResult {
        let work = async {
            match action {
                ContestAction::Enter(position) => self.enter(position).await,
                ContestAction::AwaitAll(entered) => self.await_all(entered).await,
                ContestAction::Judge(level) => self.judge(&level).await,
                ContestAction::Stop(outcome) => Err(outcome.into()),
            }
        };
        let event = self.unless_changed(revision, work).await;
        self.handle.set_waiting(None);
        Ok(Vec::from_iter(event.transpose()?.map(Event::Contest)))
    }

    async fn enter(&self, position: usize) -> Result<ContestEvent, Halt> {
        let spec = &self.spec;
        let executor = spec.entrants.as_ref().and_then(|entrants| entrants.executors.get(position)).cloned();
        let submission = Submission {
            prompt: spec.prompt.clone(),
            title: spec.title.clone(),
            dir: Some(spec.dir.clone()),
            isolate: true,
            base: spec
                .base
                .as_ref()
                .filter(|_| spec.checks_out_base)
                .map(|it| it.branch.clone().unwrap_or(it.commit.clone())),
            executor,
            permission: Some(spec.permission),
            checks: spec.checks.clone(),
            check_network: spec.settings.sandbox.check_network,
            protect: spec.protect.clone(),
            confirm: spec.confirm,
            steps: spec.steps.clone(),
            after: spec.after.map(Into::into),
            images: spec.images.clone(),
            input_files: spec.input_files.clone(),
            ..Submission::default()
        };
        let entrant = self.submit_once(&position.to_string(), submission)?;
        entrant.until(|task| !task.is_copying()).await;
        Ok(ContestEvent::Entered { task: entrant.id })
    }

    fn submit_once(&self, part: &str, submission: Submission) -> Result<Arc<Handle>, Halt> {
        let key = format!("best-of-{}-{part}", self.handle.id);
        if let Some(earlier) = blocking(|| self.runner.journal.with_key(Digest::of(&key)))? {
            return Ok(self.runner.find(earlier.into())?);
        }
        let entrants = self.spec.entrants.as_ref().ok_or_else(|| Error::internal("the task is no --best-of"))?;
        let mut env = entrants.env.clone();
        env.0.extend(self.kept_secrets(&self.spec.secrets().cloned().collect())?.0);
        let submission = Submission {
            key: Some(key),
            parent: Some(self.handle.id),
            sandboxed_caller: self.spec.sandboxed_caller,
            dispatcher: self.spec.dispatcher.clone(),
            env,
            ..submission
        };
        Ok(submit::submit(&self.runner, &submission)?)
    }

    async fn await_stop(&self, task: &Handle) {
        self.handle.set_waiting(Some(Wait::Task { id: task.id }));
        // One that waits for a word on a tool is still in the middle of its work.
        task.until(|task| !task.state.is_active() && !task.holds_folder()).await;
    }

    async fn await_all(&self, entered: Vec<TaskId>) -> Result<ContestEvent, Halt> {
        let mut candidates = Vec::new();
        for handle in self.runner.tasks.readable(entered)? {
            self.await_stop(&handle).await;
            let view = handle.read(|task| task.view());
            let patch = changes::diff(&self.runner, &handle).map(|diff| diff.patch).unwrap_or_default();
            candidates.push(Candidate {
                id: view.id,
                executor: view.executor,
                state: view.state,
                confirmed: view.confirmed,
                checks_passed: view.checks.iter().filter(|check| check.passed == Some(true)).count(),
                lines: count_lines(&patch).iter().map(|file| (file.added + file.removed).max(1)).sum(),
            });
        }
        if candidates.is_empty() {
            return Err(Outcome::failed(Reason::DependencyNotCompleted, "All of its tasks were deleted.").into());
        }
        Ok(ContestEvent::Finished { candidates })
    }

    /// A Reviewer that cannot be had costs only its opinion.
    async fn judge(&self, level: &[TaskId]) -> Result<ContestEvent, Halt> {
        let work = |id: &TaskId| -> Result<String, Error> {
            let handle = self.runner.find((*id).into())?;
            let patch = changes::diff(&self.runner, &handle)?.patch;
            Ok(if patch.is_empty() { handle.read(|task| task.view().answer).unwrap_or_default() } else { patch })
        };
        let works = match level.iter().map(work).collect::<Result<Vec<_>, _>>() {
            Err(error) if error.code == Code::UnknownTask => {
                return Ok(ContestEvent::Judged {
                    choice: None,
                    problem: Some(error.message),
                    usage: Usage::default(),
                });
            }
            works => works?,
        };
        let (reply, usage) = match self.ask_reviewer(contest::question(&self.spec.prompt, &works), works.len()).await {
            Ok(answered) => answered,
            Err(Halt(outcome)) => (outcome.summary, Usage::default()),
        };
        let choice = contest::choice(&reply).and_then(|position| level.get(position)).copied();
        Ok(ContestEvent::Judged { choice, problem: choice.is_none().then(|| text::one_line(&reply, 200)), usage })
    }

    async fn ask_reviewer(&self, question: String, works: usize) -> Result<(String, Usage), Halt> {
        let reviewer = self.executor(Role::Reviewer);
        if reviewer.agent().is_none() {
            let reply = self.call_model(&contest::model_request(question, works)).await?;
            return Ok((reply.text, reply.usage));
        }
        let title = Some(format!("Choose the best of {}", self.handle.id));
        let (executor, permission) = (Some(reviewer.name), Some(bid_core::config::Permission::Safe));
        let review =
            Submission { prompt: question, title, managed: true, executor, permission, ..Submission::default() };
        let review = self.submit_once("review", review)?;
        self.await_stop(&review).await;
        let view = review.read(|task| task.view());
        Ok((format!("{}\n{}", view.answer.unwrap_or_default(), view.summary.unwrap_or_default()), Usage::default()))
    }
}
