//! What clients see of every kind of work: its steps, and what it waits for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StepState;
use crate::TaskId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Wait {
    Dispatch,
    /// Its private copy is being made.
    Copy,
    Queue {
        behind: Option<TaskId>,
    },
    Task {
        id: TaskId,
    },
    Timer {
        #[cfg_attr(feature = "openapi", schemars(with = "String"))]
        until: Timestamp,
    },
    /// Another task has met this executor's usage limit.
    Limit {
        executor: String,
        #[cfg_attr(feature = "openapi", schemars(with = "String"))]
        until: Timestamp,
        met_by: TaskId,
    },
    Question {
        id: String,
    },
    Approval {
        step: String,
    },
    Signal {
        name: String,
    },
    State {
        name: String,
    },
    /// For the program that drives it.
    Client,
    /// For a Runner to take it, or for the one that has it to come back.
    Runner {
        name: Option<String>,
        is_down: bool,
        needs: Vec<String>,
    },
    /// The journal cannot be written. The task goes on when it can.
    Storage {
        message: String,
    },
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words: String = match self {
            Self::Dispatch => "waiting to be dispatched".into(),
            Self::Client => "driven by its program".into(),
            Self::Copy => "copying the project".into(),
            Self::Queue { behind: Some(id) } => format!("queued behind {id}"),
            Self::Queue { behind: None } => "queued".into(),
            Self::Task { id } => format!("waiting for {id} to complete"),
            Self::Timer { until } => format!("waiting until {until:.0}"),
            Self::Limit { executor, until, met_by } => {
                format!(
                    "held until {until:.0}, as {met_by} met {executor}'s usage limit; recover or close that to go on sooner"
                )
            }
            Self::Approval { step } => format!("waiting for approval of {step}"),
            Self::Signal { name } => format!("waiting for the signal {name}"),
            Self::State { name } => format!("waiting on the state {name}"),
            Self::Question { id } => format!("waiting for your answer to {id}"),
            Self::Runner { name: Some(name), is_down: true, .. } => {
                format!("waiting for the Runner {name}, which is down")
            }
            Self::Runner { name, needs, .. } => {
                let runner = name.as_ref().map_or("any Runner".into(), |name| format!("the Runner {name}"));
                let needs = if needs.is_empty() { String::new() } else { format!(", and needs {}", needs.join(", ")) };
                format!("queued for {runner}{needs}")
            }
            Self::Storage { message } => format!("paused: {message}"),
        };
        f.write_str(&words)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct StepView {
    pub id: i64,
    pub description: String,
    pub state: StepState,
    /// In the loop, whose work on it was accepted.
    pub executor: Option<String>,
}
