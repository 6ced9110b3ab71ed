//! Telling from a command's output that it executed no test.

use crate::regex;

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
