//! Side effects that happen at most once: the steps of a flow, and the effects that an agent may call by name.
//!
//! A [`FlowDefinition`] is frozen at submit. Each time a step comes up it becomes a [`StepRun`], with its arguments fixed.
//! [`FlowState`] folds what became of the step runs, and says which moves may come next, live and in an audit alike.

mod action;
pub mod analysis;
mod approval;
mod client;
mod condition;
mod context;
mod decide;
mod definition;
mod documents;
mod event;
mod file;
mod graph;
mod mcp;
mod numbers;
mod state;
mod text;
mod tools;
mod transitions;
mod view;
mod vote;

pub use action::{CommandLine, Delegation, ExternalCall, Http, NOT_HAPPENED, Operation, StepAction, UNKNOWN};
pub use approval::{ApprovalDecision, ApprovalRequest, ApprovalTally, Gate};
pub use condition::{Condition, ConditionReading, Emission};
pub(crate) use context::text_from_json;
pub(crate) use decide::{FlowAction, FlowTask, decide};
pub use definition::{FlowDefinition, FlowSpec, Safety, Span, StepSpec};
pub use event::{EffectEvent, OutcomeSource, StepOutcome, StepVerdict};
pub use file::{EXAMPLE, FlowForm};
pub use mcp::{ListedTool, McpCall, McpServer, McpSource};
pub use state::{FlowState, StepPhase, StepRun};
pub use tools::{FINAL_ANSWER, HookPoint, StepRole, USUAL_DOCUMENTS};
pub use view::{GateView, StepRunState, StepRunView};
pub use vote::{Vote, VoteCount, ballot_schema};
