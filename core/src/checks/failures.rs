//! Reading a failed check's output: which tests failed, and the part that is worth showing.

use std::collections::BTreeSet;

use super::CheckResult;
use crate::{regex, text};

impl CheckResult {
    /// The names of the failed tests, as pytest, unittest, cargo, go, jest, node and TAP print them.
    pub fn failed_tests(&self) -> BTreeSet<&str> {
        let line = regex!(
            r"(?mx)^(?:
                (?:FAILED|ERROR)\ ([^\s(]\S*)
              | (?:FAIL|ERROR):\ (\w+\ \(\S+\))
              | test\ (.+)\ \.\.\.\ FAILED
              | \s*---\ FAIL:\ (\S+)
              | \s*not\ ok\ \d+\ (?:-\ )?(.+)
              | \s*●\ (.+)
              | \s*✖\ (.+)\ \([\d.]+ms\)
            )"
        );
        let name = |found: regex::Captures<'_>| found.iter().skip(1).flatten().next().map(|name| name.range());
        let output = &self.result.output;
        line.captures_iter(output).filter_map(name).map(|name| output[name].trim_end()).collect()
    }

    /// Whether the output is the same as another's, apart from numbers such as times and line numbers.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.result.output.replace(char::is_numeric, "") == other.result.output.replace(char::is_numeric, "")
    }

    /// The headline, and those paragraphs of the output that `earlier` did not have.
    pub fn news_since(&self, earlier: Option<&Self>, limit: usize) -> String {
        let gist = |paragraph: &str| paragraph.replace(char::is_numeric, "");
        let known: BTreeSet<_> = earlier.iter().flat_map(|old| old.result.output.split("\n\n")).map(gist).collect();
        let new = Vec::from_iter(self.result.output.split("\n\n").filter(|part| !known.contains(&gist(part))));
        let output = if new.is_empty() { self.result.output.clone() } else { new.join("\n\n") };
        // Rules and the frames of Node's own code cost a small model seconds to read.
        let output = regex!(r"(?m)^[=_^~ -]{5,}\n|^\s+at .*\bnode:.*\n|[=_]{5,}").replace_all(&output, "");
        match output.trim() {
            "" => self.headline(),
            output => format!("{}\n{}", self.headline(), text::fenced(&text::clip(output, limit))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{Exit, RunResult};

    fn failed(output: &str) -> CheckResult {
        CheckResult {
            command: "t".into(),
            result: RunResult { output: output.into(), ..RunResult::new(Exit::Code(1)) },
        }
    }

    #[test]
    fn failed_tests_are_named_as_each_runner_prints_them() {
        let cases = [
            ("FAILED t/test_a.py::test_b - assert 1 == 2\n1 failed in 0.1s", "t/test_a.py::test_b"),
            ("ERROR: test_b (test_a.A.test_b)\n\nFAILED (errors=1)", "test_b (test_a.A.test_b)"),
            ("test a::ok ... ok\ntest a::b ... FAILED", "a::b"),
            ("    --- FAIL: TestB/case (0.00s)", "TestB/case"),
            ("ok 1 - a\nnot ok 2 - adds up", "adds up"),
            ("  ● sum › adds up\n", "sum › adds up"),
            ("✖ adds up (1.2ms)\n✖ failing tests:", "adds up"),
        ];
        for (output, name) in cases {
            assert_eq!(failed(output).failed_tests(), [name].into(), "{output}");
        }
        assert!(failed("error: no such file").failed_tests().is_empty());
    }

    #[test]
    fn only_what_is_new_in_a_failure_is_shown() {
        let news = failed("old at line 9\n\nfresh").news_since(Some(&failed("old at line 7")), 100);
        assert_eq!(news, "The check `t` exited with 1.\n```\nfresh\n```");
    }

    #[test]
    fn fuzzed_output_names_only_tests_that_it_holds() {
        crate::fuzz::run(
            &["FAILED t/a.py::b - assert 1\nnot ok 2 - adds up", "test a::b ... FAILED\n✖ sum (1ms)"],
            |output| {
                let result = failed(output);
                assert!(result.reads_like(&result) && result.failed_tests().iter().all(|name| output.contains(name)));
                !result.failed_tests().is_empty()
            },
        );
    }
}
