//! The places where some new lines could go. A small model writes the lines far more quickly than their surroundings,
//! and is poor at saying where they belong. These guesses only order the tries: the example has to pass for one to stay.

use similar::TextDiff;

use crate::source::syntax_errors;
use crate::team::worker::locate::{Excerpt, Frame};

const MOST_PLACES: usize = 16;
/// Of each kind of replacement: the likely ones, and the others.
const MOST_REPLACEMENTS: usize = 3;
/// Lines that are less alike than this are not the ones that the new lines were written from.
const ALIKE: f32 = 0.5;
const NEARLY_THE_SAME: f32 = 0.8;

/// An excerpt's text with the new lines in it.
type Placement<'a> = (&'a Excerpt, String);

/// Lists the places where the block parses. One example can pass although the lines that were replaced were needed, so
/// only replacements of what the block plainly rewrites come before insertions, which take nothing away.
pub fn placements<'a>(shown: &[&'a Excerpt], block: &str, ran: &[Frame]) -> Vec<Placement<'a>> {
    let new = Vec::from_iter(block.trim_matches('\n').lines());
    let mut replacements = Vec::from_iter(shown.iter().flat_map(|excerpt| replacements(excerpt, &new)));
    replacements.sort_by(|a, b| b.likeness.total_cmp(&a.likeness));
    // Lines that are already there are no change, wherever else they would also fit.
    if replacements.first().is_some_and(|Replacement { place: (old, text), .. }| old.text.trim_end() == text.trim_end())
    {
        return Vec::new();
    }
    let mut insertions = Vec::from_iter(shown.iter().flat_map(|excerpt| insertions(excerpt, &new, ran)));
    insertions.sort_by_key(|(distance, _)| *distance);
    let parses = |(excerpt, text): &Placement| {
        syntax_errors(&excerpt.path, text).len() <= syntax_errors(&excerpt.path, &excerpt.text).len()
    };
    let of_kind = |is_plain: bool| {
        let places = replacements.iter().filter(|it| it.is_plain == is_plain).map(|it| it.place.clone());
        Vec::from_iter(places.filter(parses).take(MOST_REPLACEMENTS))
    };
    let (plain, doubtful) = (of_kind(true), of_kind(false));
    let insertions = insertions.into_iter().map(|(_, place)| place).filter(parses);
    let room = MOST_PLACES - plain.len() - doubtful.len();
    plain.into_iter().chain(insertions.take(room)).chain(doubtful).collect()
}

struct Replacement<'a> {
    place: Placement<'a>,
    likeness: f32,
    /// Whether the new lines are plainly a rewriting of these.
    is_plain: bool,
}

fn replacements<'a>(excerpt: &'a Excerpt, new: &[&str]) -> Vec<Replacement<'a>> {
    let old = Vec::from_iter(excerpt.text.lines());
    let wanted = squeezed(new);
    let mut found = Vec::new();
    for start in (0..old.len()).filter(|start| !old[*start].trim().is_empty()) {
        for end in start + 1..=old.len().min(start + new.len() + 1) {
            let replaced = squeezed(&old[start..end]);
            let is_one_line = new.len() == 1 && end == start + 1;
            let diff = if is_one_line {
                TextDiff::from_chars(&replaced, &wanted)
            } else {
                TextDiff::from_words(&replaced, &wanted)
            };
            let likeness = diff.ratio();
            if likeness >= ALIKE {
                let opens_alike = new.first().is_some_and(|first| first.trim() == old[start].trim());
                let is_plain = is_one_line || opens_alike || likeness >= NEARLY_THE_SAME;
                found.push(Replacement { place: (excerpt, spliced(&old, start..end, new)), likeness, is_plain });
            }
        }
    }
    found
}

/// Each comes with its distance from the two usual places for a guard: the top, and the last line that ran.
fn insertions<'a>(excerpt: &'a Excerpt, new: &[&str], ran: &[Frame]) -> Vec<(usize, Placement<'a>)> {
    let old = Vec::from_iter(excerpt.text.lines());
    let own_frames = ran.iter().rev().filter(|frame| frame.path == excerpt.path);
    let latest_first = Vec::from_iter(own_frames.filter_map(|frame| excerpt.line_numbered(frame.line)));
    let insertion = |before: usize| {
        let from_the_end = latest_first.iter().position(|line| line == old[before]);
        let distance = from_the_end.map_or(2 * before, |from_the_end| before.min(from_the_end + 1));
        (distance, (excerpt, spliced(&old, before..before, new)))
    };
    (1..old.len()).filter(|before| !old[*before].trim().is_empty()).map(insertion).collect()
}

fn squeezed(lines: &[&str]) -> String {
    Vec::from_iter(lines.iter().flat_map(|line| line.split_whitespace())).join(" ")
}

/// Puts `new` in the place of a range of `old`, at the indentation of the range's first line.
fn spliced(old: &[&str], range: std::ops::Range<usize>, new: &[&str]) -> String {
    let margin = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let indentation = &old[range.start][..margin(old[range.start])];
    let own = new.first().map_or(0, |line| margin(line));
    let shifted = new.iter().map(|line| match line.trim().is_empty() {
        true => String::new(),
        false => format!("{indentation}{}", &line[own.min(margin(line))..]),
    });
    let kept = |lines: &[&str]| Vec::from_iter(lines.iter().map(|line| (*line).to_owned()));
    [kept(&old[..range.start]), shifted.collect(), kept(&old[range.end..])].concat().join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Digest;

    #[test]
    fn lines_go_over_their_likeness_first_and_then_before_what_ran() {
        let text = "def f(a):\n    b = g(a)\n    if b:\n        return [b]\n    return None\n";
        let excerpt = Excerpt::of("a.py", Digest::of(text), text, 0..text.len());
        let first = |block, ran: &[Frame]| placements(&[&excerpt], block, ran).into_iter().next().map(|(_, text)| text);
        assert_eq!(first("return list(b)", &[]), Some(text.replace("[b]", "list(b)")));
        let ran = [Frame { path: "a.py".into(), line: 3 }];
        let guarded = text.replace("    if b:", "    while True:\n        wait(1000)\n    if b:");
        assert_eq!(first("while True:\n    wait(1000)\n", &ran), Some(guarded));
        assert_eq!([first("if b:\n    return [b]", &[]), first("oops(", &[])], [None, None]);
    }
}
