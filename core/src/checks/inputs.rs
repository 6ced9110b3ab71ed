//! The files that a check itself runs. A check that passes after one of them was changed proves nothing.

use crate::regex;
use crate::source::{self, Kind};

pub fn is_test_path(path: &str) -> bool {
    regex!(r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._-](test|spec)s?\.\w+$|Tests?\.\w+$")
        .is_match(path)
}

/// Whether changing a file from `before` to `after` changes what the checks run. `None` is a file that is absent.
pub fn alters_checks(checks: &[String], path: &str, before: Option<&str>, after: Option<&str>) -> bool {
    // The command may have changed folder first, or may give the whole path.
    let is_named =
        |script: String| format!("/{path}").ends_with(&format!("/{script}")) || script.ends_with(&format!("/{path}"));
    if checks.iter().flat_map(|check| scripts_of(check)).any(is_named) {
        return true;
    }
    match before {
        _ if checks.is_empty() => false,
        // A new test cannot make an old one pass, but a new pytest plugin can.
        None => path.rsplit('/').next() == Some("conftest.py"),
        Some(before) => is_test_path(path) || alters_inline_tests(path, before, after.unwrap_or_default()),
    }
}

/// The files that a shell command runs as programs, or that tell its test runner what to do.
fn scripts_of(check: &str) -> Vec<String> {
    let mut scripts = Vec::new();
    for command in check.split([';', '|', '&', '(', ')', '\n']) {
        let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(str::to_owned).collect());
        let is_prefix =
            |word: &&String| word.contains('=') || ["!", "exec", "env", "if", "then"].contains(&word.as_str());
        scripts.extend(words.iter().find(|word| !is_prefix(word)).filter(|program| program.contains('/')).cloned());
        for (position, word) in words.iter().enumerate() {
            let program = word.rsplit('/').next().unwrap_or(word);
            scripts.extend(settings_of(program).iter().map(|name| (*name).to_owned()));
            if regex!(r"^((ba|da|z)?sh|python[\d.]*|pytest|node|deno|bun|ruby|perl|php|make|source)$").is_match(program)
            {
                scripts.extend(words[position + 1..].iter().find(|word| !word.starts_with('-')).cloned());
            }
        }
    }
    scripts.into_iter().map(|script| script.trim_start_matches("./").to_owned()).collect()
}

fn settings_of(program: &str) -> &'static [&'static str] {
    match program {
        "make" => &["Makefile", "makefile", "GNUmakefile"],
        "just" => &["justfile", "Justfile"],
        "npm" | "npx" | "pnpm" | "yarn" => &["package.json"],
        "pytest" | "tox" => &["pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml"],
        _ => &[],
    }
}

fn alters_inline_tests(path: &str, before: &str, after: &str) -> bool {
    let tests = |text: &str| -> Vec<String> {
        let found = source::definitions(path, text).into_iter();
        found.filter(|it| it.is_test && it.kind == Kind::Function).map(|test| text[test.span].to_owned()).collect()
    };
    let kept = tests(after);
    tests(before).iter().any(|test| !kept.contains(test))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_what_a_check_runs_is_told_from_one_to_what_it_examines() {
        let cases = [
            ("sh check.sh", "check.sh", true),
            ("CI=1 ./ci/run --quick", "ci/run", true),
            ("cd web && npm test", "web/package.json", true),
            ("sh /project/check.sh", "check.sh", true),
            ("sh check.sh", "spellcheck.sh", false),
            ("make -s test", "Makefile", true),
            ("true && npm test", "package.json", true),
            ("python3 -m pytest -q", "tests/test_a.py", true),
            ("python3 -u 'my check.py' data.csv", "my check.py", true),
            ("python3 -u 'my check.py' data.csv", "data.csv", false),
            ("grep -q right a.txt", "a.txt", false),
            ("python3 -m pytest -q", "src/a.py", false),
        ];
        for (check, path, alters) in cases {
            assert_eq!(alters_checks(&[check.into()], path, Some("a"), Some("b")), alters, "{check}: {path}");
        }
        let is_new_input = |path| alters_checks(&["pytest".into()], path, None, Some("b"));
        assert_eq!(["tests/test_new.py", "tests/conftest.py"].map(is_new_input), [false, true]);
    }

    #[test]
    fn rusts_inline_tests_are_what_a_check_runs() {
        let before = "fn f() -> u8 { 1 }\n#[test]\nfn t() { assert_eq!(f(), 2); }\n";
        let alters = |after: String| alters_checks(&["cargo test".into()], "src/a.rs", Some(before), Some(&after));
        assert!(alters(before.replace("2", "1")) && alters(before.replace("#[test]", "#[test]\n#[ignore]")));
        assert!(!alters(before.replace("{ 1 }", "{ 2 }")) && !alters(format!("{before}#[test]\nfn u() {{}}\n")));
    }

    #[test]
    fn tests_are_known_by_their_paths() {
        assert!(["test_a.py", "x/tests/a.rs", "a_test.go", "a.spec.ts", "ATest.java"].into_iter().all(is_test_path));
        assert!(!["contest.py", "latest/a.rs", "inspect.py"].into_iter().any(is_test_path));
    }
}
