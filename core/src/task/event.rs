//! The facts that the journal holds. Their JSON is a stored format: add to it, and never rename or remove.

use serde::{Deserialize, Serialize};

use super::{LeftBehind, Placed};
use crate::contest::ContestEvent;
use crate::conversation::ConversationEvent;
use crate::flow::EffectEvent;
use crate::journal::Fact;
use crate::ledger::Patch;
use crate::outcome::{Answer, Outcome, Question, State};
use crate::run::{Role, Run, RunResult};
use crate::snapshot::{Change, RelPath};
use crate::spec::{Branch, Origin, Packed, Spec, Team};
use crate::team::LoopEvent;
use crate::usage::Usage;
use crate::{Digest, TaskId};

#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Submitted(Box<Spec>),
    Dispatched,
    /// A sandboxed agent has set it going again.
    CallerSandboxed,
    /// Its private copy has been made, or taken over from the iteration before.
    Copied {
        #[serde(default)]
        origin: Origin,
        #[serde(default)]
        is_adopted: bool,
    },
    /// Its copy has been stored, so that another Runner can make the same.
    Packed(Packed),
    Placed(Box<Placed>),
    LeftBehind(LeftBehind),
    /// Comes with the patch that merges the carried work into the copy.
    Carried {
        conflicts: Vec<String>,
    },
    MessageSent {
        text: String,
        interrupt: bool,
    },
    /// The present run waits for the user's word on a tool.
    ToolRequested {
        number: u32,
        question: Question,
    },
    ToolAnswered {
        answer: Answer,
    },
    /// The user has been handed its folder, as it is in this snapshot.
    Attached {
        base: Digest,
    },
    /// The user changed its folder while it was stopped.
    UserEdited {
        changes: Vec<Change>,
        snapshot: Digest,
    },
    Branched(Branch),
    /// The apply of a task that was built on this one has brought its work to the project, or has been undone.
    Delivered {
        by: TaskId,
        stands: bool,
    },
    /// The next iteration has taken over.
    Continued {
        by: TaskId,
    },
    /// It has its folder and a slot.
    Started {
        base: Digest,
    },
    CloseRequested,
    /// Like a close, for a task that has lost its authority.
    Revoked {
        outcome: Outcome,
    },
    /// It has given up its folder and its slot.
    Stopped {
        outcome: Outcome,
        snapshot: Option<Digest>,
    },
    Resumed(Resumption),
    Responded {
        question: String,
        answer: Answer,
    },
    RunClaimed(Run),
    RunEnded {
        result: RunResult,
        changes: Vec<Change>,
    },
    PatchClaimed(Patch),
    PatchApplied {
        skipped: Vec<RelPath>,
    },
    /// The claimed patch could not be written, and what had been was taken back.
    PatchAbandoned {
        cause: String,
    },
    /// The claimed patch is partly written, and stays so until the user repeats the command.
    PatchFailed {
        cause: String,
    },
    /// Comes with the patch that returns the files to that state.
    RolledBack {
        to: usize,
    },
    /// The task's changes were searched for files that its checks run.
    CheckInputsInspected {
        changed: Vec<String>,
        /// What was changed in its copy of the repository, and not in its own folder.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        outside: Vec<String>,
    },
    SessionsDeleted,
    /// The folder could not be compared when a flow stopped, so the ledger lacks what the flow changed.
    ChangesUnrecorded {
        cause: String,
    },
    /// What the next of its retrievers found.
    Retrieved {
        documents: String,
    },
    /// What a model call that gave no reply is known to have used.
    Spent {
        role: Role,
        usage: Usage,
    },
    Conversation(ConversationEvent),
    Loop(LoopEvent),
    Effect(EffectEvent),
    Contest(ContestEvent),
}

impl From<EffectEvent> for Event {
    fn from(event: EffectEvent) -> Self {
        Self::Effect(event)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "how", content = "team", rename_all = "snake_case")]
pub enum Resumption {
    Recover,
    Retry,
    Reassign(Box<Team>),
}

impl Fact for Event {
    fn kind(&self) -> &'static str {
        match self {
            Self::Loop(event) => event.kind(),
            Self::Effect(event) => event.into(),
            Self::Conversation(event) => event.into(),
            other => other.into(),
        }
    }
}

impl Event {
    pub(super) fn usage(&self) -> Option<&Usage> {
        match self {
            Self::RunEnded { result, .. } => Some(&result.usage),
            Self::Loop(LoopEvent::Answered(reply)) | Self::Conversation(ConversationEvent::Replied(reply)) => {
                Some(&reply.usage)
            }
            Self::Contest(ContestEvent::Judged { usage, .. }) | Self::Spent { usage, .. } => Some(usage),
            _ => None,
        }
    }

    /// Whether the user is to be told: the task has stopped, or asks something.
    pub fn is_news(&self) -> bool {
        matches!(self, Self::Stopped { .. } | Self::ToolRequested { .. })
    }

    pub(super) fn state_after(&self) -> Option<State> {
        match self {
            Self::Started { .. } | Self::ToolAnswered { .. } => Some(State::Running),
            Self::ToolRequested { .. } => Some(State::InputRequired),
            Self::Stopped { outcome, .. } => Some(outcome.state),
            Self::Resumed(_) | Self::Responded { .. } | Self::RolledBack { .. } => Some(State::Pending),
            _ => None,
        }
    }
}
