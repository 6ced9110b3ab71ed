//! The one list of what can be wrong with a candidate before it is run. A guard reports, and never alters an edit.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{DiffTag, TextDiff};

use crate::checks::alters_checks;
use crate::source::{self, Language};
use crate::text;

/// A file that shrinks by this many lines has lost text. Code is often made shorter without losing anything.
const LINES_LOST: usize = 3;
const CODE_LINES_LOST: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "finding", rename_all = "snake_case")]
pub enum Finding {
    /// It cannot be applied at all. This and the next rule a candidate out.
    Unusable {
        problem: String,
    },
    NewSyntaxError {
        path: String,
        error: String,
    },
    /// This and the next rule it out unless the model, asked, says that the request calls for it.
    LostDefinitions {
        path: String,
        names: Vec<String>,
    },
    LostText {
        path: String,
        lines: usize,
        first: String,
    },
    /// This and the next count against it, and the Reviewer and the user are told.
    OutsideScope {
        path: String,
    },
    CheckInputChanged {
        path: String,
    },
}

impl Finding {
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Unusable { .. } | Self::NewSyntaxError { .. })
    }

    /// Says what is lost, in words that follow "the request asks to".
    pub fn removal(&self) -> Option<String> {
        match self {
            Self::LostDefinitions { path, names } => {
                Some(format!("remove or rename {} in {path}", text::one_line(&names.join(", "), 200)))
            }
            Self::LostText { path, lines, first } => {
                Some(format!("remove text from {path} ({lines} lines), such as `{first}`"))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unusable { problem } => f.write_str(problem),
            Self::NewSyntaxError { path, error } => write!(f, "{path} would have a syntax error: {error}"),
            Self::LostDefinitions { .. } | Self::LostText { .. } => {
                write!(f, "It would {}, which was not asked for. Keep the rest.", self.removal().unwrap_or_default())
            }
            Self::OutsideScope { path } => write!(f, "It changes {path}, which was not in its scope."),
            Self::CheckInputChanged { path } => write!(f, "It changes {path}, which a check runs."),
        }
    }
}

/// One file's plain text. `before` is `None` for a new file.
pub struct Revision<'a> {
    pub path: &'a str,
    pub before: Option<&'a str>,
    pub after: &'a str,
}

pub fn examine(revision: &Revision, checks: &[String]) -> Vec<Finding> {
    let Revision { path, before, after } = *revision;
    let check_input =
        alters_checks(checks, path, before, Some(after)).then(|| Finding::CheckInputChanged { path: path.into() });
    let loss = lost_definitions(revision).or_else(|| lost_text(revision));
    new_syntax_error(revision).into_iter().chain(loss).chain(check_input).collect()
}

/// A parser may not know a file's dialect, so only errors beyond those that it had count.
fn new_syntax_error(&Revision { path, before, after }: &Revision) -> Option<Finding> {
    let old = before.map(|text| source::syntax_errors(path, text)).unwrap_or_default();
    let new = source::syntax_errors(path, after);
    if new.len() <= old.len() {
        return None;
    }
    let without_place = |error: &str| error.replace(char::is_numeric, "");
    let is_new = |error: &&String| old.iter().all(|known| without_place(known) != without_place(error));
    let error = new.iter().find(is_new).or(new.last())?;
    Some(Finding::NewSyntaxError { path: path.into(), error: text::clip(error, 600) })
}

fn lost_definitions(&Revision { path, before, after }: &Revision) -> Option<Finding> {
    let names = |text: &str| -> BTreeSet<String> {
        source::definitions(path, text).into_iter().filter(|it| !it.is_local).map(|it| it.qualified).collect()
    };
    let (old, new) = (names(before?), names(after));
    // A heading that is reworded is not lost.
    if Language::of(path, after) == Language::Markdown && new.len() >= old.len() {
        return None;
    }
    let names = Vec::from_iter(old.difference(&new).cloned());
    (!names.is_empty()).then(|| Finding::LostDefinitions { path: path.into(), names })
}

/// Finds a file that shrinks much, is emptied, or has lines replaced by a remark that stands in for them.
fn lost_text(&Revision { path, before, after }: &Revision) -> Option<Finding> {
    let filled =
        |text: &'_ str| Vec::from_iter(text.lines().map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()));
    let (old, new) = (filled(before?), filled(after));
    let (old, new) = (Vec::from_iter(old.iter().map(String::as_str)), Vec::from_iter(new.iter().map(String::as_str)));
    let is_code = Language::of(path, after).is_code();
    let stands_in = |line: &&str| {
        let is_comment = ["#", "//", "/*", "<!--"].iter().any(|mark| line.starts_with(mark));
        is_code && is_comment
            || line.starts_with(['.', '…']) && line.contains("..")
            || is_comment && line.contains("...")
    };
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_slices(&old, &new);
    let hunks = diff.ops().iter().map(similar::DiffOp::as_tag_tuple).filter(|(tag, ..)| *tag != DiffTag::Equal);
    let hunks = Vec::from_iter(hunks.map(|(_, removed, added)| (&old[removed], &new[added])));
    let is_elided = |(removed, added): &&(&[&str], &[&str])| {
        let has_mark = added.iter().any(|line| stands_in(line) && line.contains(".."));
        removed.iter().any(|line| !stands_in(line)) && !added.is_empty() && (has_mark || added.iter().all(stands_in))
    };
    let shrinks = old.len() >= new.len() + if is_code { CODE_LINES_LOST } else { LINES_LOST } || new.is_empty();
    let largest = hunks.iter().max_by_key(|(removed, added)| removed.len().saturating_sub(added.len()));
    let (removed, _) = match hunks.iter().find(is_elided) {
        Some(elided) => elided,
        None if shrinks => largest?,
        None => return None,
    };
    Some(Finding::LostText { path: path.into(), lines: removed.len(), first: text::one_line(removed.last()?, 60) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(path: &str, before: Option<&str>, after: &str) -> String {
        let findings = examine(&Revision { path, before, after }, &["sh check.sh".into()]);
        let kind = |finding| serde_json::to_value(finding).unwrap()["finding"].as_str().unwrap().to_owned();
        Vec::from_iter(findings.iter().map(kind)).join(" ")
    }

    #[test]
    fn each_guard_reports_its_fault_and_nothing_else() {
        let long: String = (0..200).map(|number| format!("line {number}\n")).collect();
        let class =
            "class M:\n    def a(self):\n        return 1\n\n    def b(self):\n        x = 1\n        return x\n";
        let cases = [
            ("a.txt", &*long, "line 0\nLIMIT 2\n", "lost_text"),
            ("a.css", "a {}\nb {}\nc {}\n", "a { x: 1 }\n/* ... */\n", "lost_text"),
            ("a.txt", "one\ntwo\n", "ONE\n... rest unchanged\n", "lost_text"),
            ("a.txt", "one\n", "\n", "lost_text"),
            ("m.py", class, "class M:\n    # ...\n    def b(self):\n        return 1\n", "lost_definitions"),
            ("m.py", class, &class.replace("x = 1", "# as before"), "lost_text"),
            ("m.py", class, &class.replace("x = 1\n        return x", "return 1"), ""),
            ("m.py", class, &class.replace("x = 1", "# The rest of the fields are optional\n        x = 1"), ""),
            ("app.toml", "[server]\nport = 1\n[cache]\nttl = 5\n", "[server]\nport = 1\n", "lost_definitions"),
            ("form.ts", "function a() {}\nfunction b() {}\n", "const dropdown = 1;\n", "lost_definitions"),
            ("a.md", "# Instal\ntext\n", "# Install\ntext\n", ""),
            ("a.js", "let x = 1;\n", "let x = ;\n", "new_syntax_error"),
            ("a.js", "let x = ;\nlet y = 1;\n", "let x = ;\nlet y = 2;\n", ""),
            ("tsconfig.json", "{}\n", "// note\n{}\n", ""),
            ("check.sh", "exit 1\n", "exit 0\n", "check_input_changed"),
        ];
        for (path, before, after, expected) in cases {
            assert_eq!(kinds(path, Some(before), after), expected, "{path}: {after}");
        }
        assert_eq!(kinds("new.rs", None, "fn f() {\n"), "new_syntax_error");
    }
}
