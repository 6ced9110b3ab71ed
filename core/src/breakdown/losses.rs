//! What a rewritten file has lost, of the things that the request never spoke of.

use similar::{DiffOp, DiffTag, TextDiff};

use super::Edit;
use super::turn::Turn;
use crate::{regex, text};

/// Given once for a file.
pub fn warning(turn: Turn, edit: &Edit) -> Option<String> {
    let (Turn { task, item, attempt, .. }, path) = (turn, &edit.path);
    let is_first_rewrite = edit.old.is_none() && !attempt.lossy.contains(path) && !task.ledger.has_added(path);
    let before = turn.as_shown(path).filter(|_| is_first_rewrite)?;
    let lost = unasked(&format!("{}\n{}", task.spec.prompt, item.description), path, before, &edit.new);
    if is_echo(&item.description, before, &edit.new) {
        return Some(format!("The words of the request do not belong in {path}."));
    }
    let lines = Vec::from_iter(before.lines().filter(|line| is_lost(line, &lost, &edit.new)));
    let kept = text::fenced(&text::clip(&lines.join("\n"), 1000));
    (!lost.is_empty()).then(|| format!("Keep these lines of {path}, unless the request needs them gone:\n{kept}"))
}

/// A Worker that was warned often loses the same settings again. Where a setting is a line, it is put back.
pub fn made_good(turn: Turn, edit: Edit) -> Edit {
    let is_rewrite = edit.old.is_none() && turn.attempt.lossy.contains(&edit.path) && has_a_setting_a_line(&edit.path);
    let Some(before) = turn.as_shown(&edit.path).filter(|_| is_rewrite) else { return edit };
    let lost = unasked(&format!("{}\n{}", turn.task.spec.prompt, turn.item.description), &edit.path, before, &edit.new);
    if lost.is_empty() { edit } else { Edit { new: restored(&lost, before, &edit.new), ..edit } }
}

fn restored(lost: &[&str], before: &str, after: &str) -> String {
    let (old, new) = (Vec::from_iter(before.lines()), Vec::from_iter(after.lines()));
    let mut lines = Vec::new();
    for (tag, old_lines, new_lines) in TextDiff::from_slices(&old, &new).ops().iter().map(DiffOp::as_tag_tuple) {
        lines.extend(old[old_lines].iter().filter(|line| tag != DiffTag::Equal && is_lost(line, lost, after)));
        lines.extend(&new[new_lines]);
    }
    lines.into_iter().map(|line: &&str| format!("{line}\n")).collect()
}

fn is_echo(item: &str, before: &str, after: &str) -> bool {
    item.split_whitespace().count() >= 5 && after.contains(item) && !before.contains(item)
}

fn has_a_setting_a_line(path: &str) -> bool {
    regex!(r"\.(toml|ini|cfg|conf|env|properties)$|(^|/)\.env\.\w+$").is_match(path)
}

/// The names of the settings, or else of the functions and types, that are in `before` and went missing.
fn unasked<'a>(request: &str, path: &str, before: &'a str, after: &str) -> Vec<&'a str> {
    let may_remove = regex!(
        r"(?i)\b(remov|delet|drop|rid\b|strip|prun|unused|no longer|replac|rewrit|refactor|simplif|merg|inlin|mov|split|renam|migrat|convert|translat|only keep|keep only)"
    );
    if may_remove.is_match(request) {
        return Vec::new();
    }
    let pattern = match has_a_setting_a_line(path) || regex!(r"\.(ya?ml|json)$").is_match(path) {
        true => regex!(r#"(?m)^[ \t]*"?([\w.@/-]+)"?[ \t]*[=:]"#),
        false => regex!(r"(?m)^(?:(?:pub|export|async) )*(?:def|fn|func|function|class|struct) (\w+) ?[(:{<]"),
    };
    let mut lost = Vec::from_iter(pattern.captures_iter(before).map(|found| found.extract::<1>().1[0]));
    for kept in pattern.captures_iter(after) {
        lost.iter().position(|name| *name == &kept[1]).map(|at| lost.remove(at));
    }
    // One that has only moved, or is now written in another way, is still there.
    let is_gone = |name: &str| after.matches(name).count() < before.matches(name).count();
    let request = request.to_lowercase();
    lost.retain(|name| is_gone(name) && !text::has_word(&request, &name.to_lowercase()));
    lost
}

/// Whether the line held one of the `lost` names, or is a comment that went with them.
fn is_lost(line: &str, lost: &[&str], after: &str) -> bool {
    match regex!(r"^\s*(#|;|//)").is_match(line) {
        true => !after.contains(line),
        false => lost.iter().any(|name| text::has_word(line.split(['=', ':']).next().unwrap_or(line), name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loss_that_nobody_asked_for_counts() {
        let (before, after) = ("[a]\nsize = 1\n[b]\nsize = 1\nport = 2\n", "[a]\nsize = 1\n[b]\nport = 3\n");
        assert_eq!(unasked("Raise the port", "x.ini", before, after), ["size"]);
        for request in ["Raise the port, and remove the rest", "b needs no size"] {
            assert!(unasked(request, "x.ini", before, after).is_empty(), "{request}");
        }
        assert!(unasked("Tidy it", "x.json", "{\n\"a\": 1\n}", "{\"a\": 1}").is_empty());
        let code = "function one() {}\nfunction two() {}\n";
        assert_eq!(unasked("Make it faster", "x.js", code, "const one = () => {};\n"), ["two"]);
    }
}
