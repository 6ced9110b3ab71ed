//! A project's files as text, and the Worker's read-only views of them: MAP and FIND.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::clues;
use crate::config::RepoContextSettings;
use crate::{regex, text};

/// Every path, with its content where that is text of a reasonable size.
pub type Texts = BTreeMap<String, Option<Arc<str>>>;

/// The paths that are worth a model's attention: not those in tools' caches or installed packages.
pub fn without_caches<T>(mut files: Vec<(String, T)>) -> Vec<(String, T)> {
    let tagged = files.iter().filter_map(|(path, _)| path.strip_suffix("/CACHEDIR.TAG"));
    let tagged: Vec<_> = tagged.map(|folder| format!("{folder}/")).collect();
    let known = regex!(r"(^|/)(__pycache__|node_modules|\.venv|\.tox|\.\w+_cache|\.cache|\.gradle)/");
    files.retain(|(path, _)| !known.is_match(path) && !tagged.iter().any(|folder| path.starts_with(folder)));
    files
}

/// The shallowest paths first, each with the names that it defines.
pub fn map(files: &Texts, folder: Option<&str>, limits: &RepoContextSettings) -> String {
    let prefix = folder.map(|folder| format!("{folder}/")).unwrap_or_default();
    let mut inside: Vec<_> = files.iter().filter(|(path, _)| path.starts_with(&prefix)).collect();
    inside.sort_by_key(|(path, _)| path.matches('/').count());
    let line = |(path, content): &(&String, &Option<Arc<str>>)| {
        let names: Vec<_> = content.iter().flat_map(|content| clues::definitions(content)).take(8).collect();
        if names.is_empty() { (*path).clone() } else { format!("{path}: {}", names.join(", ")) }
    };
    let lines = bounded(inside.iter().map(line), limits.max_chars.get());
    let place = folder.unwrap_or("the project");
    match inside.len() - lines.len() {
        _ if inside.is_empty() => format!("There is no file in {place}."),
        0 => format!("The files in {place}:\n{}", lines.join("\n")),
        more => format!("The files in {place}:\n{}\nand {more} more. MAP a folder to see them.", lines.join("\n")),
    }
}

pub fn find(files: &Texts, literal: &str, limits: &RepoContextSettings) -> String {
    let texts = files.iter().filter_map(|(path, content)| Some((path, content.as_ref()?)));
    let lines = texts.flat_map(|(path, content)| (1..).zip(content.lines()).map(move |(at, line)| (path, at, line)));
    let hits: Vec<_> = lines.filter(|(.., line)| line.contains(literal)).collect();
    let hit = |(path, at, line): &(&String, usize, &str)| format!("{path}:{at}: {}", text::one_line(line, 160));
    let shown = bounded(hits.iter().take(limits.max_find_hits.get()).map(hit), limits.max_chars.get());
    match hits.len() - shown.len() {
        _ if hits.is_empty() => format!("`{literal}` is in no file."),
        0 => format!("`{literal}` is at:\n{}", shown.join("\n")),
        more => format!("`{literal}` is at:\n{}\nand {more} more.", shown.join("\n")),
    }
}

/// What a Worker that has used up its FINDs is left with.
pub fn closure(results: &[String], limits: &RepoContextSettings) -> String {
    let summary = |result: &String| {
        let places = regex!(r"(?m)^(.+?:\d+): ").captures_iter(result).map(|found| format!(" {}", &found[1]));
        result.lines().take(1).map(str::to_owned).chain(places.take(10)).collect::<String>()
    };
    let lines = bounded(results.iter().map(summary), limits.find_closure_max_chars.get());
    format!("You have used all your FINDs. Work from what they found:\n{}", lines.join("\n"))
}

fn bounded(lines: impl Iterator<Item = String>, limit: usize) -> Vec<String> {
    let mut size = 0;
    let fits = |line: &String| {
        size += line.chars().count() + 1;
        size <= limit
    };
    lines.take_while(fits).collect()
}
