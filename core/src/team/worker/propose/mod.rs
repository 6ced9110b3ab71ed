//! Propose: the model writes a candidate, one file at a time. It is a value, and nothing is written to the folder here.

mod build;
mod guards;
mod placement;
mod reply;
mod text_edit;

use std::collections::BTreeMap;

pub use build::{build, reviewed_diff};
pub use guards::Finding;
use minijinja::context;
pub use reply::ops_of;
use serde::{Deserialize, Serialize};

use super::locate::{Excerpt, Frame};
use super::scope::RequestKind;
use super::select::Assessment;
use super::{Turn, protocol};
use crate::model::{Ending, Reply};
use crate::snapshot::Change;
use crate::team::conversation::SAMPLED;
use crate::team::{LoopAction, LoopEvent, Prompt, grammar};
use crate::{Digest, text};

/// A longer definition takes too long to write out, so its changed lines are asked for first.
const REWRITE_BYTES: usize = 2000;
/// Up to this size, writing it out costs little more than a few lines do.
const TINY_BYTES: usize = 500;
const LAST_LINES_SHOWN: usize = 3;
/// What a reply may need beyond the text that it writes out again.
const SPARE_TOKENS: usize = 500;

/// One step of a candidate. Texts are plain, and offsets are in a file's plain text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOp {
    Write {
        path: String,
        text: String,
    },
    /// `old` must occur once in the file.
    Replace {
        path: String,
        old: String,
        new: String,
    },
    /// `old` must be at that offset.
    Splice {
        path: String,
        at: usize,
        old: String,
        new: String,
    },
    Delete {
        path: String,
    },
    Rename {
        from: String,
        to: String,
    },
}

impl FileOp {
    pub fn path(&self) -> &str {
        match self {
            Self::Write { path, .. } | Self::Replace { path, .. } | Self::Splice { path, .. } => path,
            Self::Delete { path } | Self::Rename { from: path, .. } => path,
        }
    }

    /// Says what it takes away, in words that follow "the request asks to".
    pub fn removal(&self) -> Option<String> {
        match self {
            Self::Delete { path } => Some(format!("delete the whole file {path}")),
            Self::Rename { from, to } => Some(format!("rename the file {from} to {to}")),
            _ => None,
        }
    }
}

/// A candidate in the making.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    pub ops: Vec<FileOp>,
    pub runs: Vec<Vec<String>>,
    /// How many of the scope's files have been answered for.
    pub replies: usize,
    /// The files that the model has seen whole, and the paths of its scope. Set when it is ready to be built.
    #[serde(skip)]
    pub seen: BTreeMap<String, Digest>,
    #[serde(skip)]
    pub scope: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Candidate {
    pub changes: Vec<Change>,
    /// Commands that the model wants run once it is written.
    pub runs: Vec<Vec<String>>,
    pub findings: Vec<Finding>,
    pub diff: String,
    /// The bytes of the lines that it adds and removes.
    pub size: usize,
}

/// How a file's edit is asked for. Candidates alternate, since a model that fails in one form tends to do so again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum EditForm {
    /// All of a file, whether new or shown whole.
    File,
    /// One of the definitions that are shown.
    Definition,
    /// Some old lines, and the new ones that take their place.
    Lines,
    /// Only the new lines. Where they go is found by running the example.
    NewLines,
}

pub(super) fn decide(turn: Turn) -> LoopAction {
    let attempt = turn.attempt;
    if let Some(place) = attempt.places.front() {
        return LoopAction::Build(Draft {
            ops: vec![place.clone()],
            scope: attempt.scope.changed_paths(),
            ..Draft::default()
        });
    }
    let mut unanswered = attempt.scope.write.iter().skip(attempt.draft.replies);
    let Some(path) = unanswered.find(|path| attempt.draft.ops.iter().all(|op| op.path() != *path)) else {
        let mut draft = attempt.draft.clone();
        draft.ops.extend(attempt.scope.file_ops());
        return LoopAction::Build(Draft {
            seen: attempt.context.seen_whole(),
            scope: attempt.scope.changed_paths(),
            ..draft
        });
    };
    let shown = Vec::from_iter(attempt.context.of(path));
    let form = form(turn, &shown);
    let Some(reply) = turn.reply() else { return turn.ask(question(turn, path, &shown, form)) };
    match read(turn, reply, path, &shown, form) {
        Ok(event) => event.into(),
        Err(fault) => LoopEvent::Judged { assessment: Assessment::unusable(fault), kept: false }.into(),
    }
}

fn form(turn: Turn, shown: &[&Excerpt]) -> EditForm {
    let attempt = turn.attempt;
    let rewrite = match shown {
        [] => return EditForm::File,
        [only] if only.is_whole && only.text.trim().is_empty() => return EditForm::File,
        [only] if only.is_whole => EditForm::File,
        _ if shown.iter().any(|excerpt| excerpt.label.is_some()) => EditForm::Definition,
        _ => EditForm::Lines,
    };
    let longest = shown.iter().map(|excerpt| excerpt.text.len()).max().unwrap_or(0);
    let example = attempt.reproduction_or(&turn.task.state.setbacks).and_then(|it| it.example());
    let is_one_fix = attempt.scope.kind == RequestKind::Behaviour && attempt.scope.write.len() == 1;
    let guide = if is_one_fix { example } else { None };
    let order = match guide {
        Some((call, _)) if call.is_quoted && longest > TINY_BYTES => [EditForm::NewLines, EditForm::NewLines, rewrite],
        Some(_) if longest > REWRITE_BYTES => [EditForm::NewLines, EditForm::Lines, rewrite],
        Some((call, _)) if call.is_quoted => [rewrite, EditForm::NewLines, rewrite],
        Some(_) => [rewrite, rewrite, EditForm::NewLines],
        None if longest > REWRITE_BYTES => [EditForm::Lines, rewrite, EditForm::Lines],
        None => [rewrite, EditForm::Lines, rewrite],
    };
    order[attempt.rounds % order.len()]
}

fn question(turn: Turn, path: &str, shown: &[&Excerpt], form: EditForm) -> Prompt {
    let attempt = turn.attempt;
    let shown_text: String = shown.iter().map(|excerpt| excerpt.text.as_str()).collect();
    // Markdown is likely to hold code blocks of its own.
    let fence = text::fence_for(&format!("{shown_text}{}", if path.ends_with(".md") { " ```" } else { "" }));
    let example = attempt.reproduction_or(&turn.task.state.setbacks).and_then(|it| it.example());
    // The expected value is held back. A candidate that meets it unseen is evidence, and one that copies it is not.
    let symptom = example.map(|(call, result)| format!("`{}` {result}", call.code));
    let last_lines = example.and_then(|(_, result)| last_lines(&result.ran, shown));
    let failed_check =
        if turn.is_last_item() { turn.checks_before().iter().find(|check| !check.passed()) } else { None };
    let names = Vec::from_iter(shown.iter().filter_map(|excerpt| excerpt.name()));
    let values = context! {
        path,
        is_new => shown.is_empty(),
        form => format!("{form:?}"),
        name => if let [only] = names[..] { Some(only) } else { None },
        fence => (fence.len() > 3).then_some(fence.as_str()),
        symptom,
        last_lines,
        failed_check => failed_check.map(|check| check.news_since(None, 900)),
        written => Vec::from_iter(attempt.draft.ops.iter().filter_map(reply::summary)).join("\n"),
        earlier => attempt.tried.last().and_then(|(_, assessment)| assessment.feedback()),
    };
    let grammar = match form {
        EditForm::File | EditForm::Definition | EditForm::NewLines => grammar::block(&fence, !shown.is_empty()),
        EditForm::Lines => grammar::replacement(&fence, &Vec::from_iter(shown.iter().map(|it| it.text.as_str()))),
    };
    let prompt = turn.prompt("propose", values, grammar);
    Prompt {
        focus: Some(path.into()),
        temperature: if attempt.tried.is_empty() { prompt.temperature } else { SAMPLED },
        // A reply that was cut off may have needed the room.
        max_tokens: (!shown.is_empty() && turn.item.rejections == 0)
            .then(|| (shown_text.len() / 2 + SPARE_TOKENS) as u32),
        ..prompt
    }
}

/// The last lines that the example ran in the last shown definition that it entered. Where only functions were
/// traced, no definition has enough of them.
fn last_lines(ran: &[Frame], shown: &[&Excerpt]) -> Option<String> {
    let within = |excerpt: &Excerpt| {
        let own = ran.iter().filter(|frame| frame.path == excerpt.path);
        let lines = Vec::from_iter(own.filter_map(|frame| excerpt.line_numbered(frame.line)));
        lines.last_chunk::<LAST_LINES_SHOWN>().map(|last| last.join("\n"))
    };
    let has_last = |excerpt: &&&Excerpt| {
        ran.last().is_some_and(|it| it.path == excerpt.path && excerpt.line_numbered(it.line).is_some())
    };
    let excerpt = shown.iter().find(has_last).or(shown.first())?;
    // In a short definition they would only say it all again.
    if excerpt.text.lines().count() <= 4 * LAST_LINES_SHOWN {
        return None;
    }
    within(excerpt)
}

/// The error says why the reply is no edit.
fn read(turn: Turn, reply: &Reply, path: &str, shown: &[&Excerpt], form: EditForm) -> Result<LoopEvent, String> {
    if reply.ending == Ending::CutOff {
        return Err("The reply was cut off. Make it shorter, and do not repeat yourself.".into());
    }
    let protocol::Parsed { commands, blocks } = protocol::parse(&reply.text, Some(path))?;
    let is_lookup =
        |command: &protocol::Command| !matches!(command, protocol::Command::Edit(_) | protocol::Command::Done);
    if blocks.is_empty() && !commands.is_empty() && commands.iter().all(is_lookup) {
        return Ok(LoopEvent::Commanded { commands });
    }
    let (mut ops, runs) = ops_of(&turn.attempt.context, commands);
    if ops.is_empty() {
        ops = match form {
            EditForm::File => reply::whole_file(path, &blocks)?,
            EditForm::Definition => reply::definitions(shown, &blocks)?,
            EditForm::Lines => reply::replacements(path, shown, &blocks)?,
            EditForm::NewLines => {
                let reproduction = turn.attempt.reproduction_or(&turn.task.state.setbacks);
                match reply::new_lines(shown, &blocks, reproduction.map_or(&[], |it| it.trace()))? {
                    reply::NewLines::Whole(ops) => ops,
                    reply::NewLines::Places(places) => return Ok(LoopEvent::Placed { places }),
                }
            }
        };
    }
    Ok(LoopEvent::Drafted { ops, runs })
}
