//! The sections and keys of documents and config files.

use pulldown_cmark::{Event, Parser, Tag};

use super::{Definition, Kind, Language, whole_lines};
use crate::regex;

pub fn definitions(language: Language, text: &str) -> Vec<Definition> {
    let mut found = match language {
        Language::Markdown => headings(text),
        Language::Toml | Language::Ini => tables(text),
        Language::Yaml => nested_keys(text, regex!(r#"(?m)^( *)["']?([\w.$@/-]+)["']?:(?: |$)"#)),
        Language::Json => nested_keys(text, regex!(r#"(?m)^([ \t]*)"([^"\n]+)"\s*:"#)),
        _ => Vec::new(),
    };
    // A section runs to the start of the next one.
    let mut end = text.len();
    for section in found.iter_mut().rev().filter(|definition| definition.kind == Kind::Section) {
        section.span.end = end;
        end = section.span.start;
    }
    found
}

fn definition(text: &str, at: usize, kind: Kind, section: Option<&str>, name: &str) -> Definition {
    Definition {
        name: name.into(),
        qualified: section.map_or_else(|| name.into(), |section| format!("{section}.{name}")),
        kind,
        span: whole_lines(text, at..at),
        doc: None,
        is_local: false,
        is_test: false,
    }
}

fn headings(text: &str) -> Vec<Definition> {
    let mut found = Vec::new();
    for (event, span) in Parser::new(text).into_offset_iter() {
        if let Event::Start(Tag::Heading { .. }) = event {
            let title = text[span.clone()].lines().next().unwrap_or_default().trim_matches(['#', ' ']);
            found.push(definition(text, span.start, Kind::Section, None, title));
        }
    }
    found
}

fn tables(text: &str) -> Vec<Definition> {
    let mut found = Vec::new();
    let mut table = None;
    for line in regex!(r"(?m)^(?:\[+([^\]\n]+)\]|(?:export )?([\w.-]+)[ \t]*[=:])").captures_iter(text) {
        if let Some(name) = line.get(1) {
            table = Some(name.as_str());
            found.push(definition(text, name.start(), Kind::Section, None, name.as_str()));
        } else if let Some(key) = line.get(2) {
            found.push(definition(text, key.start(), Kind::Value, table, key.as_str()));
        }
    }
    found
}

/// The least indented keys are the sections. `key` captures a line's indentation and its key.
fn nested_keys(text: &str, key: &regex::Regex) -> Vec<Definition> {
    let keys = Vec::from_iter(key.captures_iter(text).filter_map(|line| Some((line[1].len(), line.get(2)?))));
    let top = keys.iter().map(|(indent, _)| *indent).min();
    let mut found = Vec::new();
    let mut section = None;
    for (indent, name) in keys {
        if Some(indent) == top {
            section = Some(name.as_str());
            found.push(definition(text, name.start(), Kind::Section, None, name.as_str()));
        } else {
            found.push(definition(text, name.start(), Kind::Value, section, name.as_str()));
        }
    }
    found
}
