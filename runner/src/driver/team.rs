//! Performing the loop's actions.

use bid_core::Error;
use bid_core::ledger::{Patch, Purpose};
use std::time::Duration;

use bid_core::model::{Ending, ModelRequest, Reply};
use bid_core::run::Role;
use bid_core::snapshot::{Change, OnLaterEdit};
use bid_core::task::Event;
use bid_core::team::{self, Draft, LoopAction, LoopEvent, Observation};

use super::{ActionResult, Driver};
use crate::blocking;

pub(super) fn observed(observation: Observation) -> ActionResult {
    Ok(vec![Event::Loop(LoopEvent::Looked(observation))])
}

/// Tells the Worker what its command gave, or why it was not carried out.
pub(super) fn told(text: String) -> ActionResult {
    observed(Observation::said(text))
}

impl Driver {
    pub(super) async fn perform_for_loop(&mut self, action: LoopAction) -> ActionResult {
        match action {
            LoopAction::Record(event) => Ok(vec![Event::Loop(*event)]),
            LoopAction::Locate(query) => self.locate(&query),
            LoopAction::Ask(request) => self.ask(&request).await,
            LoopAction::BeginAttempt { item } => {
                Ok(vec![Event::Loop(LoopEvent::AttemptBegan { item, base: self.snapshot_before_attempt(item)? })])
            }
            LoopAction::Look(lookup) => self.look(lookup).await,
            LoopAction::Build(draft) => self.build(&draft),
            LoopAction::Write(changes) => self.write(&changes),
            LoopAction::Propose(changes) => self.propose(&changes),
            LoopAction::SyncChecklist => Ok(vec![Event::Loop(self.runner.sync_checklist(&self.handle.task())?)]),
            LoopAction::Launch(program) => self.claim_run(program),
            LoopAction::InspectCheckInputs(changes) => self.inspect_check_inputs(&changes),
            LoopAction::Stop(outcome) => Ok(self.stop(outcome).await),
        }
    }

    async fn ask(&self, request: &ModelRequest) -> ActionResult {
        let is_worker = matches!(request.role, Role::Worker | Role::Escalation);
        let left = self.handle.read(|task| task.attempt_time_left()).filter(|_| is_worker).unwrap_or(Duration::MAX);
        tokio::select! {
            () = self.handle.until(|task| task.closing || task.is_interrupted()) => Ok(Vec::new()),
            () = tokio::time::sleep(left) => {
                let late = Reply { millis: left.as_millis() as u64, ..Reply::new(String::new(), Ending::CutOff) };
                Ok(vec![Event::Loop(LoopEvent::Answered(late))])
            }
            reply = self.call_model(request) => Ok(vec![Event::Loop(LoopEvent::Answered(reply?))]),
        }
    }

    fn build(&self, draft: &Draft) -> ActionResult {
        let task = self.handle.task();
        let task = task.planned().ok_or_else(|| Error::internal("a task with no plan has no candidates"))?;
        Ok(vec![Event::Loop(LoopEvent::Built(self.in_workdir(|workspace| team::build(&task, draft, workspace))?))])
    }

    fn write(&self, changes: &[Change]) -> ActionResult {
        let plan = self.in_workdir(|workspace| workspace.plan(changes, OnLaterEdit::Leave))?;
        match plan.conflicts.iter().chain(&plan.unstored).next() {
            Some(path) => {
                observed(Observation::said(format!("{path} cannot be written: something else is in its place.")))
            }
            None => Ok(vec![Event::PatchClaimed(Patch { purpose: Purpose::Edit, changes: plan.changes })]),
        }
    }

    fn propose(&mut self, changes: &[Change]) -> ActionResult {
        let diff = blocking(|| team::reviewed_diff(&self.runner.objects, changes))?;
        Ok(vec![Event::Loop(LoopEvent::Proposed { snapshot: self.snapshot_after_attempt()?, diff })])
    }
}
