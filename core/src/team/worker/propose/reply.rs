//! Reading a reply's code blocks and commands as operations on files.

use std::ops::Range;

use super::placement::placements;
use super::{FileOp, text_edit};
use crate::source::{self, Kind};
use crate::team::worker::locate::{Context, Excerpt, Frame};
use crate::team::worker::protocol::{Command, Edit};
use crate::text;

/// The edits among a reply's commands, and what it wants run after them.
pub fn ops_of(context: &Context, commands: Vec<Command>) -> (Vec<FileOp>, Vec<Vec<String>>) {
    let (mut ops, mut runs) = (Vec::new(), Vec::new());
    for command in commands {
        match command {
            Command::Edit(Edit { path, old: None, new }) => ops.push(FileOp::Write { path, text: new }),
            Command::Edit(Edit { path, old: Some(old), new }) => {
                let is_first = ops.iter().all(|op: &FileOp| op.path() != path);
                let shown = if is_first { Vec::from_iter(context.of(&path)) } else { Vec::new() };
                ops.push(
                    within(&shown, &[(&old, &new)]).and_then(|mut found| found.pop()).unwrap_or(FileOp::Replace {
                        path,
                        old,
                        new,
                    }),
                );
            }
            Command::Run { argv } => runs.push(argv),
            _ => {}
        }
    }
    (ops, runs)
}

pub fn whole_file(path: &str, blocks: &[String]) -> Result<Vec<FileOp>, String> {
    Ok(vec![FileOp::Write { path: path.into(), text: only_block(blocks)?.into() }])
}

/// Several blocks may be one file that fences of its own have cut up, so none of them is taken for it.
fn only_block(blocks: &[String]) -> Result<&str, String> {
    match blocks {
        [only] => Ok(only),
        [] => Err("That reply was not in the form asked for: it has no code block.".into()),
        _ => Err("The reply must hold exactly one code block, in a longer fence than any inside it.".into()),
    }
}

/// Puts the block's definitions in the place of the shown ones that have their names.
pub fn definitions(shown: &[&Excerpt], blocks: &[String]) -> Result<Vec<FileOp>, String> {
    let block = only_block(blocks)?;
    let labelled = Vec::from_iter(shown.iter().copied().filter(|excerpt| excerpt.label.is_some()));
    let written = labelled.first().map(|first| source::definitions(&first.path, block)).unwrap_or_default();
    let mut matched = Vec::new();
    for excerpt in &labelled {
        let namesake = written.iter().find(|it| !it.is_local && Some(it.name.as_str()) == excerpt.name());
        matched.extend(namesake.map(|definition| (*excerpt, definition)));
    }
    let rewrite = |excerpt: &Excerpt, text: &str| splice(excerpt, &text_edit::indented_like(&excerpt.text, text));
    match (&matched[..], &labelled[..]) {
        // What comes with it, such as an import or a helper, stays with it.
        ([(excerpt, definition)], _) if definition.name == definition.qualified => Ok(vec![rewrite(excerpt, block)]),
        ([], [only]) if is_like(only, block) => Ok(vec![rewrite(only, block)]),
        ([], _) => {
            // A method does not parse outside its class in every language, so its first line has to tell.
            let opens = |excerpt: &&&Excerpt| {
                let line = block.lines().find(|line| line.contains(['(', '=']));
                line.zip(excerpt.name()).is_some_and(|(line, name)| text::has_word(line, name))
            };
            let excerpt = labelled.iter().find(opens).filter(|excerpt| is_like(excerpt, block));
            Ok(vec![rewrite(excerpt.ok_or("The code block must hold a whole definition that was shown.")?, block)])
        }
        _ => {
            Ok(matched.iter().map(|(excerpt, definition)| rewrite(excerpt, &block[definition.span.clone()])).collect())
        }
    }
}

/// Whether a block can stand for a definition: it defines something, or opens as that definition does.
fn is_like(excerpt: &Excerpt, block: &str) -> bool {
    let first_line = block.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    excerpt.name().is_some_and(|name| text::has_word(first_line, name))
        || source::definitions(&excerpt.path, block).iter().any(|definition| definition.kind != Kind::Value)
}

pub enum NewLines {
    /// The model wrote out what was shown after all.
    Whole(Vec<FileOp>),
    /// The lines in each place where they could go, the likeliest first.
    Places(Vec<FileOp>),
}

pub fn new_lines(shown: &[&Excerpt], blocks: &[String], ran: &[Frame]) -> Result<NewLines, String> {
    // A model that shows the old lines too puts the new ones last.
    let block = blocks.last().ok_or("That reply was not in the form asked for: it has no code block.")?;
    for excerpt in shown {
        let header = |text: &str| text.trim_start().split('(').next().map(str::to_owned);
        let is_rewritten = |span: &Range<usize>| {
            let old = &excerpt.text[span.clone()];
            header(old) == header(block) && block.lines().count() * 2 > old.lines().count()
        };
        let functions =
            source::definitions(&excerpt.path, &excerpt.text).into_iter().filter(|it| it.kind == Kind::Function);
        if let Some(span) =
            functions.map(|function| function.span).chain(Some(0..excerpt.text.len())).find(is_rewritten)
        {
            let mut text = excerpt.text.clone();
            text.replace_range(span.clone(), &text_edit::indented_like(&excerpt.text[span], block));
            return Ok(NewLines::Whole(vec![splice(excerpt, &text)]));
        }
    }
    match Vec::from_iter(placements(shown, block, ran).iter().map(|(excerpt, text)| splice(excerpt, text))) {
        places if places.is_empty() => Err("Its lines were the same as the old ones, or fitted nowhere.".into()),
        places => Ok(NewLines::Places(places)),
    }
}

/// The blocks come in pairs, of old lines and new ones.
pub fn replacements(path: &str, shown: &[&Excerpt], blocks: &[String]) -> Result<Vec<FileOp>, String> {
    let (pairs, rest) = blocks.as_chunks::<2>();
    if pairs.is_empty() || !rest.is_empty() {
        return Err("That reply was not in the form asked for: a block of old lines, then a block of new ones.".into());
    }
    let pair = |[old, new]: &[String; 2]| {
        let new = text_edit::indented_like(old, new);
        (old.trim_end_matches('\n').to_owned(), new.trim_end_matches('\n').to_owned())
    };
    let mut pairs = Vec::from_iter(pairs.iter().map(pair));
    pairs.dedup();
    let in_file =
        |(old, new): &(String, String)| FileOp::Replace { path: path.into(), old: old.clone(), new: new.clone() };
    let borrowed = Vec::from_iter(pairs.iter().map(|(old, new)| (old, new)));
    Ok(within(shown, &borrowed).unwrap_or_else(|| pairs.iter().map(in_file).collect()))
}

/// Makes the replacements in what was shown, if each old text is there exactly once. The file may have it more often.
fn within(shown: &[&Excerpt], pairs: &[(&String, &String)]) -> Option<Vec<FileOp>> {
    let mut texts = Vec::from_iter(shown.iter().map(|excerpt| excerpt.text.clone()));
    for (old, new) in pairs {
        // A model often gives its one replacement twice, in other words.
        let is_in = |text: &String| text.contains(old.as_str());
        if !texts.iter().any(is_in) && shown.iter().any(|excerpt| is_in(&excerpt.text)) {
            continue;
        }
        let mut holders = texts.iter_mut().filter(|text| text.contains(old.as_str()));
        let (Some(text), None) = (holders.next(), holders.next()) else { return None };
        *text = text_edit::replace(text, old, new).ok()?;
    }
    let edited = shown
        .iter()
        .zip(texts)
        .filter(|(excerpt, text)| excerpt.text != *text || pairs.iter().any(|(old, _)| text.contains(old.as_str())));
    Some(edited.map(|(excerpt, text)| splice(excerpt, &text)).collect())
}

fn splice(excerpt: &Excerpt, edited: &str) -> FileOp {
    let old = excerpt.original();
    let new = if edited.is_empty() {
        String::new()
    } else {
        text_edit::with_ending_of(&old, &excerpt.with_hidden_doc(edited))
    };
    FileOp::Splice { path: excerpt.path.clone(), at: excerpt.start, old, new }
}

/// Shows an edit to a model that goes on to the next file.
pub fn summary(op: &FileOp) -> Option<String> {
    let (FileOp::Write { path, text: new } | FileOp::Replace { path, new, .. } | FileOp::Splice { path, new, .. }) = op
    else {
        return None;
    };
    Some(format!("{path} now has:\n{}", text::fenced(&text::clip(new, 1000))))
}
