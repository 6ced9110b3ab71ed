//! What its effects mean for a task: when it needs its folder, when it waits, and how a flow ends.

use jiff::Timestamp;

use super::{FlowForm, FlowSpec, FlowState, StepAction, StepPhase, StepRun};
use crate::outcome::{Choice, Outcome, Question, QuestionKind, Reason, State};

/// What a task's effects are decided from.
pub struct FlowTask<'a> {
    pub flow: &'a FlowSpec,
    pub effects: &'a FlowState,
    pub state: State,
    /// How the task last stopped.
    pub outcome: Option<&'a Outcome>,
    pub is_closing: bool,
    /// Whether it is held, or has yet to see the end of the task that it runs after.
    pub is_held_back: bool,
}

#[derive(Debug)]
pub enum FlowAction {
    /// Make the moves that the steps allow, carry out their claims, and wait for what they wait for.
    Drive,
    /// Take the folder, which the next step needs.
    Start,
    Stop(Box<Outcome>),
}

/// `None` leaves the decision to the task's lifecycle and its executor.
pub fn decide(task: &FlowTask, now: Timestamp) -> Option<FlowAction> {
    let FlowTask { flow, effects, .. } = *task;
    if task.is_closing {
        let has_child = effects.open().any(|(_, step_run)| step_run.delegates());
        return (effects.has_claim() || has_child).then_some(FlowAction::Drive);
    }
    if task.state.is_final() || task.state == State::NeedsRecovery || task.is_held_back {
        return None;
    }
    if flow.definition.form == FlowForm::Client {
        // Its other steps are watched until they too have ended or lapsed.
        return Some(if effects.is_halted() && !effects.has_claim() {
            FlowAction::Stop(effects.outcome(flow).into())
        } else {
            FlowAction::Drive
        });
    }
    if !flow.is_flow() && effects.open().count() == 0 {
        let was_gated = task.outcome.is_some_and(|outcome| outcome.reason == Some(Reason::ApprovalNeeded));
        return was_gated.then(|| FlowAction::Stop(waiting().into()));
    }
    let running = task.state == State::Running;
    if effects.next_move(flow, now, running).is_some() {
        return Some(FlowAction::Drive);
    }
    if effects.has_claim() || effects.wants_claim() {
        return Some(match task.state {
            State::Running => FlowAction::Drive,
            // It may have to queue, and needs nothing of the user meanwhile.
            State::InputRequired => FlowAction::Stop(waiting().into()),
            _ => FlowAction::Start,
        });
    }
    if effects.open().any(|(_, step_run)| step_run.emits()) {
        return Some(FlowAction::Drive);
    }
    let outcome = effects.outcome(flow);
    let gist = |outcome: &Outcome| {
        (outcome.state, outcome.summary.clone(), outcome.question.as_ref().map(|asked| asked.id.clone()))
    };
    let stands = !running && gist(task.outcome.unwrap_or(&waiting())) == gist(&outcome);
    Some(if stands { FlowAction::Drive } else { FlowAction::Stop(outcome.into()) })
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
            let schema = &flow.definition.steps[self.step_runs[step_run].step].schema;
            let question = Question {
                id: format!("q{number}"),
                kind,
                text: schema
                    .iter()
                    .fold(text.clone(), |text, schema| format!("{text}\nThe answer must satisfy {schema}")),
                options,
                expires_at: None,
                is_for_one_call: false,
            };
            return Outcome::asking(question, format!("{} has a question.", self.step_runs[step_run].label));
        }
        let gated = self.open().filter(|(_, step_run)| step_run.phase == StepPhase::Gated);
        let need = |(_, step_run): (usize, &StepRun)| {
            Some(format!("{} needs the approval of {}.", step_run.label, step_run.gate(flow)?))
        };
        let gates: Vec<_> = gated.filter_map(need).collect();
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
