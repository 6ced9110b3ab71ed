//! What the journal holds of effects. Acts are named by their position, counted from 0.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Decision, NOT_HAPPENED, Sighting, UNKNOWN, Work};
use crate::TaskId;
use crate::snapshot::Change;
use crate::task::{Exit, Reason, RunResult};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "effect", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", prefix = "effect_")]
pub enum EffectEvent {
    /// `undoes` is the act that it compensates for, and `arguments` are an agent's.
    Began {
        act: usize,
        step: usize,
        label: String,
        work: Work,
        undoes: Option<usize>,
        arguments: Map<String, Value>,
    },
    Skipped {
        step: usize,
        label: String,
    },
    Looped {
        step: usize,
        label: String,
        again: bool,
    },
    Decided {
        act: usize,
        decision: Decision,
    },
    Tallied {
        act: usize,
        approved: Vec<String>,
    },
    /// Whenever its condition is found to have changed, up to the moment of its claim.
    Observed {
        act: usize,
        sighting: Sighting,
    },
    Claimed {
        act: usize,
        run: u32,
        reconciles: bool,
    },
    Delegated {
        act: usize,
        task: TaskId,
    },
    Ended {
        act: usize,
        ending: Ending,
    },
    Signalled {
        name: String,
        key: String,
        data: String,
    },
    /// The flow goes no further, and undoes what it did.
    Faulted {
        reason: Reason,
        summary: String,
    },
    /// What happened to the folder while the flow, or a task of its own, held it.
    Changed {
        changes: Vec<Change>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub verdict: Verdict,
    pub by: Witness,
    pub output: String,
    pub code: Option<i32>,
    /// For people: how it ended, and the end of its standard error.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Done,
    Failed,
    Unknown,
    NotHappened,
    Denied,
    Expired,
    Cancelled,
}

/// On whose word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Witness {
    Program,
    Reconciler,
    Task,
    State,
    User,
    /// It follows from the entries before it and the time.
    Rule,
}

impl Ending {
    pub fn new(verdict: Verdict, by: Witness, detail: impl Into<String>) -> Self {
        Self { verdict, by, output: String::new(), code: None, detail: detail.into() }
    }

    pub fn done(by: Witness, output: impl Into<String>) -> Self {
        Self { output: output.into(), ..Self::new(Verdict::Done, by, "") }
    }

    /// Only a program that ended by itself has said what happened.
    pub fn of_run(result: RunResult, reconciles: bool) -> Self {
        let verdict = match (&result.exit, reconciles) {
            (Exit::Code(0), _) => Verdict::Done,
            (Exit::Code(NOT_HAPPENED), true) => Verdict::NotHappened,
            (_, true) | (Exit::Code(UNKNOWN), _) => Verdict::Unknown,
            (Exit::Code(_) | Exit::NotStarted(_), _) => Verdict::Failed,
            _ => Verdict::Unknown,
        };
        let (by, who) = if reconciles { (Witness::Reconciler, "its reconciler") } else { (Witness::Program, "it") };
        Self {
            output: result.output.trim_end_matches(['\r', '\n']).into(),
            code: if let Exit::Code(code) = result.exit { Some(code) } else { None },
            ..Self::new(verdict, by, format!("{who} {}\n{}", result.exit, result.diagnostics).trim_end())
        }
    }
}
