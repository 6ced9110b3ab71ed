//! One attempt at one item: show the files, ask what must change, then ask for one file at a time.

use super::grammar::{self, Moves};
use super::protocol::{self, Parsed};
use super::state::{Attempt, Item, Standing};
use super::talk::Talk;
use super::{Command, Decider, Ending, LoopEvent, Prompt, Query, Reply, Survey, Verdict, prompts};
use crate::snapshot::summarize;
use crate::task::{Action, Program, Reason, Task};
use crate::{regex, text};

/// Longer files are changed by replacement, which is quicker and cannot drop the rest.
const WHOLE_FILE_BYTES: usize = 4000;
const MAX_TURNS: u32 = 60;

pub fn decide(task: &Task, item: &Item, attempt: &Attempt) -> Action {
    let state = &task.breakdown;
    if task.spec.team.executor(item.role()).agent().is_some() {
        return delegate(task, item, attempt);
    }
    let Some(survey) = &state.survey else { return Action::Survey(query(task, item, attempt)) };
    if let Some((talk, reply)) = state.talk.as_ref().and_then(|talk| Some((talk, talk.reply.as_ref()?))) {
        return interpret(attempt, survey, talk, reply);
    }
    match attempt.queue.front().cloned() {
        Some(Command::Read { path, from_line }) => return Action::Read { path, from_line },
        Some(Command::Edit(edit)) => return Action::Edit { seen: attempt.seen.get(&edit.path).copied(), edit },
        Some(Command::Run { argv }) => return Action::Launch(Program::Command { argv }),
        Some(Command::Done) | None => {}
    }
    if attempt.owed.is_empty() && (attempt.done || attempt.edited && attempt.news.is_empty()) {
        let changes = task.ledger.since(attempt.mark);
        if changes.is_empty() && !attempt.done {
            return reject("It wrote the files back unchanged. The change must really be made.");
        }
        return Action::Propose(changes);
    }
    let limits = &task.spec.settings.r#loop;
    if attempt.millis / 1000 >= limits.worker_timeout.get() || attempt.turns >= MAX_TURNS {
        return reject("The Worker ran out of time or turns.");
    }
    if attempt.idle_millis / 1000 >= limits.inactivity_timeout.get() {
        return reject("The Worker made no progress for too long.");
    }
    if attempt.idle_turns >= limits.repeat_action_limit.get() {
        return stalled(attempt);
    }
    LoopEvent::Asked(next_prompt(task, item, attempt, survey)).into()
}

/// An agent needs no steering: it gets the item and works in the folder itself.
fn delegate(task: &Task, item: &Item, attempt: &Attempt) -> Action {
    let opening = |text| Prompt::opening(item.role(), text, String::new());
    match (&task.breakdown.talk, &attempt.failure) {
        (Some(Talk { reply: Some(_), .. }), _) => {
            LoopEvent::Instructed { commands: vec![Command::Done], owed: Vec::new(), complaint: None }.into()
        }
        _ if attempt.done => Action::Propose(task.ledger.since(attempt.mark)),
        (Some(_), Some((failure, _))) => {
            LoopEvent::Asked(Prompt { system: None, ..opening(format!("{failure}\n\nFix the cause.")) }).into()
        }
        _ => LoopEvent::Asked(opening(prompts::assignment(task, item, None) + prompts::AGENT_WORK)).into(),
    }
}

pub fn reject(reason: &str) -> Action {
    let verdict = Verdict::Rework { reason: reason.into(), cause: Reason::ReworksExhausted };
    LoopEvent::Reviewed { verdict, by: Decider::Rule }.into()
}

fn stalled(attempt: &Attempt) -> Action {
    if attempt.was_reset {
        reject("The Worker stalled: its turns changed nothing and learned nothing.")
    } else {
        LoopEvent::Reset.into()
    }
}

fn query(task: &Task, item: &Item, attempt: &Attempt) -> Query {
    let state = &task.breakdown;
    let others = state.items.iter().filter(|other| other.id != item.id);
    let subjects: Vec<_> = others.clone().filter_map(|other| other.description.split_whitespace().next()).collect();
    let own = summarize(&task.ledger.since(attempt.mark)).into_iter().map(|file| file.path);
    Query {
        subject: item.description.clone(),
        request: task.spec.request(),
        others: subjects.join("\n"),
        written: own.chain(others.rev().flat_map(|other| other.files.clone())).take(12).collect(),
        failure: attempt.failure.as_ref().map(|(failure, _)| failure.clone()),
    }
}

fn interpret(attempt: &Attempt, survey: &Survey, talk: &Talk, reply: &Reply) -> Action {
    let focus = talk.last.focus.as_deref();
    // A bare code block is a whole file only if a whole file is what we asked for.
    let whole_file = focus.filter(|path| !is_long(attempt, survey, path));
    let parsed = match reply.ending {
        Ending::Overflow => return stalled(attempt),
        Ending::CutOff => {
            Err("Your reply was cut off, so nothing was done. Make it shorter, and do not repeat yourself.".into())
        }
        Ending::Complete => protocol::parse(&reply.text, whole_file),
    };
    let (Parsed { commands, files }, complaint) = match parsed {
        Ok(parsed) if parsed == Parsed::default() => (parsed, Some("That reply was not in the form asked for.".into())),
        Ok(parsed) => (parsed, None),
        Err(complaint) => (Parsed::default(), Some(complaint)),
    };
    let committed = !files.is_empty() || commands.iter().any(|command| matches!(command, Command::Edit(_)));
    let mut owed = if committed || focus.is_some() { required(attempt, survey) } else { Vec::new() };
    owed.extend(files);
    owed.extend(dangling(&commands, attempt, survey));
    LoopEvent::Instructed { commands, owed, complaint }.into()
}

/// The files that the item plainly asks for, and that have not been written.
fn required(attempt: &Attempt, survey: &Survey) -> Vec<String> {
    let asked = survey.subject.iter().chain(survey.create.iter().filter(|_| survey.subject.is_none()));
    asked.filter(|path| !attempt.written.contains(*path) && attempt.failure.is_none()).cloned().collect()
}

/// When an edit takes one of the request's terms out of a file, the other files that have it need the
/// same edit. Left to itself, a small model renames the definition and none of the uses.
fn dangling(commands: &[Command], attempt: &Attempt, survey: &Survey) -> Vec<String> {
    let removes = |command: &Command, term: &str, hits: &[String]| {
        let Command::Edit(edit) = command else { return false };
        let had = edit.old.as_ref().map_or(hits.contains(&edit.path), |old| text::has_word(old, term));
        had && !text::has_word(&edit.new, term)
    };
    let gone = survey.terms.iter().filter(|(term, hits)| commands.iter().any(|command| removes(command, term, hits)));
    gone.flat_map(|(_, hits)| hits).filter(|path| !attempt.written.contains(*path)).cloned().collect()
}

fn is_long(attempt: &Attempt, survey: &Survey, path: &str) -> bool {
    match survey.shown.iter().find(|file| file.path == path) {
        Some(file) => file.text.len() > WHOLE_FILE_BYTES || !attempt.seen.contains_key(path) && file.whole.is_none(),
        None => attempt.shown.contains(path) && !attempt.seen.contains_key(path),
    }
}

fn next_prompt(task: &Task, item: &Item, attempt: &Attempt, survey: &Survey) -> Prompt {
    let opening = task.breakdown.talk.is_none();
    let unseen = survey
        .shown
        .iter()
        .filter(|file| opening || !attempt.shown.contains(&file.path) && !attempt.seen.contains_key(&file.path));
    let unseen: Vec<_> = unseen.collect();
    let mut text =
        if opening { prompts::assignment(task, item, Some(survey)) } else { prompts::files(unseen.iter().copied()) };
    let failure = attempt.failure.iter().filter(|_| attempt.turns == 0).map(|(failure, _)| failure);
    text.extend(failure.chain(&attempt.news).map(|news| format!("{news}\n\n")));

    // With only new files to write there is nothing to diagnose.
    let only_new = match &survey.subject {
        Some(subject) => survey.create.contains(subject),
        None => survey.targets.is_empty() && survey.absent.is_empty(),
    };
    let first_required = required(attempt, survey).into_iter().next().filter(|_| only_new && attempt.turns == 0);
    let focus = attempt.owed.first().cloned().or(first_required);
    let (ask, grammar) = match &focus {
        Some(path) if is_long(attempt, survey, path) => (prompts::replace(path), grammar::replace(path)),
        Some(path) => {
            let current = survey.shown.iter().find(|file| file.path == *path);
            // Markdown is likely to hold code blocks of its own.
            let likely = if path.ends_with(".md") { "```" } else { "" };
            let fence = text::fence_for(&format!("{likely}\n{}", current.map_or("", |file| &file.text)));
            let exists = current.is_some() || attempt.seen.contains_key(path);
            (prompts::write(path, &fence, exists), grammar::write(path, &fence))
        }
        None => {
            let moves = moves(task, item, attempt, survey);
            (prompts::approach(&moves, attempt.failure.is_some()), grammar::approach(&moves))
        }
    };
    let fresh = Prompt::opening(item.role(), text + &ask, grammar);
    Prompt {
        system: fresh.system.clone().filter(|_| opening),
        // Asking again at a low temperature gives the same mistake again.
        temperature: if item.rejections > 0 || item.revisions > 0 || attempt.was_reset {
            0.7
        } else {
            fresh.temperature
        },
        focus,
        shows: unseen.into_iter().map(|file| file.path.clone()).collect(),
        ..fresh
    }
}

fn moves(task: &Task, item: &Item, attempt: &Attempt, survey: &Survey) -> Moves {
    let is_locked = |path: &String| survey.shown.iter().any(|file| file.path == *path && !file.editable);
    let shown = survey.shown.iter().map(|file| &file.path);
    let mut editable: Vec<_> = shown
        .clone()
        .chain(&survey.create)
        .chain(&survey.absent)
        .chain(&attempt.shown)
        .chain(&attempt.written)
        .cloned()
        .collect();
    editable.sort();
    editable.dedup();
    editable.retain(|path| !is_locked(path));
    if let (Some(subject), None) = (&survey.subject, &attempt.failure) {
        editable = vec![subject.clone()];
    }
    let unguided = survey.targets.is_empty() && survey.create.is_empty();
    let unread =
        survey.listing.iter().filter(|path| !attempt.shown.contains(*path) && !shown.clone().any(|seen| seen == *path));
    let earlier_work = task.breakdown.with(Standing::Open).count() < task.breakdown.items.len();
    Moves {
        any_path: unguided || editable.is_empty() || item.rejections > 0 && survey.subject.is_none(),
        editable,
        readable: unread.filter(|_| unguided || item.rejections > 0).cloned().collect(),
        run: unguided || regex!(r"(?i)\b(run|execute|delete|remove|move)\b").is_match(&item.description),
        finish: attempt.failure.is_none()
            && (unguided || attempt.edited || !attempt.evidence.is_empty() || earlier_work && item.rejections > 0),
    }
}
