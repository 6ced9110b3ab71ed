//! Tasks, Runners and spending, in columns.

use bid_core::api::{MemberView, RosterView, TaskView, UsageRow, UsageView};
use bid_core::text::{harmless, one_line};
use bid_core::usage::Usage;
use console::{Alignment, measure_text_width, pad_str};
use jiff::Timestamp;

pub fn tasks(views: &[TaskView]) -> String {
    if views.is_empty() {
        return "There are no such tasks.".into();
    }
    let row = |view: &TaskView| {
        let work = match &view.branch {
            _ if view.undone => "undone".into(),
            _ if view.unapplied => "unapplied".into(),
            Some(branch) => format!("on {}", branch.name),
            None => String::new(),
        };
        let project = view.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (id, state, age) = (view.id.to_string(), view.state.to_string(), age(view.created_at));
        let executor =
            view.runner.iter().fold(view.executor.clone(), |executor, runner| format!("{executor}@{runner}"));
        [id, state, executor, project, age, cost(&view.usage), work, view.title.clone()]
    };
    columns(["ID", "STATE", "EXECUTOR", "PROJECT", "AGE", "COST", "WORK", "REQUEST"], views.iter().map(row))
}

pub fn runners(view: &RosterView) -> String {
    let row = |member: &MemberView| {
        let name = if member.here { format!("{} (here)", member.name) } else { member.name.clone() };
        let [running, waiting] = [member.running, member.waiting].map(|count| count.to_string());
        let (state, seen) = (member.state.to_string(), age(member.seen_at));
        [
            name,
            state,
            seen,
            running,
            waiting,
            member.version.clone(),
            member.executors.join(","),
            member.secrets.join(","),
        ]
    };
    let heading = ["NAME", "STATE", "SEEN", "RUNNING", "WAITING", "VERSION", "EXECUTORS", "SECRETS"];
    let queued = if view.queued > 0 { format!("Queued for a Runner: {}", view.queued) } else { String::new() };
    columns(heading, view.runners.iter().map(row)) + &queued
}

pub fn usage(view: &UsageView) -> String {
    let row = |UsageRow { name, tasks, usage }: &UsageRow| {
        let name = if name.is_empty() { "(deleted tasks)" } else { name };
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens].map(|it| it.to_string());
        [name.into(), tasks.to_string(), input, cached, output, cost(usage)]
    };
    let table =
        |what, rows: &[UsageRow]| columns([what, "TASKS", "TOKENS IN", "CACHED", "OUT", "COST"], rows.iter().map(row));
    if view.executors.is_empty() {
        return "No task has reported any usage.".into();
    }
    let total = view.total.cost_usd.map_or("no cost reported".into(), |usd| format!("${usd:.2}"));
    let unpriced = view.executors.iter().any(|row| row.usage.cost_usd.is_none());
    format!(
        "{}\n{}\nTotal: {} tokens in, {} out, {total}.{}",
        table("EXECUTOR", &view.executors),
        table("PROJECT", &view.projects),
        view.total.input_tokens,
        view.total.output_tokens,
        if unpriced { " An executor with no cost shown reports only tokens." } else { "" }
    )
}

fn cost(usage: &Usage) -> String {
    usage.cost_usd.map_or("-".into(), |usd| format!("${usd:.2}"))
}

fn age(since: Timestamp) -> String {
    match Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn columns<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let cells = |row: [String; N]| row.map(|cell| harmless(&one_line(&cell, 60)));
    let rows = Vec::from_iter([heading.map(str::to_owned)].into_iter().chain(rows.map(cells)));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        format!("{}\n", Vec::from_iter(padded).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
