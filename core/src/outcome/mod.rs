//! States, and every named way for a task to stop.

mod question;
mod view;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use question::{Answer, Choice, Question, QuestionKind};
pub use view::{StepView, Wait};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Pending,
    Running,
    InputRequired,
    Completed,
    Failed,
    NeedsRecovery,
    Closed,
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Closed)
    }

    /// Whether it will move on without the user.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    ClosedByUser,
    ParentClosed,
    GrantExpired,
    GrantRevoked,
    FolderMissing,
    DependencyNotCompleted,
    StorageError,
    /// No task stops for it: its driver waits.
    StoreUnavailable,
    RecordDamaged,
    InternalError,
    RunnerCrashed,
    SecretLost,
    SandboxUnavailable,
    SupervisorLost,
    CheckFailed,
    CheckRanNoTests,
    CheckCannotStart,
    Unconfirmed,
    ProtectedPathChanged,
    GitChanged,
    ConflictUnresolved,
    QuestionAsked,
    PermissionDenied,
    PermissionExpired,
    PermissionAlreadyFull,
    BudgetExhausted,

    ApprovalNeeded,
    ApprovalDenied,
    ApprovalExpired,
    StepFailed,
    ExpressionFailed,
    LoopExhausted,
    EffectUnknown,
    UndoFailed,

    OutputInvalid,
    TurnsExhausted,
    HookDenied,
    RetrieverFailed,

    ModelUnreachable,
    ModelTimeout,
    ModelRejected,
    ModelServerFailed,
    ContextExceeded,
    ModelRefused,
    MaxTokensExhausted,
    PlanInvalid,
    ReviewInvalid,
    DecisionInvalid,
    ReworksExhausted,
    FileNotEditable,

    AuthenticationFailed,
    UsageLimit,
    TransportFault,
    ExecutorUnavailable,
    ExecutorTimeout,
    ExecutorSilent,
    ExecutorInterrupted,
    ExecutorError,
    ExecutorExitNonzero,
    ExecutorDeclaredFailure,
    ExecutorCancelled,

    CompletionMarkerMissing,
    CompletionMarkerDuplicate,
    CompletionMarkerJsonInvalid,
    CompletionMarkerInvalidPayload,
    CompletionMarkerMissingFields,
    CompletionMarkerVersionInvalid,
    CompletionMarkerTaskMismatch,
    CompletionMarkerStateInvalid,
    CompletionMarkerSummaryMissing,
    CompletionMarkerStepsInvalid,
    CompletionMarkerStepDuplicate,
    CompletionMarkerStepUnknown,
    CompletionMarkerStepStatusInvalid,
    CompletionMarkerLockedStepInvalid,
    CompletionMarkerStepsMissing,
    CompletionMarkerStepsIncomplete,
    CompletionMarkerInputStepMissing,
    CompletionMarkerChoiceReasonInvalid,
    CompletionMarkerChoiceOptionsInvalid,
    CompletionMarkerChoiceDescriptionInvalid,
    CompletionMarkerPermissionStepInvalid,
    CompletionMarkerPermissionReasonInvalid,
    CompletionMarkerPermissionRequestInvalid,
    CompletionMarkerPermissionNativeFlagsInvalid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepState {
    Pending,
    Running,
    /// Accepted by the Reviewer, not yet ratified.
    Provisional,
    Done,
    Failed,
    Blocked,
    Skipped,
    Undone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepResult {
    pub id: i64,
    pub state: StepState,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    pub reason: Option<Reason>,
    pub summary: String,
    pub hint: Option<String>,
    pub steps: Vec<StepResult>,
    pub question: Option<Question>,
    /// When a task that stopped as `pending` may start again.
    pub retry_at: Option<Timestamp>,
}

impl Outcome {
    pub fn new(state: State, reason: Option<Reason>, summary: impl Into<String>) -> Self {
        Self { state, reason, summary: summary.into(), hint: None, steps: Vec::new(), question: None, retry_at: None }
    }

    pub fn completed(summary: impl Into<String>) -> Self {
        Self::new(State::Completed, None, summary)
    }

    pub fn failed(reason: Reason, summary: impl Into<String>) -> Self {
        Self::new(State::Failed, Some(reason), summary)
    }

    pub fn needs_recovery(reason: Reason, summary: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(State::NeedsRecovery, Some(reason), summary).with_hint(hint)
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn asking(question: Question, summary: impl Into<String>) -> Self {
        Self { question: Some(question), ..Self::new(State::InputRequired, Some(Reason::QuestionAsked), summary) }
    }
}
