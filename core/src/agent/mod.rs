//! One agent with the whole job: launch it, judge its marker, verify, and follow up.

mod brief;
pub mod marker;
mod state;

use jiff::{SignedDuration, Timestamp};

pub use brief::brief;
use marker::{FinalState, Marker};
pub use state::AgentState;

use crate::checks::{CheckStatus, Checks};
use crate::config::{AgentKind, Permission};
use crate::ledger::Ledger;
use crate::outcome::{Answer, Outcome, Question, QuestionKind, Reason, State, StepResult, StepState};
use crate::run::{Access, AgentLaunch, Cause, Exit, FaultKind, Program, Role, RunResult};
use crate::snapshot::Change;
use crate::spec::Spec;
use crate::{TaskId, text};

const USAGE_LIMIT_RETRIES: u32 = 5;

/// What an agent's work is decided from.
pub struct AgentTask<'a> {
    pub id: TaskId,
    pub spec: &'a Spec,
    pub ledger: &'a Ledger,
    pub checks: &'a Checks,
    pub state: &'a AgentState,
    /// How many questions the task has asked, and how often it has waited for a usage limit to reset.
    pub questions: u32,
    pub limit_waits: u32,
    /// The user's messages that it has not been given.
    pub unread: &'a [String],
}

#[derive(Debug)]
pub enum AgentAction {
    Launch(Program),
    /// Find which of these changes are to files that the checks run.
    InspectCheckInputs(Vec<Change>),
    Stop(Outcome),
}

pub fn decide(task: &AgentTask, now: Timestamp) -> AgentAction {
    let state = task.state;
    let Some(result) = &state.result else {
        return match (&state.answer, &state.last_launch) {
            (Some((question, answer)), _) => launch(task, Cause::Answer, &brief::answer(question, answer)),
            (None, Some(_)) => launch(task, Cause::Recovery, brief::RECOVERY),
            (None, None) => {
                task.checks.next_baseline().map_or_else(|| launch(task, Cause::Start, ""), AgentAction::Launch)
            }
        };
    };
    if !task.unread.is_empty() && (result.exited_cleanly() || result.exit == Exit::Stopped) {
        return launch(task, Cause::Message, brief::GO_ON);
    }
    match (result.fault.as_ref().map(|fault| fault.kind), &state.last_launch) {
        (Some(FaultKind::SessionUnknown), Some(last)) if last.resume.is_some() => {
            let message = match last.cause {
                Cause::Start => brief(task),
                _ => format!("{}\n\n{}\n\n{}", brief(task), brief::SESSION_LOST, last.message),
            };
            let launch = AgentLaunch { cause: Cause::SessionLost, message, resume: None, ..last.clone() };
            return AgentAction::Launch(Program::Agent(launch));
        }
        (Some(FaultKind::Budget), _) => return AgentAction::Stop(budget_question(task, result)),
        _ if !result.exited_cleanly() => {
            let who = &task.spec.team.executor(Role::Solo).name;
            return AgentAction::Stop(trouble(task.spec, who, result, task.limit_waits, now));
        }
        _ => {}
    }
    let step_ids: Vec<_> = task.spec.steps_or_default().iter().map(|step| step.id).collect();
    match marker::parse(&result.output, task.id, &step_ids, &task.spec.locked_steps) {
        Ok(marker) => conclude(task, marker, now),
        Err((Reason::CompletionMarkerMissing, _)) if !state.was_reminded => {
            launch(task, Cause::MarkerMissing, brief::MARKER_MISSING)
        }
        Err((reason, rule)) => {
            let mut summary = format!("The final marker is not valid: {rule}.");
            match task.checks.status() {
                CheckStatus::Next(command) => return AgentAction::Launch(Program::Check { command: command.into() }),
                CheckStatus::Failed(check) => summary += &format!(" {}", check.explain(3000)),
                CheckStatus::Passed => summary += " Its checks pass.",
                CheckStatus::NoChecks => {}
            }
            if !result.denied.is_empty() {
                summary += &format!(" It was denied permission for: {}", text::clip(&result.denied.join("; "), 1000));
            }
            AgentAction::Stop(Outcome::failed(reason, summary))
        }
    }
}

fn conclude(task: &AgentTask, Marker { declared, summary, steps }: Marker, now: Timestamp) -> AgentAction {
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
            Outcome::asking(
                Question { id: next_question(task), kind, text, options, expires_at, is_for_one_call: false },
                summary,
            )
        }
    };
    AgentAction::Stop(Outcome { steps, ..outcome })
}

/// Decides whether an agent's word that it has finished stands.
fn verify(task: &AgentTask, summary: String, steps: Vec<StepResult>) -> AgentAction {
    let state = task.state;
    let may_correct = state.corrections + 1 < task.spec.settings.checks.tries.get();
    let fail = |outcome: Outcome| {
        let steps = steps.iter().map(|step| StepResult { state: StepState::Failed, ..*step }).collect();
        AgentAction::Stop(Outcome { steps, ..outcome })
    };
    if !state.restored.is_empty() {
        let paths = text::one_line(&state.restored.join(", "), 1000);
        if may_correct {
            return launch(task, Cause::ProtectedPathChanged, &brief::protected_changed(&paths));
        }
        let summary = format!("It changed protected files, which were put back: {paths}");
        return fail(Outcome::failed(Reason::ProtectedPathChanged, summary));
    }
    match task.checks.status() {
        CheckStatus::Next(command) => return AgentAction::Launch(Program::Check { command: command.into() }),
        CheckStatus::Failed(check) if may_correct => {
            return launch(task, Cause::CheckFailed, &brief::check_failed(check));
        }
        CheckStatus::Failed(check) => return fail(task.checks.failure(check)),
        CheckStatus::NoChecks | CheckStatus::Passed => {}
    }
    if let Some(changes) = task.checks.uninspected(task.ledger) {
        return AgentAction::InspectCheckInputs(changes);
    }
    match task.checks.evidence(task.ledger).refusal(task.spec) {
        Some(outcome) => fail(outcome),
        None => AgentAction::Stop(Outcome { steps, ..Outcome::completed(summary) }),
    }
}

fn launch(task: &AgentTask, cause: Cause, follow_up: &str) -> AgentAction {
    let state = task.state;
    let sessionless = task.spec.team.executor(Role::Solo).agent().is_some_and(|agent| agent.kind == AgentKind::Command);
    let resume = if sessionless { None } else { state.session.clone() };
    let follow_up = &(brief::messages(task.unread) + follow_up);
    let message = match (&resume, cause) {
        (_, Cause::Start) => brief(task),
        (Some(_), _) => {
            let earlier = state.undelivered.as_deref().map(brief::repeated).unwrap_or_default();
            format!("{earlier}{follow_up}\n\n{}", brief::reminder(task))
        }
        (None, _) => {
            [brief(task)].iter().chain(&state.history).fold(String::new(), |all, part| all + part + "\n\n") + follow_up
        }
    };
    let approved =
        matches!(&state.answer, Some((question, Answer::Approved)) if question.kind == QuestionKind::Permission);
    let access = if approved { Access::Full } else { task.spec.permission.into() };
    AgentAction::Launch(Program::Agent(AgentLaunch { role: Role::Solo, cause, message, access, resume }))
}

/// How a task stops after an agent's unclean end. At a usage limit it waits for the reset, a few times.
pub fn trouble(spec: &Spec, who: &str, result: &RunResult, limit_waits: u32, now: Timestamp) -> Outcome {
    let (outcome, settings) = (result.trouble(who), &spec.settings.runs);
    let waits = settings.retry_after_usage_limit && limit_waits < USAGE_LIMIT_RETRIES;
    if !(waits && outcome.reason == Some(Reason::UsageLimit)) {
        return outcome;
    }
    let retry_at = limit_reset(spec, result.fault.as_ref().and_then(|fault| fault.resets_at), now);
    Outcome { state: State::Pending, retry_at: Some(retry_at), hint: None, ..outcome }
}

/// When a usage limit that is met `now` is taken to end.
pub fn limit_reset(spec: &Spec, stated: Option<Timestamp>, now: Timestamp) -> Timestamp {
    let usual = SignedDuration::from_secs(spec.settings.runs.usage_limit_wait.get().into());
    stated.filter(|time| *time > now).unwrap_or(now + usual)
}

fn budget_question(task: &AgentTask, result: &RunResult) -> Outcome {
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
        is_for_one_call: false,
    };
    Outcome { reason: Some(Reason::BudgetExhausted), ..Outcome::asking(question, summary) }
}

/// How the task ends if the user has denied what the agent asked for.
pub fn refusal(state: &AgentState) -> Option<Outcome> {
    let Some((question, Answer::Denied)) = &state.answer else { return None };
    Some(match question.kind {
        QuestionKind::Budget => Outcome::failed(Reason::BudgetExhausted, "It used its budget, and more was denied."),
        _ => Outcome::failed(Reason::PermissionDenied, "The request for full permission was denied."),
    })
}

fn next_question(task: &AgentTask) -> String {
    format!("q{}", task.questions + 1)
}
