//! What the loop records. Their JSON is a stored format.

use serde::{Deserialize, Serialize};

use super::legacy::LegacyEvent;
use super::worker::propose::FileOp;
use super::worker::protocol::Command;
use super::worker::scope::Scope;
use super::worker::select::Assessment;
use super::{Candidate, Context, Observation, Prompt};
use crate::Digest;
use crate::model::Reply;
use crate::outcome::Reason;
use crate::run::Probe;

#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "step", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LoopEvent {
    /// The parts of the project that were found for the Manager or the Worker to see.
    Located(Context),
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
    /// The Worker wants to look things up, or run them, before it answers.
    Commanded {
        commands: Vec<Command>,
    },
    /// The result of the first of those commands, unless it was run.
    Looked(Observation),
    /// The Worker's reply could not be used, and it is told why.
    Complained {
        complaint: String,
    },
    /// Words for a Worker that has tools: its item, a failed check, or a complaint.
    Briefed {
        text: String,
    },
    /// Such a Worker's next call is not carried out.
    Refused {
        problem: String,
    },
    Scoped(Scope),
    /// The Worker's word on whether the request asks for a deletion, a rename, or the loss of something in a file.
    RemovalWeighed {
        removal: String,
        intended: bool,
    },
    /// Its second word on a request that it took for a question.
    QuestionWeighed {
        wants_change: bool,
    },
    CallsWritten(Probe),
    /// How the code behaves before the work is known.
    Reproduced,
    /// The Worker's edits to the file that was asked for, and what it wants run once they are all written.
    Drafted {
        ops: Vec<FileOp>,
        runs: Vec<Vec<String>>,
    },
    /// The Worker gave only new lines, and each of these puts them in another place.
    Placed {
        places: Vec<FileOp>,
    },
    Built(Candidate),
    /// A candidate was tried. Unless it is `kept`, it is taken out of the folder.
    Judged {
        assessment: Assessment,
        kept: bool,
    },
    /// The best of the candidates is written again.
    Chosen {
        candidate: usize,
    },
    /// The request was a question.
    Explained {
        answer: String,
    },
    /// An attempt that an earlier release left unfinished is taken back, and does not count.
    Restarted,
    /// The task gives up, and keeps its best candidate for `task restore`.
    Shelved,
    /// The Worker stalled, and starts a new conversation with its files as they are.
    Reset,
    Proposed {
        snapshot: Digest,
        diff: String,
    },
    /// A check failed, and the agent that did the work gets its output.
    SentForRepair {
        failure: String,
        /// Only format 1 wrote these.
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
    #[serde(untagged)]
    Legacy(LegacyEvent),
}

impl LoopEvent {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Legacy(event) => event.into(),
            other => other.into(),
        }
    }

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
    /// A message that the user sent while the task ran.
    User,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewItem {
    pub id: i64,
    pub description: String,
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
