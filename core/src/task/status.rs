//! Working out what clients see of a task.

use std::collections::BTreeSet;

use super::{CheckView, Completion, Task, TaskView, Work};
use crate::agent::marker;
use crate::checks::{CheckResult, CheckStatus, Evidence, is_test_path};
use crate::config::{Backend, Executor, Permission, Source};
use crate::conversation::Answer;
use crate::flow::StepRunView;
use crate::grant::Chain;
use crate::outcome::{State, StepResult, StepState, StepView, Wait};
use crate::run::{Program, Role};
use crate::snapshot::{ChangeKind, summarize};
use crate::spec::{Branch, Step};
use crate::team::LoopState;
use crate::text;
use crate::usage::Usage;

/// More than this are counted, and `task diff` has them all.
const FILES_LISTED: usize = 1000;
/// The report has the rest.
const ANSWER_BYTES: usize = 100_000;

impl Task {
    pub fn view(&self) -> TaskView {
        let (spec, outcome) = (&self.spec, self.outcome.as_ref());
        let mut files = summarize(&self.ledger.since(0));
        let edited_tests = files.iter().filter(|file| file.change != ChangeKind::Added && is_test_path(&file.path));
        let mut tests_changed = BTreeSet::from_iter(edited_tests.map(|file| file.path.clone()));
        tests_changed.extend(self.checks.changed_inputs.iter().flatten().cloned());
        let answer = self.answer();
        let is_only_answer = answer.is_some() && files.is_empty();
        let evidence = if self.state == State::Completed { self.evidence() } else { None };
        let files_changed = files.len();
        files.truncate(FILES_LISTED);
        let verified = matches!(self.checks.status(), CheckStatus::Passed);
        let check = |(position, command): (usize, &String)| CheckView {
            command: command.clone(),
            passed: self.checks.results.get(position).map(CheckResult::passed),
        };
        let callable = spec.effects.iter().flat_map(|flow| flow.definition.callable());
        TaskView {
            id: self.id,
            title: spec.headline(),
            state: self.state,
            executor: self.executor_name(),
            team: spec.team.members().iter().map(|member| member.name.clone()).collect(),
            unconfined: self.unconfined().collect(),
            dir: spec.dir.clone(),
            project: spec.top().into(),
            base: self.origin.base.clone(),
            stacked_on: self.origin.stacked_on,
            branch: self.branch.clone(),
            continued_by: self.continued_by,
            winner: self.winner(),
            candidates: if let Work::Contest(contest) = &self.work { contest.ranking.clone() } else { Vec::new() },
            unread: self.unread().to_vec(),
            denied: self.denied.iter().take(FILES_LISTED).cloned().collect(),
            next: self.next_steps(),
            summary: outcome.map(|outcome| outcome.summary.clone()),
            reason: outcome.and_then(|outcome| outcome.reason),
            hint: outcome.and_then(|outcome| outcome.hint.clone()),
            waiting_on: self.waiting_on(),
            question: self.question().cloned(),
            steps: self.step_views(),
            activity: (self.state == State::Running).then(|| self.activity()),
            completion: evidence.is_some().then_some(if verified {
                Completion::Verified
            } else {
                Completion::Declared
            }),
            confirmed: evidence.as_ref().is_some_and(Evidence::confirms),
            evidence: evidence.map(|evidence| match evidence {
                Evidence::Untested if is_only_answer => "nothing tested the answer".into(),
                evidence => evidence.to_string(),
            }),
            examples: self.work.plan().map(LoopState::example_views).unwrap_or_default(),
            answer,
            output: self.final_answer().and_then(Answer::output),
            trigger: spec.firing.as_ref().map(|firing| firing.trigger.clone()),
            runner: self.runner().map(str::to_owned),
            ran_on: self.whereabouts.last_ran_on.clone(),
            principal: spec.on_behalf_of(),
            ladder: spec.ladder.clone(),
            protect: spec.protect.clone(),
            checks: spec.checks.iter().enumerate().map(check).collect(),
            files,
            files_changed,
            files_unknown: self.unrecorded().is_some(),
            unfinished: self.ledger.unfinished(),
            tests_changed: tests_changed.into_iter().collect(),
            reverted: self.reverted_paths(),
            undone: self.ledger.undone.is_some(),
            copy: spec.copy.clone(),
            unapplied: self.has_unapplied_work(),
            checklist: spec.checklist,
            flow: matches!(self.work, Work::Flow(_)),
            callable: callable.map(|(_, step)| step.name.clone()).collect(),
            effects: self.effect_views(),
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

    /// The answer of a conversation that has completed.
    pub fn final_answer(&self) -> Option<&Answer> {
        match &self.work {
            Work::Conversation(conversation) if self.state == State::Completed => conversation.answer.as_ref(),
            _ => None,
        }
    }

    /// A model's answer to a question, or an agent's last word once it has ended.
    fn answer(&self) -> Option<String> {
        if let Some(answer) = self.final_answer() {
            return Some(text::clip(&answer.text, ANSWER_BYTES));
        }
        let (Work::Agent { .. }, Some(message)) = (&self.work, &self.final_message) else {
            return self.work.plan()?.answer();
        };
        let said = text::clip(marker::without_marker(message).trim(), ANSWER_BYTES);
        (self.state.is_final() && !said.is_empty()).then_some(said)
    }

    pub fn executor_name(&self) -> String {
        match &self.spec.entrants {
            Some(entrants) => entrants.executors.join(","),
            None => self.spec.team.executor(Role::Worker).name.clone(),
        }
    }

    /// Whether it has isolated work that is neither in the project, nor on a branch, nor with its next iteration.
    pub fn has_unapplied_work(&self) -> bool {
        let is_elsewhere = self.continued_by.is_some() || self.current_branch().is_some();
        self.spec.copy.is_some() && !is_elsewhere && !self.ledger.unapplied().is_empty()
    }

    /// The commit that was made of its work, if that has all of it.
    pub fn current_branch(&self) -> Option<&Branch> {
        if self.branch_mark == Some(self.ledger.mark()) { self.branch.as_ref() } else { None }
    }

    pub(super) fn effect_views(&self) -> Vec<StepRunView> {
        self.spec.effects.iter().flat_map(|flow| self.effects().views(flow, self.state.is_final())).collect()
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
        if is_idle && let Some(wait) = self.spec.effects.as_deref().and_then(|flow| self.effects().waiting_on(flow)) {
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
        match (&self.work, self.spec.flow()) {
            (Work::Flow(state), Some(flow)) => state.step_views(flow, self.state.is_final()),
            (Work::Flow(state), None) => state.client_step_views(self.state.is_final()),
            (Work::Loop(state), _) if !state.items.is_empty() => state.step_views(self.state),
            (Work::Agent { state, .. }, _) => self.given_step_views(&state.steps),
            _ => self.given_step_views(&[]),
        }
    }

    /// The steps that it was submitted with, in the states that an agent has `reported` of them.
    fn given_step_views(&self, reported: &[StepResult]) -> Vec<StepView> {
        let view = |step: Step| {
            let reported = reported.iter().find(|result| result.id == step.id).map(|result| result.state);
            let state = match (reported, self.state) {
                _ if self.spec.locked_steps.contains(&step.id) => StepState::Done,
                (None, State::Completed) => StepState::Done,
                (Some(StepState::Done), _) => StepState::Done,
                (_, State::Running) => StepState::Running,
                (reported, _) => reported.unwrap_or(StepState::Pending),
            };
            StepView { id: step.id, description: step.description, state, executor: None }
        };
        self.spec.steps_or_default().into_iter().map(view).collect()
    }

    fn activity(&self) -> String {
        match (self.run.as_ref().map(|run| &run.program), &self.work) {
            _ if self.closing => "closing".into(),
            (_, Work::Flow(state)) => state.activity(),
            (None, _) if self.effects().has_claim() => self.effects().activity(),
            (_, Work::Conversation(_)) => self.for_conversation().map(|it| it.activity()).unwrap_or_default(),
            (Some(Program::Check { command }), _) => format!("checking: {command}"),
            (Some(Program::Baseline { command }), _) => format!("checking before the work: {command}"),
            (Some(Program::Command { argv }), _) => format!("running: {}", argv.join(" ")),
            (_, Work::Agent { .. }) => format!("{} is working", self.executor(Role::Solo).name),
            (_, Work::Loop(state)) => state.activity(),
            (_, Work::Contest(_)) => String::new(),
        }
    }

    fn unconfined(&self) -> impl Iterator<Item = String> {
        self.spec.team.members().into_iter().filter(|member| member.is_unconfined()).map(|member| member.name.clone())
    }

    fn warnings(&self) -> Vec<String> {
        let warn = |executor: &Executor| match executor.agent().is_some_and(|agent| agent.kind.speaks_acp()) {
            true => format!(
                "{} has no sandbox: what it asks about is put to you, and nothing else is held back.",
                executor.name
            ),
            false => format!("{} has no real safe mode: its commands can write anywhere that you can.", executor.name),
        };
        let mut warnings = Vec::from_iter(self.whereabouts.left.iter().map(ToString::to_string));
        warnings.extend(self.effects().vote_warnings());
        if self.spec.permission == Permission::Safe {
            warnings.extend(self.spec.team.members().into_iter().filter(|member| member.is_unconfined()).map(warn));
        }
        let is_mock = |executor: &&Executor| matches!(&executor.backend, Backend::Model(model) if matches!(model.source, Source::Mock));
        if self.spec.team.members().iter().any(is_mock) {
            warnings.push("BID_BACKEND=mock: the replies come from a scripted stand-in, and not from a model.".into());
        }
        let own = self.work.plan().into_iter().flat_map(|plan| &plan.shown.own);
        warnings.extend(own.map(|path| format!("{path} is your own file, so BID neither writes nor reads it.")));
        if !self.protected_restored.is_empty() && self.ledger.unrestored.is_empty() {
            let paths = text::one_line(&Vec::from_iter(self.protected_restored.iter().cloned()).join(", "), 400);
            warnings.push(format!("These protected files were changed, and put back: {paths}"));
        }
        if let (Some(purpose), Some(cause)) = (self.ledger.unfinished(), &self.ledger.failure) {
            warnings.push(format!("Its {purpose} is half written, and repeating it finishes it: {cause}"));
        }
        if !self.disabled_repositories.is_empty() {
            let paths = text::one_line(&self.disabled_repositories.join(", "), 400);
            warnings.push(format!("A .git that appeared during a check or a command was renamed: {paths}"));
        }
        if self.was_edited {
            warnings.push("Its files were edited after it stopped, and no check has run since.".into());
        }
        if self.git_settings_changed {
            warnings.push(
                "A .git was made, or its config or hooks changed, while an agent ran. `undo` leaves that.".into(),
            );
        }
        if let Some(cause) = self.unrecorded() {
            warnings
                .push(format!("Its changes to files could not be recorded, so `diff` and `undo` lack them: {cause}"));
        }
        warnings.extend(self.work.plan().into_iter().flat_map(LoopState::warnings));
        warnings.extend(self.call_warnings());
        if self.work.agent().is_some_and(|agent| agent.lost_session) {
            warnings
                .push("The agent's session could not be resumed, so it went on in a new one with the brief.".into());
        }
        warnings
    }
}
