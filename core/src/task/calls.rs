//! A conversation's calls, in words: for the user, and for whoever goes on from it.

use super::Task;
use crate::flow::{StepRole, StepRun, StepRunState};
use crate::text;

const WARNINGS_LISTED: usize = 10;

impl Task {
    fn calls(&self) -> impl Iterator<Item = (&StepRun, StepRole)> {
        let flow = self.spec.effects.as_deref().filter(|_| self.spec.conversation.is_some());
        let step_runs = flow.into_iter().flat_map(|_| self.effects().step_runs.iter());
        step_runs.filter_map(move |step_run| Some((step_run, flow?.definition.steps.get(step_run.step)?.role)))
    }

    /// The calls that could change something, each on a line. It is empty if there were none.
    pub fn calls_made(&self) -> String {
        let line = |(call, _): (&StepRun, StepRole)| {
            let arguments = serde_json::Value::from(call.arguments.clone()).to_string();
            format!("\n- {} {}: {}", call.label, text::one_line(&arguments, 300), call.state())
        };
        match String::from_iter(self.calls().filter(|(call, _)| !call.only_reads()).map(line)) {
            lines if lines.is_empty() => lines,
            lines => format!("\nThese calls have been made for it already:{lines}"),
        }
    }

    /// What a conversation that goes on from this task is told of it. One that ended early must not repeat its calls.
    pub fn question_and_answer(&self) -> (String, String) {
        let question = [&[self.spec.prompt.trim().to_owned()], &self.spec.messages[..]].concat().join("\n");
        match self.final_answer() {
            Some(answer) => (question, answer.text.clone()),
            None => (question + &self.calls_made(), format!("(This was left {}, with no answer.)", self.state)),
        }
    }

    /// A model may answer as if all went well, so whatever failed is said beside its answer.
    pub fn call_warnings(&self) -> Vec<String> {
        let warning = |(call, role): (&StepRun, StepRole)| {
            let cause = text::one_line(call.ending.as_ref().map_or("", |ending| &ending.detail), 300);
            match role {
                StepRole::Hook(_) => format!("The hook {} failed, which is a denial: {cause}", call.label),
                _ => format!("The call {} failed: {cause}", call.label),
            }
        };
        self.calls()
            .filter(|(call, _)| call.state() == StepRunState::Failed)
            .take(WARNINGS_LISTED)
            .map(warning)
            .collect()
    }
}
