//! Changing text as a model sees it, and keeping the file's own style.
//!
//! The model sees and writes plain LF text. Whatever it leaves alone keeps its exact bytes, and the
//! file keeps its byte-order mark, line ends and final newline.

use similar::{DiffTag, TextDiff};

use crate::text;

/// `after`, ending in the same line ends as `before`.
pub fn with_ending_of(before: &str, after: &str) -> String {
    if before.is_empty() {
        return after.to_owned();
    }
    let ending = &before[before.trim_end_matches('\n').len()..];
    format!("{}{ending}", after.trim_end_matches('\n'))
}

/// Only a unique match is applied. Guessing between near matches is how edits duplicate code.
pub fn replace(content: &str, old: &str, new: &str) -> Result<String, String> {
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
pub fn in_style_of(original: &str, before: &str, after: &str) -> String {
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

/// Shifts a block that starts at the margin to the indentation of `model`'s first line.
pub fn indented_like(model: &str, block: &str) -> String {
    let margin = |text: &str| {
        let line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        line[..line.len() - line.trim_start().len()].to_owned()
    };
    if !margin(block).is_empty() {
        return block.to_owned();
    }
    let margin = margin(model);
    let indent = |line: &str| if line.trim().is_empty() { line.to_owned() } else { format!("{margin}{line}") };
    block.split_inclusive('\n').map(indent).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_lf_edit_keeps_crlf_mixed_ends_and_the_byte_order_mark() {
        let cases = [
            ("\u{feff}a\r\nb\r\nc\r\n", "x\ny\nc\n", "\u{feff}x\r\ny\r\nc\r\n"),
            ("a\nb\r\nc\nd\r\n", "a\nx\ny\nd\n", "a\nx\r\ny\nd\r\n"),
            ("a\r\nb\nc", "a\nb\nc\nd\n", "a\r\nb\nc\nd"),
            ("a\r\n", "a\nb\n\n", "a\r\nb\r\n"),
        ];
        for (original, written, expected) in cases {
            let before = text::plain(original);
            assert_eq!(in_style_of(original, &before, &with_ending_of(&before, written)), expected);
        }
    }

    #[test]
    fn only_a_unique_match_is_replaced() {
        assert!(replace("aaa\n", "aa", "b").unwrap_err().contains("more than once"));
        let near = replace("top\n\n\n\nx = f(1)\nx = f(2)\n", "x = f(3)", "y").unwrap_err();
        assert!(near.contains("x = f(1)") && !near.contains("top"));
        assert_eq!(replace("a\nb\nc\n", "b", "").unwrap(), "a\nc\n");
    }
}
