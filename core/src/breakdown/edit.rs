//! Turning a Worker's WRITE or REPLACE into a file's new content.
//!
//! The Worker sees and writes plain LF text. Whatever it leaves alone keeps its exact bytes, and the
//! file keeps its byte-order mark, line ends and final newline.

use similar::{DiffTag, TextDiff};

use super::{Edit, Observation};
use crate::{Digest, regex, text};

const VIEW_BYTES: usize = 12_000;

pub fn plain(content: &str) -> String {
    text::without_bom(content).replace("\r\n", "\n")
}

/// A bounded view of a file, for READ.
pub fn view(path: &str, content: &str, from_line: usize) -> (String, Option<Digest>) {
    let plain = plain(content);
    let skipped = from_line.saturating_sub(1);
    let rest = &plain[plain.split_inclusive('\n').take(skipped).map(str::len).sum::<usize>()..];
    if rest.len() <= VIEW_BYTES {
        return (format!("{path}:\n{}", text::fenced(rest)), (skipped == 0).then(|| Digest::of(content)));
    }
    let part = &rest[..rest.floor_char_boundary(VIEW_BYTES)];
    let part = part.rsplit_once('\n').map_or(part, |(lines, _)| lines);
    let next = skipped + part.lines().count() + 1;
    (format!("{path}, in part:\n{}\nFor more: READ {path}:{next}", text::fenced(part)), None)
}

/// The file's new content. `current` is `None` for a new file, and `seen` is what the Worker knows it as.
pub fn apply(edit: &Edit, current: Option<&str>, seen: Option<Digest>) -> Result<String, Observation> {
    let refuse = |text: String| Observation::Refused { text, whole: None };
    let (path, before) = (&edit.path, plain(current.unwrap_or_default()));
    let after = match (&edit.old, current) {
        (Some(_), None) => return Err(refuse(format!("{path} does not exist. Create it with WRITE."))),
        (Some(old), Some(_)) => {
            replace(&before, old, &edit.new).map_err(|problem| refuse(format!("{path} was not changed. {problem}")))?
        }
        (None, None) => edit.new.clone(),
        (None, Some(content)) if seen != Some(Digest::of(content)) && !content.is_empty() => {
            let (view, whole) = view(path, content, 1);
            let advice =
                if whole.is_some() { "Write it again from this" } else { "It is too long to rewrite: use REPLACE" };
            let text = format!("{path} was not written, because you have not seen it as it is now. {advice}.\n{view}");
            return Err(Observation::Refused { text, whole });
        }
        (None, Some(_)) if edit.new.trim().is_empty() && !before.trim().is_empty() => {
            return Err(refuse(format!("{path} was not written, because the new content is empty.")));
        }
        (None, Some(_)) => with_ending_of(&before, &edit.new),
    };
    if let Some(line) =
        after.lines().find(|line| is_placeholder(line) && !before.contains(line.trim())).filter(|_| current.is_some())
    {
        return Err(refuse(format!(
            "{path} was not written: `{}` stands in for real content. Write everything out.",
            line.trim()
        )));
    }
    match current {
        None => Ok(after),
        Some(_) if after == before => Err(Observation::Unchanged),
        Some(content) => Ok(in_style_of(content, &before, &after)),
    }
}

fn is_placeholder(line: &str) -> bool {
    regex!(
        r"(?i)^\s*(#|//|/\*|<!--|--|;|\[|\(|\.\.\.|…).{0,12}\b(rest of (the )?\w+|(existing|remaining|previous|other) (code|content|functions|methods|lines)|(remains?|stays?) (the same|unchanged)|same as before|not shown from line)"
    )
    .is_match(line)
}

fn with_ending_of(before: &str, after: &str) -> String {
    if before.is_empty() {
        return after.to_owned();
    }
    let ending = &before[before.trim_end_matches('\n').len()..];
    format!("{}{ending}", after.trim_end_matches('\n'))
}

/// Only a unique match is applied. Guessing between near matches is how edits duplicate code.
fn replace(content: &str, old: &str, new: &str) -> Result<String, String> {
    if old.trim().is_empty() {
        return Err("The old text is empty.".into());
    }
    match content.find(old).zip(content.rfind(old)) {
        Some((first, last)) if first != last => {
            Err("The old text occurs more than once. Include more lines around it.".into())
        }
        Some((at, _)) => {
            let (head, mut tail) = (&content[..at], &content[at + old.len()..]);
            if new.is_empty() && (head.is_empty() || head.ends_with('\n')) {
                tail = tail.strip_prefix('\n').unwrap_or(tail);
            }
            Ok(format!("{head}{new}{tail}"))
        }
        None => {
            Err(format!("The old text is not in it. The nearest lines are:\n{}", text::fenced(&nearest(content, old))))
        }
    }
}

fn nearest(content: &str, old: &str) -> String {
    let lines: Vec<_> = content.lines().collect();
    let wanted: Vec<_> = old.lines().find(|line| !line.trim().is_empty()).unwrap_or(old).split_whitespace().collect();
    let shared =
        |at: &usize| wanted.iter().filter(|word| lines[*at].contains(**word)).map(|word| word.len()).sum::<usize>();
    let best = (0..lines.len()).rev().max_by_key(shared).unwrap_or(0);
    let end = (best + old.lines().count() + 2).min(lines.len());
    text::clip(&lines[best.saturating_sub(2)..end].join("\n"), 2000)
}

/// `after`, with the bytes of `original` wherever a line is unchanged, and its neighbour's line end elsewhere.
fn in_style_of(original: &str, before: &str, after: &str) -> String {
    let body = text::without_bom(original);
    let (old, new): (Vec<_>, Vec<_>) = (body.split_inclusive('\n').collect(), after.split_inclusive('\n').collect());
    let plain_old: Vec<_> = before.split_inclusive('\n').collect();
    let mut styled = original[..original.len() - body.len()].to_owned();
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_slices(&plain_old, &new);
    for (tag, old_lines, new_lines) in diff.ops().iter().map(similar::DiffOp::as_tag_tuple) {
        if tag == DiffTag::Equal {
            styled.extend(old[old_lines].iter().copied());
            continue;
        }
        for (offset, line) in new[new_lines].iter().enumerate() {
            let counterpart = old_lines.start + offset.min(old_lines.len().saturating_sub(1));
            let neighbour = old.iter().take(counterpart + 1).rfind(|line| line.ends_with('\n'));
            let crlf = neighbour.is_some_and(|line| line.ends_with("\r\n"));
            styled += &if crlf { line.replace('\n', "\r\n") } else { (*line).to_owned() };
        }
    }
    styled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(current: &str, old: Option<&str>, new: &str) -> Result<String, Observation> {
        apply(
            &Edit { path: "f".into(), old: old.map(Into::into), new: new.into() },
            Some(current),
            Some(Digest::of(current)),
        )
    }

    fn refusal(result: Result<String, Observation>) -> String {
        let Err(Observation::Refused { text, .. }) = result else { panic!("{result:?}") };
        text
    }

    #[test]
    fn an_lf_edit_keeps_crlf_mixed_ends_and_the_byte_order_mark() {
        assert_eq!(edit("\u{feff}a\r\nb\r\nc\r\n", Some("a\nb"), "x\ny").unwrap(), "\u{feff}x\r\ny\r\nc\r\n");
        assert_eq!(edit("a\nb\r\nc\nd\r\n", Some("b\nc"), "x\ny").unwrap(), "a\nx\r\ny\nd\r\n");
        assert_eq!(edit("a\r\nb\nc", None, "a\nb\nc\nd\n").unwrap(), "a\r\nb\nc\nd");
        assert_eq!(edit("a\r\n", None, "a\nb\n\n").unwrap(), "a\r\nb\r\n");
    }

    #[test]
    fn only_a_unique_match_is_replaced() {
        assert!(refusal(edit("aaa\n", Some("aa"), "b")).contains("more than once"));
        let near = refusal(edit("top\n\n\n\nx = f(1)\nx = f(2)\n", Some("x = f(3)"), "y"));
        assert!(near.contains("x = f(1)") && !near.contains("top"));
        assert_eq!(edit("a\nb\nc\n", Some("b"), "").unwrap(), "a\nc\n");
    }

    #[test]
    fn a_placeholder_an_empty_reply_or_a_blind_write_never_replaces_a_file() {
        assert!(refusal(edit("a\nb\n", None, "a\n# ... rest of the file\n")).contains("stands in"));
        assert!(refusal(edit("a\n", None, "\n")).contains("empty"));
        let blind = Edit { path: "f".into(), old: None, new: "b\n".into() };
        assert!(refusal(apply(&blind, Some("a\n"), None)).contains("have not seen"));
        assert!(matches!(edit("a\r\n", None, "a\n"), Err(Observation::Unchanged)));
    }

    #[test]
    fn a_long_file_is_read_in_parts() {
        let content = "123456789\n".repeat(2000);
        assert!(view("f", &content, 1).0.ends_with("READ f:1201"));
        assert_eq!(view("f", &content, 2000), ("f:\n```\n123456789\n```".into(), None));
    }
}
