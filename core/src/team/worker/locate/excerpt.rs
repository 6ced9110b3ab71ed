//! A part of a file as a model is shown it, and the way back from the model's version of that part to the file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::source::Region;
use crate::{Digest, regex, text};

/// Longer documentation is left out. It is often most of a definition, and seldom what has to change.
const DOC_BYTES: usize = 160;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    pub path: String,
    /// The digest of the file that it is from.
    pub file: Digest,
    /// Where it starts in the file's plain text, as a byte offset and as a line.
    pub start: usize,
    pub line: usize,
    /// What is shown.
    pub text: String,
    /// The definition that it is, if it is exactly one.
    pub label: Option<String>,
    pub is_whole: bool,
    /// Documentation that is left out, and its offset in `text`. It cannot be edited, and so always stays.
    pub hidden_doc: Option<(usize, String)>,
}

impl Excerpt {
    pub fn of(path: &str, file: Digest, plain: &str, span: Range<usize>) -> Self {
        Self {
            path: path.into(),
            file,
            start: span.start,
            line: text::line_at(plain, span.start),
            is_whole: span.len() == plain.len(),
            text: plain[span].into(),
            label: None,
            hidden_doc: None,
        }
    }

    pub fn of_region(path: &str, file: Digest, plain: &str, region: &Region, with_docs: bool) -> Self {
        let mut excerpt = Self { label: region.label.clone(), ..Self::of(path, file, plain, region.span.clone()) };
        // The documentation of a stub is all that says what it is to do.
        let is_stub = regex!(r"(?m)^\s*(pass$|\.\.\.$|raise NotImplementedError|(todo|unimplemented)!)")
            .is_match(excerpt.text.trim_end_matches(['\n', ' ', '}']).lines().last().unwrap_or_default());
        if let Some(doc) = region.doc.as_ref().filter(|doc| !with_docs && !is_stub && doc.len() > DOC_BYTES) {
            let inside = doc.start - excerpt.start..doc.end - excerpt.start;
            excerpt.hidden_doc = Some((inside.start, excerpt.text.drain(inside).collect()));
            excerpt.is_whole = false;
        }
        excerpt
    }

    /// The file's text that it stands for.
    pub fn original(&self) -> String {
        let mut original = self.text.clone();
        if let Some((at, doc)) = &self.hidden_doc {
            original.insert_str(*at, doc);
        }
        original
    }

    /// The file's text that an edited `text` stands for: the same, with the hidden documentation where it belongs.
    pub fn with_hidden_doc(&self, edited: &str) -> String {
        let Some((at, doc)) = &self.hidden_doc else { return edited.into() };
        if *at == 0 {
            return format!("{doc}{edited}");
        }
        // A docstring follows its definition's header, and takes the place of any that the model made up.
        let name = regex::escape(self.name().unwrap_or_default());
        let header =
            regex::Regex::new(&format!(r"(?m)^\s*(?:async\s+)?(?:def|class)\s+{name}\b(?s:.*?):\s*?(?:#.*)?\n"));
        let any_header = regex!(r"(?m)^\s*(?:async\s+)?(?:def|class)\s(?s:.*?):\s*?(?:#.*)?\n");
        let Some(found) = header.ok().and_then(|own| own.find(edited)).or(any_header.find(edited)) else {
            // With no place for the docstring, the edit is not made.
            return self.original();
        };
        let (head, body) = edited.split_at(found.end());
        let body = regex!(r#"^\s*r?(?:"""(?s:.*?)"""|'''(?s:.*?)''')[ \t]*\n"#).replace(body, "");
        format!("{head}{doc}{body}")
    }

    /// Its definition's own name.
    pub fn name(&self) -> Option<&str> {
        self.label.as_ref()?.rsplit('.').next()
    }

    /// The first sentence of the hidden documentation, without its quotes or comment marks.
    pub fn summary(&self) -> Option<String> {
        let (_, doc) = self.hidden_doc.as_ref()?;
        let lines =
            doc.lines().map(|line| line.trim().trim_start_matches("r\"").trim_matches(['"', '\'', '/', '*', '#', '!']));
        let paragraph = lines.map(str::trim).skip_while(|line| line.is_empty()).take_while(|line| !line.is_empty());
        let paragraph = Vec::from_iter(paragraph).join(" ");
        Some(text::one_line(paragraph.split(". ").next()?, 100))
    }

    /// The file's line of that number, if it is in this excerpt.
    pub fn line_numbered(&self, number: usize) -> Option<String> {
        self.original().lines().nth(number.checked_sub(self.line)?).map(str::to_owned)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.path == other.path && (self.start == other.start || self.start < other.end() && other.start < self.end())
    }

    fn end(&self) -> usize {
        self.start + self.text.len() + self.hidden_doc.as_ref().map_or(0, |(_, doc)| doc.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::regions;

    fn first(path: &str, text: &str) -> Excerpt {
        let padded = format!("{text}{}", "\n".repeat(2000));
        Excerpt::of_region(path, Digest::of(&padded), &padded, &regions(path, &padded)[0], false)
    }

    #[test]
    fn long_documentation_is_left_out_and_survives_any_edit() {
        let doc = format!("    \"\"\"Adds up. More\n{}    \"\"\"\n", "    words\n".repeat(40));
        let excerpt = first("a.py", &format!("def f(a):\n{doc}    return a\n"));
        assert_eq!(
            (excerpt.text.as_str(), excerpt.summary().unwrap().as_str()),
            ("def f(a):\n    return a\n", "Adds up")
        );
        let cases = [
            ("def f(a):\n", ""),
            ("def helper():\n    pass\ndef f(\n    a: int,\n    b={1: 2},\n) -> int:  # why\n", ""),
            ("def renamed(a):\n", "    '''Made up.'''\n"),
        ];
        for (head, made_up) in cases {
            assert_eq!(
                excerpt.with_hidden_doc(&format!("{head}{made_up}    pass\n")),
                format!("{head}{doc}    pass\n")
            );
        }
        let comment = format!("/**\n * Adds up.\n *\n{} */\n", " * words\n".repeat(40));
        let excerpt = first("a.js", &format!("{comment}function f() {{}}\n"));
        assert_eq!(excerpt.with_hidden_doc("function g() {}\n"), format!("{comment}function g() {{}}\n"));
    }
}
