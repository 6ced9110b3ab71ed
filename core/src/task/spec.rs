//! Everything that is fixed when a task is submitted.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{State, Step};
use crate::config::{Executor, Permission, Settings, Variables};
use crate::flow::FlowSpec;
use crate::grant::Chain;
use crate::snapshot::FileChange;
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
    /// Where an isolated task works.
    pub copy: Option<PathBuf>,
    pub team: Team,
    pub permission: Permission,
    pub checks: Vec<String>,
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
    pub previous: Option<Previous>,
    /// Its flow, or the effects that its agent may call.
    pub effects: Option<Box<FlowSpec>>,
}

impl Spec {
    pub fn workdir(&self) -> &Path {
        self.copy.as_deref().unwrap_or(&self.dir)
    }

    pub fn flow(&self) -> Option<&FlowSpec> {
        self.effects.as_deref().filter(|flow| flow.is_flow())
    }

    /// The names of the variables that it needs, and that are kept only in memory.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let of_executors = self.team.members().into_iter().flat_map(|executor| &executor.secrets);
        of_executors.chain(self.effects.iter().flat_map(|flow| &flow.secrets))
    }

    pub fn headline(&self) -> String {
        text::one_line(self.title.as_ref().unwrap_or(&self.prompt), 100)
    }

    pub fn steps_or_default(&self) -> Vec<Step> {
        if self.steps.is_empty() { vec![Step { id: 1, description: self.headline() }] } else { self.steps.clone() }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dispatcher {
    pub platform: Option<String>,
    pub session_id: Option<String>,
}

/// The iteration that this one was handed off from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Previous {
    pub id: TaskId,
    pub executor: String,
    pub state: State,
    pub request: String,
    pub summary: String,
    pub files: Vec<FileChange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// An agent that has the whole job.
    Solo,
    Manager,
    Worker,
    Reviewer,
    /// The stronger Worker that gets what the first could not finish.
    Escalation,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Team {
    Solo(Box<Executor>),
    Loop(Box<Roles>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Roles {
    pub manager: Executor,
    pub worker: Executor,
    pub reviewer: Executor,
    pub escalation: Option<Executor>,
    pub panel: Option<Panel>,
}

/// Further Reviewers, and how many of them all must accept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Panel {
    pub others: Vec<Executor>,
    pub quorum: usize,
}

impl Team {
    pub fn executor(&self, role: Role) -> &Executor {
        match (self, role) {
            (Self::Solo(executor), _) => executor,
            (Self::Loop(roles), Role::Manager) => &roles.manager,
            (Self::Loop(roles), Role::Reviewer) => &roles.reviewer,
            (Self::Loop(roles), Role::Escalation) => roles.escalation.as_ref().unwrap_or(&roles.worker),
            (Self::Loop(roles), Role::Worker | Role::Solo) => &roles.worker,
        }
    }

    pub fn panel(&self) -> Option<&Panel> {
        if let Self::Loop(roles) = self { roles.panel.as_ref() } else { None }
    }

    pub fn reviewers(&self) -> impl Iterator<Item = &Executor> {
        [self.executor(Role::Reviewer)].into_iter().chain(self.panel().into_iter().flat_map(|panel| &panel.others))
    }

    /// Each executor once, the one that does the work first.
    pub fn members(&self) -> Vec<&Executor> {
        let mut members: Vec<&Executor> = Vec::new();
        let cast = [Role::Worker, Role::Manager, Role::Escalation].map(|role| self.executor(role));
        for executor in cast.into_iter().chain(self.reviewers()) {
            if members.iter().all(|member| member.name != executor.name) {
                members.push(executor);
            }
        }
        members
    }

    /// Whether `role` is played by the Worker's own model, whose second opinion is worth little.
    pub fn is_worker_model(&self, role: Role) -> bool {
        let executor = self.executor(role);
        let is_panel = role == Role::Reviewer && self.panel().is_some();
        !is_panel && executor.agent().is_none() && executor.name == self.executor(Role::Worker).name
    }
}
