//! Everything that is fixed when a task is submitted.

mod conversation;
mod entrants;
mod folders;
mod granted;
mod mobility;
mod previous;
mod principal;
mod protect;
mod request;
mod steps;
mod team;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use conversation::{ConversationSpec, USUAL_TURNS};
pub use entrants::Entrants;
pub use mobility::{Mobility, Needs, Packed, Surroundings};
pub use previous::{Branch, Origin, Previous};
pub use principal::Principal;
pub use protect::Protected;
pub use steps::{Step, parse_steps, validate_steps};
pub use team::{Panel, Roles, Team};

use crate::config::{Permission, Settings, Variables};
use crate::flow::FlowSpec;
use crate::git::Base;
use crate::grant::Chain;
use crate::{Digest, TaskId, text};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub title: Option<String>,
    pub prompt: String,
    /// Empty unless the submitter gave steps.
    pub steps: Vec<Step>,
    /// Steps that an earlier iteration finished.
    pub locked_steps: Vec<i64>,
    pub dir: PathBuf,
    pub managed: bool,
    /// The top of the repository that `dir` is a subfolder of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<PathBuf>,
    /// Where an isolated task works.
    pub copy: Option<PathBuf>,
    /// The commit that its folder was on, or the one that its copy is to be put on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checks_out_base: bool,
    /// With `entrants`, this is their Reviewer.
    pub team: Team,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entrants: Option<Box<Entrants>>,
    /// The model that was named for the executor that does the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub permission: Permission,
    pub checks: Vec<String>,
    /// The names of the variables from `pass_env` that its checks get.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub check_variables: BTreeSet<String>,
    /// Every key file that the config named. They stay hidden whatever becomes of the config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key_files: Vec<PathBuf>,
    /// Patterns of the paths that it may not change.
    #[serde(default)]
    pub protect: Vec<String>,
    /// Whether work that nothing confirms is a failure.
    #[serde(default)]
    pub confirm: bool,
    pub settings: Settings,
    pub env: Variables,
    pub desktop: Variables,
    /// A sandboxed agent has a say in it, and could have planted settings in its folder.
    pub sandboxed_caller: bool,
    pub key: Option<String>,
    /// Tells a repeat of this submission from another use of its key.
    pub fingerprint: Digest,
    pub after: Option<TaskId>,
    /// The task that dispatched this one.
    pub parent: Option<TaskId>,
    pub grant: Chain,
    /// Created but not yet dispatched.
    pub held: bool,
    /// Made by `init`: it keeps its request and plan as files in the project, and waits once it has planned.
    pub checklist: bool,
    pub dispatcher: Dispatcher,
    pub images: Vec<PathBuf>,
    pub input_files: Vec<PathBuf>,
    pub previous: Option<Box<Previous>>,
    /// Added to the request by later entries: the user's messages, and the files in which carried work conflicts.
    #[serde(skip)]
    pub messages: Vec<String>,
    #[serde(skip)]
    pub conflicts: Vec<String>,
    /// Added likewise: what each of its retrievers found.
    #[serde(skip)]
    pub documents: Vec<String>,
    /// Added likewise, while it is away from home: what its folder here was made from.
    #[serde(skip)]
    pub unpacked: Option<Packed>,
    /// Its flow, or the effects that its agent or its model may call.
    pub effects: Option<Box<FlowSpec>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Box<ConversationSpec>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firing: Option<Firing>,
    /// Where secrets are read from, by their names, so that a restart does not lose them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secret_files: BTreeMap<String, PathBuf>,
    /// The Runner that it was submitted to, if that is one of several. That is its home.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mobility: Option<Box<Mobility>>,
    /// On whose behalf the submitter says that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// The ladder that gave it its grant, and that it counts on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ladder: Option<String>,
}

/// What started a task that no person did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Firing {
    pub trigger: String,
    /// The scheduled instant, or the delivery's id.
    pub key: String,
    /// Of the delivery's body.
    pub content: Digest,
}

impl Spec {
    pub fn flow(&self) -> Option<&FlowSpec> {
        self.effects.as_deref().filter(|flow| flow.is_flow())
    }

    /// The names of the variables that it needs, and that are kept only in memory.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let of_executors = self.team.members().into_iter().flat_map(|executor| &executor.secrets);
        let of_entrants = self.entrants.iter().flat_map(|entrants| &entrants.secrets);
        of_executors
            .chain(of_entrants)
            .chain(&self.check_variables)
            .chain(self.effects.iter().flat_map(|flow| &flow.secrets))
    }

    pub fn headline(&self) -> String {
        text::one_line(self.title.as_ref().unwrap_or(&self.prompt), 100)
    }

    pub fn steps_or_default(&self) -> Vec<Step> {
        if self.steps.is_empty() { vec![Step { id: 1, description: self.headline() }] } else { self.steps.clone() }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Dispatcher {
    pub platform: Option<String>,
    pub session_id: Option<String>,
}
