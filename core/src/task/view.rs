//! A task as clients see it.

use super::checks::{Standing, is_test_path};
use super::{Program, Role, State, StepState, Task, Team, Usage};
use crate::api::{CheckView, Completion, StepView, TaskView, Wait};
use crate::config::{Backend, Permission, Source};
use crate::grant::Chain;
use crate::snapshot::{ChangeKind, summarize};

/// More than this are counted, and `task diff` has them all.
const FILES_LISTED: usize = 1000;

impl Task {
    pub fn view(&self) -> TaskView {
        let (spec, outcome) = (&self.spec, self.outcome.as_ref());
        let mut files = summarize(&self.ledger.since(0));
        let edited_tests = files.iter().filter(|file| file.change != ChangeKind::Added && is_test_path(&file.path));
        let tests_changed = edited_tests.map(|file| file.path.clone()).collect();
        let files_changed = files.len();
        files.truncate(FILES_LISTED);
        let verified = matches!(self.standing(), Standing::Passed);
        let check = |(position, command): (usize, &String)| CheckView {
            command: command.clone(),
            passed: self.checks.get(position).map(super::CheckResult::passed),
        };
        let callable = spec.effects.iter().filter(|declared| !declared.is_flow());
        TaskView {
            id: self.id,
            title: spec.headline(),
            state: self.state,
            executor: spec.team.executor(Role::Worker).name.clone(),
            team: spec.team.members().iter().map(|member| member.name.clone()).collect(),
            unconfined: self.unconfined().collect(),
            dir: spec.dir.clone(),
            summary: outcome.map(|outcome| outcome.summary.clone()),
            reason: outcome.and_then(|outcome| outcome.reason),
            hint: outcome.and_then(|outcome| outcome.hint.clone()),
            waiting_on: self.waiting_on(),
            question: self.question().cloned(),
            steps: self.step_views(),
            activity: (self.state == State::Running).then(|| self.activity()),
            completion: (self.state == State::Completed && spec.flow().is_none()).then_some(if verified {
                Completion::Verified
            } else {
                Completion::Declared
            }),
            checks: spec.checks.iter().enumerate().map(check).collect(),
            files,
            files_changed,
            tests_changed,
            reverted: self.reverted_paths(),
            undone: self.ledger.undone.is_some(),
            copy: spec.copy.clone(),
            unapplied: self.has_unapplied_work(),
            checklist: spec.checklist,
            flow: spec.flow().is_some(),
            callable: callable.flat_map(|declared| &declared.definition.steps).map(|step| step.name.clone()).collect(),
            effects: spec.effects.iter().flat_map(|declared| self.effects.views(declared)).collect(),
            secrets: spec.effects.iter().flat_map(|declared| declared.definition.secrets.clone()).collect(),
            permission: spec.permission,
            parent: spec.parent,
            grant: Some(spec.grant.clone()).filter(Chain::is_issued),
            warnings: self.warnings(),
            usage: self.spend.iter().fold(Usage::default(), |total, spend| total.plus(&spend.usage)),
            spend: self.spend.clone(),
            previous: spec.previous.as_ref().map(|previous| previous.id),
            created_at: self.created,
            updated_at: self.updated,
            seconds: self.busy_millis as f64 / 1000.0,
            revision: self.revision,
        }
    }

    pub fn has_unapplied_work(&self) -> bool {
        self.spec.copy.is_some() && !self.ledger.unapplied().is_empty()
    }

    fn reverted_paths(&self) -> Vec<String> {
        let lost = self.ledger.reverted.iter().filter(|change| change.before.is_some() && !change.only_folders());
        let paths: std::collections::BTreeSet<_> = lost.map(|change| change.path.to_string()).collect();
        paths.into_iter().take(FILES_LISTED).collect()
    }

    fn waiting_on(&self) -> Option<Wait> {
        if let Some(question) = self.question() {
            return Some(Wait::Question { id: question.id.clone() });
        }
        let is_idle = matches!(self.state, State::Pending | State::InputRequired);
        if let Some(wait) =
            self.spec.effects.as_deref().filter(|_| is_idle).and_then(|declared| self.effects.waiting_on(declared))
        {
            return Some(wait);
        }
        let timer = self.outcome.as_ref().and_then(|outcome| outcome.retry_at);
        (self.state == State::Pending).then_some(match timer {
            _ if self.spec.held => Wait::Dispatch,
            Some(until) => Wait::Timer { until },
            None => Wait::Queue { behind: None },
        })
    }

    fn step_views(&self) -> Vec<StepView> {
        if let Some(flow) = self.spec.flow() {
            return self.effects.step_views(flow);
        }
        if matches!(self.spec.team, Team::Loop(_)) && !self.breakdown.items.is_empty() {
            return self.breakdown.step_views(self.state);
        }
        let view = |step: super::Step| {
            let reported = self.job.steps.iter().find(|result| result.id == step.id).map(|result| result.state);
            let state = match (reported, self.state) {
                _ if self.spec.locked_steps.contains(&step.id) => StepState::Done,
                (Some(StepState::Done), _) => StepState::Done,
                (_, State::Running) => StepState::Running,
                (reported, _) => reported.unwrap_or(StepState::Pending),
            };
            StepView { id: step.id, description: step.description, state, executor: None }
        };
        self.spec.steps_or_default().into_iter().map(view).collect()
    }

    fn activity(&self) -> String {
        match (self.run.as_ref().map(|run| &run.program), &self.spec.team) {
            _ if self.closing => "closing".into(),
            _ if self.spec.flow().is_some() => self.effects.activity(),
            (Some(Program::Check { command }), _) => format!("checking: {command}"),
            (Some(Program::Command { argv }), _) => format!("running: {}", argv.join(" ")),
            (_, Team::Solo(executor)) => format!("{} is working", executor.name),
            (_, Team::Loop(_)) => self.breakdown.activity(),
        }
    }

    fn unconfined(&self) -> impl Iterator<Item = String> {
        self.spec.team.members().into_iter().filter(|member| member.is_unconfined()).map(|member| member.name.clone())
    }

    fn warnings(&self) -> Vec<String> {
        let unconfined = self.unconfined().filter(|_| self.spec.permission == Permission::Safe);
        let warn = |name| format!("{name} has no real safe mode: its commands can write anywhere that you can.");
        let mut warnings: Vec<_> = unconfined.map(warn).collect();
        let is_mock = |executor: &&crate::config::Executor| matches!(&executor.backend, Backend::Model(model) if matches!(model.source, Source::Mock));
        if self.spec.team.members().iter().any(is_mock) {
            warnings.push("BID_BACKEND=mock: the replies come from a scripted stand-in, and not from a model.".into());
        }
        let own = self.breakdown.shown.own.iter();
        warnings.extend(own.map(|path| format!("{path} is your own file, so BID neither writes nor reads it.")));
        if self.job.lost_session {
            warnings
                .push("The agent's session could not be resumed, so it went on in a new one with the brief.".into());
        }
        warnings
    }
}
