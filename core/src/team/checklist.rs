//! The request and the plan as files in an `init` project, and the user's edits to the open items.

use super::LoopEvent;
use super::item::{Item, ItemStatus};
use crate::outcome::{Outcome, State};
use crate::team::{LoopAction, LoopTask};
use crate::{limits, regex, text};

pub const REQUEST_FILE: &str = "docs/task.md";
pub const PLAN_FILE: &str = "docs/todo.md";
const SIGNATURE: &str = "<!-- Written by BID";

/// What the files were last known to hold.
#[derive(Debug, Clone, Default)]
pub struct Shown {
    /// `None` before they are first written.
    pub text: Option<String>,
    pub own: Vec<String>,
    pub is_current: bool,
}

impl Shown {
    pub(super) fn note(&mut self, event: &LoopEvent) {
        match event {
            LoopEvent::ChecklistShown { text, own } => {
                *self = Self { text: Some(text.clone()), own: own.clone(), is_current: true };
            }
            LoopEvent::ChecklistEdited { text, .. } => self.text = Some(text.clone()),
            LoopEvent::Planned { .. }
            | LoopEvent::Reviewed { .. }
            | LoopEvent::Replanned { .. }
            | LoopEvent::Reconciled { .. } => {
                self.is_current = false;
            }
            _ => {}
        }
    }
}

/// What comes between attempts in an `init` project.
pub(super) fn decide(task: &LoopTask) -> Option<LoopAction> {
    if !task.spec.checklist || task.state.conversation.is_some() {
        return None;
    }
    if !task.state.shown.is_current {
        return Some(LoopAction::SyncChecklist);
    }
    (!task.released).then(|| LoopAction::Stop(Outcome::new(State::Pending, None, "Planned.")))
}

/// Whether `path` is one of the two files, which no Worker may write.
pub fn is_ours(task: &LoopTask, path: &str) -> bool {
    task.spec.checklist
        && [REQUEST_FILE, PLAN_FILE].contains(&path)
        && !task.state.shown.own.iter().any(|own| own == path)
}

/// Whether a file that is already there may be written over.
pub fn is_signed(content: &str) -> bool {
    content.contains(SIGNATURE)
}

pub fn request(task: &LoopTask) -> String {
    format!("{SIGNATURE} for {}. Edits to it have no effect. -->\n\n{}\n", task.id, task.spec.prompt.trim())
}

pub fn plan(task: &LoopTask) -> String {
    let line = |item: &Item| format!("- [{}] T{}: {}\n", item.status.mark(), item.id, flat(&item.description));
    let lines: String = task.state.items.iter().map(line).collect();
    format!("{SIGNATURE} for {}. You may edit, add, remove, tick and reorder the open items. -->\n\n{lines}", task.id)
}

fn flat(description: &str) -> String {
    text::one_line(description, usize::MAX)
}

fn open_lines(checklist: &str) -> Vec<(Option<i64>, String)> {
    let entry = regex!(r"^(?:(?:[-*+]|\d+[.)])\s+(?:\[([ xX-]?)\]\s*)?|\[([ xX-]?)\]\s*)(?:T(\d+)\b[:.]?\s*)?(\S.*)$");
    let (mut lines, mut is_open): (Vec<(Option<i64>, String)>, _) = (Vec::new(), false);
    for line in text::without_bom(checklist).lines().filter(|line| !line.trim().is_empty()) {
        match (entry.captures(line), lines.last_mut()) {
            (Some(found), _) => {
                is_open = found.get(1).or(found.get(2)).is_none_or(|mark| mark.as_str().trim().is_empty());
                lines.extend(is_open.then(|| (found.get(3).and_then(|id| id.as_str().parse().ok()), flat(&found[4]))));
            }
            (None, Some((_, words))) if is_open && line.starts_with([' ', '\t']) => {
                *words += &format!(" {}", flat(line))
            }
            _ => is_open = false,
        }
    }
    lines
}

/// The user's edit, if `text` is not what was last shown. The plan may have moved on since then.
pub fn edit(task: &LoopTask, text: &str) -> Option<LoopEvent> {
    let state = task.state;
    let before = open_lines(state.shown.text.as_deref().filter(|shown| *shown != text)?);
    let was_open = |id: i64| before.iter().any(|(known, _)| *known == Some(id));
    let mut open: Vec<(Option<i64>, String)> = Vec::new();
    for line in open_lines(text) {
        let is_first = |item: &&Item| open.iter().all(|(taken, _)| *taken != Some(item.id));
        match state.with(ItemStatus::Open).filter(is_first).find(|item| Some(item.id) == line.0) {
            Some(item) if flat(&item.description) == line.1 => open.push((line.0, item.description.clone())),
            Some(_) => open.push(line),
            // Finished or replaced since it was shown.
            None if before.contains(&line) => {}
            None => open.push((None, line.1)),
        }
    }
    let unseen = state
        .with(ItemStatus::Open)
        .filter(|item| !was_open(item.id) && open.iter().all(|(id, _)| *id != Some(item.id)));
    let mut all: Vec<_> = unseen.map(|item| (Some(item.id), item.description.clone())).collect();
    all.extend(open);
    all.truncate(limits::PLAN_ITEMS);
    Some(LoopEvent::ChecklistEdited { text: text.into(), open: all })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_items_are_read_as_people_write_them() {
        let text = "\u{feff}- [x] T1: done\r\n  still done\r\n* [ ] T2: two\r\n  more\r\n\r\nA note\r\n[] three\r\n4. four\r\n- [-] T5: no";
        assert_eq!(open_lines(text), [(Some(2), "two more".into()), (None, "three".into()), (None, "four".into())]);
    }
}
