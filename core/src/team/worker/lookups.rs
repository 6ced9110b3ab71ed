//! The Worker's commands that write no file of themselves: READ, MAP, FIND, SEARCH and RUN.

use serde::{Deserialize, Serialize};

use super::Turn;
use super::locate::{Excerpt, File, Project};
use super::protocol::Command;
use crate::config::{RepoContext, RepoContextSettings};
use crate::run::Program;
use crate::team::{LoopAction, LoopEvent};
use crate::{Digest, Result, regex, source, text};

const READ_BYTES: usize = 12_000;
const NAMES_MAPPED: usize = 8;

#[derive(Debug)]
pub enum Lookup {
    /// If the file is still `known`, the Worker has it already.
    Read {
        path: String,
        from_line: usize,
        known: Option<Digest>,
    },
    Map {
        folder: Option<String>,
    },
    Find {
        literal: String,
    },
    /// The item's `number`th search.
    Search {
        query: String,
        item: i64,
        number: u32,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Observation {
    pub text: String,
    /// What a READ shows.
    pub excerpt: Option<Excerpt>,
}

impl Observation {
    pub fn said(text: impl Into<String>) -> Self {
        Self { text: text.into(), excerpt: None }
    }
}

pub(super) fn carry_out(turn: Turn, command: &Command) -> LoopAction {
    let Turn { task, item, attempt } = turn;
    let (limits, search) = (&task.spec.settings.repo_context, &task.spec.settings.search);
    let has_tools = limits.mode != RepoContext::Off;
    let refuse = |why: &str| LoopEvent::Looked(Observation::said(why)).into();
    match command.clone() {
        Command::Read { path, from_line } => {
            let known = if has_tools { attempt.context.seen_whole().remove(&path) } else { None };
            LoopAction::Look(Lookup::Read { path, from_line, known })
        }
        Command::Run { argv } => LoopAction::Launch(Program::Command { argv }),
        Command::Map { .. } | Command::Find { .. } if !has_tools => refuse("MAP and FIND are turned off."),
        Command::Map { folder } => LoopAction::Look(Lookup::Map { folder }),
        Command::Find { .. } if attempt.found.len() >= limits.max_finds => refuse(&closure(&attempt.found, limits)),
        Command::Find { literal } => LoopAction::Look(Lookup::Find { literal }),
        Command::Search { .. } if search.endpoint.is_none() && !search.mock => refuse("No web search is set up."),
        Command::Search { .. } if item.searches >= search.max_searches => refuse("You have used all your searches."),
        Command::Search { query } => {
            LoopAction::Look(Lookup::Search { query, item: item.id, number: item.searches + 1 })
        }
        Command::Edit(_) | Command::Done => refuse("Edits and Done come after the lookups, in a reply of their own."),
    }
}

/// Shows a bounded stretch of a file.
pub fn read(path: &str, content: &str, from_line: usize, known: Option<Digest>) -> Observation {
    let digest = Digest::of(content);
    if from_line <= 1 && known == Some(digest) {
        return Observation::said(format!("{path} is as you last saw it (sha256 {}).", digest.short()));
    }
    let plain = text::plain(content);
    let start = plain.split_inclusive('\n').take(from_line.saturating_sub(1)).map(str::len).sum::<usize>();
    let rest = &plain[start..];
    let window = &rest[..rest.floor_char_boundary(READ_BYTES)];
    let length =
        if window.len() == rest.len() { rest.len() } else { window.rfind('\n').map_or(window.len(), |at| at + 1) };
    let excerpt = Excerpt::of(path, digest, &plain, start..start + length);
    let next = excerpt.line + excerpt.text.lines().count();
    let text = match &rest[length..] {
        "" => String::new(),
        more if excerpt.text.ends_with('\n') || more.trim_end().contains('\n') => {
            format!("For more of {path}: READ {path}:{next}")
        }
        _ => format!("The rest of that line of {path} is too long to show. FIND shows the text around a hit."),
    };
    Observation { text, excerpt: Some(excerpt) }
}

/// Lists the shallowest paths first, each with the names that it defines.
pub fn map(project: &Project, folder: Option<&str>, limits: &RepoContextSettings) -> Result<String> {
    let prefix = folder.map(|folder| format!("{folder}/")).unwrap_or_default();
    let mut inside = Vec::from_iter(project.files().iter().filter(|file| file.path.starts_with(&prefix)));
    inside.sort_by_key(|file| file.path.matches('/').count());
    let mut lines = Bounded::new(limits.max_chars.get());
    for File { path, digest, .. } in &inside {
        let content = project.text(*digest)?.unwrap_or_default();
        let public = source::definitions(path, &content).into_iter().filter(|it| it.name == it.qualified);
        let names = Vec::from_iter(public.take(NAMES_MAPPED).map(|definition| definition.name));
        if !lines.push(if names.is_empty() { path.clone() } else { format!("{path}: {}", names.join(", ")) }) {
            break;
        }
    }
    let (place, shown) = (folder.unwrap_or("the project"), lines.kept.join("\n"));
    Ok(match inside.len() - lines.kept.len() {
        _ if inside.is_empty() => format!("There is no file in {place}."),
        0 => format!("The files in {place}:\n{shown}"),
        more => format!("The files in {place}:\n{shown}\nand {more} more. MAP a folder to see them."),
    })
}

pub fn find(project: &Project, literal: &str, limits: &RepoContextSettings) -> Result<String> {
    let mut lines = Bounded::new(limits.max_chars.get());
    let mut hits = 0;
    for File { path, digest, .. } in project.files() {
        let content = project.text(*digest)?.unwrap_or_default();
        for (number, line) in (1..).zip(content.lines()) {
            let Some(at) = line.find(literal) else { continue };
            hits += 1;
            if hits <= limits.max_find_hits.get() {
                let around = &line[line.floor_char_boundary(at.saturating_sub(80))..];
                lines.push(format!("{path}:{number}: {}", text::one_line(around, 160)));
            }
        }
    }
    let shown = lines.kept.join("\n");
    Ok(match hits - lines.kept.len() {
        _ if hits == 0 => format!("`{literal}` is in no file."),
        0 => format!("`{literal}` is at:\n{shown}"),
        more => format!("`{literal}` is at:\n{shown}\nand {more} more."),
    })
}

/// Sums up the FINDs of a Worker that has used them all.
fn closure(results: &[String], limits: &RepoContextSettings) -> String {
    let mut lines = Bounded::new(limits.find_closure_max_chars.get());
    for result in results {
        let places = regex!(r"(?m)^(.+?:\d+): ").captures_iter(result).map(|found| format!(" {}", &found[1]));
        lines.push(result.lines().take(1).map(str::to_owned).chain(places.take(10)).collect());
    }
    format!("You have used all your FINDs. Work from what they found:\n{}", lines.kept.join("\n"))
}

/// Lines that stop being kept once they pass a number of characters.
struct Bounded {
    kept: Vec<String>,
    room: Option<usize>,
}

impl Bounded {
    fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), room: Some(limit) }
    }

    fn push(&mut self, line: String) -> bool {
        self.room = self.room.and_then(|room| room.checked_sub(line.chars().count() + 1));
        if self.room.is_some() {
            self.kept.push(line);
        }
        self.room.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_file_is_read_in_parts() {
        let content = "123456789\n".repeat(2000);
        assert!(read("f", &content, 1, None).text.ends_with("READ f:1201"));
        let last = read("f", &content, 2000, None).excerpt.unwrap();
        assert_eq!((last.text.as_str(), last.line, last.is_whole), ("123456789\n", 2000, false));
        assert!(read("f", &"x".repeat(20_000), 1, None).text.contains("too long to show"));
    }
}
