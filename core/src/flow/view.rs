//! Effects as clients see them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::StepStatus;
use super::{
    ApprovalRequest, FlowForm, FlowSpec, FlowState, OutcomeSource, Safety, StepAction, StepPhase, StepRun, StepSpec,
    StepVerdict,
};
use crate::TaskId;
use crate::outcome::{StepState, StepView, Wait};
use crate::text::{clip, one_line};

/// Of those that are over. The log has them all.
const RUNS_LISTED: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct StepRunView {
    pub step: String,
    pub state: StepRunState,
    pub action: String,
    pub safety: Option<Safety>,
    pub key: String,
    pub output: Option<String>,
    pub detail: Option<String>,
    pub by: Option<OutcomeSource>,
    pub task: Option<TaskId>,
    pub gate: Option<GateView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepRunState {
    AwaitingApproval,
    Waiting,
    Running,
    Unknown,
    Done,
    Undone,
    Failed,
    Denied,
    Cancelled,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct GateView {
    pub need: usize,
    pub approvers: Vec<String>,
    pub approved: Vec<String>,
    pub denied: Vec<String>,
    #[cfg_attr(feature = "openapi", schemars(with = "Option<String>"))]
    pub deadline: Option<Timestamp>,
    pub request: ApprovalRequest,
}

impl StepRun {
    pub fn state(&self) -> StepRunState {
        match (self.phase, self.verdict()) {
            _ if self.undone => StepRunState::Undone,
            _ if self.is_halted() => StepRunState::Unknown,
            (StepPhase::Gated, _) => StepRunState::AwaitingApproval,
            (StepPhase::Held | StepPhase::Waiting | StepPhase::Ready, _) => StepRunState::Waiting,
            (_, None) => StepRunState::Running,
            (_, Some(StepVerdict::Done)) => StepRunState::Done,
            (_, Some(StepVerdict::Denied | StepVerdict::Expired)) => StepRunState::Denied,
            (_, Some(StepVerdict::Cancelled)) => StepRunState::Cancelled,
            (_, Some(_)) => StepRunState::Failed,
        }
    }

    /// Nothing runs or waits in a task that `is_over`, and a side effect that it cut short may have happened.
    fn state_in(&self, is_over: bool) -> StepRunState {
        let has_effect = self.work.call().is_some_and(|call| call.safety != Safety::ReadOnly);
        match self.state() {
            StepRunState::Running if is_over && has_effect => StepRunState::Unknown,
            StepRunState::Running | StepRunState::Waiting | StepRunState::AwaitingApproval if is_over => {
                StepRunState::Cancelled
            }
            state => state,
        }
    }

    fn step_state(&self, is_over: bool) -> StepState {
        match self.state_in(is_over) {
            StepRunState::AwaitingApproval | StepRunState::Unknown => StepState::Blocked,
            StepRunState::Waiting | StepRunState::Running => StepState::Running,
            StepRunState::Done => StepState::Done,
            StepRunState::Undone => StepState::Undone,
            StepRunState::Cancelled => StepState::Skipped,
            StepRunState::Failed | StepRunState::Denied => StepState::Failed,
        }
    }

    pub fn view(&self, flow: &FlowSpec, output_bytes: usize) -> StepRunView {
        let gate = self.gate(flow).map(|gate| {
            let request = self.request(flow);
            let tally = gate.tally(&request, &self.decisions);
            GateView {
                need: gate.need,
                approvers: gate.approvers.iter().map(|key| key.name().into()).collect(),
                approved: tally.approved,
                denied: tally.denied,
                deadline: gate.within.map(|within| within.after(self.began)),
                request,
            }
        });
        let ending = self.ending.as_ref();
        StepRunView {
            step: self.label.clone(),
            state: self.state(),
            action: one_line(&self.work.to_string(), 300),
            safety: self.work.call().map(|call| call.safety),
            key: self.key.clone(),
            output: ending.map(|ending| clip(&ending.output, output_bytes)),
            detail: ending.map(|ending| clip(&ending.detail, 1000)),
            by: ending.map(|ending| ending.by),
            task: self.child,
            gate,
        }
    }
}

impl FlowState {
    pub fn views(&self, flow: &FlowSpec, is_over: bool) -> Vec<StepRunView> {
        let first = self.step_runs.len().saturating_sub(RUNS_LISTED);
        let listed = self.open.range(..first).copied().chain(first..self.step_runs.len());
        let view = |step_run: &StepRun| StepRunView { state: step_run.state_in(is_over), ..step_run.view(flow, 1000) };
        listed.map(|position| view(&self.step_runs[position])).collect()
    }

    pub fn step_views(&self, flow: &FlowSpec, is_over: bool) -> Vec<StepView> {
        let view = |(position, step): (usize, &StepSpec)| {
            let state = self.statuses.get(&position).map_or(StepState::Pending, |status| match status {
                StepStatus::Skipped => StepState::Skipped,
                StepStatus::Acting(step_run) | StepStatus::Left(step_run) => {
                    self.step_runs[*step_run].step_state(is_over)
                }
            });
            StepView { id: position as i64 + 1, description: step.name.clone(), state, executor: None }
        };
        flow.definition.steps.iter().enumerate().map(view).collect()
    }

    /// A client's run has no steps but those that it has claimed.
    pub fn client_step_views(&self, is_over: bool) -> Vec<StepView> {
        let view = |position: usize| {
            let (step_run, id) = (&self.step_runs[position], position as i64 + 1);
            StepView { id, description: step_run.label.clone(), state: step_run.step_state(is_over), executor: None }
        };
        (self.step_runs.len().saturating_sub(RUNS_LISTED)..self.step_runs.len()).map(view).collect()
    }

    pub fn activity(&self) -> String {
        let claimed = self
            .open()
            .map(|(_, step_run)| step_run)
            .filter(|step_run| matches!(step_run.phase, StepPhase::Claimed { .. }));
        format!("running {}", Vec::from_iter(claimed.map(|step_run| step_run.label.as_str())).join(", "))
    }

    /// `None` if it is only waiting for its folder.
    pub fn waiting_on(&self, flow: &FlowSpec) -> Option<Wait> {
        if flow.definition.form == FlowForm::Client {
            return Some(Wait::Client);
        }
        if self.wants_claim() {
            return None;
        }
        let wait = |(_, step_run): (usize, &StepRun)| match (step_run.phase, &step_run.work) {
            (StepPhase::Gated, _) => Some(Wait::Approval { step: step_run.label.clone() }),
            (StepPhase::Held, _) => Some(Wait::State { name: step_run.condition(flow)?.state.clone() }),
            (StepPhase::Waiting, StepAction::Signal { name, .. }) => Some(Wait::Signal { name: name.clone() }),
            (StepPhase::Waiting, StepAction::Agent(_)) => Some(Wait::Task { id: step_run.child? }),
            (StepPhase::Waiting, _) => Some(Wait::Timer { until: step_run.deadline(flow)? }),
            _ => None,
        };
        self.open().filter_map(wait).min_by_key(|wait| !matches!(wait, Wait::Approval { .. }))
    }
}

impl std::fmt::Display for GateView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "needs {} of {}", self.need, self.approvers.join(", "))?;
        let mut decided =
            [("approved", &self.approved), ("denied", &self.denied)].into_iter().filter(|(_, names)| !names.is_empty());
        decided.try_for_each(|(verb, names)| write!(f, "; {verb} by {}", names.join(", ")))
    }
}
