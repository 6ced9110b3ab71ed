//! Telling from a command's output that it executed no test.

use std::borrow::Cow;

use serde::Deserialize;

use crate::regex;

/// Reads the output of pytest, unittest, cargo, nextest, go, jest, vitest, mocha and node.
///
/// One command can run several suites, so an empty one counts only if nothing suggests that any test was executed.
/// An empty suite is known by its runner's exact words, and an executed test by any sign of one.
#[derive(Default)]
pub struct TestCount {
    empty_suite: bool,
    executed: bool,
    unittest: Unittest,
    /// Go prints `ok` for a package whose tests were all skipped. Only with `-v` does it first say so.
    go_skipped: bool,
}

/// unittest counts skipped tests as run, but not a skipped class, and gives one total for both kinds of skip.
/// So its totals settle nothing without its progress marks.
#[derive(Default)]
struct Unittest {
    ran: Option<u64>,
    marked_skip: bool,
    marked_pass: bool,
}

/// A line of `go test -json`.
#[derive(Deserialize)]
struct GoEvent {
    #[serde(rename = "Output")]
    output: String,
}

impl TestCount {
    pub fn read(&mut self, line: &str) {
        // TAP ends a test's details with what looks like three marks of progress.
        if self.executed || line.ends_with(" ...") {
            return;
        }
        let event = line.starts_with(r#"{"Time":"#).then(|| serde_json::from_str::<GoEvent>(line).ok()).flatten();
        let line = event.map_or_else(|| regex!(r"\x1b\[[0-9;]*m").replace_all(line, ""), |it| Cow::Owned(it.output));
        let line = line.trim_matches(|character: char| character == '=' || character.is_whitespace());
        match self.read_go(line).or_else(|| self.unittest.read(line)) {
            Some(true) => self.executed = true,
            Some(false) => self.empty_suite = true,
            None => {
                self.executed = shows_a_test(line);
                self.empty_suite |= ends_an_empty_suite(line);
            }
        }
    }

    pub fn none_executed(&self) -> bool {
        self.empty_suite && !self.executed
    }

    /// At the end of a package, whether it executed a test.
    fn read_go(&mut self, line: &str) -> Option<bool> {
        self.go_skipped |= line.starts_with("--- SKIP: ");
        regex!(r"^(ok|FAIL) *\t\S+\s+([0-9.]+s|\(cached\))")
            .is_match(line)
            .then(|| !std::mem::take(&mut self.go_skipped) && !line.contains("[no tests to run]"))
    }
}

impl Unittest {
    /// At the end of a suite, whether it may have executed a test.
    fn read(&mut self, line: &str) -> Option<bool> {
        let number = |pattern: &regex::Regex| pattern.captures(line).and_then(|found| found[1].parse::<u64>().ok());
        self.marked_skip |= regex!(r"^s+$|\.\.\. skipped ").is_match(line);
        self.marked_pass |= regex!(r"^s*[.x]|^ok$").is_match(line);
        self.ran = number(regex!(r"^Ran ([0-9]+) tests? in ")).or(self.ran);
        let ran = self.ran.filter(|_| regex!(r"^(OK|FAILED|NO TESTS RAN)").is_match(line))?;
        let Self { marked_skip, marked_pass, .. } = std::mem::take(self);
        let all_skipped = ran <= number(regex!(r"skipped=([0-9]+)")).unwrap_or(0) && marked_skip && !marked_pass;
        Some(ran > 0 && !all_skipped)
    }
}

fn shows_a_test(line: &str) -> bool {
    regex!(
        r#"(?x-u)
          \b[1-9][0-9]*\ (\w+\ )?(passed|failed|xfailed|xpassed|passing|failing)\b
        | \b(pass|fail|passes|passed|Tests\ run)"?:?\ [1-9]
        | \b[1-9][0-9]*\ errors?\ in\ [0-9.]+s
        | ---\ (PASS|FAIL):\  | \.\.\.\ ok$ | \ PASSED\b
        | ^([!-~]+\ )?[su]*[.xXFE][.sxXFEu]*\ +\[[\ 0-9]{3}%\]$ | ^s*\.[.s]*$
        "#
    )
    .is_match(line)
}

fn ends_an_empty_suite(line: &str) -> bool {
    regex!(
        r"(?x)^(
          (no\ tests\ (ran|collected)|[0-9/]+\ (skipped|deselected|tests?\ collected)).*\ in\ [0-9.]+s
        | s+\ +\[100%\]$
        | test\ result:\ ok\.\ 0\ passed;\ 0\ failed;\ [0-9]+\ ignored;\ 0\ measured
        | Summary\ \[.*\]\ 0\ tests\ run:
        | \?\ *\t\S+\t\[no\ test\ files\] | \S+\t\tcoverage:\ 0\.0%
        | No\ tests\ found | No\ test\ files\ found | Tests:?\ +[0-9]+\ (skipped|todo)
        | 0\ passing\ \(
        | [\#ℹ]\ pass\ 0$
        )"
    )
    .is_match(line)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    fn none_executed(output: &str) -> bool {
        let mut count = TestCount::default();
        output.lines().for_each(|line| count.read(line));
        count.none_executed()
    }

    /// What `record.sh` kept of real runs, without the command on the first line.
    fn recorded(kind: &str) -> Vec<String> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/test-runners").join(kind);
        let read = |entry: std::io::Result<fs::DirEntry>| fs::read_to_string(entry.unwrap().path()).unwrap();
        let runs = fs::read_dir(folder).unwrap().map(read);
        let runs = Vec::from_iter(runs.map(|run| run.split_once('\n').unwrap().1.to_owned()));
        assert!(runs.len() > 30);
        runs
    }

    #[test]
    fn a_run_that_executed_no_test_is_recognised() {
        recorded("none").iter().for_each(|output| assert!(none_executed(output), "{output}"));
    }

    #[test]
    fn one_executed_test_is_enough_beside_any_empty_suite() {
        let empty = recorded("none");
        for output in recorded("some") {
            assert!(!none_executed(&output), "{output}");
            for other in &empty {
                assert!(!none_executed(&format!("{other}{output}")), "{other}{output}");
                assert!(!none_executed(&format!("{output}{other}")), "{output}{other}");
            }
        }
    }

    #[test]
    fn a_command_that_is_no_test_runner_passes() {
        for output in ["", "42\nOK", "checked 3 files in 0.2s", "3 files in 0.2s", "s\nss"] {
            assert!(!none_executed(output), "{output}");
        }
    }
}
