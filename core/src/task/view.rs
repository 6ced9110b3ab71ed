//! A task as clients see it.

use std::collections::BTreeSet;

use super::check_inputs::is_test_path;
use super::checks::CheckStatus;
use super::{Program, Reason, Role, State, StepState, Task, Team, Usage, marker};
use crate::api::{CheckView, Completion, StepView, TaskView, Wait};
use crate::config::{Backend, Permission, Source};
use crate::grant::Chain;
use crate::snapshot::{ChangeKind, summarize};
use crate::{Error, TaskId};

/// More than this are counted, and `task diff` has them all.
const FILES_LISTED: usize = 1000;
/// The report has the rest.
const ANSWER_BYTES: usize = 20_000;

impl TaskView {
    /// The row of a task whose entries cannot be read.
    pub fn damaged(id: TaskId, error: Error) -> Self {
        Self {
            id,
            title: "(damaged)".into(),
            state: State::Failed,
            executor: String::new(),
            team: Vec::new(),
            unconfined: Vec::new(),
            dir: Default::default(),
            summary: Some(error.message),
            reason: Some(Reason::RecordDamaged),
            hint: Some(error.hint),
            waiting_on: None,
            question: None,
            steps: Vec::new(),
            activity: None,
            completion: None,
            confirmed: false,
            evidence: None,
            examples: Vec::new(),
            answer: None,
            protect: Vec::new(),
            checks: Vec::new(),
            files: Vec::new(),
            files_changed: 0,
            tests_changed: Vec::new(),
            reverted: Vec::new(),
            undone: false,
            copy: None,
            unapplied: false,
            checklist: false,
            flow: false,
            callable: Vec::new(),
            effects: Vec::new(),
            secrets: Vec::new(),
            permission: Permission::Safe,
            parent: None,
            grant: None,
            warnings: Vec::new(),
            usage: Usage::default(),
            spend: Vec::new(),
            previous: None,
            created_at: jiff::Timestamp::UNIX_EPOCH,
            updated_at: jiff::Timestamp::UNIX_EPOCH,
            seconds: 0.0,
            revision: 0,
        }
    }
}

impl Task {
    pub fn view(&self) -> TaskView {
        let (spec, outcome) = (&self.spec, self.outcome.as_ref());
        let mut files = summarize(&self.ledger.since(0));
        let edited_tests = files.iter().filter(|file| file.change != ChangeKind::Added && is_test_path(&file.path));
        let mut tests_changed = BTreeSet::from_iter(edited_tests.map(|file| file.path.clone()));
        tests_changed.extend(self.changed_check_inputs.iter().flatten().cloned());
        let is_complete = self.state == State::Completed && spec.flow().is_none();
        let answer = self.answer(files.is_empty());
        let is_only_answer = answer.is_some() && files.is_empty();
        let evidence = is_complete.then(|| self.evidence());
        let files_changed = files.len();
        files.truncate(FILES_LISTED);
        let verified = matches!(self.check_status(), CheckStatus::Passed);
        let check = |(position, command): (usize, &String)| CheckView {
            command: command.clone(),
            passed: self.checks.get(position).map(super::CheckResult::passed),
        };
        let callable = spec.effects.iter().filter(|flow| !flow.is_flow());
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
            completion: is_complete.then_some(if verified { Completion::Verified } else { Completion::Declared }),
            confirmed: evidence.as_ref().is_some_and(super::Evidence::confirms),
            evidence: evidence.map(|evidence| match evidence {
                super::Evidence::Untested if is_only_answer => "nothing tested the answer".into(),
                evidence => evidence.to_string(),
            }),
            examples: self.loop_state.example_views(),
            answer,
            protect: spec.protect.clone(),
            checks: spec.checks.iter().enumerate().map(check).collect(),
            files,
            files_changed,
            tests_changed: tests_changed.into_iter().collect(),
            reverted: self.reverted_paths(),
            undone: self.ledger.undone.is_some(),
            copy: spec.copy.clone(),
            unapplied: self.has_unapplied_work(),
            checklist: spec.checklist,
            flow: spec.flow().is_some(),
            callable: callable.flat_map(|flow| &flow.definition.steps).map(|step| step.name.clone()).collect(),
            effects: spec.effects.iter().flat_map(|flow| self.effects.views(flow)).collect(),
            secrets: spec.effects.iter().flat_map(|flow| flow.definition.secrets.clone()).collect(),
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

    /// The Worker's answer to a question, or what an agent said when it completed without changing a file.
    fn answer(&self, changed_nothing: bool) -> Option<String> {
        let Some(message) = &self.final_message else { return self.loop_state.answer() };
        let said = crate::text::clip(marker::without_marker(message).trim(), ANSWER_BYTES);
        (self.state == State::Completed && changed_nothing && !said.is_empty()).then_some(said)
    }

    pub fn has_unapplied_work(&self) -> bool {
        self.spec.copy.is_some() && !self.ledger.unapplied().is_empty()
    }

    fn reverted_paths(&self) -> Vec<String> {
        let lost = self.ledger.reverted.iter().filter(|change| change.before.is_some() && !change.only_folders());
        let paths: BTreeSet<_> = lost.map(|change| change.path.to_string()).collect();
        paths.into_iter().take(FILES_LISTED).collect()
    }

    fn waiting_on(&self) -> Option<Wait> {
        if let Some(question) = self.question() {
            return Some(Wait::Question { id: question.id.clone() });
        }
        let is_idle = matches!(self.state, State::Pending | State::InputRequired);
        if let Some(wait) =
            self.spec.effects.as_deref().filter(|_| is_idle).and_then(|flow| self.effects.waiting_on(flow))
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
        if matches!(self.spec.team, Team::Loop(_)) && !self.loop_state.items.is_empty() {
            return self.loop_state.step_views(self.state);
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
            (Some(Program::Baseline { command }), _) => format!("checking before the work: {command}"),
            (Some(Program::Command { argv }), _) => format!("running: {}", argv.join(" ")),
            (_, Team::Solo(executor)) => format!("{} is working", executor.name),
            (_, Team::Loop(_)) => self.loop_state.activity(),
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
        let own = self.loop_state.shown.own.iter();
        warnings.extend(own.map(|path| format!("{path} is your own file, so BID neither writes nor reads it.")));
        if !self.protected_restored.is_empty() && self.ledger.unrestored.is_empty() {
            let paths = crate::text::one_line(&Vec::from_iter(self.protected_restored.iter().cloned()).join(", "), 400);
            warnings.push(format!("These protected files were changed, and put back: {paths}"));
        }
        if let Some(cause) = &self.unrecorded {
            warnings
                .push(format!("Its changes to files could not be recorded, so `diff` and `undo` lack them: {cause}"));
        }
        warnings.extend(self.loop_state.warnings());
        if self.job.lost_session {
            warnings
                .push("The agent's session could not be resumed, so it went on in a new one with the brief.".into());
        }
        warnings
    }
}
