//! The kinds of work that a task can be. Each has its own state, and sees only its own part of the task.

use super::Task;
use crate::agent::{AgentState, AgentTask};
use crate::checks::Evidence;
use crate::config::Executor;
use crate::contest::ContestState;
use crate::conversation::{ConversationState, ConversationTask};
use crate::flow::FlowState;
use crate::run::Role;
use crate::spec::{Spec, Team};
use crate::team::{LoopState, LoopTask};

#[derive(Debug, Clone)]
pub enum Work {
    /// One agent has the whole job.
    Agent {
        state: Box<AgentState>,
        /// What the loop had made of the task before it was reassigned. It goes on if the task is handed back.
        plan: Option<Box<LoopState>>,
    },
    /// A Manager, a Worker and a Reviewer share it.
    Loop(Box<LoopState>),
    /// BID itself follows a definition.
    Flow(Box<FlowState>),
    /// Several executors each try it, as tasks of their own.
    Contest(Box<ContestState>),
    /// A model answers, and calls tools.
    Conversation(Box<ConversationState>),
}

impl Work {
    pub(super) fn new(spec: &Spec) -> Self {
        let mut work = Self::with_plan(spec, spec.checklist.then(|| Box::new(LoopState::new(spec))));
        if let Some((agent, previous)) = work.agent_mut().zip(spec.previous.as_ref()) {
            *agent = AgentState::in_session(previous.session.clone());
        }
        work
    }

    /// Whether it has an executor that the user can talk to.
    pub fn takes_messages(&self) -> bool {
        matches!(self, Self::Agent { .. } | Self::Loop(_) | Self::Conversation(_))
    }

    /// Whether its effects are what changes its files. They run side by side, so the folder is compared once, when it stops.
    pub fn acts_by_effects(&self) -> bool {
        matches!(self, Self::Flow(_) | Self::Conversation(_))
    }

    fn with_plan(spec: &Spec, plan: Option<Box<LoopState>>) -> Self {
        match spec.team {
            _ if spec.effects.as_ref().is_some_and(|flow| flow.is_whole_task()) => Self::Flow(Box::default()),
            _ if spec.entrants.is_some() => Self::Contest(Box::default()),
            _ if spec.conversation.is_some() => Self::Conversation(Box::default()),
            Team::Solo(_) => Self::Agent { state: Box::default(), plan },
            Team::Loop(_) => Self::Loop(plan.unwrap_or_else(|| Box::new(LoopState::new(spec)))),
        }
    }

    /// Begins again with the same team. A flow keeps its step runs, since an effect is never repeated.
    pub(super) fn retry(&mut self) {
        if let Some(agent) = self.agent_mut() {
            *agent = AgentState::default();
        }
        if let Some(plan) = self.plan_mut() {
            plan.restart();
        }
        if let Self::Conversation(conversation) = self {
            conversation.renew();
        }
    }

    /// Becomes the work of the team that `spec` now names, with the plan and what was accepted of it.
    pub(super) fn reassign(&mut self, spec: &Spec) {
        if let Self::Conversation(conversation) = self {
            return conversation.renew();
        }
        let plan = self.plan_mut().map(|plan| {
            plan.change_hands();
            Box::new(std::mem::take(plan))
        });
        *self = Self::with_plan(spec, plan);
    }

    pub fn agent(&self) -> Option<&AgentState> {
        if let Self::Agent { state, .. } = self { Some(state) } else { None }
    }

    pub(super) fn agent_mut(&mut self) -> Option<&mut AgentState> {
        if let Self::Agent { state, .. } = self { Some(state) } else { None }
    }

    /// The loop's state, if the loop has the task or has had it.
    pub fn plan(&self) -> Option<&LoopState> {
        match self {
            Self::Loop(plan) => Some(plan),
            Self::Agent { plan, .. } => plan.as_deref(),
            Self::Flow(_) | Self::Contest(_) | Self::Conversation(_) => None,
        }
    }

    pub(super) fn plan_mut(&mut self) -> Option<&mut LoopState> {
        match self {
            Self::Loop(plan) => Some(plan),
            Self::Agent { plan, .. } => plan.as_deref_mut(),
            Self::Flow(_) | Self::Contest(_) | Self::Conversation(_) => None,
        }
    }
}

impl Task {
    pub fn for_agent<'a>(&'a self, state: &'a AgentState) -> AgentTask<'a> {
        AgentTask {
            id: self.id,
            spec: &self.spec,
            ledger: &self.ledger,
            checks: &self.checks,
            state,
            questions: self.questions,
            limit_waits: self.limit_waits,
            unread: self.unread(),
        }
    }

    pub fn for_loop<'a>(&'a self, state: &'a LoopState) -> LoopTask<'a> {
        LoopTask {
            id: self.id,
            spec: &self.spec,
            ledger: &self.ledger,
            checks: &self.checks,
            state,
            snapshot: self.snapshots.last().copied(),
            released: self.released,
            unread: self.unread(),
            is_interrupted: self.is_interrupted(),
        }
    }

    pub fn for_conversation(&self) -> Option<ConversationTask<'_>> {
        let Work::Conversation(state) = &self.work else { return None };
        Some(ConversationTask {
            spec: &self.spec,
            settings: self.spec.conversation.as_deref()?,
            flow: self.spec.effects.as_deref()?,
            effects: self.effects(),
            state,
            unread: self.unread(),
            is_interrupted: self.interrupt,
        })
    }

    /// The task as the loop sees it, if it has a plan.
    pub fn planned(&self) -> Option<LoopTask<'_>> {
        self.work.plan().map(|plan| self.for_loop(plan))
    }

    /// Who plays `role` just now.
    pub fn executor(&self, role: Role) -> &Executor {
        match &self.work {
            Work::Loop(state) => self.for_loop(state).executor(role),
            Work::Agent { .. } | Work::Flow(_) | Work::Contest(_) | Work::Conversation(_) => {
                self.spec.team.executor(role)
            }
        }
    }

    /// What the files as they are now have been shown to do. A flow makes no such claim.
    pub fn evidence(&self) -> Option<Evidence> {
        match &self.work {
            Work::Agent { .. } => Some(self.checks.evidence(&self.ledger)),
            Work::Loop(state) => Some(self.for_loop(state).evidence()),
            Work::Flow(_) | Work::Contest(_) | Work::Conversation(_) => None,
        }
    }

    /// What is left of `loop.worker_timeout`, in the middle of an attempt.
    pub fn attempt_time_left(&self) -> Option<std::time::Duration> {
        Some(self.work.plan()?.attempt.as_ref()?.effort.time_left(&self.spec.settings.r#loop))
    }
}
