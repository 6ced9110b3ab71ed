//! Asking the task's retrievers about its request, once, before any executor sees it.

use serde_json::Map;

use super::{Action, Event, Task};
use crate::flow::StepRole;
use crate::outcome::{Outcome, Reason};

impl Task {
    pub(super) fn retrieval_action(&self) -> Option<Action> {
        let (flow, effects) = (self.spec.effects.as_deref()?, self.effects());
        let mut retrievals = flow.definition.steps.iter().enumerate().filter_map(|(position, step)| match step.role {
            StepRole::Retrieval { top, optional } => Some((position, &step.name, top, optional)),
            _ => None,
        });
        let (step, name, top, optional) = retrievals.nth(self.spec.documents.len())?;
        // One that failed before the task was last set going is asked again.
        let asked = effects.step_runs.iter().skip(self.step_runs_at_resume).find(|step_run| step_run.step == step);
        let found = match asked {
            Some(step_run) => step_run.documents(top),
            None => {
                let query =
                    Map::from_iter([("query".into(), self.spec.prompt.trim().into()), ("k".into(), top.into())]);
                match effects.call(flow, step, &query) {
                    Ok(began) => return Some(Action::Record(vec![began.into()])),
                    Err(problem) => Err(problem),
                }
            }
        };
        Some(match found {
            Ok(documents) => Action::Record(vec![Event::Retrieved { documents }]),
            Err(_) if optional => Action::Record(vec![Event::Retrieved {
                documents: format!("The documents of {name} could not be searched."),
            }]),
            Err(problem) => Action::Stop(Outcome::needs_recovery(
                Reason::RetrieverFailed,
                format!("The retriever {name} failed: {problem}"),
                "Mend it, and recover the task.",
            )),
        })
    }
}
