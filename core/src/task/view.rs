//! A task as clients see it. This shape is a public contract: fields may be added, never changed.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Permission;
use crate::contest::Candidate;
use crate::flow::StepRunView;
use crate::git::Base;
use crate::grant::Chain;
use crate::ledger::Purpose;
use crate::outcome::{Question, Reason, State, StepView, Wait};
use crate::run::Spend;
use crate::snapshot::FileChange;
use crate::spec::{Branch, Principal};
use crate::team::ExampleView;
use crate::usage::Usage;
use crate::{Error, TaskId};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct TaskView {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub executor: String,
    /// Every executor that has a role, and those of them that have no real safe mode.
    pub team: Vec<String>,
    pub unconfined: Vec<String>,
    pub dir: PathBuf,
    /// The top of the repository that `dir` is in, or `dir`.
    #[serde(default)]
    pub project: PathBuf,
    pub base: Option<Base>,
    pub stacked_on: Option<TaskId>,
    pub branch: Option<Branch>,
    pub continued_by: Option<TaskId>,
    /// Of a `--best-of`: its tasks, the best first, and that best one.
    #[serde(default)]
    pub candidates: Vec<Candidate>,
    pub winner: Option<TaskId>,
    /// The user's messages that it has not been given yet.
    #[serde(default)]
    pub unread: Vec<String>,
    /// The tool calls that its agents were refused.
    #[serde(default)]
    pub denied: Vec<String>,
    /// Arguments for `bidctl` that would move it on.
    #[serde(default)]
    pub next: Vec<String>,
    pub summary: Option<String>,
    pub reason: Option<Reason>,
    pub hint: Option<String>,
    pub waiting_on: Option<Wait>,
    pub question: Option<Question>,
    pub steps: Vec<StepView>,
    pub activity: Option<String>,
    pub completion: Option<Completion>,
    /// Something that failed before the work passes now, and nothing regressed.
    pub confirmed: bool,
    /// What is known of completed work, in words.
    pub evidence: Option<String>,
    pub examples: Vec<ExampleView>,
    /// An agent's final message, or the loop's reply to a request that was a question.
    pub answer: Option<String>,
    /// The answer to a task with an output schema.
    pub output: Option<serde_json::Value>,
    /// The trigger that started it.
    pub trigger: Option<String>,
    /// The Runner that it is on, where there are several.
    pub runner: Option<String>,
    /// The Runner that did its latest work.
    pub ran_on: Option<String>,
    pub principal: Option<Principal>,
    pub ladder: Option<String>,
    pub protect: Vec<String>,
    pub checks: Vec<CheckView>,
    pub files: Vec<FileChange>,
    pub files_changed: usize,
    /// A snapshot failed, so it may have changed more than `files`.
    #[serde(default)]
    pub files_unknown: bool,
    /// An undo, apply or the like that is not completely written.
    pub unfinished: Option<Purpose>,
    /// Tests that it edited or deleted, and other files that its checks run and that it changed.
    pub tests_changed: Vec<String>,
    /// Files whose content a rework or an undo took away. `task restore` brings it back.
    pub reverted: Vec<String>,
    pub undone: bool,
    pub copy: Option<PathBuf>,
    pub unapplied: bool,
    /// Whether `init` made it.
    pub checklist: bool,
    pub flow: bool,
    /// The effects that its agent may call.
    pub callable: Vec<String>,
    pub effects: Vec<StepRunView>,
    /// The variables that its flow or effects need.
    pub secrets: Vec<String>,
    pub permission: Permission,
    pub parent: Option<TaskId>,
    /// Unless it has only the default.
    pub grant: Option<Chain>,
    pub warnings: Vec<String>,
    pub usage: Usage,
    pub spend: Vec<Spend>,
    pub previous: Option<TaskId>,
    #[cfg_attr(feature = "openapi", schemars(with = "String"))]
    pub created_at: Timestamp,
    #[cfg_attr(feature = "openapi", schemars(with = "String"))]
    pub updated_at: Timestamp,
    pub seconds: f64,
    pub revision: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Completion {
    /// We ran the checks, and they passed.
    Verified,
    /// There were no checks, so there is only the executor's word.
    Declared,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct CheckView {
    pub command: String,
    pub passed: Option<bool>,
}

impl TaskView {
    /// The row of a task whose entries cannot be read.
    pub fn damaged(id: TaskId, error: Error) -> Self {
        Self {
            id,
            title: "(damaged)".into(),
            state: State::Failed,
            executor: String::new(),
            team: Vec::new(),
            unconfined: Vec::new(),
            dir: Default::default(),
            project: Default::default(),
            base: None,
            stacked_on: None,
            branch: None,
            continued_by: None,
            candidates: Vec::new(),
            winner: None,
            unread: Vec::new(),
            denied: Vec::new(),
            next: vec![format!("task delete {id}")],
            summary: Some(error.message),
            reason: Some(Reason::RecordDamaged),
            hint: Some(error.hint),
            waiting_on: None,
            question: None,
            steps: Vec::new(),
            activity: None,
            completion: None,
            confirmed: false,
            evidence: None,
            examples: Vec::new(),
            answer: None,
            output: None,
            trigger: None,
            runner: None,
            ran_on: None,
            principal: None,
            ladder: None,
            protect: Vec::new(),
            checks: Vec::new(),
            files: Vec::new(),
            files_changed: 0,
            files_unknown: true,
            unfinished: None,
            tests_changed: Vec::new(),
            reverted: Vec::new(),
            undone: false,
            copy: None,
            unapplied: false,
            checklist: false,
            flow: false,
            callable: Vec::new(),
            effects: Vec::new(),
            secrets: Vec::new(),
            permission: Permission::Safe,
            parent: None,
            grant: None,
            warnings: Vec::new(),
            usage: Usage::default(),
            spend: Vec::new(),
            previous: None,
            created_at: Timestamp::UNIX_EPOCH,
            updated_at: Timestamp::UNIX_EPOCH,
            seconds: 0.0,
            revision: 0,
        }
    }
}
