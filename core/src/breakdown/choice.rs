//! The files that a Worker means to write. Its plan is better evidence of that than the list after it.

use super::attempt::Attempt;
use super::{Survey, clues};
use crate::{regex, text};

/// `listed`, unless all of it is astray and the `reply` or the `item` speaks of a file that was shown.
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
