//! Effects as clients see them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::progress::Standing;
use super::{Act, Declared, Phase, Progress, Request, Safety, Step, Verdict, Witness, Work};
use crate::TaskId;
use crate::api::{StepView, Wait};
use crate::task::StepState;
use crate::text::{clip, one_line};

/// Of those that are over. The log has them all.
const ACTS_LISTED: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActView {
    pub step: String,
    pub state: ActState,
    pub action: String,
    pub safety: Option<Safety>,
    pub key: String,
    pub output: Option<String>,
    pub detail: Option<String>,
    pub by: Option<Witness>,
    pub task: Option<TaskId>,
    pub gate: Option<GateView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActState {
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
pub struct GateView {
    pub need: usize,
    pub approvers: Vec<String>,
    pub approved: Vec<String>,
    pub denied: Vec<String>,
    pub deadline: Option<Timestamp>,
    pub request: Request,
}

impl Act {
    pub fn state(&self) -> ActState {
        match (self.phase, self.verdict()) {
            _ if self.undone => ActState::Undone,
            _ if self.is_halted() => ActState::Unknown,
            (Phase::Gated, _) => ActState::AwaitingApproval,
            (Phase::Held | Phase::Waiting | Phase::Ready, _) => ActState::Waiting,
            (_, None) => ActState::Running,
            (_, Some(Verdict::Done)) => ActState::Done,
            (_, Some(Verdict::Denied | Verdict::Expired)) => ActState::Denied,
            (_, Some(Verdict::Cancelled)) => ActState::Cancelled,
            (_, Some(_)) => ActState::Failed,
        }
    }

    pub fn view(&self, declared: &Declared, output_bytes: usize) -> ActView {
        let gate = self.gate(declared).map(|gate| {
            let request = self.request(declared);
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
        ActView {
            step: self.label.clone(),
            state: self.state(),
            action: one_line(&self.work.to_string(), 300),
            safety: self.work.deed().map(|deed| deed.safety),
            key: self.key.clone(),
            output: ending.map(|ending| clip(&ending.output, output_bytes)),
            detail: ending.map(|ending| clip(&ending.detail, 1000)),
            by: ending.map(|ending| ending.by),
            task: self.child,
            gate,
        }
    }
}

impl Progress {
    pub fn views(&self, declared: &Declared) -> Vec<ActView> {
        let first = self.acts.len().saturating_sub(ACTS_LISTED);
        let listed =
            self.acts.iter().enumerate().filter(|(position, act)| *position >= first || act.phase != Phase::Over);
        listed.map(|(_, act)| act.view(declared, 1000)).collect()
    }

    pub fn step_views(&self, declared: &Declared) -> Vec<StepView> {
        let view = |(position, step): (usize, &Step)| {
            let state = self.standing.get(&position).map_or(StepState::Pending, |standing| match standing {
                Standing::Skipped => StepState::Skipped,
                Standing::Acting(act) | Standing::Left(act) => match self.acts[*act].state() {
                    ActState::AwaitingApproval | ActState::Unknown => StepState::Blocked,
                    ActState::Waiting | ActState::Running => StepState::Running,
                    ActState::Done => StepState::Done,
                    ActState::Undone => StepState::Undone,
                    ActState::Cancelled => StepState::Skipped,
                    ActState::Failed | ActState::Denied => StepState::Failed,
                },
            });
            StepView { id: position as i64 + 1, description: step.name.clone(), state, executor: None }
        };
        declared.definition.steps.iter().enumerate().map(view).collect()
    }

    pub fn activity(&self) -> String {
        let claimed = self.acts.iter().filter(|act| matches!(act.phase, Phase::Claimed { .. }));
        format!("running {}", Vec::from_iter(claimed.map(|act| act.label.as_str())).join(", "))
    }

    /// `None` if it is only waiting for its folder.
    pub fn waiting_on(&self, declared: &Declared) -> Option<Wait> {
        let wait = |(_, act): (usize, &Act)| match (act.phase, &act.work) {
            (Phase::Gated, _) => Some(Wait::Approval { step: act.label.clone() }),
            (Phase::Held, _) => Some(Wait::State { name: act.condition(declared)?.state.clone() }),
            (Phase::Waiting, Work::Signal { name, .. }) => Some(Wait::Signal { name: name.clone() }),
            (Phase::Waiting, Work::Agent(_)) => Some(Wait::Task { id: act.child? }),
            (Phase::Waiting, _) => Some(Wait::Timer { until: act.deadline(declared)? }),
            _ => None,
        };
        self.open()
            .filter_map(wait)
            .min_by_key(|wait| !matches!(wait, Wait::Approval { .. }))
            .filter(|_| !self.wants_claim())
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
