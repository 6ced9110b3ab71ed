//! Which executor plays which role.

use serde::{Deserialize, Serialize};

use crate::config::Executor;
use crate::run::Role;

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

    pub fn worker_mut(&mut self) -> &mut Executor {
        match self {
            Self::Solo(executor) => executor,
            Self::Loop(roles) => &mut roles.worker,
        }
    }

    /// The executor of every role.
    pub fn executors_mut(&mut self) -> Vec<&mut Executor> {
        match self {
            Self::Solo(executor) => vec![executor],
            Self::Loop(roles) => {
                let Roles { manager, worker, reviewer, escalation, panel } = &mut **roles;
                let others = panel.iter_mut().flat_map(|panel| &mut panel.others);
                [manager, worker, reviewer].into_iter().chain(escalation).chain(others).collect()
            }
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
