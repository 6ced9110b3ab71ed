//! What its effects mean for a task: when it needs its folder, when it waits, and how a flow ends.

use jiff::Timestamp;

use super::{FlowSpec, FlowState, StepAction, StepPhase, StepRun};
use crate::task::{Action, Choice, Outcome, Question, QuestionKind, Reason, State, Task};

/// `None` leaves the decision to the task's lifecycle and its executor.
pub fn decide(task: &Task, now: Timestamp) -> Option<Action> {
    let (flow, state) = (task.spec.effects.as_deref()?, &task.effects);
    if task.closing {
        let has_child = state.open().any(|(_, step_run)| step_run.delegates());
        return (state.has_claim() || has_child).then_some(Action::DriveEffects);
    }
    let awaits_dependency = task.spec.after.is_some() && task.snapshots.is_empty();
    if task.state.is_final() || task.state == State::NeedsRecovery || task.spec.held || awaits_dependency {
        return None;
    }
    if !flow.is_flow() && state.open().count() == 0 {
        let was_gated = task.outcome.as_ref().is_some_and(|outcome| outcome.reason == Some(Reason::ApprovalNeeded));
        return was_gated.then(|| Action::Stop(waiting()));
    }
    let running = task.state == State::Running;
    if state.next_move(flow, now, running).is_some() {
        return Some(Action::DriveEffects);
    }
    if state.has_claim() || state.wants_claim() {
        return Some(match task.state {
            State::Running => Action::DriveEffects,
            // It may have to queue, and needs nothing of the user meanwhile.
            State::InputRequired => Action::Stop(waiting()),
            _ => Action::Start { after: None },
        });
    }
    if state.open().any(|(_, step_run)| step_run.emits()) {
        return Some(Action::DriveEffects);
    }
    let outcome = state.outcome(flow);
    let gist = |outcome: &Outcome| {
        (outcome.state, outcome.summary.clone(), outcome.question.as_ref().map(|asked| asked.id.clone()))
    };
    let stands = !running && gist(task.outcome.as_ref().unwrap_or(&waiting())) == gist(&outcome);
    Some(if stands { Action::DriveEffects } else { Action::Stop(outcome) })
}

impl Task {
    /// Whether it says that it needs the user, though what it has just been told may change that.
    pub fn is_reconsidering(&self, now: Timestamp) -> bool {
        let can_move = |flow| self.effects.next_move(flow, now, false).is_some();
        self.state == State::InputRequired
            && (matches!(decide(self, now), Some(Action::Stop(_)))
                || self.spec.effects.as_deref().is_some_and(can_move)
                || self.effects.open().any(|(_, step_run)| step_run.emits()))
    }
}

fn waiting() -> Outcome {
    Outcome::new(State::Pending, None, "Waiting.")
}

impl FlowState {
    /// How the task stands when there is no move to make.
    pub(crate) fn outcome(&self, flow: &FlowSpec) -> Outcome {
        if let Some((_, step_run)) = self.open().find(|(_, step_run)| step_run.is_halted()) {
            let cause = step_run.ending.as_ref().map_or("", |ending| &ending.detail);
            let hint = format!(
                "Find out, by its idempotency key {} if it used that. Then recover with --happened or --not-happened.",
                step_run.key
            );
            let summary = format!("It is not known whether {} happened: {cause}", step_run.label);
            return Outcome::needs_recovery(Reason::EffectUnknown, summary, hint);
        }
        if let Some((number, step_run)) = self.question()
            && let StepAction::Question { text, options } = &self.step_runs[step_run].work
        {
            let kind = if options.is_empty() { QuestionKind::Message } else { QuestionKind::Choice };
            let options =
                options.iter().map(|label| Choice { label: label.clone(), description: String::new() }).collect();
            let question = Question { id: format!("q{number}"), kind, text: text.clone(), options, expires_at: None };
            return Outcome::asking(question, format!("{} has a question.", self.step_runs[step_run].label));
        }
        let gate = |(_, step_run): (usize, &StepRun)| {
            Some(format!(
                "{} needs the approval of {}.",
                step_run.label,
                step_run.gate(flow).filter(|_| step_run.phase == StepPhase::Gated)?
            ))
        };
        let gates: Vec<_> = self.open().filter_map(gate).collect();
        if !gates.is_empty() {
            return Outcome::new(State::InputRequired, Some(Reason::ApprovalNeeded), gates.join("\n"));
        }
        if self.open().count() > 0 {
            return waiting();
        }
        let labels = |which: fn(&&StepRun) -> bool| {
            Vec::from_iter(self.step_runs.iter().filter(which).map(|step_run| step_run.label.as_str()))
        };
        let Some((reason, summary)) = &self.fault else {
            return Outcome::completed(format!(
                "The flow ended. Steps that succeeded: {}.",
                labels(|step_run| step_run.succeeded()).len()
            ));
        };
        let undone = labels(|step_run| step_run.undone);
        let summary =
            if undone.is_empty() { summary.clone() } else { format!("{summary}\nUndone: {}.", undone.join(", ")) };
        match self.failed_undo(flow) {
            Some(trouble) => Outcome::failed(Reason::UndoFailed, format!("{summary}\n{trouble}")),
            None => Outcome::failed(*reason, summary),
        }
    }

    /// Whether every step of a flow is behind it, or every effect that an agent called.
    pub(crate) fn is_complete(&self, flow: &FlowSpec) -> bool {
        let is_passed = |step| !flow.is_flow() || self.is_passed(flow, step);
        self.fault.is_none() && self.open().count() == 0 && (0..flow.definition.steps.len()).all(is_passed)
    }
}
