//! The loop's state as clients see it.

use serde::{Deserialize, Serialize};

use super::LoopState;
use super::item::{Item, ItemStatus};
use crate::outcome::{State, StepState, StepView};
use crate::text;

/// A line of code that a Worker wrote to show what was asked for, and that failed before the work.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct ExampleView {
    /// The module that it runs in.
    pub path: String,
    pub code: String,
    /// What it gave before the work.
    pub before: String,
    /// Whether the accepted work passed it.
    pub passed: bool,
}

impl std::fmt::Display for ExampleView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let now = if self.passed { "It passes now" } else { "It does not pass" };
        write!(f, "in {}, {}. Before the work it {}. {now}.", self.path, self.code, self.before)
    }
}

impl LoopState {
    pub fn step_views(&self, task: State) -> Vec<StepView> {
        let current = self.next_item().map(|item| item.id);
        let view = |item: &Item| {
            let state = match (item.status, task) {
                (ItemStatus::Ratified, _) => StepState::Done,
                (ItemStatus::Provisional, _) => StepState::Provisional,
                (ItemStatus::Open, State::Running) if Some(item.id) == current => StepState::Running,
                (ItemStatus::Open, State::Failed) if Some(item.id) == current => StepState::Failed,
                (ItemStatus::Open, _) => StepState::Pending,
            };
            StepView { id: item.id, description: item.description.clone(), state, executor: item.worker.clone() }
        };
        self.items.iter().map(view).collect()
    }

    pub fn activity(&self) -> String {
        let (Some(attempt), Some(item)) = (&self.attempt, self.next_item()) else {
            return match (self.items.is_empty(), &self.conversation) {
                (true, _) => "planning",
                (false, Some(_)) => "updating the plan",
                (false, None) => "working",
            }
            .into();
        };
        let doing = match self.conversation.as_ref().and_then(|conversation| conversation.last.focus.as_ref()) {
            Some(path) => format!("writing {path}"),
            None => attempt.phase.to_string(),
        };
        match item.rejections {
            0 => format!("T{}: {doing}", item.id),
            rejections => format!("T{}, attempt {}: {doing}", item.id, rejections + 1),
        }
    }

    pub fn answer(&self) -> Option<String> {
        let answers = Vec::from_iter(self.items.iter().filter_map(|item| item.answer.as_deref()));
        (!answers.is_empty()).then(|| answers.join("\n\n"))
    }

    /// The examples of the accepted items, and that of the work under way or given up.
    pub fn example_views(&self) -> Vec<ExampleView> {
        let accepted = self.items.iter().filter_map(|item| item.example.as_ref());
        let open = match &self.attempt {
            Some(attempt) => attempt.reproduction_or(&self.setbacks),
            None => self.setbacks.reproduction.as_ref(),
        };
        let all = accepted.map(|(reproduction, passed)| (reproduction, *passed)).chain(open.map(|it| (it, false)));
        all.filter_map(|(reproduction, passed)| reproduction.view(passed)).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let of_item = |item: &Item| {
            Vec::from_iter(item.doubts.iter().map(|doubt| format!("T{}: {}", item.id, text::one_line(doubt, 400))))
        };
        self.items.iter().flat_map(of_item).collect()
    }
}
