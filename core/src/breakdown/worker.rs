//! One attempt at one item: carry out the Worker's commands, and know when it has finished or stalled.

use super::attempt::Attempt;
use super::protocol::{self, Parsed};
use super::state::Item;
use super::talk::Talk;
use super::turn::{self, Method, Turn};
use super::{Command, Decider, Ending, LoopEvent, Observation, Prompt, Query, Reply, Survey, Verdict};
use super::{checklist, choice, clues, excerpt, filing, losses, project, prompts, review};
use crate::config::RepoContext;
use crate::snapshot::summarize;
use crate::task::checks::Standing;
use crate::task::{Action, Program, Reason, Task};

/// A parser can be wrong about a dialect, so after this many refusals in a later attempt the edit is let through.
const SYNTAX_REFUSALS: u32 = 2;
const MAX_TURNS: u32 = 60;

pub fn decide(task: &Task, item: &Item, attempt: &Attempt) -> Action {
    let state = &task.breakdown;
    if task.spec.team.executor(item.role()).agent().is_some() {
        return delegate(task, item, attempt);
    }
    let Some(survey) = &state.survey else { return Action::Survey(query(task, item, attempt)) };
    if let Some((talk, reply)) = state.talk.as_ref().and_then(|talk| Some((talk, talk.reply.as_ref()?))) {
        return interpret(Turn { task, item, attempt, survey }, talk, reply);
    }
    if let Some(command) = attempt.queue.front().cloned() {
        let refused = |text| LoopEvent::Observed(Observation::Refused { text, whole: None }).into();
        return carry_out(task, item, attempt, survey, command).unwrap_or_else(refused);
    }
    if let Some(action) = preparation(task, item, attempt, survey) {
        return action;
    }
    if attempt.owed.is_empty() && (attempt.done || attempt.edited && attempt.news.is_empty()) {
        let changes = task.ledger.since(attempt.mark);
        // Last, because the rest of the work may need to read them.
        let is_left = |path: &&String| !attempt.evidence.iter().any(|ran| ran.starts_with(&format!("`rm -- {path}`")));
        let deletions =
            Vec::from_iter(survey.filing.deletions.iter().filter(is_left).map(|path| filing::deleting(path)));
        if !deletions.is_empty() {
            return on_our_own(deletions, true);
        }
        // A repair that changed anything may have worked, and the checks are quicker to ask than the model.
        let is_idle_repair = attempt.is_idle_repair(&task.ledger);
        let is_worth_pressing =
            |path: &String| changes.is_empty() || is_idle_repair && !is_better_undone(task, attempt, path);
        return match (attempt.done, attempt.was_pressed) {
            (false, false) if attempt.unchanged.iter().any(is_worth_pressing) => LoopEvent::Pressed.into(),
            (false, _) if changes.is_empty() => {
                reject("It wrote the files back unchanged. The change must really be made.")
            }
            _ => Action::Propose(changes),
        };
    }
    if attempt.syntax_faults >= SYNTAX_REFUSALS && item.rejections == 0 {
        return reject("Its edits did not parse, or used undefined names.");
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
    LoopEvent::Asked(Turn { task, item, attempt, survey }.prompt()).into()
}

/// What needs no model, before the first question: renaming files, and seeing a reported fault happen.
fn preparation(task: &Task, item: &Item, attempt: &Attempt, survey: &Survey) -> Option<Action> {
    if attempt.turns > 0 || attempt.failure.is_some() || attempt.was_reset {
        return None;
    }
    if survey.filing.is_all || !survey.filing.renames.is_empty() {
        return Some(on_our_own(survey.filing.renaming(), survey.filing.is_all));
    }
    let is_unplaced = survey.targets.is_empty() && survey.create.is_empty() && task.breakdown.items.len() == 1;
    match task.standing() {
        _ if !is_unplaced || !clues::reports_fault(&item.description) => None,
        Standing::Next(command) => Some(Action::Launch(Program::Check { command: command.into() })),
        Standing::Failed(check) => {
            let failure = review::blame(task, item, &[], check)?;
            Some(LoopEvent::SentForRepair { failure, again: Vec::new() }.into())
        }
        Standing::Passed | Standing::NoChecks => None,
    }
}

fn on_our_own(mut commands: Vec<Command>, is_last: bool) -> Action {
    commands.extend(is_last.then_some(Command::Done));
    LoopEvent::Instructed { commands, owed: Vec::new(), complaint: None }.into()
}

/// Where it cannot mend its own edit of an existing file, a fresh attempt does better.
pub fn is_better_undone(task: &Task, attempt: &Attempt, path: &String) -> bool {
    let changes = task.ledger.since(attempt.mark);
    changes.iter().any(|change| change.before.is_some() && change.path.to_string() == *path)
        && !task.breakdown.is_earlier_work(path)
}

/// The error is what the Worker is told in place of a result.
fn carry_out(task: &Task, item: &Item, attempt: &Attempt, survey: &Survey, command: Command) -> Result<Action, String> {
    let (context, search) = (&task.spec.settings.repo_context, &task.spec.settings.search);
    let tools = context.mode != RepoContext::Off;
    Ok(match command {
        Command::Read { path, from_line } => {
            let known = attempt.seen.get(&path).filter(|_| tools && attempt.shown.contains(&path)).copied();
            Action::Read { path, from_line, known }
        }
        Command::Edit(edit) if survey.protected.contains(&edit.path) || checklist::is_ours(task, &edit.path) => {
            return Err(format!("{} must not be changed.", edit.path));
        }
        Command::Edit(edit) if let Some(text) = losses::warning(Turn { task, item, attempt, survey }, &edit) => {
            LoopEvent::Observed(Observation::Lossy { text }).into()
        }
        Command::Edit(edit) => {
            let edit = losses::made_good(Turn { task, item, attempt, survey }, edit);
            let seen = attempt.seen.get(&edit.path).copied();
            let part = survey.shown.iter().find(|file| file.path == edit.path && file.whole.is_none());
            let part = part.filter(|_| seen.is_none() && !attempt.has_just_written(&edit.path));
            let edit = if let Some(part) = part { excerpt::anchored(edit, &part.text) } else { edit };
            Action::Edit { seen, must_parse: attempt.syntax_faults < SYNTAX_REFUSALS, edit }
        }
        Command::Run { argv } => Action::Launch(Program::Command { argv }),
        Command::Map { .. } | Command::Find { .. } if !tools => return Err("MAP and FIND are turned off.".into()),
        Command::Map { folder } => Action::Map { folder },
        Command::Find { .. } if attempt.found.len() >= context.max_finds => {
            return Err(project::closure(&attempt.found, context));
        }
        Command::Find { literal } => Action::Find { literal },
        Command::Search { .. } if search.endpoint.is_none() && !search.mock => {
            return Err("No web search is set up.".into());
        }
        Command::Search { .. } if item.searches >= search.max_searches => {
            return Err("You have used all your searches.".into());
        }
        Command::Search { query } => Action::Search { query, item: item.id, number: item.searches + 1 },
        Command::Done => return Err("Done must come last.".into()),
    })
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
        _ => LoopEvent::Asked(opening(
            prompts::context(task, item, None) + &prompts::earlier_attempt(item, true) + prompts::AGENT_WORK,
        ))
        .into(),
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
        written: others.flat_map(|other| other.files.clone()).chain(own).collect(),
        sparing: attempt.was_reset,
        snapshot: task
            .snapshots
            .last()
            .copied()
            .filter(|_| attempt.turns == 0 && attempt.failure.is_none() && !attempt.was_reset),
        failure: attempt.failure.as_ref().map(|(failure, _)| failure.clone()),
    }
}

fn interpret(turn: Turn, talk: &Talk, reply: &Reply) -> Action {
    let Turn { item, attempt, survey, .. } = turn;
    let focus = talk.last.focus.as_deref();
    // A bare code block is a whole file only if a whole file is what we asked for.
    let whole_file = focus.filter(|path| turn.method(path) != Method::Replace);
    let parsed = match reply.ending {
        Ending::Overflow => return stalled(attempt),
        Ending::CutOff => {
            Err("Your reply was cut off, so nothing was done. Make it shorter, and do not repeat yourself.".into())
        }
        Ending::Complete => protocol::parse(&reply.text, whole_file),
    };
    let (Parsed { mut commands, files }, complaint) = match parsed {
        Ok(parsed) if parsed == Parsed::default() => (parsed, Some("That reply was not in the form asked for.".into())),
        Ok(parsed) => (parsed, None),
        Err(complaint) => (Parsed::default(), Some(complaint)),
    };
    let committed = !files.is_empty() || commands.iter().any(|command| matches!(command, Command::Edit(_)));
    let mut owed = if committed || focus.is_some() { turn::required(attempt, survey) } else { Vec::new() };
    owed.extend(choice::meant(files, &reply.text, &item.description, attempt, survey));
    owed.extend(choice::dangling(&commands, attempt, survey));
    owed.extend(survey.sequels.iter().filter(|path| committed && !attempt.written.contains(*path)).cloned());
    owed.retain(|path| !survey.protected.contains(path));
    if commands.is_empty() {
        let is_unread = |path: &&String| survey.listing.contains(path) && !turn.knows(path);
        commands.extend(owed.iter().filter(is_unread).map(|path| Command::Read { path: path.clone(), from_line: 1 }));
    }
    LoopEvent::Instructed { commands, owed, complaint }.into()
}
