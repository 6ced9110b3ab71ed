//! A probe loads one module of the project in the sandbox, makes some calls in it, and reports what each gave.

use std::fmt;

use serde::Deserialize;
use serde_json::json;

use crate::run::{Probe, RunResult};
use crate::source::Language;
use crate::team::worker::locate::Frame;

/// Starts the line that holds the report. The project's own output comes before it.
const MARKER: &str = "BID_PROBE_REPORT:";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Report {
    pub loaded: bool,
    /// Why the module did not load.
    pub error: Option<String>,
    /// Whether that is a fault of its syntax, and so not of its surroundings.
    pub unparsable: bool,
    /// The names that it uses and never defines or imports.
    pub undefined: Vec<String>,
    /// The name for a JavaScript module that is itself a function or a class.
    pub main: Option<String>,
    /// Those of a JavaScript module's classes, which cannot be called without an object.
    pub methods: Vec<String>,
    pub calls: Vec<CallResult>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct CallResult {
    pub value: Option<String>,
    pub error: Option<String>,
    /// Whether the project raised that error on purpose, in a statement of its own.
    pub deliberate: bool,
    /// Whether the call gave what it was expected to.
    pub holds: bool,
    /// The call itself is malformed, or needs something that the sandbox forbids.
    pub invalid: bool,
    pub ran: Vec<Frame>,
}

impl Probe {
    pub fn supports(path: &str) -> bool {
        matches!(Language::of(path, ""), Language::Python | Language::JavaScript)
    }

    pub fn loading(path: &str) -> Self {
        Self { path: path.into(), calls: Vec::new() }
    }

    /// The program that runs it, and that program's input.
    pub fn command(&self) -> (Vec<String>, String) {
        let argv = match Language::of(&self.path, "") {
            Language::Python => vec!["python3", "-B", "-W", "ignore", "-c", include_str!("probe.py")],
            _ => vec!["node", "--no-warnings", "-e", include_str!("probe.cjs")],
        };
        let input = json!({"marker": MARKER, "path": self.path, "calls": self.calls});
        (argv.into_iter().map(str::to_owned).collect(), input.to_string())
    }
}

impl Report {
    /// A run that printed no report is a module that did not load.
    pub fn read(result: &RunResult) -> Self {
        let line = result.output.lines().rev().find_map(|line| line.strip_prefix(MARKER));
        let report = line.and_then(|json| serde_json::from_str(json).ok());
        report.unwrap_or_else(|| Self { error: Some(format!("it {}", result.exit)), ..Self::default() })
    }
}

impl CallResult {
    pub fn behaves_like(&self, other: &Self) -> bool {
        self.value == other.value && self.error == other.error
    }

    pub fn crashed(&self) -> bool {
        self.error.is_some() && !self.deliberate && !self.holds
    }
}

impl fmt::Display for CallResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.value, &self.error) {
            (_, Some(error)) => write!(f, "raises {error}"),
            (Some(value), None) => write!(f, "gives {value}"),
            (None, None) => f.write_str("gives nothing"),
        }
    }
}
