//! What clients see of every kind of work: its steps, and what it waits for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StepState;
use crate::TaskId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
        until: Timestamp,
    },
    /// Another task has met this executor's usage limit.
    Limit {
        executor: String,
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
    /// The journal cannot be written. The task goes on when it can.
    Storage {
        message: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepView {
    pub id: i64,
    pub description: String,
    pub state: StepState,
    /// In the loop, whose work on it was accepted.
    pub executor: Option<String>,
}
