//! What a task's evidence comes to. A verifier works it out again and compares, so its shape is part of the format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::flow::{OutcomeSource, StepAction, StepRun, StepVerdict, VoteCount};
use crate::grant::Chain;
use crate::outcome::{Reason, State};
use crate::spec::Principal;
use crate::task::Task;
use crate::{Digest, TaskId};

#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub task: TaskId,
    pub request: String,
    pub dir: PathBuf,
    pub executors: Vec<String>,
    pub dispatched_by: Option<TaskId>,
    /// Who acted on whose behalf, from the user down to this task.
    pub grant: Chain,
    pub state: State,
    pub reason: Option<Reason>,
    /// The folder's first and last snapshots.
    pub before: Option<Digest>,
    pub after: Option<Digest>,
    pub checks: Vec<Check>,
    pub effects: Vec<Effect>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<Principal>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub passed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Effect {
    pub step: String,
    pub key: String,
    pub verdict: Option<StepVerdict>,
    pub by: Option<OutcomeSource>,
    pub undone: bool,
    pub task: Option<TaskId>,
    pub approved: Vec<String>,
    pub denied: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vote: Option<VoteCount>,
}

impl Summary {
    pub(super) fn of(task: &Task) -> Self {
        let spec = &task.spec;
        let effect = |step_run: &StepRun| {
            let tally = spec.effects.as_deref().and_then(|flow| step_run.tally(flow)).unwrap_or_default();
            Effect {
                step: step_run.label.clone(),
                key: step_run.key.clone(),
                verdict: step_run.ending.as_ref().map(|ending| ending.verdict),
                by: step_run.ending.as_ref().map(|ending| ending.by),
                undone: step_run.undone,
                task: step_run.child,
                approved: tally.approved,
                denied: tally.denied,
                vote: match (&step_run.work, &step_run.ending) {
                    (StepAction::Vote(_), Some(ending)) => serde_json::from_str(&ending.output).ok(),
                    _ => None,
                },
            }
        };
        Self {
            task: task.id,
            principal: spec.on_behalf_of(),
            request: spec.prompt.clone(),
            dir: spec.dir.clone(),
            executors: spec.team.members().iter().map(|member| member.name.clone()).collect(),
            dispatched_by: spec.parent,
            grant: spec.grant.clone(),
            state: task.state,
            reason: task.outcome.as_ref().and_then(|outcome| outcome.reason),
            before: task.snapshots.first().copied(),
            after: task.snapshots.last().copied(),
            checks: task
                .checks
                .results
                .iter()
                .map(|ran| Check { command: ran.command.clone(), passed: ran.passed() })
                .collect(),
            effects: task.effects().step_runs.iter().map(effect).collect(),
        }
    }
}
