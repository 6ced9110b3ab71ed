//! What the journal holds of effects. Step runs are named by their position, counted from 0.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ApprovalDecision, ConditionReading, NOT_HAPPENED, StepAction, UNKNOWN};
use crate::TaskId;
use crate::outcome::Reason;
use crate::run::{Exit, RunResult};
use crate::snapshot::Change;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "effect", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", prefix = "effect_")]
pub enum EffectEvent {
    /// `undoes` is the step run that it compensates for, and `arguments` are an agent's.
    Began {
        #[serde(rename = "act")]
        step_run: usize,
        step: usize,
        label: String,
        work: StepAction,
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
        #[serde(rename = "act")]
        step_run: usize,
        decision: ApprovalDecision,
    },
    Tallied {
        #[serde(rename = "act")]
        step_run: usize,
        approved: Vec<String>,
    },
    /// Whenever its condition is found to have changed, up to the moment of its claim.
    Observed {
        #[serde(rename = "act")]
        step_run: usize,
        #[serde(rename = "sighting")]
        reading: ConditionReading,
    },
    Claimed {
        #[serde(rename = "act")]
        step_run: usize,
        run: u32,
        reconciles: bool,
        /// By which the program that made the claim is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        token: Option<String>,
    },
    /// The `runner` that made this claim has lost the task, and its program may be at work `until`. With no name, it
    /// was the claim of a client that has fallen silent.
    Orphaned {
        #[serde(rename = "act")]
        step_run: usize,
        runner: String,
        until: Timestamp,
    },
    Delegated {
        #[serde(rename = "act")]
        step_run: usize,
        task: TaskId,
    },
    Ended {
        #[serde(rename = "act")]
        step_run: usize,
        ending: StepOutcome,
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

impl EffectEvent {
    /// The position of the step run that it is about.
    pub fn step_run(&self) -> Option<usize> {
        match self {
            Self::Began { step_run, .. }
            | Self::Decided { step_run, .. }
            | Self::Tallied { step_run, .. }
            | Self::Observed { step_run, .. }
            | Self::Claimed { step_run, .. }
            | Self::Orphaned { step_run, .. }
            | Self::Delegated { step_run, .. }
            | Self::Ended { step_run, .. } => Some(*step_run),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepOutcome {
    pub verdict: StepVerdict,
    pub by: OutcomeSource,
    pub output: String,
    /// Whether `output` is not exactly what was printed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inexact: bool,
    pub code: Option<i32>,
    /// For people: how it ended, and the end of its standard error.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepVerdict {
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
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OutcomeSource {
    Program,
    Reconciler,
    Task,
    State,
    User,
    /// It follows from the entries before it and the time.
    Rule,
}

impl StepOutcome {
    pub fn new(verdict: StepVerdict, by: OutcomeSource, detail: impl Into<String>) -> Self {
        Self { verdict, by, output: String::new(), is_inexact: false, code: None, detail: detail.into() }
    }

    pub fn done(by: OutcomeSource, output: impl Into<String>) -> Self {
        Self { output: output.into(), ..Self::new(StepVerdict::Done, by, "") }
    }

    /// Only a program that ended by itself has said what happened.
    pub fn of_run(result: RunResult, reconciles: bool) -> Self {
        let verdict = match (&result.exit, reconciles) {
            (Exit::Code(0), _) => StepVerdict::Done,
            (Exit::Code(NOT_HAPPENED), true) => StepVerdict::NotHappened,
            (_, true) | (Exit::Code(UNKNOWN), _) => StepVerdict::Unknown,
            (Exit::Code(_) | Exit::NotStarted(_), _) => StepVerdict::Failed,
            _ => StepVerdict::Unknown,
        };
        let (by, who) =
            if reconciles { (OutcomeSource::Reconciler, "its reconciler") } else { (OutcomeSource::Program, "it") };
        Self {
            output: result.output.trim_end_matches(['\r', '\n']).into(),
            is_inexact: result.is_inexact,
            code: if let Exit::Code(code) = result.exit { Some(code) } else { None },
            ..Self::new(verdict, by, format!("{who} {}\n{}", result.exit, result.diagnostics).trim_end())
        }
    }
}
