//! Tasks as text.

use bid_core::api::{PatchView, StateView, StepView, TaskView};
use bid_core::contest::Candidate;
use bid_core::flow::{StepRunState, StepRunView};
use bid_core::outcome::{Question, StepState};
use bid_core::snapshot::FileChange;
use bid_core::text::one_line;

const FILES_SHOWN: usize = 40;

pub fn headline(view: &TaskView) -> String {
    let detail = match (&view.evidence, view.reason, &view.waiting_on) {
        (Some(evidence), ..) if view.confirmed => format!(" (confirmed: {})", one_line(evidence, 200)),
        (Some(evidence), ..) => format!(" (not confirmed: {})", one_line(evidence, 200)),
        (_, _, Some(wait)) => format!(" ({wait})"),
        (_, Some(reason), _) => format!(" ({reason})"),
        (None, None, None) => String::new(),
    };
    let undone = if view.undone { ", undone" } else { "" };
    let unfinished = view.unfinished.map(|purpose| format!(", {purpose} unfinished")).unwrap_or_default();
    format!("{} {}{detail}{undone}{unfinished}", view.id, view.state)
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
    lines.extend(view.runner.iter().map(|name| match &view.ran_on {
        Some(other) if other != name => format!("  Runner: {name}, after work on {other}"),
        _ => format!("  Runner: {name}"),
    }));
    lines.extend(view.base.iter().filter(|_| view.copy.is_some()).map(|base| format!("  Base: {base}")));
    lines.extend(view.stacked_on.iter().map(|below| format!("  Built on the work of {below}")));
    lines.extend(view.branch.iter().map(|branch| format!("  Branch: {} at {:.10}", branch.name, branch.commit)));
    lines.extend(view.grant.iter().map(|grant| format!("  Grant: {}", grant.limits())));
    lines.extend(view.principal.iter().map(|principal| format!("  On behalf of {principal}")));
    lines.extend(view.steps.iter().map(step));
    lines.extend(view.activity.iter().map(|activity| format!("  Now: {}", one_line(activity, 100))));
    let is_news = |step_run: &&StepRunView| {
        !view.flow || matches!(step_run.state, StepRunState::AwaitingApproval | StepRunState::Unknown)
    };
    lines.extend(view.effects.iter().filter(is_news).map(effect));
    lines.extend(view.trigger.iter().map(|name| format!("  Started by the trigger {name}")));
    lines.extend(view.summary.iter().map(|summary| format!("\n{summary}")));
    let answer = view.answer.iter().filter(|answer| view.summary.as_ref() != Some(answer));
    lines.extend(answer.map(|answer| format!("\n{answer}")));
    lines.extend((!view.candidates.is_empty()).then(|| "\nAll tries, the best first:".into()));
    lines.extend(view.candidates.iter().map(candidate));
    lines.extend(view.denied.iter().map(|call| format!("Denied: {}", one_line(call, 200))));
    lines.extend(view.unread.iter().map(|message| format!("Not read yet: {}", one_line(message, 200))));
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
    let leads = std::iter::once("Next:").chain(std::iter::repeat("  or:"));
    lines.extend(leads.zip(&view.next).map(|(lead, command)| format!("{lead} bidctl {command}")));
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

fn candidate(candidate: &Candidate) -> String {
    let Candidate { id, executor, state, confirmed, checks_passed, lines } = candidate;
    let confirmed = if *confirmed { ", confirmed" } else { "" };
    format!("  {id} {executor}: {state}{confirmed}; checks passed: {checks_passed}; lines changed: {lines}")
}

pub fn question(question: &Question) -> String {
    let options = (1..).zip(&question.options).map(|(number, option)| {
        format!("\n  {number}. {}: {}", option.label, option.description).trim_end_matches([':', ' ']).to_owned()
    });
    let how: String = match question.consequences() {
        Some([approve, deny]) => format!("\n  approve: {approve}\n  deny: {deny}"),
        None => options.collect(),
    };
    format!("Question {} ({}): {}{how}", question.id, question.kind, question.text)
}

fn file(file: &FileChange) -> String {
    let note = if file.stored { "" } else { " (too large to store or unreadable, so it cannot be undone)" };
    format!("  {:<8} {}{note}", file.change, file.path.replace('\n', "\\n"))
}

pub fn patch(view: &PatchView) -> String {
    let mut lines = vec![match &view.branch {
        Some(branch) => format!("Committed {:.10} to {}:", branch.commit, branch.name),
        None if view.files.is_empty() => "No file needs to change.".into(),
        None if view.dry_run => "Would change:".into(),
        None => "Changed:".into(),
    }];
    lines.extend(view.files.iter().map(file));
    lines.extend(
        view.left_alone
            .iter()
            .map(|path| format!("  left alone, as not stored, outside its folder or changed meanwhile: {path}")),
    );
    lines.extend(view.marked.iter().map(|path| format!("Settle the conflict markers in {path}")));
    lines.extend(view.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(view.pull_request.iter().map(|address| format!("Pull request: {address}")));
    lines.join("\n")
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
