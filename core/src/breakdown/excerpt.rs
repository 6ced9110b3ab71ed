//! Showing part of a long file, and placing an edit that was made to that part.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Edit, clues, edit};
use crate::{Digest, regex, text};

/// Longer files are changed by replacement, which is quicker and cannot drop the rest.
pub const WHOLE_FILE_BYTES: usize = 4000;
pub const NOT_SHOWN: &str = "[not shown from line";
const LONGEST_BLOCK: usize = 60;

/// All of a file that fits. Otherwise the lines around its hits, or its start and its definitions.
pub fn excerpt(content: &str, terms: &[&str], limit: usize) -> (String, Option<Digest>) {
    let plain = edit::plain(content);
    // Reading is slow too, so a file that will be changed by replacement is shown only where the terms are.
    let pinpointed = plain.len() > WHOLE_FILE_BYTES && terms.iter().any(|term| text::has_word(&plain, term));
    if plain.len() <= limit && !pinpointed {
        return (plain, Some(Digest::of(content)));
    }
    let lines: Vec<_> = plain.lines().collect();
    let hits = (0..lines.len()).filter(|&at| terms.iter().any(|term| text::has_word(lines[at], term)));
    let around: Vec<_> = hits.flat_map(|at| surroundings(&lines, at)).collect();
    let outline = (0..lines.len()).filter(|&at| at < 8 || clues::definitions(lines[at]).next().is_some());
    // A small model edits the first line that it is offered, so nothing is shown beside the hits.
    let wanted = if around.is_empty() { outline.collect() } else { around };
    let (mut chosen, mut size) = (BTreeSet::new(), 0);
    for at in wanted {
        if size + lines[at].len() < limit && chosen.insert(at) {
            size += lines[at].len() + 1;
        }
    }
    let mut text = String::new();
    for (at, line) in lines.iter().enumerate() {
        if chosen.contains(&at) {
            text += &format!("{line}\n");
        } else if at == 0 || chosen.contains(&(at - 1)) {
            text += &format!("{NOT_SHOWN} {}]\n", at + 1);
        }
    }
    (text, None)
}

/// A line that opens an indented block is shown with just that block: a small model edits the neighbours too.
fn surroundings(lines: &[&str], at: usize) -> Range<usize> {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let is_inside = |line: &&&str| {
        line.trim().is_empty()
            || depth(line) > depth(lines[at])
            || depth(line) == depth(lines[at]) && regex!(r"^\s*([)\]{}]|end\b)").is_match(line)
    };
    let block = Vec::from_iter(lines[at + 1..].iter().take(LONGEST_BLOCK).take_while(is_inside));
    match block.iter().any(|line| !line.trim().is_empty() && depth(line) > depth(lines[at])) {
        true => at..at + 1 + block.len(),
        false => at.saturating_sub(4)..(at + 16).min(lines.len()),
    }
}

/// Old text that occurs once in what was `shown` may occur again in the rest. This widens it to where that part begins.
pub fn anchored(edit: Edit, shown: &str) -> Edit {
    let Some(old) = edit.old.as_ref().filter(|old| shown.find(*old) == shown.rfind(*old)) else { return edit };
    let Some((before, _)) = shown.split_once(old) else { return edit };
    let lead =
        before.rsplit_once(NOT_SHOWN).map_or(before, |(_, rest)| rest.split_once('\n').map_or("", |(_, lead)| lead));
    // Deleting whole lines takes their line end too.
    let kept =
        lead.strip_suffix('\n').filter(|_| edit.new.is_empty() && shown[before.len() + old.len()..].starts_with('\n'));
    Edit { old: Some(format!("{lead}{old}")), new: format!("{}{}", kept.unwrap_or(lead), edit.new), path: edit.path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_to_the_block_that_was_shown_lands_in_that_block() {
        let long: String = (0..500).map(|number| format!("job_{number} {{\n  size 1\n}}\n")).collect();
        let (shown, _) = excerpt(&long, &["job_7"], 5000);
        assert_eq!(shown, "[not shown from line 1]\njob_7 {\n  size 1\n}\n[not shown from line 25]\n");
        for (new, block) in [("  size 2", "job_7 {\n  size 2\n"), ("", "job_7 {\n")] {
            let edit = anchored(Edit { path: "f".into(), old: Some("  size 1".into()), new: new.into() }, &shown);
            assert_eq!(edit::apply(&edit, Some(&long), None).unwrap(), long.replace("job_7 {\n  size 1\n", block));
        }
    }
}
