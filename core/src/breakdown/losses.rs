//! What a rewritten file has lost, of the things that the request never spoke of.

use super::Edit;
use super::turn::Turn;
use crate::{regex, text};

/// A Worker that has been warned once, and writes the whole file that way again, means it.
pub fn warning(turn: Turn, edit: &Edit) -> Option<String> {
    let (Turn { task, item, attempt, .. }, path) = (turn, &edit.path);
    let is_first_rewrite = edit.old.is_none() && !attempt.lossy.contains(path) && !task.ledger.has_added(path);
    let before = turn.as_shown(path).filter(|_| is_first_rewrite)?;
    let lost = unasked(&format!("{}\n{}", task.spec.prompt, item.description), path, before, &edit.new);
    let kept = text::fenced(&text::clip(&lines(&lost, before, &edit.new), 1000));
    (!lost.is_empty()).then(|| format!("Keep these lines of {path}, unless the request needs them gone:\n{kept}"))
}

/// The names of the settings, or else of the functions and types, that are in `before` and went missing.
fn unasked<'a>(request: &str, path: &str, before: &'a str, after: &str) -> Vec<&'a str> {
    let may_remove = regex!(
        r"(?i)\b(remov|delet|drop|rid\b|strip|prun|unused|no longer|replac|rewrit|refactor|simplif|merg|inlin|mov|split|renam|migrat|convert|translat)"
    );
    if may_remove.is_match(request) {
        return Vec::new();
    }
    let pattern = match regex!(r"\.(toml|ini|cfg|conf|ya?ml|json|env|properties)$").is_match(path) {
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

/// The lines that held the `lost` names, and the comments that went with them.
fn lines(lost: &[&str], before: &str, after: &str) -> String {
    let is_lost_comment = |line: &str| regex!(r"^\s*(#|;|//)").is_match(line) && !after.contains(line);
    let lines =
        before.lines().filter(|line| lost.iter().any(|name| text::has_word(line, name)) || is_lost_comment(line));
    Vec::from_iter(lines).join("\n")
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
