//! The user's checks: commands that we run, so that completion does not rest on an executor's word.

use super::{Exit, Outcome, Reason, RunResult, Task};
use crate::{regex, text};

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

pub enum CheckStatus<'a> {
    NoChecks,
    Next(&'a str),
    Passed,
    Failed(&'a CheckResult),
}

impl Task {
    pub fn check_status(&self) -> CheckStatus<'_> {
        match (self.checks.iter().find(|check| !check.passed()), self.spec.checks.get(self.checks.len())) {
            (Some(failure), _) => CheckStatus::Failed(failure),
            (None, Some(command)) => CheckStatus::Next(command),
            (None, None) if self.checks.is_empty() => CheckStatus::NoChecks,
            (None, None) => CheckStatus::Passed,
        }
    }

    /// The outcome of a task whose check still fails.
    pub(crate) fn check_failure(&self, check: &CheckResult) -> Outcome {
        let is_old =
            self.baseline.iter().any(|old| old.command == check.command && old.reads_like(check) && !old.passed());
        let hint = is_old.then(|| "The check failed in the same way before the work.".into());
        Outcome { hint, ..Outcome::failed(check.reason(), check.explain(3000)) }
    }
}

/// Reads a command's output for the closing lines of pytest, unittest, cargo, go, jest and node.
/// One command can run several suites, so an empty one counts only if no other executed a test.
#[derive(Default)]
pub struct TestCount {
    empty_suite: bool,
    executed: bool,
    /// unittest counts skipped tests as run, and says so only on a later line.
    unittest_ran: Option<u64>,
}

impl TestCount {
    pub fn read(&mut self, line: &str) {
        let line = regex!(r"\x1b\[[0-9;]*m").replace_all(line, "");
        let line = line.trim_matches(|c: char| c == '=' || c.is_whitespace());
        let number = |pattern: &regex::Regex| pattern.captures(line).and_then(|found| found[1].parse::<u64>().ok());
        if let Some(ran) = number(regex!(r"^Ran (\d+) tests? in ")) {
            self.unittest_ran = Some(ran);
        } else if regex!(r"^(OK|FAILED|NO TESTS RAN)\b").is_match(line) && let Some(ran) = self.unittest_ran.take() {
            self.suite(ran > number(regex!(r"skipped=(\d+)")).unwrap_or(0));
        } else if regex!(r"^(test result: |Tests: )|^(no tests ran|\d+ (passed|failed|skipped|deselected|xfailed|xpassed|errors?)(, \d+ [a-z]+)*) in [\d.]+s").is_match(line) {
            self.suite(regex!(r"\b[1-9]\d* (passed|failed|xfailed|xpassed|errors?)\b").is_match(line));
        } else if regex!(r"^(ok|FAIL|\?)\s*\t\S+\s+(\[no test files\]|[\d.]+s|\(cached\))|^No tests found").is_match(line) {
            self.suite(!line.to_lowercase().contains("no test"));
        } else if let Some(count) = number(regex!(r"^[#ℹ] (?:pass|fail) (\d+)$")) {
            self.suite(count > 0);
        }
    }

    fn suite(&mut self, executed: bool) {
        self.executed |= executed;
        self.empty_suite |= !executed;
    }

    pub fn none_executed(&self) -> bool {
        self.empty_suite && !self.executed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn none_executed(output: &str) -> bool {
        let mut count = TestCount::default();
        output.lines().for_each(|line| count.read(line));
        count.none_executed()
    }

    const EMPTY_CARGO: &str = "test result: ok. 0 passed; 0 failed; 2 ignored; 0 measured; 3 filtered out";

    #[test]
    fn a_run_that_executed_no_test_is_recognised() {
        let outputs = [
            "Ran 0 tests in 0.000s\n\nOK",
            "Ran 2 tests in 0.000s\n\nOK (skipped=2)",
            "====== no tests ran in 0.01s ======",
            "\x1b[33m3 skipped, 1 deselected in 0.02s\x1b[0m",
            EMPTY_CARGO,
            "?   \texample/m\t[no test files]",
            "ok  \texample/m\t0.002s [no tests to run]",
            "No tests found, exiting with code 0",
            "Tests:       2 skipped, 2 total",
            "# tests 0\n# pass 0\n# fail 0",
            "ℹ pass 0\nℹ fail 0",
        ];
        outputs.iter().for_each(|output| assert!(none_executed(output), "{output}"));
    }

    #[test]
    fn one_executed_test_or_no_test_runner_at_all_is_enough() {
        let outputs = [
            "",
            "42\nOK",
            "Ran 2 tests in 0.000s\n\nOK (skipped=1)",
            "== 10 passed, 1 skipped in 0.1s ==",
            &format!("test result: ok. 10 passed; 0 failed\n{EMPTY_CARGO}"),
            "?   \ta\t[no test files]\nok  \tb\t(cached)",
            "Tests:       1 passed, 1 total",
            "# pass 1\n# fail 0",
            "checked 3 files in 0.2s",
            "3 files in 0.2s",
        ];
        outputs.iter().for_each(|output| assert!(!none_executed(output), "{output}"));
    }
}
