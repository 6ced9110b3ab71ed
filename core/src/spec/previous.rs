//! What an iteration takes over from the one before it.

use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::git::Base;
use crate::outcome::State;
use crate::run::Session;
use crate::snapshot::{Change, FileChange};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Previous {
    pub id: TaskId,
    pub executor: String,
    pub state: State,
    pub request: String,
    pub summary: String,
    pub files: Vec<FileChange>,
    #[serde(default)]
    pub answer: Option<String>,
    /// The agent's session, if the same agent goes on.
    #[serde(default)]
    pub session: Option<Session>,
    /// Isolated work that is not in the project yet.
    #[serde(default)]
    pub carried: Vec<Change>,
    /// Whether the copy is taken over as it is. Otherwise a new one is made, and the carried work is merged into it.
    #[serde(default)]
    pub keeps_copy: bool,
    /// Whether that merge is all that is asked for.
    #[serde(default)]
    pub is_rebase: bool,
    #[serde(default)]
    pub origin: Origin,
    #[serde(default)]
    pub branch: Option<Branch>,
}

/// What a task's work was built on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub base: Option<Base>,
    /// The isolated task whose work its copy started with.
    pub stacked_on: Option<TaskId>,
}

/// The commit that `apply --branch` made of a task's work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Branch {
    pub name: String,
    pub commit: String,
    /// The commit that the work is laid over.
    pub base: String,
    /// The branch's commit that has the chain's work from before it was applied. Later work goes on top of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_work: Option<String>,
}
