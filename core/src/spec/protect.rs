//! `--protect`: the paths that a task may not change, whoever does the work.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{Code, Error, Result};

/// Patterns as in a `.gitignore` at the top of the project.
pub struct Protected(Gitignore);

impl Protected {
    /// Refuses a pattern that could never match, since the user would believe that something is protected.
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut builder = GitignoreBuilder::new(".");
        // On a Mac's disk, a name in another case is the same file.
        builder.case_insensitive(true).map_err(Error::internal)?;
        for glob in globs {
            let invalid = |problem: &dyn std::fmt::Display| {
                let hint =
                    "Give a path or a pattern from the project's top, as in --protect tests/ or --protect '*.lock'.";
                Error::new(Code::InvalidRequest, format!("cannot protect {glob:?}: {problem}"), hint)
            };
            if glob.trim().is_empty() || glob.starts_with('~') || glob.split('/').any(|part| part == "..") {
                return Err(invalid(&"it names nothing inside the project"));
            }
            let line = match glob.strip_prefix("./") {
                Some("") => "*".to_owned(),
                Some(below) => format!("/{below}"),
                None if glob == "." => "*".to_owned(),
                None if glob.starts_with('#') => format!("\\{glob}"),
                None => glob.clone(),
            };
            builder.add_line(None, &line).map_err(|error| invalid(&error))?;
        }
        builder.build().map(Self).map_err(Error::internal)
    }

    pub fn covers(&self, path: &str) -> bool {
        self.0.matched_path_or_any_parents(path.trim_start_matches('/'), false).is_ignore()
    }

    pub fn covers_folder(&self, path: &str) -> bool {
        self.0.matched_path_or_any_parents(path.trim_start_matches('/'), true).is_ignore()
    }
}

impl super::Spec {
    pub fn protected(&self) -> Protected {
        Protected::new(&self.protect).expect("the patterns were checked at submit")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_a_gitignore() {
        let cases = [
            ("tests", "tests/unit/a.py", true),
            ("tests/", "pkg/tests/a.py", true),
            ("./tests", "pkg/tests/a.py", false),
            ("./tests", "tests/a.py", true),
            ("*.lock", "deep/Cargo.lock", true),
            ("src/**/*.rs", "src/a/b.rs", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("docs/user guide.md", "docs/User Guide.md", true),
            ("#draft", "#draft", true),
            (".", "any/file", true),
            ("tests", "contests/a.py", false),
        ];
        for (glob, path, covered) in cases {
            assert_eq!(Protected::new(&[glob.into()]).unwrap().covers(path), covered, "{glob} {path}");
        }
        for glob in ["", "../x", "~/x", "{a,b"] {
            assert!(Protected::new(&[glob.into()]).is_err(), "{glob}");
        }
    }
}
