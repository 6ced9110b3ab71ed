//! The paths, names and places that a text mentions. These are looked up, and never parsed out of a sentence,
//! so any file name and any language of request works.

use serde::{Deserialize, Serialize};

use crate::regex;
use crate::source::terms::is_unspaced;

/// A line of a file, from a stack trace or a compiler's message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub path: String,
    pub line: usize,
}

impl Frame {
    pub fn is_in(&self, path: &str) -> bool {
        self.path.strip_suffix(path).is_some_and(|above| above.is_empty() || above.ends_with('/'))
    }
}

pub fn frames(output: &str) -> Vec<Frame> {
    let place = regex!(r#"File "([^"\n]+)", line (\d+)|([\w./@+-]+\.\w+):(\d+)"#);
    let frame = |found: regex::Captures| {
        let (_, [path, line]) = found.extract();
        Some(Frame { path: path.into(), line: line.parse().ok()? })
    };
    place.captures_iter(output).filter_map(frame).take(200).collect()
}

/// Where `name` stands in `text` other than inside a longer name.
fn occurrences<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let joins = |c: char| (c.is_alphanumeric() || c == '_') && !is_unspaced(c);
    let sides = text.match_indices(name).map(|(at, _)| (&text[..at], &text[at + name.len()..]));
    sides.filter(move |(before, after)| !name.is_empty() && !before.ends_with(joins) && !after.starts_with(joins))
}

/// Whether the text has the path, and not only as the end of a longer one.
pub fn names_path(text: &str, path: &str) -> bool {
    occurrences(text, path).any(|(before, _)| !before.trim_end_matches("./").ends_with(['/', '-']))
}

/// Counts the words that are shaped like a file's name.
pub fn file_names(text: &str) -> usize {
    regex!(r"\w\.[A-Za-z]\w{0,7}\b([^(]|$)").find_iter(text).count()
}

/// A file's name without its extension, in upper case. No text names the file without having this in it.
pub struct Stem(String);

impl Stem {
    pub fn of(path: &str) -> Self {
        Self(stem_of(name_of(path)).to_uppercase())
    }

    pub fn is_in(&self, upper_case_text: &str) -> bool {
        upper_case_text.contains(&self.0)
    }
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn stem_of(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// How plainly the text names a file, from 0 to 1: by its path, by its name, or by its name without the extension.
pub fn path_strength(text: &str, path: &str) -> f64 {
    let name = name_of(path);
    let stem = stem_of(name).to_lowercase();
    if names_path(text, path) {
        1.0
    } else if names_path(text, name) {
        0.8
    } else if stem.len() > 2 && occurrences(&text.to_lowercase(), &stem).next().is_some() {
        0.25
    } else {
        0.0
    }
}

/// How plainly the text names a definition, from 0 to 1. A plain word may be there by chance, and code may not.
pub fn name_strength(text: &str, name: &str) -> f64 {
    let is_coined = name.chars().skip(1).any(|c| c == '_' || c.is_uppercase() || c.is_numeric());
    let strength = |(before, after): (&str, &str)| {
        let is_code = is_coined
            || after.starts_with(['(', '`', '"'])
            || regex!(r"^'\B").is_match(after)
            || before.ends_with(['`', '.', ':', '\'', '"']);
        if is_code { 1.0 } else { (name.len() as f64 / 12.0).min(0.6) }
    };
    occurrences(text, name).map(strength).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_whatever_its_name_and_the_language_around_it() {
        let cases = [
            ("Edit `docs/release notes.md`.", "docs/release notes.md", 1.0),
            ("Create Justfile", "Justfile", 1.0),
            ("把config.py里的端口改成80", "app/config.py", 0.8),
            ("utils.pyを直して", "utils.py", 1.0),
            ("Rename a/utils.py", "b/utils.py", 0.25),
            ("Mention it in the readme", "README.md", 0.25),
            ("Fix myapp.py", "app.py", 0.0),
        ];
        for (request, path, strength) in cases {
            assert_eq!(path_strength(request, path), strength, "{request}");
            assert!(strength == 0.0 || Stem::of(path).is_in(&request.to_uppercase()), "{request}");
        }
    }

    #[test]
    fn frames_are_read_from_traces_and_compilers() {
        let found = frames("File \"/p/my app/a.py\", line 7, in f\n --> src/b.rs:12:5\n at g (/p/c.js:3:1)");
        assert_eq!(Vec::from_iter(found.iter().map(|frame| frame.line)), [7, 12, 3]);
        assert!(found[0].is_in("my app/a.py") && found[1].is_in("src/b.rs") && !found[1].is_in("rc/b.rs"));
    }
}
