//! The commands that move a task on. Every hint about a task's state comes from here, so none is refused in turn.

use super::{Instruction, Task, Work};
use crate::flow::StepRunState;
use crate::ledger::Purpose;
use crate::outcome::{Reason, State};
use crate::{Code, Error};

impl Task {
    /// Arguments for `bidctl`, the likeliest first. A word in capitals is for the user to fill in.
    pub fn next_steps(&self) -> Vec<String> {
        let id = self.id;
        let each = |verbs: &[&str]| Vec::from_iter(verbs.iter().map(|verb| verb.replacen("ID", &id.to_string(), 1)));
        if let Some(purpose) = self.ledger.unfinished() {
            return match purpose {
                Purpose::Rollback => each(&["vc rollback STATE"]),
                Purpose::Restore => each(&["task restore ID PATH"]),
                _ => vec![format!("task {purpose} {id}")],
            };
        }
        if let Some(next) = self.continued_by.or(self.winner()) {
            return vec![format!("task status {next}")];
        }
        if let Some(question) = self.question() {
            return vec![format!("task respond {id} \"ANSWER\" --input {}", question.id), format!("task close {id}")];
        }
        let reason = self.outcome.as_ref().and_then(|outcome| outcome.reason);
        let mut steps = match self.state {
            _ if self.closing => each(&["task wait ID"]),
            State::InputRequired => self.for_each_step(StepRunState::AwaitingApproval, |step| {
                ["", " --deny"].map(|verdict| format!("approve {id} {step} --key KEY{verdict}"))
            }),
            State::Pending | State::Failed if self.spec.checklist && self.is_resumable() => each(&["resume"]),
            State::Pending if self.spec.held => each(&["task dispatch ID", "task close ID"]),
            State::Pending | State::Running => each(&["task wait ID", "task close ID"]),
            State::NeedsRecovery if reason == Some(Reason::EffectUnknown) => {
                self.for_each_step(StepRunState::Unknown, |step| {
                    let happened = if self.is_client_run() { "happened --output VALUE" } else { "happened" };
                    [happened, "not-happened"].map(|word| format!("task recover {id} --step {step} --{word}"))
                })
            }
            State::NeedsRecovery if self.ledger.undone.is_some() => each(&["task retry ID", "task close ID"]),
            State::NeedsRecovery => each(&["task recover ID", "task close ID"]),
            State::Failed if reason == Some(Reason::CheckCannotStart) => {
                return each(&["task handoff ID \"PROMPT\" --check \"CMD\""]);
            }
            State::Failed => each(&["task logs ID"]),
            State::Completed | State::Closed => Vec::new(),
        };
        if self.state == State::InputRequired {
            steps.push(format!("task close {id}"));
        }
        // A ladder has a new grant for the next iteration.
        let needs_grant = self.has_lost_its_grant() && self.spec.ladder.is_none();
        if self.state.is_final() && self.has_unapplied_work() {
            steps.extend(each(&["task diff ID", "task apply ID"]));
            steps.extend(self.origin.base.iter().map(|_| format!("task apply {id} --branch NAME")));
            steps.extend((self.require_can_hand_off().is_ok() && !needs_grant).then(|| format!("task rebase {id}")));
        }
        let is_halted = self.spec.conversation.is_some() && !self.state.is_active() && self.effects().has_doubt();
        let is_stuck_away = self.state == State::NeedsRecovery && self.has_files_away();
        let is_busy = self.closing || self.state == State::InputRequired || is_stuck_away;
        if self.work.takes_messages() && !is_busy && !is_halted && !self.spec.checklist {
            steps.extend(each(&[if needs_grant {
                "task handoff ID \"PROMPT\" --grant FILE"
            } else {
                "task send ID \"MESSAGE\""
            }]));
        }
        if matches!(self.state, State::Failed | State::Closed) && self.retry().is_ok() {
            steps.push(format!("task retry {id}"));
        }
        let can =
            |purpose| self.wanted_changes(purpose, &Instruction::default()).is_ok_and(|changes| !changes.is_empty());
        if self.state.is_final() {
            steps.extend(
                [Purpose::Undo, Purpose::Redo].into_iter().filter(|it| can(*it)).map(|it| format!("task {it} {id}")),
            );
        }
        steps
    }

    fn for_each_step(&self, state: StepRunState, commands: impl Fn(&str) -> [String; 2]) -> Vec<String> {
        let steps = self.effect_views().into_iter().filter(|step_run| step_run.state == state);
        steps.flat_map(|step_run| commands(&shlex::try_quote(&step_run.step).unwrap_or_default())).collect()
    }

    fn is_resumable(&self) -> bool {
        matches!(self.work, Work::Loop(_)) && (self.spec.held || self.state == State::Failed)
    }

    /// The refusal of a command that its state or its kind does not allow.
    pub fn cannot(&self, verb: &str) -> Error {
        let steps = Vec::from_iter(self.next_steps().iter().map(|step| format!("`bidctl {step}`")));
        let hint = if steps.is_empty() { "Submit a new task.".into() } else { format!("Try {}.", steps.join(" or ")) };
        let kind = match self.work {
            Work::Flow(_) => "a flow, and ",
            Work::Contest(_) => "a --best-of, and ",
            Work::Agent { .. } | Work::Loop(_) | Work::Conversation(_) => "",
        };
        let sequel = self.continued_by.map(|next| format!(", and {next} continues it")).unwrap_or_default();
        Error::new(Code::WrongState, format!("cannot {verb} {}: it is {kind}{}{sequel}", self.id, self.state), hint)
    }
}
