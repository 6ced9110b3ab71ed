//! What its effects mean for a task: when it needs its folder, when it waits, and how a flow ends.

use jiff::Timestamp;

use super::{Act, Declared, Phase, Progress, Work};
use crate::task::{Action, Choice, Outcome, Question, QuestionKind, Reason, State, Task};

/// `None` leaves the decision to the task's lifecycle and its executor.
pub fn decide(task: &Task, now: Timestamp) -> Option<Action> {
    let (declared, progress) = (task.spec.effects.as_deref()?, &task.effects);
    if task.closing {
        let has_child = progress.open().any(|(_, act)| act.delegates());
        return (progress.has_claim() || has_child).then_some(Action::Attend);
    }
    let awaits_dependency = task.spec.after.is_some() && task.snapshots.is_empty();
    if task.state.is_final() || task.state == State::NeedsRecovery || task.spec.held || awaits_dependency {
        return None;
    }
    if !declared.is_flow() && progress.open().count() == 0 {
        let was_gated = task.outcome.as_ref().is_some_and(|outcome| outcome.reason == Some(Reason::ApprovalNeeded));
        return was_gated.then(|| Action::Stop(waiting()));
    }
    let running = task.state == State::Running;
    if progress.next_move(declared, now, running).is_some() {
        return Some(Action::Attend);
    }
    if progress.has_claim() || progress.wants_claim() {
        return Some(match task.state {
            State::Running => Action::Attend,
            // It may have to queue, and needs nothing of the user meanwhile.
            State::InputRequired => Action::Stop(waiting()),
            _ => Action::Start { after: None },
        });
    }
    if progress.open().any(|(_, act)| act.emits()) {
        return Some(Action::Attend);
    }
    let outcome = progress.outcome(declared);
    let gist = |outcome: &Outcome| {
        (outcome.state, outcome.summary.clone(), outcome.question.as_ref().map(|asked| asked.id.clone()))
    };
    let stands = !running && gist(task.outcome.as_ref().unwrap_or(&waiting())) == gist(&outcome);
    Some(if stands { Action::Attend } else { Action::Stop(outcome) })
}

impl Task {
    /// Whether it says that it needs the user, though what it has just been told may change that.
    pub fn is_reconsidering(&self, now: Timestamp) -> bool {
        let can_move = |declared| self.effects.next_move(declared, now, false).is_some();
        self.state == State::InputRequired
            && (matches!(decide(self, now), Some(Action::Stop(_)))
                || self.spec.effects.as_deref().is_some_and(can_move)
                || self.effects.open().any(|(_, act)| act.emits()))
    }
}

fn waiting() -> Outcome {
    Outcome::new(State::Pending, None, "Waiting.")
}

impl Progress {
    /// How the task stands when there is no move to make.
    pub(crate) fn outcome(&self, declared: &Declared) -> Outcome {
        if let Some(act) = self.acts.iter().find(|act| act.is_halted()) {
            let cause = act.ending.as_ref().map_or("", |ending| &ending.detail);
            let hint = format!(
                "Find out, by its idempotency key {} if it used that. Then recover with --happened or --not-happened.",
                act.key
            );
            let summary = format!("It is not known whether {} happened: {cause}", act.label);
            return Outcome::needs_recovery(Reason::EffectUnknown, summary, hint);
        }
        if let Some((number, act)) = self.question()
            && let Work::Question { text, options } = &self.acts[act].work
        {
            let kind = if options.is_empty() { QuestionKind::Message } else { QuestionKind::Choice };
            let options =
                options.iter().map(|label| Choice { label: label.clone(), description: String::new() }).collect();
            let question = Question { id: format!("q{number}"), kind, text: text.clone(), options, expires_at: None };
            return Outcome::asking(question, format!("{} has a question.", self.acts[act].label));
        }
        let gate = |(_, act): (usize, &Act)| {
            Some(format!(
                "{} needs the approval of {}.",
                act.label,
                act.gate(declared).filter(|_| act.phase == Phase::Gated)?
            ))
        };
        let gates: Vec<_> = self.open().filter_map(gate).collect();
        if !gates.is_empty() {
            return Outcome::new(State::InputRequired, Some(Reason::ApprovalNeeded), gates.join("\n"));
        }
        if self.open().count() > 0 {
            return waiting();
        }
        let labels =
            |which: fn(&&Act) -> bool| Vec::from_iter(self.acts.iter().filter(which).map(|act| act.label.as_str()));
        let Some((reason, summary)) = &self.fault else {
            return Outcome::completed(format!(
                "The flow ended. Steps that succeeded: {}.",
                labels(|act| act.succeeded()).len()
            ));
        };
        let undone = labels(|act| act.undone);
        let summary =
            if undone.is_empty() { summary.clone() } else { format!("{summary}\nUndone: {}.", undone.join(", ")) };
        match self.failed_undo(declared) {
            Some(trouble) => Outcome::failed(Reason::UndoFailed, format!("{summary}\n{trouble}")),
            None => Outcome::failed(*reason, summary),
        }
    }

    /// Whether every step of a flow is behind it, or every effect that an agent called.
    pub(crate) fn is_complete(&self, declared: &Declared) -> bool {
        let is_passed = |step| !declared.is_flow() || self.is_passed(declared, step);
        self.fault.is_none() && self.open().count() == 0 && (0..declared.definition.steps.len()).all(is_passed)
    }
}
