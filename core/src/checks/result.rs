//! How one run of a check ended.

use crate::outcome::Reason;
use crate::run::{Exit, RunResult};
use crate::text;

#[derive(Debug, Clone)]
pub struct CheckResult {
    pub command: String,
    pub result: RunResult,
}

impl CheckResult {
    pub fn passed(&self) -> bool {
        self.result.exited_cleanly() && !self.result.no_tests
    }

    /// Whether it ran to its end and found a fault. One that timed out may only have been building from cold.
    pub fn failed(&self) -> bool {
        !self.passed() && !self.result.no_tests && matches!(self.result.exit, Exit::Code(_) | Exit::Signal(_))
    }

    pub fn headline(&self) -> String {
        let how = if self.result.no_tests { "ran no test".into() } else { self.result.exit.to_string() };
        format!("The check `{}` {how}.", self.command)
    }

    pub fn explain(&self, limit: usize) -> String {
        format!("{}\n{}", self.headline(), text::clip(self.result.output.trim(), limit)).trim_end().to_owned()
    }

    pub fn reason(&self) -> Reason {
        if self.result.no_tests { Reason::CheckRanNoTests } else { Reason::CheckFailed }
    }
}
