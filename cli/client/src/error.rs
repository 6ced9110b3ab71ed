use std::fmt;

/// Why a call gave no value.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The step's own code failed, now or in an earlier try.
    Failed { step: String, error: String },
    /// It is not known whether `step` happened. `bidctl task recover` takes your word on that.
    Unknown { run: String, step: String },
    /// The Runner refused the request. Only `code` is stable.
    Refused { code: String, message: String, hint: String },
    /// No Runner could be started or reached.
    Unreachable(String),
    /// A value could not be turned into JSON, or the recorded one is not of the type that was asked for.
    Json(serde_json::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { step, error } => write!(f, "the step {step} failed: {error}"),
            Self::Unknown { run, step } => {
                write!(f, "it is not known whether {step} happened; see `bidctl status {run}`")
            }
            Self::Refused { message, hint, .. } => write!(f, "{message}. {hint}"),
            Self::Unreachable(cause) => write!(f, "could not reach the Runner: {cause}"),
            Self::Json(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}
