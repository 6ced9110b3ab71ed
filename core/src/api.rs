//! What travels over the spool. These shapes are a public contract: fields may be added, never changed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{Permission, Variables};
use crate::flow::{Delegation, StepRunView};
use crate::grant::{Chain, Grant, Limits, Spent};
use crate::journal::Entry;
use crate::keys::PublicKey;
use crate::outcome::State;
use crate::shared::{StateEvent, Values};
use crate::snapshot::{Change, FileChange, summarize};
use crate::spec::{Branch, Dispatcher, Firing, Step};
use crate::usage::Usage;
use crate::{Code, Error, Result, TaskId, TaskRef, schema};

pub use crate::outcome::{StepView, Wait};
pub use crate::task::{
    CheckView, ClaimAnswer, ClaimRequest, ClientResult, Completion, Instruction, RunRequest, Signal, TaskView,
};
pub use crate::team::{ExampleView, StateView};

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct ErrorBody {
    pub error: Error,
}

/// A new task, or with `handoff` a new iteration, which inherits what is left unset.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    pub prompt: String,
    pub title: Option<String>,
    pub dir: Option<PathBuf>,
    pub managed: bool,
    pub isolate: bool,
    /// Work in the folder itself, whatever the project's file says.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
    /// The git revision that the copy is put on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The executors that each try it, in a copy of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub best_of: Vec<String>,
    pub executor: Option<String>,
    pub r#loop: bool,
    pub manager: Option<String>,
    pub worker: Option<String>,
    pub reviewer: Option<String>,
    /// Further Reviewers, and how many of them all must accept.
    pub panel: Vec<String>,
    pub agree: Option<usize>,
    pub escalate: Option<String>,
    pub permission: Option<Permission>,
    pub checks: Vec<String>,
    pub check_network: bool,
    /// Patterns, as in a `.gitignore`, of the paths that the task may not change.
    pub protect: Vec<String>,
    /// Fail unless the work is confirmed.
    pub confirm: bool,
    pub steps: Vec<Step>,
    pub key: Option<String>,
    pub after: Option<TaskRef>,
    pub parent: Option<TaskId>,
    pub grant: Option<Grant>,
    pub hold: bool,
    pub checklist: bool,
    pub sandboxed_caller: bool,
    pub dispatcher: Dispatcher,
    pub images: Vec<PathBuf>,
    pub input_files: Vec<PathBuf>,
    /// The prompt is a flow's file, and these are its inputs.
    pub flow: bool,
    pub inputs: BTreeMap<String, String>,
    /// The text of an effects file.
    pub effects: Option<String>,
    /// The text of a tools file. With it or with a schema, a model converses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    /// The retrievers that are asked first, and how many documents each gives.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retrieve: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top: Option<u32>,
    /// The text of each file that a flow's agent steps name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Files that hold secrets, by the names of their variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secret_files: BTreeMap<String, PathBuf>,
    /// Any Runner may take it, or only the one that is named.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub anywhere: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ladder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    /// Only the Runner sets these.
    #[serde(skip)]
    pub is_client_run: bool,
    #[serde(skip)]
    pub without_project_file: bool,
    #[serde(skip)]
    pub firing: Option<Firing>,
    pub env: Variables,
}

impl Submission {
    /// What a flow's agent step asks for. `files` are those that came with the flow.
    pub fn of_step(step: &Delegation, files: &BTreeMap<String, String>) -> Result<Self> {
        let file = |name: &str| {
            let hint = "Send its text in the submission's `files`.";
            files.get(name).ok_or_else(|| Error::new(Code::InvalidFlow, format!("the file {name} is missing"), hint))
        };
        let output_schema = match &step.output_schema {
            Some(serde_json::Value::String(name)) => Some(schema::parse_file(file(name)?, name)?),
            inline => inline.clone(),
        };
        Ok(Self {
            prompt: step.prompt.clone(),
            executor: step.executor.clone(),
            checks: step.checks.clone(),
            isolate: step.isolate,
            tools: step.tools.as_deref().map(file).transpose()?.cloned(),
            output_schema,
            max_turns: step.max_turns,
            retrieve: step.retrieve.clone(),
            top: step.top,
            ..Self::default()
        })
    }

    pub fn may_move(&self) -> bool {
        self.anywhere || self.on.is_some()
    }

    pub fn converses(&self) -> bool {
        self.tools.is_some() || self.output_schema.is_some()
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct EffectCall {
    pub name: String,
    pub arguments: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct EffectView {
    /// It had been called before, and this is what came of that.
    pub repeated: bool,
    #[serde(flatten)]
    pub step_run: StepRunView,
}

/// The header that names the task on whose behalf a request is made.
pub const CALLER: &str = "bid-task";

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct GrantRequest {
    pub holder: String,
    pub from: Option<Grant>,
    pub limits: Limits,
    pub env: Variables,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct GrantView {
    pub chain: Chain,
    /// Against its innermost budget, if it has one.
    pub spent: Option<Spent>,
    /// Why no task can start under it.
    pub lapse: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RevokeRequest {
    pub grant: Grant,
    #[serde(default)]
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct LadderRequest {
    pub name: String,
    pub from: Grant,
    /// Only their limits are taken. The narrowest comes first.
    pub rungs: Vec<Grant>,
    pub promote_after: std::num::NonZeroU32,
    #[serde(default)]
    pub checks: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct FlagRequest {
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct LadderView {
    pub name: String,
    /// Counted from 1.
    pub rung: usize,
    pub rungs: Vec<Limits>,
    pub streak: u32,
    pub promote_after: u32,
    pub checks: Vec<String>,
    pub last_reset: Option<String>,
    /// Against the root's budget, if it has one.
    pub spent: Option<Spent>,
    pub lapse: Option<String>,
    /// Its present grant, if this Runner can sign.
    pub grant: Option<Grant>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NewState {
    pub name: String,
    /// The file's text.
    pub registry: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct EmitRequest {
    pub event: String,
    pub key: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Emitted {
    /// Its key had been used, so nothing was done now.
    pub repeated: bool,
    /// Its guard held.
    pub applied: bool,
    /// Just after it.
    pub values: Values,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct SharedView {
    pub name: String,
    pub values: Values,
    pub events: Vec<String>,
    pub revision: u32,
    pub recent: Vec<Entry<StateEvent>>,
}

/// A checkpoint or an inclusion proof, which are plain text.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Note {
    pub text: String,
}

/// What the Runner finds when it checks a task's evidence itself.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct VerdictView {
    pub verified: bool,
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct RunnerView {
    pub running: bool,
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub journal_format: Option<usize>,
    pub home: PathBuf,
    pub spool: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct RosterView {
    /// The shared store, if there is one.
    pub database: Option<String>,
    pub runners: Vec<MemberView>,
    /// The tasks that wait for a Runner to take them.
    pub queued: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct MemberView {
    pub name: String,
    pub state: MemberState,
    /// Whether it is the Runner that answered.
    pub here: bool,
    pub version: String,
    #[cfg_attr(feature = "openapi", schemars(with = "String"))]
    pub seen_at: Timestamp,
    pub running: u32,
    /// Its other tasks that have not ended.
    pub waiting: u32,
    pub executors: Vec<String>,
    pub secrets: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MemberState {
    Up,
    Draining,
    Down,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct DrainRequest {
    pub name: Option<String>,
    pub undo: bool,
}

/// What `store init` or `store import` found or made.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoreView {
    pub database: String,
    pub created: bool,
    pub entries: u64,
    pub runner: String,
    pub audit_key: PublicKey,
    /// The private key, if this home has it.
    pub key_file: Option<PathBuf>,
}

/// What the Runner's own process cannot get at.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct ReachView {
    pub problems: Vec<String>,
    /// The model executors whose servers do not answer it.
    pub unreachable: Vec<String>,
    /// Why `audit.publish` failed, if it did last time.
    #[serde(default)]
    pub witness: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct StopRunner {
    pub cancel: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct DiffView {
    pub id: TaskId,
    pub files: Vec<FileChange>,
    pub patch: String,
    /// The exact bytes, where they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_base64: Option<String>,
}

impl DiffView {
    pub fn new(id: TaskId, files: Vec<FileChange>, patch: Vec<u8>) -> Self {
        let (patch, patch_base64) = match String::from_utf8(patch) {
            Ok(patch) => (patch, None),
            Err(error) => (String::from_utf8_lossy(error.as_bytes()).into(), Some(STANDARD.encode(error.as_bytes()))),
        };
        Self { id, files, patch, patch_base64 }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.patch_base64.and_then(|exact| STANDARD.decode(exact).ok()).unwrap_or_else(|| self.patch.into_bytes())
    }
}

/// What an undo, redo, restore or apply did, or would do.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct PatchView {
    pub id: TaskId,
    pub dry_run: bool,
    pub files: Vec<FileChange>,
    /// Not in the store, or changed by somebody else while we were writing.
    pub left_alone: Vec<String>,
    /// Written with conflict markers.
    #[serde(default)]
    pub marked: Vec<String>,
    pub branch: Option<Branch>,
    /// The address of the pull request, which only `bidctl` opens.
    pub pull_request: Option<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl PatchView {
    pub fn new(id: TaskId, dry_run: bool, changes: &[Change]) -> Self {
        let (left_alone, marked, warnings) = Default::default();
        Self { id, dry_run, files: summarize(changes), left_alone, marked, branch: None, pull_request: None, warnings }
    }
}

/// How the user can open the agent's own interface on a task's session and folder.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct AttachView {
    pub id: TaskId,
    /// Empty where there is none to open.
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: Variables,
}

/// Which tasks to list. Those that pass every filter are given, newest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListQuery {
    pub state: Option<State>,
    pub before: Option<TaskId>,
    pub limit: Option<u32>,
    /// Any folder of the project.
    pub dir: Option<PathBuf>,
    pub executor: Option<String>,
    #[cfg_attr(feature = "openapi", schemars(with = "Option<String>"))]
    pub since: Option<Timestamp>,
    pub unapplied: bool,
    pub min_cost: Option<f64>,
    pub search: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct UsageQuery {
    pub dir: Option<PathBuf>,
    #[cfg_attr(feature = "openapi", schemars(with = "Option<String>"))]
    pub since: Option<Timestamp>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct UsageView {
    #[serde(flatten)]
    pub total: Usage,
    pub executors: Vec<UsageRow>,
    pub projects: Vec<UsageRow>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct UsageRow {
    pub name: String,
    pub tasks: u32,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct ReportView {
    pub task: TaskView,
    pub path: PathBuf,
    pub markdown: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct WorkspaceQuery {
    pub dir: PathBuf,
}

/// Differs whenever any task has changed.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Changes {
    pub version: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ViewerRequest {
    pub port: Option<u16>,
    pub stop: bool,
    /// Asks for a link that lets a browser act, with this folder and these variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<Actor>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Actor {
    pub dir: Option<PathBuf>,
    pub env: Variables,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct ViewerView {
    /// It only reads.
    pub url: Option<String>,
    /// It works once, and lets that browser act.
    pub link: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ProbeRequest {
    pub executor: Option<String>,
    pub env: Variables,
}

/// One sample of one probe.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct ProbeSample {
    pub obeyed: bool,
    pub reply: String,
}

/// The tasks that a delete or a clean dealt with.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Removal {
    pub tasks: Vec<TaskId>,
    pub dry_run: bool,
}

/// A stretch of a task's log, and where the next one starts.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct LogPage {
    pub records: Vec<LogRecord>,
    pub entry: u32,
    pub offset: u64,
    /// Whether asking again at once would give more.
    pub more: bool,
    pub active: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum LogRecord {
    /// Its fields depend on its kind.
    #[cfg_attr(feature = "openapi", schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    Entry(Box<Entry<crate::task::Event>>),
    /// `prose` is the same for people, where `output` is a program's own JSON.
    Output {
        run: u32,
        output: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prose: Option<String>,
    },
}
