//! One agent with the whole job: launch it, judge its marker, verify, and follow up.

use jiff::{SignedDuration, Timestamp};

use super::checks::CheckStatus;
use super::marker::{self, FinalState, Marker};
use super::{
    Access, Action, AgentLaunch, Answer, Cause, Exit, FaultKind, Outcome, Program, Question, QuestionKind, Reason,
    Role, RunResult, Session, State, StepResult, StepState, Task, brief,
};
use crate::config::{AgentKind, Permission};
use crate::text;

const USAGE_LIMIT_RETRIES: u32 = 5;

#[derive(Debug, Clone, Default)]
pub struct Job {
    /// Given and not yet passed on. A launch uses it up, which is what makes a permission one-time.
    pub answer: Option<(Question, Answer)>,
    pub steps: Vec<StepResult>,
    pub lost_session: bool,
    /// What it was told since the brief, for an agent that has no session to remember it.
    history: Vec<String>,
    last_launch: Option<AgentLaunch>,
    /// The last run's result, until it has been acted on.
    result: Option<RunResult>,
    session: Option<Session>,
    /// The protected files that the last run changed.
    restored: Vec<String>,
    /// How often it was sent back for a failed check or a protected file.
    corrections: u32,
    limit_waits: u32,
}

impl Job {
    pub fn note_launch(&mut self, program: &Program) {
        let Some(launch) = program.agent().filter(|launch| launch.role == Role::Solo) else { return };
        self.corrections += u32::from(matches!(launch.cause, Cause::CheckFailed | Cause::ProtectedPathChanged));
        self.lost_session |= launch.cause == Cause::SessionLost;
        if let Some((question, Answer::Text(answer))) = self.answer.take() {
            self.history.push(format!("You asked: {}\nThe user answered: {answer}", question.text));
        }
        self.result = None;
        self.session = launch.resume.clone();
        self.last_launch = Some(launch.clone());
    }

    pub fn note_result(&mut self, result: RunResult, restored: Vec<String>) {
        self.restored = restored;
        if let Some(id) = &result.session {
            let earlier = self.session.take().map(|session| session.used).unwrap_or_default();
            self.session = Some(Session { id: id.clone(), used: earlier.plus(&result.usage) });
        }
        self.result = Some(result);
    }

    pub fn note_stop(&mut self, outcome: &Outcome) {
        self.limit_waits += u32::from(outcome.retry_at.is_some());
        if !outcome.steps.is_empty() {
            self.steps.clone_from(&outcome.steps);
        }
        // A clean result that was only waiting for its checks is not worth another launch.
        if outcome.state != State::NeedsRecovery || outcome.reason == Some(Reason::PermissionAlreadyFull) {
            self.result = None;
        }
        self.result.take_if(|result| !result.exited_cleanly());
    }
}

pub fn decide(task: &Task, now: Timestamp) -> Action {
    let job = &task.job;
    let Some(result) = &job.result else {
        return match (&job.answer, &job.last_launch) {
            (Some((question, answer)), _) => launch(task, Cause::Answer, &brief::answer(question, answer)),
            (None, Some(_)) => launch(task, Cause::Recovery, brief::RECOVERY),
            (None, None) => task.take_baseline().unwrap_or_else(|| launch(task, Cause::Start, "")),
        };
    };
    match (result.fault.as_ref().map(|fault| fault.kind), &job.last_launch) {
        (Some(FaultKind::SessionUnknown), Some(last)) if last.resume.is_some() => {
            let message = format!("{}\n\n{}\n\n{}", brief(task), brief::SESSION_LOST, last.message);
            let launch = AgentLaunch { cause: Cause::SessionLost, message, resume: None, ..last.clone() };
            return Action::Launch(Program::Agent(launch));
        }
        (Some(FaultKind::Budget), _) => return Action::Stop(budget_question(task, result)),
        _ if !result.exited_cleanly() => return Action::Stop(trouble(task, result, Role::Solo, now)),
        _ => {}
    }
    let step_ids: Vec<_> = task.spec.steps_or_default().iter().map(|step| step.id).collect();
    match marker::parse(&result.output, task.id, &step_ids, &task.spec.locked_steps) {
        Ok(marker) => conclude(task, marker, now),
        Err((reason, rule)) => {
            let mut summary = format!("The final marker is not valid: {rule}.");
            if !result.denied.is_empty() {
                summary += &format!(" It was denied permission for: {}", text::clip(&result.denied.join("; "), 1000));
            }
            Action::Stop(Outcome::failed(reason, summary))
        }
    }
}

fn conclude(task: &Task, Marker { declared, summary, steps }: Marker, now: Timestamp) -> Action {
    let summary = text::clip(&summary, 4000);
    let outcome = match declared {
        FinalState::Completed => return verify(task, summary, steps),
        FinalState::Failed => Outcome::failed(Reason::ExecutorDeclaredFailure, summary),
        FinalState::Cancelled => Outcome::new(State::Closed, Some(Reason::ExecutorCancelled), summary),
        FinalState::Input { kind: QuestionKind::Permission, .. } if task.spec.permission == Permission::Full => {
            Outcome::needs_recovery(Reason::PermissionAlreadyFull, summary, "It asked for more than full permission.")
        }
        FinalState::Input { kind, text, options } => {
            let wait = SignedDuration::from_secs(task.spec.settings.runs.permission_timeout.get().into());
            let expires_at = (kind == QuestionKind::Permission).then(|| now + wait);
            let text = text::clip(&text, 4000);
            Outcome::asking(Question { id: next_question(task), kind, text, options, expires_at }, summary)
        }
    };
    Action::Stop(Outcome { steps, ..outcome })
}

/// Decides whether an agent's word that it has finished stands.
fn verify(task: &Task, summary: String, steps: Vec<StepResult>) -> Action {
    let job = &task.job;
    let may_correct = job.corrections + 1 < task.spec.settings.checks.tries.get();
    let fail = |outcome: Outcome| {
        let steps = steps.iter().map(|step| StepResult { state: StepState::Failed, ..*step }).collect();
        Action::Stop(Outcome { steps, ..outcome })
    };
    if !job.restored.is_empty() {
        let paths = text::one_line(&job.restored.join(", "), 1000);
        if may_correct {
            return launch(task, Cause::ProtectedPathChanged, &brief::protected_changed(&paths));
        }
        let summary = format!("It changed protected files, which were put back: {paths}");
        return fail(Outcome::failed(Reason::ProtectedPathChanged, summary));
    }
    match task.check_status() {
        CheckStatus::Next(command) => return Action::Launch(Program::Check { command: command.into() }),
        CheckStatus::Failed(check) if may_correct => {
            return launch(task, Cause::CheckFailed, &brief::check_failed(check));
        }
        CheckStatus::Failed(check) => return fail(task.check_failure(check)),
        CheckStatus::NoChecks | CheckStatus::Passed => {}
    }
    if let Some(action) = task.inspect_check_inputs() {
        return action;
    }
    match task.unconfirmed() {
        Some(outcome) => fail(outcome),
        None => Action::Stop(Outcome { steps, ..Outcome::completed(summary) }),
    }
}

fn launch(task: &Task, cause: Cause, follow_up: &str) -> Action {
    let job = &task.job;
    let sessionless = task.spec.team.executor(Role::Solo).agent().is_some_and(|agent| agent.kind == AgentKind::Command);
    let resume = job.session.clone().filter(|_| !sessionless);
    let message = match (&resume, cause) {
        (_, Cause::Start) => brief(task),
        (Some(_), _) => format!("{follow_up}\n\n{}", brief::reminder(task)),
        (None, _) => {
            [brief(task)].iter().chain(&job.history).fold(String::new(), |all, part| all + part + "\n\n") + follow_up
        }
    };
    let approved =
        matches!(&job.answer, Some((question, Answer::Approved)) if question.kind == QuestionKind::Permission);
    let access = if approved { Access::Full } else { task.spec.permission.into() };
    Action::Launch(Program::Agent(AgentLaunch { role: Role::Solo, cause, message, access, resume }))
}

pub fn trouble(task: &Task, result: &RunResult, role: Role, now: Timestamp) -> Outcome {
    let (outcome, settings) = (result.trouble(&task.executor(role).name), &task.spec.settings.runs);
    let waits = settings.retry_after_usage_limit && task.job.limit_waits < USAGE_LIMIT_RETRIES;
    if !(waits && outcome.reason == Some(Reason::UsageLimit)) {
        return outcome;
    }
    let stated = result.fault.as_ref().and_then(|fault| fault.resets_at).filter(|time| *time > now);
    let retry_at = stated.unwrap_or(now + SignedDuration::from_secs(settings.usage_limit_wait.get().into()));
    Outcome { state: State::Pending, retry_at: Some(retry_at), hint: None, ..outcome }
}

fn budget_question(task: &Task, result: &RunResult) -> Outcome {
    if !matches!(result.exit, Exit::Code(_) | Exit::Lingered) {
        return result.trouble(&task.spec.team.executor(Role::Solo).name);
    }
    let summary = result.fault.as_ref().map(|fault| fault.detail.clone()).unwrap_or_default();
    let question = Question {
        id: next_question(task),
        kind: QuestionKind::Budget,
        text: format!("It stopped at its limit ({summary}). Allow as much again?"),
        options: Vec::new(),
        expires_at: None,
    };
    Outcome { reason: Some(Reason::BudgetExhausted), ..Outcome::asking(question, summary) }
}

pub fn refusal(task: &Task) -> Outcome {
    match &task.job.answer {
        Some((Question { kind: QuestionKind::Budget, .. }, _)) => {
            Outcome::failed(Reason::BudgetExhausted, "It used its budget, and more was denied.")
        }
        _ => Outcome::failed(Reason::PermissionDenied, "The request for full permission was denied."),
    }
}

fn next_question(task: &Task) -> String {
    format!("q{}", task.questions + 1)
}
