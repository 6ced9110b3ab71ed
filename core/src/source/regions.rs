//! Cutting a file into the parts that are ranked and shown: its definitions, and the text between them.

use std::ops::Range;

use super::{Definition, Kind, Language, definitions};

/// A file, a class or a stretch of plain text up to this size is one region.
const SMALL_BYTES: usize = 1400;
/// A longer function is cut into pieces.
const FUNCTION_BYTES: usize = 6000;
/// The size of the pieces of a line that is longer than a region.
const LINE_PIECE_BYTES: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Region {
    pub span: Range<usize>,
    /// The qualified name of the definition that it is, if it is exactly one.
    pub label: Option<String>,
    /// The names that it defines.
    pub names: Vec<String>,
    /// The documentation of that one definition.
    pub doc: Option<Range<usize>>,
    pub is_test: bool,
    /// Whether it is a constant or a variable.
    pub is_value: bool,
}

/// Returns regions that follow each other and cover the text.
pub fn regions(path: &str, text: &str) -> Vec<Region> {
    let all = definitions(path, text);
    if text.len() <= SMALL_BYTES {
        return vec![stretch(0..text.len(), &all)];
    }
    let is_code = Language::of(path, text).is_code();
    let mut regions = Vec::new();
    let mut covered = 0;
    for definition in &all {
        let span = definition.span.clone();
        let limit = if definition.kind == Kind::Function { FUNCTION_BYTES } else { SMALL_BYTES };
        let is_value = definition.kind == Kind::Value;
        // A key of a config file means little without its neighbours.
        if is_value && !is_code || span.start < covered || span.len() > limit {
            continue;
        }
        let doc = definition.doc.clone().filter(|doc| doc.start >= covered);
        let start = doc.as_ref().map_or(span.start, |doc| doc.start.min(span.start));
        regions.extend(pieces(text, covered..start).into_iter().map(|piece| stretch(piece, &all)));
        let names = stretch(span.clone(), &all).names;
        let label = Some(definition.qualified.clone());
        regions.push(Region { span: start..span.end, label, names, doc, is_test: definition.is_test, is_value });
        covered = span.end;
    }
    regions.extend(pieces(text, covered..text.len()).into_iter().map(|piece| stretch(piece, &all)));
    regions
}

fn stretch(span: Range<usize>, all: &[Definition]) -> Region {
    let first = all.partition_point(|definition| definition.span.start < span.start);
    let inside = all[first..].iter().take_while(|definition| definition.span.start < span.end);
    let names = inside.map(|definition| definition.name.clone()).collect();
    Region { span, label: None, names, doc: None, is_test: false, is_value: false }
}

/// Cuts a span at blank lines where it can, else at line ends, and else anywhere.
fn pieces(text: &str, span: Range<usize>) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    let mut start = span.start;
    while start < span.end {
        let rest = &text[start..span.end];
        let window = &rest[..rest.floor_char_boundary(SMALL_BYTES)];
        let length = if window.len() == rest.len() {
            rest.len()
        } else {
            let paragraph = window.rfind("\n\n").map(|at| at + 2);
            paragraph.or(window.rfind('\n').map(|at| at + 1)).unwrap_or(rest.floor_char_boundary(LINE_PIECE_BYTES))
        };
        pieces.push(start..start + length);
        start += length;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_class_is_its_methods_and_a_long_function_stays_whole() {
        let body = "        total += 1\n".repeat(100);
        let text = format!("import os\nclass A:\n    def long(self):\n{body}    def short(self):\n        pass\n");
        let labels = Vec::from_iter(regions("a.py", &text).into_iter().map(|region| region.label));
        assert_eq!(labels, [None, Some("A.long".into()), Some("A.short".into())]);
    }

    #[test]
    fn a_long_line_is_cut_into_pieces() {
        let text = format!("[{}1]", "0,".repeat(10_000));
        assert!(regions("a.json", &text).iter().all(|region| region.span.len() <= SMALL_BYTES));
    }
}
