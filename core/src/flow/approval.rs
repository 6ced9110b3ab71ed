//! Signed approvals, and the one function that counts them.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Span, StepAction};
use crate::keys::{PrivateKey, PublicKey};
use crate::{Digest, Result, TaskId};

const VERSION: &str = "bid approval v1";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Gate {
    pub need: usize,
    pub approvers: Vec<PublicKey>,
    pub within: Option<Span>,
}

/// All that an approver agrees to.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ApprovalRequest {
    pub task: TaskId,
    pub step: String,
    pub dir: PathBuf,
    pub key: String,
    #[cfg_attr(feature = "openapi", schemars(with = "serde_json::Value"))]
    pub work: StepAction,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ApprovalDecision {
    pub task: TaskId,
    pub step: String,
    pub arguments: Digest,
    pub approver: String,
    pub approved: bool,
    #[cfg_attr(feature = "openapi", schemars(with = "String"))]
    pub at: Timestamp,
    pub signature: String,
}

#[derive(Default)]
pub struct ApprovalTally {
    pub approved: Vec<String>,
    pub denied: Vec<String>,
}

impl ApprovalRequest {
    pub fn digest(&self) -> Digest {
        let mut arguments = serde_json::json!([self.dir.to_string_lossy(), self.key, self.work]);
        arguments.sort_all_objects();
        Digest::of(arguments.to_string())
    }

    pub fn decide(&self, key: &PrivateKey, approved: bool, at: Timestamp) -> Result<ApprovalDecision> {
        let (task, step, approver) = (self.task, self.step.clone(), key.public.name().to_owned());
        let unsigned =
            ApprovalDecision { task, step, arguments: self.digest(), approver, approved, at, signature: String::new() };
        Ok(ApprovalDecision { signature: key.sign(&unsigned.message())?, ..unsigned })
    }
}

impl ApprovalDecision {
    fn message(&self) -> Vec<u8> {
        let verdict = if self.approved { "approve" } else { "deny" };
        let (task, arguments, at) = (self.task.to_string(), self.arguments.to_string(), self.at.to_string());
        let prefixed = |field: &str| [&(field.len() as u64).to_be_bytes(), field.as_bytes()].concat();
        [VERSION, &task, &self.step, &arguments, &self.approver, verdict, &at].map(prefixed).concat()
    }
}

impl Gate {
    pub fn accepts(&self, request: &ApprovalRequest, decision: &ApprovalDecision) -> bool {
        let signed =
            |key: &PublicKey| key.name() == decision.approver && key.signed(&decision.message(), &decision.signature);
        (decision.task, &decision.step, decision.arguments) == (request.task, &request.step, request.digest())
            && self.approvers.iter().any(signed)
    }

    /// Each approver's first valid decision counts.
    pub fn tally(&self, request: &ApprovalRequest, decisions: &[ApprovalDecision]) -> ApprovalTally {
        let mut tally = ApprovalTally::default();
        for decision in decisions.iter().filter(|decision| self.accepts(request, decision)) {
            if !tally.approved.iter().chain(&tally.denied).any(|name| *name == decision.approver) {
                if decision.approved { &mut tally.approved } else { &mut tally.denied }.push(decision.approver.clone());
            }
        }
        tally
    }

    pub fn is_out_of_reach(&self, tally: &ApprovalTally) -> bool {
        self.approvers.len() - tally.denied.len() < self.need
    }

    /// Whether whoever could pass `other` is needed here too, and as soon.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        self.need >= other.need
            && self.approvers.iter().all(|key| other.approvers.iter().any(|known| known.is_same_key(key)))
            && other.within.is_none_or(|limit| self.within.is_some_and(|own| own <= limit))
    }
}

impl std::fmt::Display for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.need, Vec::from_iter(self.approvers.iter().map(PublicKey::name)).join(", "))?;
        self.within.map_or(Ok(()), |within| write!(f, " within {within}"))
    }
}
