//! What the loop records. Their JSON is a stored format.

use serde::{Deserialize, Serialize};

use super::{Command, Prompt, Reply, Survey};
use crate::Digest;
use crate::task::Reason;

#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "step", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LoopEvent {
    Surveyed(Survey),
    Asked(Prompt),
    Answered(Reply),
    Planned {
        items: Vec<NewItem>,
        by: Decider,
    },
    AttemptBegan {
        item: i64,
        base: Digest,
    },
    /// The Worker's reply as we read it: what to do, which files it now owes, and what was wrong with it.
    Instructed {
        commands: Vec<Command>,
        owed: Vec<String>,
        complaint: Option<String>,
    },
    /// The result of a command that changed nothing.
    Observed(Observation),
    /// The Worker wrote its files back as they were, and must now name the lines to change.
    Pressed,
    /// The Worker stalled, and starts a new conversation with its files as they are.
    Reset,
    Proposed {
        snapshot: Digest,
        diff: String,
    },
    /// A check failed, and the same Worker gets its output.
    SentForRepair {
        failure: String,
        /// Files whose last repair made no difference, and that are asked for in another way.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        again: Vec<String>,
    },
    /// One of a panel has answered.
    Voted {
        reviewer: String,
        objection: Option<String>,
    },
    Reviewed {
        verdict: Verdict,
        by: Decider,
    },
    /// The item goes to the stronger executor.
    HandedUp {
        item: i64,
    },
    Replanned {
        item: i64,
        with: Vec<String>,
    },
    Reconciled {
        decision: Decision,
        by: Decider,
    },
    /// `docs/todo.md` now holds `text`. `own` lists the files that are the user's, and were left alone.
    ChecklistShown {
        text: String,
        own: Vec<String>,
    },
    /// The user changed it to `text`, which gives these open items. A new one has no id yet.
    ChecklistEdited {
        text: String,
        open: Vec<(Option<i64>, String)>,
    },
}

impl LoopEvent {
    pub fn snapshot(&self) -> Option<Digest> {
        match self {
            Self::AttemptBegan { base: snapshot, .. } | Self::Proposed { snapshot, .. } => Some(*snapshot),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Decider {
    Manager,
    Reviewer,
    Checks,
    /// A fixed rule, where asking a model would add nothing.
    Rule,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewItem {
    pub id: i64,
    pub description: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Observation {
    /// `whole` is the file's digest when all of it is in `text`.
    Shown {
        text: String,
        whole: Option<Digest>,
    },
    Refused {
        text: String,
        whole: Option<Digest>,
    },
    /// An edit that would leave its file unable to parse.
    Malformed {
        text: String,
    },
    /// A whole file that lacks parts of the old one, which the request did not ask to lose.
    Lossy {
        text: String,
    },
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Accept {
        worker: String,
    },
    /// `cause` is the task's reason code, should this rejection turn out to be the last.
    Rework {
        reason: String,
        cause: Reason,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub ratify: Vec<i64>,
    pub send_back: Option<(i64, String)>,
    pub add: Vec<String>,
    pub replace_open: Option<Vec<String>>,
    pub complete: bool,
}
