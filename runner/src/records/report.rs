//! An iteration's report, in Markdown. Text from users and agents is fenced or escaped, so it stays text.

use bid_core::api::{ExampleView, TaskView};
use bid_core::flow::StepRunView;
use bid_core::task::Task;
use bid_core::text::{clip, fenced, one_line};
use bid_core::usage::Usage;

pub fn report(task: &Task, view: &TaskView) -> String {
    let final_message = task.final_message.as_ref();
    let quoted = |text: Option<&String>| text.map(|text| fenced(&clip(text, 20_000)) + "\n").unwrap_or_default();
    let sections = [
        ("Request", fenced(&task.spec.prompt) + "\n"),
        ("Lineage", lineage(task)),
        ("Summary", quoted(view.summary.as_ref())),
        ("Answer", quoted(if final_message.is_some() { None } else { view.answer.as_ref() })),
        ("Question", quoted(view.question.as_ref().map(|question| &question.text))),
        ("Steps", steps(view)),
        ("Effects", effects(view)),
        ("Checks", checks(task, view)),
        ("Examples", bullets(&Vec::from_iter(view.examples.iter().map(ExampleView::to_string)))),
        ("Files changed", files(view)),
        ("Tests changed", bullets(&view.tests_changed)),
        ("Reverted, and restorable", bullets(&view.reverted)),
        ("Warnings", bullets(&view.warnings)),
        ("Who did what", spending(view)),
        ("Final message", quoted(final_message)),
    ];
    let sections =
        sections.iter().filter(|(_, body)| !body.is_empty()).map(|(title, body)| format!("## {title}\n\n{body}\n"));
    format!(
        "# {}: {}\n\n{}\n{}{}",
        task.id,
        inline(&view.title),
        facts(view),
        sections.collect::<String>(),
        traceability(task)
    )
}

fn facts(view: &TaskView) -> String {
    let state = match (&view.evidence, view.reason) {
        (Some(evidence), _) if view.confirmed => format!("completed and confirmed: {}", inline(evidence)),
        (Some(evidence), _) => format!("completed, and not confirmed: {}", inline(evidence)),
        (None, Some(reason)) => format!("{} (`{reason}`)", view.state),
        (None, None) => view.state.to_string(),
    };
    let note = [(view.undone, "; undone"), (view.unapplied, "; not yet applied")]
        .iter()
        .find(|(holds, _)| *holds)
        .map_or("", |(_, note)| note);
    format!(
        "- State: {state}{note}\n- Executor: {}, permission {}\n- Folder: {}\n- Submitted: {:.0}\n- Time running: {:.1} s\n- Cost: {}\n",
        inline(&view.executor),
        view.permission,
        inline(&view.dir.to_string_lossy()),
        view.created_at,
        view.seconds,
        cost(&view.usage),
    )
}

fn lineage(task: &Task) -> String {
    let spec = &task.spec;
    let continues = spec.previous.as_ref().map_or("The first iteration of its chain".into(), |previous| {
        format!("Continues {}, which {} left {}", previous.id, previous.executor, previous.state)
    });
    let after = spec.after.map(|id| format!("Ran after {id}"));
    let dispatcher = spec.parent.map(|id| format!("Dispatched by {id}"));
    let links = if spec.grant.is_issued() { spec.grant.links() } else { &[] };
    let grant = links.iter().map(ToString::to_string);
    bullets(&Vec::from_iter([continues].into_iter().chain(after).chain(dispatcher).chain(grant)))
}

fn steps(view: &TaskView) -> String {
    let line = |step: &bid_core::api::StepView| {
        let by = step.executor.as_ref().map(|name| format!(", by {name}")).unwrap_or_default();
        format!("{}: {} ({}{by})", step.id, one_line(&step.description, 300), step.state)
    };
    bullets(&view.steps.iter().map(line).collect::<Vec<_>>())
}

fn effects(view: &TaskView) -> String {
    let line = |step_run: &StepRunView| {
        let by = step_run.by.map(|by| format!(", on the word of the {by}")).unwrap_or_default();
        let gate = step_run.gate.as_ref().map(|gate| format!("; {gate}")).unwrap_or_default();
        format!("{}: {} ({}{by}; key {}{gate})", step_run.step, step_run.action, step_run.state, step_run.key)
    };
    bullets(&view.effects.iter().map(line).collect::<Vec<_>>())
}

fn checks(task: &Task, view: &TaskView) -> String {
    let line = |(position, check): (usize, &bid_core::api::CheckView)| match task.checks.results.get(position) {
        Some(ran) if ran.passed() => format!("- {}: passed\n", inline(&check.command)),
        Some(ran) => format!("- {}: failed\n\n{}\n\n", inline(&check.command), fenced(&ran.explain(6000))),
        None => format!("- {}: not run on the files as they are now\n", inline(&check.command)),
    };
    view.checks.iter().enumerate().map(line).collect()
}

fn files(view: &TaskView) -> String {
    let line = |file: &bid_core::snapshot::FileChange| {
        format!("{} ({}{})", file.path, file.change, if file.stored { "" } else { ", too large to store" })
    };
    let mut lines: Vec<_> = view.files.iter().map(line).collect();
    match view.files_changed - lines.len() {
        _ if view.files_unknown => lines.push("Perhaps others: not all of its changes could be recorded".into()),
        0 if lines.is_empty() => lines.push("None".into()),
        0 => {}
        more => lines.push(format!("and {more} more")),
    }
    bullets(&lines)
}

fn spending(view: &TaskView) -> String {
    let row = |spend: &bid_core::run::Spend| {
        let Usage { input_tokens, cached_tokens, output_tokens, .. } = spend.usage;
        let (role, executor, calls) = (spend.role, inline(&spend.executor), spend.calls);
        format!(
            "| {role} | {executor} | {calls} | {input_tokens} | {cached_tokens} | {output_tokens} | {} |\n",
            cost(&spend.usage)
        )
    };
    let heading = "| Role | Executor | Calls | Tokens in | Of those, cached | Tokens out | Cost |\n|---|---|---|---|---|---|---|\n";
    if view.spend.is_empty() {
        String::new()
    } else {
        view.spend.iter().map(row).fold(heading.into(), |table, row| table + &row)
    }
}

fn cost(usage: &Usage) -> String {
    usage.cost_usd.map_or("not reported".into(), |usd| format!("${usd:.4}"))
}

/// Says `unavailable` for whatever the dispatcher did not state. Nothing is guessed.
pub fn traceability(task: &Task) -> String {
    let (dispatcher, stated) =
        (&task.spec.dispatcher, |value: &Option<String>| inline(value.as_deref().unwrap_or("unavailable")));
    format!(
        "## Dispatcher Traceability\n\n- Platform: {}\n- Conversation id: {}\n",
        stated(&dispatcher.platform),
        stated(&dispatcher.session_id)
    )
}

fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("- {}\n", inline(line))).collect()
}

pub fn inline(text: &str) -> String {
    let line = one_line(text, 2000);
    let mut escaped = String::new();
    for (at, character) in line.char_indices() {
        // An underscore inside a word is not emphasis.
        let within_word = line[..at].ends_with(char::is_alphanumeric)
            && line[at + character.len_utf8()..].starts_with(char::is_alphanumeric);
        if r"\`*[]<>|&~#".contains(character) || character == '_' && !within_word {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
