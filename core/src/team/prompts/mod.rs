//! Everything that the loop asks of a model, as the templates in this folder.
//!
//! Every role shares the system text, and every question of an attempt opens with the same context. So a server's prefix
//! cache has all but the question itself.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value, context};

use super::Context;
use super::item::{Item, ItemStatus};
use super::worker::Turn;
use super::worker::locate::Excerpt;
use crate::outcome::Reason;
use crate::source::Language;
use crate::team::LoopTask;
use crate::text;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!($name, ".jinja")))),*] };
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment.add_filter("fenced", |content: &str| text::fenced(content));
    let sources = templates![
        "agent_preamble",
        "agent_work",
        "answer",
        "calls",
        "context",
        "escalate",
        "plan",
        "propose",
        "reconcile",
        "removal",
        "review",
        "scope",
        "system",
        "tool_system",
        "wants_change"
    ];
    for (name, source) in sources {
        environment.add_template(name, source).expect("the templates are constants");
    }
    environment
});

pub fn render(name: &str, values: Value) -> String {
    let text = TEMPLATES.get_template(name).and_then(|template| template.render(values));
    text.expect("the templates are constants").trim_end().to_owned()
}

pub fn system() -> String {
    render("system", context! {})
}

/// What an attempt's questions open with. Without `as_worker` it has only the request and the item.
pub fn context(turn: Turn, as_worker: bool) -> String {
    let Turn { task, item, attempt } = turn;
    let nothing = Context::default();
    let found = if as_worker { &attempt.context } else { &nothing };
    let is_agent = task.spec.team.executor(item.role()).agent().is_some() || turn.has_tools();
    // A small model that is shown a check's output for code that is gone writes that code again.
    let last_rejection = if as_worker { item.last_rejection.as_ref() } else { None };
    let rejection = last_rejection.map(|last| match last.cause {
        Reason::CheckFailed if !is_agent => last.reason.lines().next().unwrap_or_default(),
        _ => &last.reason,
    });
    let values = context! {
        request => task.spec.request(),
        item => (item.description != task.spec.prompt.trim()).then_some(item.description.as_str()),
        map => found.map.as_deref(),
        unshown => found.others.join(", "),
        code => found.excerpts.iter().map(excerpt).collect::<String>().trim_end(),
        notes => if as_worker { attempt.notes.join("\n\n") } else { String::new() },
        rejection,
    };
    render("context", values) + "\n\n"
}

fn excerpt(excerpt: &Excerpt) -> String {
    let part = match (&excerpt.label, excerpt.summary()) {
        (Some(label), Some(summary)) => format!(", `{label}` ({summary})"),
        (Some(label), None) => format!(", `{label}`"),
        (None, _) if excerpt.is_whole => String::new(),
        (None, _) => format!(", from line {}", excerpt.line),
    };
    let (fence, language) = (text::fence_for(&excerpt.text), Language::of(&excerpt.path, ""));
    format!("{}{part}:\n{fence}{language}\n{}\n{fence}\n\n", excerpt.path, excerpt.text.trim_matches('\n'))
}

/// The plan as the Manager sees it. A long one would crowd out everything else, so only the part around the present is shown.
pub fn checklist(task: &LoopTask) -> String {
    let items = &task.state.items;
    let first_unratified = items.iter().position(|item| item.status != ItemStatus::Ratified).unwrap_or(items.len());
    let line = |item: &Item| {
        let files = match &item.files[..] {
            [] => String::new(),
            files => format!(" (changed {})", text::one_line(&files.join(", "), 200)),
        };
        format!("[{}] T{}: {}{files}", item.status.mark(), item.id, text::one_line(&item.description, 200))
    };
    let mut lines = Vec::from_iter(items.iter().skip(first_unratified.saturating_sub(8)).take(30).map(line));
    if lines.len() < items.len() {
        lines.push(format!("({} more items are not shown)", items.len() - lines.len()));
    }
    lines.join("\n")
}
