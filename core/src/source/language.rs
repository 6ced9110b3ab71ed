//! Which language a file is in, and its parser.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

/// Error recovery can take minutes on text that is not in the language at all.
const LONGEST_PARSE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Rust,
    Go,
    Java,
    C,
    #[strum(serialize = "sh")]
    Shell,
    Markdown,
    Json,
    Toml,
    Yaml,
    Ini,
    #[strum(serialize = "")]
    Other,
}

impl Language {
    /// Goes by the extension, or else by the interpreter that the first line names.
    pub fn of(path: &str, text: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "py" | "pyi" => Self::Python,
            "js" | "mjs" | "cjs" | "jsx" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "java" => Self::Java,
            "c" | "h" => Self::C,
            "sh" | "bash" => Self::Shell,
            "md" | "markdown" => Self::Markdown,
            "json" | "jsonc" | "ipynb" => Self::Json,
            "toml" => Self::Toml,
            "yaml" | "yml" => Self::Yaml,
            "ini" | "cfg" | "conf" | "properties" | "env" => Self::Ini,
            _ if name.starts_with(".env") => Self::Ini,
            _ => Self::of_script(text),
        }
    }

    fn of_script(text: &str) -> Self {
        let line = text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
        let language = |word: &str| match word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "python" => Some(Self::Python),
            "node" => Some(Self::JavaScript),
            "sh" | "bash" | "dash" => Some(Self::Shell),
            _ => None,
        };
        line.split(['/', ' ']).find_map(language).unwrap_or(Self::Other)
    }

    /// Whether it is a programming language that we have a parser for.
    pub fn is_code(self) -> bool {
        self.grammar().is_some()
    }

    /// `None` for a language with no parser, and for text that takes too long.
    pub(super) fn parse(self, text: &str) -> Option<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&self.grammar()?).ok()?;
        let deadline = Instant::now() + LONGEST_PARSE;
        let mut keep_going =
            |_: &ParseState| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
        parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut keep_going)))
    }

    fn grammar(self) -> Option<tree_sitter::Language> {
        let grammar = match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Shell => tree_sitter_bash::LANGUAGE,
            Self::Markdown | Self::Json | Self::Toml | Self::Yaml | Self::Ini | Self::Other => return None,
        };
        Some(grammar.into())
    }
}
