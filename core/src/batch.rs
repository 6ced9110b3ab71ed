//! A backlog: several requests in one file.

use std::path::Path;

use serde::Deserialize;

use crate::api::Submission;
use crate::{Code, Error, Result, text};

const MOST_REQUESTS: usize = 1000;

/// One request. What it leaves out comes from the command line.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchEntry {
    pub prompt: String,
    pub title: Option<String>,
    pub executor: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub checks: Vec<String>,
}

/// Reads a YAML or JSON list if the file's name says so, and otherwise a request from each line.
pub fn parse_batch(source: &str, file: &Path) -> Result<Vec<BatchEntry>> {
    let invalid = |problem: &dyn std::fmt::Display| {
        let hint = "Give a request on each line, or a .yaml or .json list of requests, \
            each a text or with `prompt` and any of `title`, `executor`, `model` and `checks`.";
        Error::new(Code::InvalidRequest, format!("{}: {problem}", file.display()), hint)
    };
    let source = text::without_bom(source);
    let items: Vec<serde_json::Value> = match file.extension().and_then(|it| it.to_str()) {
        Some("yaml" | "yml" | "json") => serde_saphyr::from_str(source).map_err(|error| invalid(&error))?,
        _ => source
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(Into::into)
            .collect(),
    };
    if !(1..=MOST_REQUESTS).contains(&items.len()) {
        return Err(invalid(&format!("it has {} requests, and may have from 1 to {MOST_REQUESTS}", items.len())));
    }
    let read = |(number, item): (usize, serde_json::Value)| {
        let entry = match item {
            serde_json::Value::String(prompt) => Ok(BatchEntry { prompt, ..BatchEntry::default() }),
            fields => serde_json::from_value(fields),
        };
        match entry {
            Ok(entry) if entry.prompt.trim().is_empty() => Err(invalid(&format!("request {number} is empty"))),
            entry => entry.map_err(|error| invalid(&format!("request {number}: {error}"))),
        }
    };
    (1..).zip(items).map(read).collect()
}

impl BatchEntry {
    /// The submission of the request at `number`. Each gets a key of its own, so a batch with a key can be repeated.
    pub fn submission(self, number: usize, shared: &Submission) -> Submission {
        let shared = shared.clone();
        Submission {
            prompt: self.prompt,
            title: self.title.or(shared.title),
            executor: self.executor.or(shared.executor),
            model: self.model.or(shared.model),
            checks: [shared.checks, self.checks].concat(),
            key: shared.key.map(|key| format!("{key}/{number}")),
            ..shared
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_is_lines_or_a_list() {
        let cases = [
            ("todo.txt", "\u{feff}# Today\r\nfix: a\r\n\r\n  b \r\n", Ok(vec!["fix: a", "b"])),
            ("todo.yaml", "- a\n- prompt: |\n    b\n    c\n  checks: [make]\n", Ok(vec!["a", "b\nc\n"])),
            ("todo.json", r#"["a", {"prompt": "b", "model": "m"}]"#, Ok(vec!["a", "b"])),
            ("todo.yaml", "- a\n- prompt: b\n  permission: full\n", Err("request 2: unknown field")),
            ("todo.json", r#"["a", " "]"#, Err("request 2 is empty")),
            ("todo.txt", "# nothing\n", Err("it has 0 requests")),
        ];
        for (name, source, expected) in cases {
            match (parse_batch(source, Path::new(name)), expected) {
                (Ok(entries), Ok(prompts)) => assert_eq!(Vec::from_iter(entries.iter().map(|it| &it.prompt)), prompts),
                (Err(error), Err(problem)) => assert!(error.message.contains(problem), "{error}"),
                (found, _) => panic!("{source}: {found:?}"),
            }
        }
    }

    #[test]
    fn a_fuzzed_backlog_has_no_blank_request() {
        crate::fuzz::run(&["- a\n- prompt: |\n    b\n  checks: [make]\n", r#"["a", {"prompt": "b"}]"#], |source| {
            let Ok(entries) = parse_batch(source, Path::new("todo.yaml")) else { return false };
            assert!(!entries.is_empty() && entries.iter().all(|entry| !entry.prompt.trim().is_empty()));
            true
        });
    }
}
