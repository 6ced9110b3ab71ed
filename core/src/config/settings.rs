//! The settings that a task freezes at submit. Times are in seconds.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Variables;
use crate::Result;

macro_rules! nonzero {
    ($value:literal) => {
        const { std::num::NonZero::new($value).expect("the literal is not zero") }
    };
}
pub(super) use nonzero;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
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
}

impl Settings {
    pub(super) fn apply(&mut self, variables: &Variables) -> Result<()> {
        let limits = &mut self.r#loop;
        variables.number("BID_PROVISIONAL_BATCH", &mut limits.provisional_batch)?;
        variables.number("BID_MAX_TASK_REWORKS", &mut limits.max_task_reworks)?;
        variables.number("BID_MAX_MANAGER_REWORKS", &mut limits.max_manager_reworks)?;
        variables.number("BID_WORKER_TIMEOUT", &mut limits.worker_timeout)?;
        variables.number("BID_INACTIVITY_TIMEOUT", &mut limits.inactivity_timeout)?;
        variables.number("BID_RUN_TIMEOUT", &mut limits.run_timeout)?;
        variables.number("BID_REPEAT_ACTION_LIMIT", &mut limits.repeat_action_limit)?;
        if let Some(allowed) = variables.switch("BID_ALLOW_HOST_RUN")? {
            self.sandbox.allow_host_run = allowed;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoopSettings {
    pub provisional_batch: NonZeroUsize,
    pub max_task_reworks: u32,
    pub max_manager_reworks: u32,
    pub worker_timeout: NonZeroU64,
    pub inactivity_timeout: NonZeroU64,
    pub run_timeout: NonZeroU64,
    pub repeat_action_limit: NonZeroU32,
}

impl Default for LoopSettings {
    fn default() -> Self {
        Self {
            provisional_batch: nonzero!(4),
            max_task_reworks: 3,
            max_manager_reworks: 3,
            worker_timeout: nonzero!(3600),
            inactivity_timeout: nonzero!(600),
            run_timeout: nonzero!(60),
            repeat_action_limit: nonzero!(5),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSettings {
    pub log_mb: NonZeroU32,
    pub keep_sessions: bool,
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
