//! The files that a Worker's reply commits it to writing.

use super::attempt::Attempt;
use super::{Command, Survey, clues};
use crate::{regex, text};

/// `listed`, unless all of it is astray and the `reply` or the `item` speaks of a file that was shown:
/// the plan is better evidence than the list after it.
pub fn meant(listed: Vec<String>, reply: &str, item: &str, attempt: &Attempt, survey: &Survey) -> Vec<String> {
    let plan = regex!(r"(?m)^\W*PLAN\b.*").find(reply).map_or("", |plan| plan.as_str());
    let said = format!("{item}\n{plan}").to_lowercase();
    let is_spoken_of = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        text::has_word(
            &said,
            name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(&name),
        )
    };
    let is_astray = |path: &String| match survey.listing.contains(path) {
        _ if attempt.shown.contains(path) || survey.create.contains(path) || survey.absent.contains(path) => false,
        true => !is_spoken_of(path),
        false => {
            !clues::looks_like_file(path) && !regex!(r"\w\.\w+$").is_match(path) && !item.contains(&format!("`{path}`"))
        }
    };
    let spoken = survey.shown.iter().filter(|file| file.editable && is_spoken_of(&file.path));
    let spoken = Vec::from_iter(spoken.map(|file| file.path.clone()));
    if !listed.is_empty() && spoken.len() == 1 && listed.iter().all(is_astray) { spoken } else { listed }
}

/// When an edit takes one of the request's terms out of a file, the other files that have it need the
/// same edit. Left to itself, a small model renames the definition and none of the uses.
pub fn dangling(commands: &[Command], attempt: &Attempt, survey: &Survey) -> Vec<String> {
    let removes = |command: &Command, term: &str, hits: &[String]| {
        let Command::Edit(edit) = command else { return false };
        let had = edit.old.as_ref().map_or(hits.contains(&edit.path), |old| text::has_word(old, term));
        had && !text::has_word(&edit.new, term)
    };
    let gone = survey.terms.iter().filter(|(term, hits)| commands.iter().any(|command| removes(command, term, hits)));
    gone.flat_map(|(_, hits)| hits).filter(|path| !attempt.written.contains(*path)).cloned().collect()
}
