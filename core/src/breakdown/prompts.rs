//! Everything that the loop says to a model.
//!
//! Every role shares the system line and opens with the request, so a server's prefix cache serves them all.

use super::Survey;
use super::grammar::Moves;
use super::protocol::REPLACE_WITH;
use super::state::{Item, Rejection, Standing};
use super::survey::ShownFile;
use crate::task::{Reason, Role, Task};
use crate::{TaskId, regex, text};

pub const SYSTEM: &str = "You are a careful software engineer. Reply only in the form that is asked for.";

const CHECKLIST_FORM: &str = "one item a line, each naming the file that it changes:\n- path: what to do in that file";

pub fn agent_preamble(task: TaskId, role: Role, writes: bool) -> String {
    let duty = if writes {
        "Make the changes yourself, in the current folder."
    } else {
        "You may read files, but change none."
    };
    format!("You are the {role} on task {task}. {duty}")
}

pub fn request_of(text: &str) -> String {
    format!("Request:\n{text}\n\n")
}

pub fn request(task: &Task) -> String {
    request_of(&task.spec.request())
}

/// Says nothing when the item is the whole request.
fn item_line(task: &Task, item: &Item, lead: &str) -> String {
    if item.description == task.spec.prompt.trim() {
        String::new()
    } else {
        format!("{lead}\n{}\n\n", item.description)
    }
}

pub fn files<'a>(files: impl IntoIterator<Item = &'a ShownFile>) -> String {
    let show = |file: &ShownFile| {
        format!(
            "{}{}:\n{}\n\n",
            file.path,
            if file.whole.is_some() { "" } else { ", in part" },
            text::fenced(&file.text)
        )
    };
    files.into_iter().map(show).collect()
}

fn listing(survey: &Survey) -> String {
    match survey.total - survey.listing.len() {
        _ if survey.total == 0 => "The project is empty.\n\n".into(),
        0 => format!("The project's files: {}\n\n", survey.listing.join(", ")),
        more => format!("The project's files: {}, and {more} more\n\n", survey.listing.join(", ")),
    }
}

fn checklist(task: &Task) -> String {
    let items = &task.breakdown.items;
    // A long plan would crowd out everything else, so only the part around the present is shown.
    let first_unratified = items.iter().position(|item| item.standing != Standing::Ratified).unwrap_or(items.len());
    let start = first_unratified.saturating_sub(8);
    let line = |item: &Item| {
        let mark = item.standing.mark();
        let files = if item.files.is_empty() {
            String::new()
        } else {
            format!(" (changed {})", text::one_line(&item.files.join(", "), 200))
        };
        format!("[{mark}] T{}: {}{files}\n", item.id, text::one_line(&item.description, 200))
    };
    let lines: String = items.iter().skip(start).take(30).map(line).collect();
    let hidden = items.len() - lines.lines().count();
    let more = if hidden > 0 { format!("({hidden} more items are not shown)\n") } else { String::new() };
    format!("The plan ([x] ratified, [-] finished and reviewed, [ ] open):\n{lines}{more}\n")
}

pub fn plan(request: &str, survey: &Survey) -> String {
    format!(
        "{request}{}Break the request into as few items as will do it, in the order that they must be done. \
         Add no items for testing or verifying. Reply with {CHECKLIST_FORM}",
        listing(survey),
    )
}

pub fn unreadable_checklist() -> String {
    format!("That is not a checklist. Reply with {CHECKLIST_FORM}")
}

/// What the Worker starts from. A Reviewer on the same model gets the same words, which the server has cached.
pub fn context(task: &Task, item: &Item, survey: Option<&Survey>) -> String {
    request(task) + &surroundings(task, item, survey)
}

pub fn surroundings(task: &Task, item: &Item, survey: Option<&Survey>) -> String {
    let overview = |survey: &Survey| match &survey.map {
        Some(map) => format!("{map}\n\n"),
        None if survey.targets.is_empty() && survey.create.is_empty() => listing(survey),
        None => String::new(),
    };
    let shown = survey.map(|survey| overview(survey) + &files(&survey.shown)).unwrap_or_default();
    shown + &item_line(task, item, "Only this part of the request is to be done now:")
}

/// A small model that is shown a check's output for code that is gone writes that code again.
pub fn earlier_attempt(item: &Item, in_full: bool) -> String {
    let discarded = |Rejection { reason, cause, .. }: &Rejection| {
        let reason =
            if *cause == Reason::CheckFailed && !in_full { reason.lines().next().unwrap_or_default() } else { reason };
        format!("An earlier attempt was discarded. The reason: {reason}\n\n")
    };
    item.last_rejection.as_ref().map(discarded).unwrap_or_default()
}

pub const AGENT_WORK: &str = "When you have finished, reply with a short summary of what you did.";

pub fn approach(moves: &Moves) -> String {
    let subject = if moves.repairing { "the cause of the failure, and the fix" } else { "exactly what must change" };
    let mut text =
        format!("Reply with two lines:\nPLAN: in one or two sentences, {subject}\nFILES: the files to write");
    let mut others = Vec::new();
    others.extend((!moves.readable.is_empty()).then_some("`READ path` to see another file first"));
    others.extend(moves.look.then_some("`MAP folder` to list its files"));
    others.extend(moves.find.then_some("`FIND text` to look for it in all files"));
    others.extend(moves.search.then_some("`SEARCH query` to search the web"));
    others.extend(moves.run.then_some("`RUN program args` to run a command"));
    others.extend(moves.finish.then_some("`Done` if nothing is left to do"));
    if !others.is_empty() {
        text += &format!("\nIn place of FILES you may say {}.", others.join(", or "));
    }
    text
}

fn change(path: &str, aim: Option<&str>) -> String {
    aim.map_or_else(|| format!("Make the change in {path}. "), |aim| format!("Change {path} to do this: {aim}\n"))
}

pub fn write(path: &str, fence: &str, exists: bool, aim: Option<&str>, hints: &str) -> String {
    let block =
        if fence.len() > 3 { format!("one code block between lines of {fence}") } else { "one code block".into() };
    match exists {
        true => format!(
            "{}Everything else must work as before. {hints}Reply with the whole new {path} in {block}.",
            change(path, aim)
        ),
        // Otherwise a small model's first draft is a one-liner that skips half of what was asked.
        false if regex!(r"\.(py|[cm]?[jt]sx?|rs|go|java|kt|rb|php|c|cc|cpp|cs|swift)$").is_match(path) => format!(
            "Write {path}, and no other file. It must do exactly what is asked, in every detail. \
             {hints}Reply with its complete content, with any imports, in {block}."
        ),
        false => format!("Write {path}, and no other file. {hints}Reply with its content in {block}."),
    }
}

pub fn replace(path: &str, pressed: bool, aim: Option<&str>) -> String {
    let (lead, plan) = match pressed {
        true => ("That changed nothing. ", "PLAN: which line must change, and the code that takes its place\n"),
        false => ("", ""),
    };
    let change = if aim.is_some() { change(path, aim) } else { format!("Change {path}. ") };
    format!(
        "{lead}{change}Reply in this form:\n{plan}REPLACE {path}\n```\n(the old lines, copied exactly)\n```\n\
         {REPLACE_WITH}\n```\n(the new lines)\n```\nEND REPLACE"
    )
}

pub fn review(context: &str, diff: &str, notes: &[String]) -> String {
    let change = if diff.is_empty() {
        "No file was changed.".into()
    } else {
        format!("This change was made:\n{}", text::fenced(diff))
    };
    format!("{context}{change}\n\n{}", verdict(notes))
}

pub fn verdict(notes: &[String]) -> String {
    let notes: String = notes.iter().map(|note| format!("{note}\n\n")).collect();
    format!(
        "{notes}Does it do what was asked? Ask for nothing more. If it does, reply ACCEPT. \
         If it has a definite mistake, reply REWORK, then Reason: and the mistake."
    )
}

pub const UNREADABLE_VERDICT: &str = "Reply ACCEPT, or REWORK and then a line with Reason: and the mistake.";

pub fn escalation(task: &Task, item: &Item, rejection: Option<&Rejection>) -> String {
    let mut text = format!(
        "{}{}T{} was tried {} times and could not be finished.\n",
        request(task),
        checklist(task),
        item.id,
        item.rejections
    );
    if let Some(rejection) = rejection {
        text += &format!(
            "The last reason: {}\nThe rejected change:\n{}\n",
            rejection.reason,
            text::fenced(&text::clip(&rejection.diff, 3000))
        );
    }
    format!(
        "{text}\nReplace T{} with one or more different items that say how to succeed. Reply with {CHECKLIST_FORM}",
        item.id
    )
}

pub fn reconciliation(task: &Task, provisional: &[String], open: bool) -> String {
    let next = if open { "CONTINUE" } else { "COMPLETE" };
    format!(
        "{}{}If the finished items are in order, reply:\n# Done\n{}\n# Project\n{next}\n\n\
         Only if something is wrong or missing, use these sections before `# Project`, and say CONTINUE:\n\
         `# Rework`, then `T1: why`, to send one finished item back\n\
         `# Add`, then `- path: what to do`, for new items\n\
         `# Replace Remaining Plan`, then the items that take the place of all open ones",
        request(task),
        checklist(task),
        provisional.join(", "),
    )
}
