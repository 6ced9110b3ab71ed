//! The ways that a model call fails, and what each means for the task.

use std::time::Duration;

use bid_core::outcome::{Outcome, Reason};
use bid_core::{regex, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Unreachable,
    /// A server error, or a stream that broke off.
    Unavailable,
    RateLimited,
    Timeout,
    Unauthorized,
    OutOfCredit,
    Overflow,
    /// The model, or its provider's filter, would not answer.
    Refused,
    /// It thought until it reached the token limit.
    OnlyThought,
    Rejected,
}

#[derive(Debug)]
pub struct Failure {
    pub(super) kind: FailureKind,
    pub(super) retry_after: Option<Duration>,
    pub(super) detail: String,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None }
    }

    pub(super) fn from_status(status: u16, body: &str) -> Self {
        let kind = match status {
            402 => FailureKind::OutOfCredit,
            _ if regex!(r"(?i)insufficient_quota|credit balance").is_match(body) => FailureKind::OutOfCredit,
            401 | 403 => FailureKind::Unauthorized,
            400 if body.contains("API_KEY_INVALID") => FailureKind::Unauthorized,
            429 => FailureKind::RateLimited,
            _ if regex!(
                r"(?i)context[ _](size|length|window)|prompt is too long|input token count.*exceeds|n_keep.*n_ctx"
            )
            .is_match(body) =>
            {
                FailureKind::Overflow
            }
            408 | 500.. => FailureKind::Unavailable,
            _ => FailureKind::Rejected,
        };
        // Gemini gives its delay in the body.
        let delay = regex!(r#""retryDelay":\s*"([\d.]+)s""#).captures(body);
        let retry_after = delay.and_then(|delay| Duration::try_from_secs_f64(delay[1].parse().ok()?).ok());
        Self { retry_after, ..Self::new(kind, format!("HTTP {status}: {}", text::one_line(body, 400))) }
    }

    pub(super) fn at(self, url: &str) -> Self {
        Self { detail: format!("The model server at {url} failed: {}", self.detail), ..self }
    }

    /// As against finding fault with one tool.
    pub(super) fn says_tools_are_unsupported(&self) -> bool {
        let words = regex!(
            r"(?i)\b(tools|tool.choice|tool.(call|use)\w*)\b.{0,60}(requires|not supported|unsupported)|(not support|unsupported|unknown|unrecognized).{0,60}\b(tools|tool.choice|tool.(call|use)\w*)\b"
        );
        matches!(self.kind, FailureKind::Rejected | FailureKind::Unavailable) && words.is_match(&self.detail)
    }

    pub(super) fn is_transient(&self) -> bool {
        matches!(self.kind, FailureKind::Unreachable | FailureKind::Unavailable | FailureKind::RateLimited)
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        let (reason, hint) = match failure.kind {
            FailureKind::Unreachable => (
                Reason::ModelUnreachable,
                "Start the server. If you have none, `bidctl model pull` sets one up, and `task reassign` moves the task to it.",
            ),
            FailureKind::Unavailable => (Reason::ModelServerFailed, "See the server's own log."),
            FailureKind::RateLimited => (Reason::UsageLimit, "Wait for the limit to reset."),
            FailureKind::Timeout => {
                (Reason::ModelTimeout, "The executor's `timeout` and `idle_timeout` set the limits.")
            }
            FailureKind::Unauthorized => {
                (Reason::AuthenticationFailed, "Check the key that `api_key_env` or `api_key_file` names.")
            }
            FailureKind::Overflow => {
                (Reason::ContextExceeded, "Give the server a larger context, or submit a shorter request.")
            }
            FailureKind::OutOfCredit => {
                (Reason::UsageLimit, "The account is out of credit. Add some, and recover the task.")
            }
            FailureKind::Refused => {
                (Reason::ModelRefused, "Reword the request, or reassign the task to another executor.")
            }
            FailureKind::OnlyThought => {
                (Reason::MaxTokensExhausted, "Raise the executor's `max_tokens`, then reassign the task to it.")
            }
            FailureKind::Rejected => {
                (Reason::ModelRejected, "Check the executor's `endpoint` and `model`, then reassign the task to it.")
            }
        };
        Self::needs_recovery(reason, failure.detail, hint)
    }
}
