//! The one error type: a stable code, what went wrong, and what to do about it.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Usage,
    InvalidRequest,
    TooLarge,
    Unauthorized,
    ApprovalRequired,
    GrantExceeded,
    UnknownRoute,
    UnknownState,
    UnknownTask,
    UnknownTrigger,
    UnknownExecutor,
    InvalidId,
    InvalidConfig,
    InvalidSetting,
    InvalidSteps,
    InvalidFlow,
    InvalidRegistry,
    InvalidSchema,
    InvalidTrigger,
    InvalidKey,
    VerificationFailed,
    InvalidAnswer,
    StaleInput,
    MissingFolder,
    UnsafeFolder,
    KeyConflict,
    WrongState,
    Conflict,
    SnapshotMissing,
    SandboxUnavailable,
    ModelFailed,
    GitFailed,
    ToolServerFailed,
    TriggerPaused,
    RateLimited,
    Unavailable,
    JournalDamaged,
    JournalTooNew,
    StoreUnavailable,
    UnsafeStore,
    UnknownRunner,
    UnknownLadder,
    PolicyViolated,
    RunnerDown,
    TaskMoved,
    DiskFull,
    Io,
    RunnerAlreadyRunning,
    RunnerUnreachable,
    RunnerUnresponsive,
    RunnerStopped,
    SocketDenied,
    DownloadFailed,
    InstallFailed,
    Internal,
}

impl Code {
    /// Whether it is trouble with the disk or the database, after which the same work can succeed.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::DiskFull | Self::Io | Self::StoreUnavailable)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(Code::Internal, cause.to_string(), "This is a fault in BID. Please report it with runner.log.")
    }

    pub fn disk_full(message: impl Into<String>) -> Self {
        Self::new(Code::DiskFull, message, "Free some disk space and try again. Nothing already recorded was lost.")
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Names the action and the path in an I/O error.
pub trait IoContext<T> {
    fn at(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let message = format!("could not {action} {}: {error}", path.as_ref().display());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::disk_full(message),
                io::ErrorKind::FileTooLarge => Error::new(Code::TooLarge, message, "Check that it is the right file."),
                io::ErrorKind::InvalidData => Error::new(Code::Io, message, "Save the file as UTF-8 text."),
                _ => Error::new(Code::Io, message, "Check that the path exists and that you may use it."),
            }
        })
    }
}
