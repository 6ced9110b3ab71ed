//! A run: one launch of an agent, a check or a Worker's command, and how it ended.

mod probe;
mod progress;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use probe::{Call, Expectation, Probe};
pub use progress::Progress;

use crate::config::Permission;
use crate::outcome::{Outcome, Reason};
use crate::snapshot::RelPath;
use crate::usage::Usage;
use crate::{Digest, text};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub number: u32,
    pub program: Program,
    /// The folder just before it.
    pub before: Digest,
    /// A fingerprint of `.git`, taken where the sandbox cannot protect it.
    pub git: Option<Digest>,
    /// Before a confined command that can write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repositories: Option<Vec<SeenRepository>>,
    /// Before an agent: a fingerprint of the config and the hooks of the project's repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_settings: Option<Digest>,
}

/// A `.git`, and what tells it from another in its place.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SeenRepository {
    pub path: RelPath,
    pub inode: u64,
    pub changed: (i64, i64),
}

impl Run {
    pub fn new(number: u32, program: Program, before: Digest) -> Self {
        Self { number, program, before, git: None, repositories: None, git_settings: None }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Agent(AgentLaunch),
    Check {
        command: String,
    },
    /// A check, before any work.
    Baseline {
        command: String,
    },
    Command {
        argv: Vec<String>,
    },
    Probe(Probe),
}

impl Program {
    pub fn agent(&self) -> Option<&AgentLaunch> {
        match self {
            Self::Agent(launch) => Some(launch),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// An agent that has the whole job.
    Solo,
    Manager,
    Worker,
    Reviewer,
    /// The stronger Worker that gets what the first could not finish.
    Escalation,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentLaunch {
    pub role: Role,
    pub cause: Cause,
    pub message: String,
    pub access: Access,
    pub resume: Option<Session>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Start,
    Answer,
    Recovery,
    CheckFailed,
    ProtectedPathChanged,
    /// The earlier session could not be resumed.
    SessionLost,
    /// The user has sent it a message.
    Message,
    MarkerMissing,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// What it has used so far. Some agents report running totals.
    pub used: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Access {
    ReadOnly,
    Safe,
    Full,
    Inherit,
}

impl From<Permission> for Access {
    fn from(permission: Permission) -> Self {
        match permission {
            Permission::Safe => Self::Safe,
            Permission::Full => Self::Full,
            Permission::Inherit => Self::Inherit,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// It gave its result and stayed up, so we ended it.
    Lingered,
    TimedOut,
    Silent,
    Stopped,
    /// Its supervisor died, so nobody saw how it ended.
    Lost,
    NotStarted(String),
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Lingered => f.write_str("finished, and was ended when it did not exit"),
            Self::TimedOut => f.write_str("ran out of time"),
            Self::Silent => f.write_str("printed nothing for too long"),
            Self::Stopped => f.write_str("was stopped"),
            Self::Lost => f.write_str("lost its supervisor"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
        }
    }
}

/// Trouble that an agent reported about itself, in its structured output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub detail: String,
    pub resets_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    Transport,
    UsageLimit,
    OutOfCredit,
    Authentication,
    Budget,
    SessionUnknown,
    Other,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunResult {
    pub exit: Exit,
    /// An agent's final message, or the start and end of a command's output.
    pub output: String,
    /// Whether a command's output was clipped, or was not UTF-8.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inexact: bool,
    /// The end of an agent's standard error.
    pub diagnostics: String,
    pub millis: u64,
    pub session: Option<String>,
    pub usage: Usage,
    pub fault: Option<Fault>,
    /// Tool calls that the agent's permission mode refused.
    pub denied: Vec<String>,
    /// It ran a test runner that executed no test.
    pub no_tests: bool,
    pub git_changed: bool,
    /// The repositories that it made, under the names that they were given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disabled_repositories: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub git_settings_changed: bool,
}

impl RunResult {
    pub fn new(exit: Exit) -> Self {
        Self {
            exit,
            output: String::new(),
            is_inexact: false,
            diagnostics: String::new(),
            millis: 0,
            session: None,
            usage: Usage::default(),
            fault: None,
            denied: Vec::new(),
            no_tests: false,
            git_changed: false,
            disabled_repositories: Vec::new(),
            git_settings_changed: false,
        }
    }

    pub fn exited_cleanly(&self) -> bool {
        matches!(self.exit, Exit::Code(0) | Exit::Lingered) && self.fault.is_none()
    }

    pub(crate) fn stops_the_task(&self, program: &Program) -> bool {
        match program {
            Program::Agent(_) => !self.exited_cleanly(),
            Program::Check { .. } | Program::Baseline { .. } | Program::Command { .. } | Program::Probe(_) => {
                self.git_changed || matches!(self.exit, Exit::Lost | Exit::Stopped)
            }
        }
    }

    /// What an unclean end means for the task. `who` names the program.
    pub(crate) fn trouble(&self, who: &str) -> Outcome {
        let summary = format!("{who} {}", self.exit);
        let recover = |reason, hint: &str| Outcome::needs_recovery(reason, summary.clone(), hint);
        if self.git_changed {
            let outcome = Outcome::failed(Reason::GitChanged, format!("{who} made, moved or changed a .git."));
            return outcome.with_hint("Look at its config and hooks before you run git there.");
        }
        match (&self.exit, &self.fault) {
            (Exit::Lost, _) => {
                let summary = format!("{summary}\n{}", self.diagnostics);
                let hint = "What it did is unknown. Look at `task diff` first.";
                Outcome::needs_recovery(Reason::SupervisorLost, summary.trim_end(), hint)
            }
            (Exit::NotStarted(_), _) => recover(Reason::ExecutorUnavailable, "Install it, or reassign the task."),
            (Exit::TimedOut, _) => recover(Reason::ExecutorTimeout, "The executor's `timeout` sets the limit."),
            (Exit::Silent, _) => recover(Reason::ExecutorSilent, "The executor's `idle_timeout` sets the limit."),
            (Exit::Signal(_) | Exit::Stopped, _) => recover(Reason::ExecutorInterrupted, "Its work so far is kept."),
            (_, Some(fault)) => fault.outcome(who),
            _ => {
                let said = if self.diagnostics.trim().is_empty() { &self.output } else { &self.diagnostics };
                let summary = format!("{summary}\n{}", text::clip(said.trim(), 1000));
                Outcome::failed(Reason::ExecutorExitNonzero, summary.trim_end())
            }
        }
    }
}

impl Fault {
    fn outcome(&self, who: &str) -> Outcome {
        let (reason, hint) = match self.kind {
            FaultKind::Transport => (Reason::TransportFault, "Check the network and the provider's status."),
            FaultKind::OutOfCredit => {
                (Reason::UsageLimit, "Its account is out of credit. Add some, and recover the task.")
            }
            FaultKind::UsageLimit => (Reason::UsageLimit, "Wait for the limit to reset, or reassign the task."),
            FaultKind::Authentication => (Reason::AuthenticationFailed, "Log the agent in, or export its API key."),
            FaultKind::Budget => (Reason::BudgetExhausted, "Recovering gives it the same budget again."),
            FaultKind::SessionUnknown | FaultKind::Other => (Reason::ExecutorError, "`task logs` has its output."),
        };
        Outcome::needs_recovery(reason, format!("{who}: {}", text::clip(&self.detail, 1000)), hint)
    }
}

/// What one executor used in one role.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Spend {
    pub role: Role,
    pub executor: String,
    pub calls: u32,
    #[serde(flatten)]
    pub usage: Usage,
}
