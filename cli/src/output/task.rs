//! Tasks as text.

use bid_core::api::{PatchView, StateView, StepView, TaskView, Wait};
use bid_core::flow::{StepRunState, StepRunView};
use bid_core::outcome::{Question, QuestionKind, Reason, State, StepState};
use bid_core::snapshot::FileChange;
use bid_core::text::one_line;

const FILES_SHOWN: usize = 40;

pub fn headline(view: &TaskView) -> String {
    let detail = match (&view.evidence, view.reason, &view.waiting_on) {
        (Some(evidence), ..) if view.confirmed => format!(" (confirmed: {})", one_line(evidence, 200)),
        (Some(evidence), ..) => format!(" (not confirmed: {})", one_line(evidence, 200)),
        (_, _, Some(wait)) => format!(" ({})", waiting(wait)),
        (_, Some(reason), _) => format!(" ({reason})"),
        (None, None, None) => String::new(),
    };
    let undone = if view.undone { ", undone" } else { "" };
    let unfinished = view.unfinished.map(|purpose| format!(", {purpose} unfinished")).unwrap_or_default();
    format!("{} {}{detail}{undone}{unfinished}", view.id, view.state)
}

fn waiting(wait: &Wait) -> String {
    match wait {
        Wait::Dispatch => "waiting to be dispatched".into(),
        Wait::Copy => "copying the project".into(),
        Wait::Queue { behind: Some(id) } => format!("queued behind {id}"),
        Wait::Queue { behind: None } => "queued".into(),
        Wait::Task { id } => format!("waiting for {id} to complete"),
        Wait::Timer { until } => format!("waiting until {until:.0}"),
        Wait::Approval { step } => format!("waiting for approval of {step}"),
        Wait::Signal { name } => format!("waiting for the signal {name}"),
        Wait::State { name } => format!("waiting on the state {name}"),
        Wait::Question { id } => format!("waiting for your answer to {id}"),
        Wait::Storage { message } => format!("paused: {message}"),
    }
}

pub fn step(step: &StepView) -> String {
    let mark = match step.state {
        StepState::Pending => ' ',
        StepState::Running => '>',
        StepState::Provisional => '-',
        StepState::Done => 'x',
        StepState::Failed => '!',
        StepState::Blocked => '?',
        StepState::Skipped => '/',
        StepState::Undone => '<',
    };
    format!("  [{mark}] {}. {}", step.id, one_line(&step.description, 100))
}

pub fn status(view: &TaskView) -> String {
    let mut lines = vec![
        headline(view),
        format!("  {} in {}, {:.0} s{}", view.executor, view.dir.display(), view.seconds, usage(view)),
    ];
    lines.extend(view.grant.iter().map(|grant| format!("  Grant: {}", grant.limits())));
    lines.extend(view.steps.iter().map(step));
    lines.extend(view.activity.iter().map(|activity| format!("  Now: {}", one_line(activity, 100))));
    let is_news = |step_run: &&StepRunView| {
        !view.flow || matches!(step_run.state, StepRunState::AwaitingApproval | StepRunState::Unknown)
    };
    lines.extend(view.effects.iter().filter(is_news).map(effect));
    lines.extend(view.summary.iter().map(|summary| format!("\n{summary}")));
    lines.extend(view.answer.iter().map(|answer| format!("\n{answer}")));
    lines.extend(view.examples.iter().map(|example| format!("Example: {example}")));
    if view.files_changed > 0 {
        lines.push(format!("\nFiles changed{}:", if view.unapplied { " in its private copy" } else { "" }));
        lines.extend(view.files.iter().take(FILES_SHOWN).map(file));
        lines.extend(
            (view.files_changed > FILES_SHOWN).then(|| format!("  and {} more", view.files_changed - FILES_SHOWN)),
        );
    } else if view.files_unknown {
        lines.push("\nWhich files changed is not known.".into());
    } else if !view.state.is_active() {
        lines.push("\nNo files changed.".into());
    }
    let listed = |lead: &str, paths: &[String]| {
        (!paths.is_empty()).then(|| format!("{lead}: {}", one_line(&paths.join(", "), 400)))
    };
    lines.extend(listed("warning: it changed existing tests, or what its checks run", &view.tests_changed));
    lines.extend(listed("Reverted, and available to `task restore`", &view.reverted));
    lines.extend(view.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(view.question.iter().map(|asked| format!("\n{}", question(asked))));
    lines.extend(view.hint.iter().map(|hint| format!("\nhint: {hint}")));
    lines.extend(next_command(view).map(|command| format!("Next: bidctl {command}")));
    lines.join("\n")
}

fn effect(step_run: &StepRunView) -> String {
    let gate = step_run.gate.as_ref().map(|gate| format!(" ({gate})")).unwrap_or_default();
    format!("  {} is {}: {}{gate}", step_run.step, step_run.state, step_run.action)
}

fn usage(view: &TaskView) -> String {
    let usage = view.usage;
    let tokens = if usage.input_tokens > 0 {
        format!(", {} tokens in, {} out", usage.input_tokens, usage.output_tokens)
    } else {
        String::new()
    };
    tokens + &usage.cost_usd.map(|usd| format!(", ${usd:.2}")).unwrap_or_default()
}

fn next_command(view: &TaskView) -> Option<String> {
    let id = view.id;
    match (view.state, &view.question) {
        _ if view.unfinished.is_some() || view.reason == Some(Reason::CheckCannotStart) => None,
        (_, Some(question)) => Some(format!("task respond {id} ANSWER --input {}", question.id)),
        (State::InputRequired, None) => Some(format!("approve {id}, or with --deny")),
        (State::NeedsRecovery, _) if view.reason == Some(Reason::EffectUnknown) => {
            Some(format!("task recover {id} --happened, or --not-happened"))
        }
        (State::Failed, _) if view.flow => Some(format!("task logs {id}")),
        (State::NeedsRecovery, _) => Some(format!("task recover {id}")),
        (State::Pending | State::Failed, _)
            if view.checklist && !matches!(view.waiting_on, Some(Wait::Queue { .. })) =>
        {
            Some("resume, after any edits to docs/todo.md".into())
        }
        (State::Pending, _) if view.waiting_on == Some(Wait::Dispatch) => Some(format!("task dispatch {id}")),
        (State::Completed, _) if view.unapplied => Some(format!("task apply {id}")),
        (State::Failed, _) if view.copy.is_some() => Some(format!("task logs {id}, then retry, reassign or apply it")),
        (State::Failed, _) => Some(format!("task logs {id}, then retry, reassign or undo it")),
        _ => None,
    }
}

pub fn question(question: &Question) -> String {
    let options = (1..).zip(&question.options).map(|(number, option)| {
        format!("\n  {number}. {}: {}", option.label, option.description).trim_end_matches([':', ' ']).to_owned()
    });
    let how = match question.kind {
        QuestionKind::Message | QuestionKind::Choice => options.collect(),
        QuestionKind::Permission => {
            "\n  approve: continue once with full permission, outside any sandbox\n  deny: end the task".to_owned()
        }
        QuestionKind::Budget => "\n  approve: continue\n  deny: end the task".to_owned(),
    };
    format!("Question {} ({}): {}{how}", question.id, question.kind, question.text)
}

fn file(file: &FileChange) -> String {
    let note = if file.stored { "" } else { " (too large to store or unreadable, so it cannot be undone)" };
    format!("  {:<8} {}{note}", file.change, file.path.replace('\n', "\\n"))
}

pub fn patch(view: &PatchView) -> String {
    let lead = match (view.files.is_empty(), view.dry_run) {
        (true, _) => "No file needs to change.",
        (false, true) => "Would change:",
        (false, false) => "Changed:",
    };
    let left = view.left_alone.iter().map(|path| format!("  left alone, as not stored or changed meanwhile: {path}"));
    [lead.to_owned()].into_iter().chain(view.files.iter().map(file)).chain(left).collect::<Vec<_>>().join("\n")
}

pub fn states(states: &[StateView]) -> String {
    let line = |state: &StateView| {
        let files: Vec<_> = state.files.iter().map(|file| format!("{} {}", file.change, file.path)).collect();
        let line = format!(
            "{:<4} {:.0}  {:<18} {}",
            state.state,
            state.at,
            state.transition,
            one_line(&files.join(", "), 100)
        );
        format!("{}\n", line.trim_end())
    };
    states.iter().map(line).collect()
}

pub fn table(views: &[TaskView], full_page: bool) -> String {
    let Some(last) = views.last() else { return "There are no tasks.".into() };
    let width = views.iter().map(|view| view.executor.len()).max().unwrap_or(0).max("EXECUTOR".len());
    let row = |view: &TaskView| {
        format!("{}  {:<14}  {:<width$}  {}\n", view.id, view.state, view.executor, one_line(&view.title, 60))
    };
    let more = if full_page { format!("For older tasks add --before {}", last.id) } else { String::new() };
    format!(
        "ID        STATE           {:<width$}  REQUEST\n{}{more}",
        "EXECUTOR",
        views.iter().map(row).collect::<String>()
    )
}
