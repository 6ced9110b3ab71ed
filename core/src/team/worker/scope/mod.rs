//! Scope: the model says what is to be edited, created, deleted, renamed or only read, or that it is a question.

mod reply;

use minijinja::{Value, context};
use serde::{Deserialize, Serialize};

use super::locate::{file_names, path_strength};
use super::propose::{self, Draft, FileOp};
use super::protocol::{self, Command};
use super::{Turn, complain, reject};
use crate::config::RepoContext;
use crate::model::Ending;
use crate::outcome::Reason;
use crate::team::grammar::{self, ScopeOptions};
use crate::team::{LoopAction, LoopEvent, Prompt};
use crate::text;

const MOST_FILES: usize = 12;
const SCOPE_TOKENS: u32 = 200;
const ANSWER_TOKENS: u32 = 600;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestKind {
    Question,
    /// The code is to do something other than it does now.
    Behaviour,
    /// Only words change: documents, comments or settings.
    Text,
    /// A refactoring, or a change whose kind was not stated.
    #[default]
    Other,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub kind: RequestKind,
    /// The files to edit or create. Which of the two it is depends only on whether the file exists.
    pub write: Vec<String>,
    pub delete: Vec<String>,
    pub rename: Vec<(String, String)>,
    pub read: Vec<String>,
    /// The work itself, from a model that went straight to it.
    pub draft: Option<Draft>,
}

impl Scope {
    pub fn files_to_show(&self) -> Vec<String> {
        self.write.iter().chain(&self.read).cloned().collect()
    }

    /// Its deletions and renames, in the order that they are made.
    pub fn file_ops(&self) -> Vec<FileOp> {
        let renames = self.rename.iter().map(|(from, to)| FileOp::Rename { from: from.clone(), to: to.clone() });
        renames.chain(self.delete.iter().map(|path| FileOp::Delete { path: path.clone() })).collect()
    }

    /// Every path that it may change.
    pub fn changed_paths(&self) -> Vec<String> {
        let renamed = self.rename.iter().flat_map(|(from, to)| [from, to]);
        self.write.iter().chain(&self.delete).chain(renamed).cloned().collect()
    }
}

pub(super) fn decide(turn: Turn) -> LoopAction {
    let Some(reply) = turn.reply() else { return turn.ask(question(turn)) };
    if reply.ending == Ending::CutOff {
        return complain("Your reply was cut off, so nothing was done. Make it shorter, and do not repeat yourself.");
    }
    let commands = match protocol::parse(&reply.text, None) {
        Ok(parsed) => parsed.commands,
        Err(complaint) => return complain(complaint),
    };
    let has_edits = commands.iter().any(|command| matches!(command, Command::Edit(_)));
    let scope = match reply::read(protocol::spoken(&reply.text)) {
        _ if has_edits || commands.last() == Some(&Command::Done) => of_work(turn, commands),
        Ok(Some(scope)) if scope.kind == RequestKind::Question && !may_answer(turn) => {
            return complain("This request asks for a change, and is not a question.");
        }
        Ok(Some(scope)) => scope,
        Ok(None) if !commands.is_empty() => return LoopEvent::Commanded { commands }.into(),
        Ok(None) => return complain("That reply was not in the form asked for."),
        Err(complaint) => return complain(complaint),
    };
    let is_locked = turn.locks();
    match scope.changed_paths().into_iter().find(|path| is_locked(path)) {
        Some(path) => complain(format!("{path} must not be changed.")),
        None => LoopEvent::Scoped(scope).into(),
    }
}

/// The scope of a reply that holds the edits and runs themselves.
fn of_work(turn: Turn, commands: Vec<Command>) -> Scope {
    let (ops, runs) = propose::ops_of(&turn.attempt.context, commands);
    let mut write = Vec::from_iter(ops.iter().map(|op| op.path().to_owned()));
    write.dedup();
    let draft = Draft { ops, runs, replies: write.len(), ..Draft::default() };
    Scope { write, draft: Some(draft), ..Scope::default() }
}

fn question(turn: Turn) -> Prompt {
    let Turn { task, item, attempt } = turn;
    let (limits, search) = (&task.spec.settings.repo_context, &task.spec.settings.search);
    let is_locked = turn.locks();
    let shown = attempt.context.paths();
    let unshown = Vec::from_iter(attempt.context.listing.iter().filter(|path| !shown.contains(path)).cloned());
    let has_tools = limits.mode != RepoContext::Off && attempt.context.total > shown.len() + unshown.len();
    let existing = Vec::from_iter(shown.iter().chain(&unshown).filter(|path| !is_locked(path)).cloned());
    let is_evident = |path: &&String| shown.contains(path) || path_strength(&item.description, path) > 0.0;
    let options = ScopeOptions {
        evident: existing.iter().filter(is_evident).cloned().collect(),
        existing,
        most_files: (shown.len().max(1) + file_names(&item.description) + 1).min(MOST_FILES),
        unshown,
        may_answer: may_answer(turn),
        may_remove: attempt.removals.values().all(|intended| *intended),
        map: has_tools,
        find: has_tools && attempt.found.len() < limits.max_finds,
        search: (search.endpoint.is_some() || search.mock) && item.searches < search.max_searches,
        finish: !attempt.transcript.is_empty() || item.rejections > 0 && task.state.accepted().next().is_some(),
    };
    let values = context! { find => options.find, search => options.search, finish => options.finish };
    Prompt { max_tokens: Some(SCOPE_TOKENS), ..turn.prompt("scope", values, grammar::scope(&options)) }
}

/// Holds back a scope that cannot be worked on, or that deletes or renames a file before the model has said so twice.
pub(super) fn confirm(turn: Turn) -> Option<LoopAction> {
    let attempt = turn.attempt;
    let is_written = |(path, _): &&(String, String)| attempt.scope.write.contains(path);
    if let Some((_, problem)) = attempt.context.unreadable.iter().find(is_written)
        && attempt.scope.draft.is_none()
    {
        return Some(reject(problem, Reason::FileNotEditable));
    }
    for removal in attempt.scope.file_ops().iter().filter_map(FileOp::removal) {
        match attempt.removals.get(&removal) {
            None => return Some(weigh_removal(turn, removal)),
            Some(false) => return Some(complain(format!("The request does not ask to {removal}."))),
            Some(true) => {}
        }
    }
    None
}

/// Asks whether the request calls for a removal.
pub(super) fn weigh_removal(turn: Turn, removal: String) -> LoopAction {
    let values = context! { removal => removal.as_str() };
    yes_or_no(turn, "removal", values, |intended| LoopEvent::RemovalWeighed { removal, intended })
}

/// Anything but a plain yes is a no.
fn yes_or_no(turn: Turn, question: &str, values: Value, record: impl FnOnce(bool) -> LoopEvent) -> LoopAction {
    match turn.reply() {
        Some(reply) => record(crate::regex!(r"(?i)^\W*yes\b").is_match(protocol::spoken(&reply.text))).into(),
        None => turn.ask(Prompt { temperature: 0.0, ..turn.prompt(question, values, grammar::yes_or_no()) }),
    }
}

pub(super) fn may_answer(turn: Turn) -> bool {
    !turn.task.state.setbacks.asks_for_change && turn.attempt.wants_change != Some(true)
}

/// Asks whether a request that looks like a question wants a change after all.
pub(super) fn weigh_question(turn: Turn) -> LoopAction {
    yes_or_no(turn, "wants_change", context! {}, |wants_change| LoopEvent::QuestionWeighed { wants_change })
}

/// Has a question answered, once the model has said twice that it is one. A report of a fault can look like a question.
pub(super) fn answer(turn: Turn) -> LoopAction {
    if turn.attempt.wants_change.is_none() {
        return weigh_question(turn);
    }
    let Some(reply) = turn.reply() else {
        let prompt = turn.prompt("answer", context! {}, grammar::free_text());
        return turn.ask(Prompt { max_tokens: Some(ANSWER_TOKENS), ..prompt });
    };
    match protocol::spoken(&reply.text).trim() {
        "" => complain("Your answer was empty."),
        _ if reply.ending == Ending::CutOff => complain("Your answer was cut off. Keep it short."),
        answer => LoopEvent::Explained { answer: text::clip(answer, 20_000) }.into(),
    }
}
