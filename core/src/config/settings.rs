//! The settings that a task freezes at submit. Times are in seconds.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Umask, Variables};
use crate::Result;

macro_rules! nonzero {
    ($value:literal) => {
        const { std::num::NonZero::new($value).expect("the literal is not zero") }
    };
}
pub(super) use nonzero;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Permission {
    Safe,
    Full,
    Inherit,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub r#loop: LoopSettings,
    pub runs: RunSettings,
    pub checks: CheckSettings,
    pub sandbox: SandboxSettings,
    pub snapshots: SnapshotSettings,
    pub repo_context: RepoContextSettings,
    pub search: SearchSettings,
    pub umask: Umask,
}

impl Settings {
    pub(super) fn apply(&mut self, variables: &Variables) -> Result<()> {
        variables.read(super::environment::UMASK, "an octal number such as 022", &mut self.umask)?;
        let limits = &mut self.r#loop;
        variables.number("BID_PROVISIONAL_BATCH", &mut limits.provisional_batch)?;
        variables.number("BID_MAX_TASK_REWORKS", &mut limits.max_task_reworks)?;
        variables.number("BID_MAX_MANAGER_REWORKS", &mut limits.max_manager_reworks)?;
        variables.number("BID_WORKER_TIMEOUT", &mut limits.worker_timeout)?;
        variables.number("BID_INACTIVITY_TIMEOUT", &mut limits.inactivity_timeout)?;
        variables.number("BID_RUN_TIMEOUT", &mut limits.run_timeout)?;
        variables.number("BID_REPEAT_ACTION_LIMIT", &mut limits.repeat_action_limit)?;
        variables.read("BID_WORKER_CONTINUITY", "reset or continuous", &mut limits.worker_continuity)?;
        let context = &mut self.repo_context;
        variables.read("BID_REPO_CONTEXT", "off, tools or inject", &mut context.mode)?;
        // The one variable for which an empty value is a choice.
        if variables.0.get("BID_REPO_CONTEXT").is_some_and(String::is_empty) {
            context.mode = RepoContext::Off;
        }
        variables.number("BID_REPO_CONTEXT_MAX_CHARS", &mut context.max_chars)?;
        variables.number("BID_REPO_CONTEXT_MAX_FIND_HITS", &mut context.max_find_hits)?;
        variables.number("BID_REPO_CONTEXT_MAX_FINDS", &mut context.max_finds)?;
        variables.number("BID_REPO_CONTEXT_FIND_CLOSURE_MAX_CHARS", &mut context.find_closure_max_chars)?;
        variables.number("BID_REPO_CONTEXT_MAX_FILE_BYTES", &mut context.max_file_bytes)?;
        let search = &mut self.search;
        variables.number("BID_MAX_SEARCHES", &mut search.max_searches)?;
        search.endpoint = variables.address("BID_SEARCH_ENDPOINT")?.or(search.endpoint.take());
        search.mock = variables.switch("BID_SEARCH_MOCK")?.unwrap_or(search.mock);
        self.sandbox.allow_host_run = variables.switch("BID_ALLOW_HOST_RUN")?.unwrap_or(self.sandbox.allow_host_run);
        Ok(())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoopSettings {
    pub provisional_batch: NonZeroUsize,
    pub max_task_reworks: u32,
    pub max_manager_reworks: u32,
    /// The most changes that one attempt proposes and tries.
    pub candidates: NonZeroUsize,
    pub worker_timeout: NonZeroU64,
    pub inactivity_timeout: NonZeroU64,
    pub run_timeout: NonZeroU64,
    pub repeat_action_limit: NonZeroU32,
    pub worker_continuity: Continuity,
    pub worker_style: WorkerStyle,
}

/// How a model does an item of the loop's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkerStyle {
    /// It is asked short questions, and BID tries its candidates.
    Pipeline,
    /// It reads, finds, edits and runs as it sees fit.
    Tools,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Continuity {
    /// Each attempt is a new conversation.
    Reset,
    Continuous,
}

impl Default for LoopSettings {
    fn default() -> Self {
        Self {
            provisional_batch: nonzero!(4),
            max_task_reworks: 3,
            max_manager_reworks: 3,
            candidates: nonzero!(3),
            worker_timeout: nonzero!(3600),
            inactivity_timeout: nonzero!(600),
            run_timeout: nonzero!(60),
            repeat_action_limit: nonzero!(5),
            worker_continuity: Continuity::Reset,
            worker_style: WorkerStyle::Pipeline,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
pub enum RepoContext {
    #[strum(serialize = "off", serialize = "0")]
    Off,
    /// MAP and FIND.
    #[strum(serialize = "tools")]
    Tools,
    /// Those, and a map in the Worker's first message.
    #[strum(serialize = "inject", serialize = "1")]
    Inject,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepoContextSettings {
    pub mode: RepoContext,
    pub max_chars: NonZeroUsize,
    pub max_find_hits: NonZeroUsize,
    pub max_finds: usize,
    pub find_closure_max_chars: NonZeroUsize,
    pub max_file_bytes: NonZeroU64,
}

impl Default for RepoContextSettings {
    fn default() -> Self {
        Self {
            mode: RepoContext::Tools,
            max_chars: nonzero!(12_000),
            max_find_hits: nonzero!(100),
            max_finds: 32,
            find_closure_max_chars: nonzero!(8000),
            max_file_bytes: nonzero!(1_048_576),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    pub endpoint: Option<String>,
    /// For one item.
    pub max_searches: u32,
    /// Answers with a labelled stand-in, and asks no provider.
    pub mock: bool,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self { endpoint: None, max_searches: 10, mock: false }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSettings {
    pub log_mb: NonZeroU32,
    pub keep_sessions: bool,
    /// How long a chain's session is kept after its last stop, unless it is kept for good.
    pub session_retention: u32,
    pub permission_timeout: NonZeroU32,
    pub retry_after_usage_limit: bool,
    /// How long to wait when the agent does not say when its limit resets.
    pub usage_limit_wait: NonZeroU32,
}

impl Default for RunSettings {
    fn default() -> Self {
        Self {
            log_mb: nonzero!(16),
            keep_sessions: false,
            session_retention: 7 * 86_400,
            permission_timeout: nonzero!(86_400),
            retry_after_usage_limit: false,
            usage_limit_wait: nonzero!(1800),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    /// How often the checks may be tried before their failure stands.
    pub tries: NonZeroU32,
    pub timeout: NonZeroU64,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self { tries: nonzero!(3), timeout: nonzero!(1800) }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub writable: Vec<PathBuf>,
    pub check_network: bool,
    pub allow_host_run: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SnapshotSettings {
    pub max_file_mb: NonZeroU32,
    pub budget_mb: NonZeroU32,
}

impl SnapshotSettings {
    /// SQLite holds no value of a gigabyte, so the setting stops short of that.
    pub fn max_file_bytes(&self) -> u64 {
        u64::from(self.max_file_mb.get().min(512)) << 20
    }
}

impl Default for SnapshotSettings {
    fn default() -> Self {
        Self { max_file_mb: nonzero!(32), budget_mb: nonzero!(2048) }
    }
}
