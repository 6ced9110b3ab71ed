//! What the user sends along when they act on a task. This shape is a public contract.

use serde::{Deserialize, Serialize};

use crate::config::Variables;
use crate::flow::ApprovalDecision;

/// The body of every route that acts on an existing task. Each reads the fields that it needs.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Instruction {
    /// Sends secrets again, in case the Runner has restarted.
    pub env: Variables,
    pub answer: Option<String>,
    pub input: Option<String>,
    pub executor: Option<String>,
    pub dry_run: bool,
    pub paths: Vec<String>,
    pub discard_unapplied: bool,
    /// For `send`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupt: bool,
    /// For `apply`: commit to this branch, write conflicts between markers, and leave these paths as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub markers: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// The state to roll back to, such as `s3`.
    pub to: Option<String>,
    pub sandboxed_caller: bool,
    /// The user's word on a step whose outcome is unknown.
    pub happened: Option<bool>,
    pub step: Option<String>,
    pub output: Option<String>,
    pub signal: Option<Signal>,
    pub decision: Option<ApprovalDecision>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Signal {
    pub name: String,
    /// Tells one signal from another of the same name.
    pub key: String,
    pub data: String,
}
