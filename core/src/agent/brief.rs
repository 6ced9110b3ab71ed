//! What an agent with the whole job is told.

use super::AgentTask;
use super::marker::PREFIX;
use crate::checks::CheckResult;
use crate::outcome::{Answer, Question, QuestionKind};
use crate::spec::Step;
use crate::text;

pub const RECOVERY: &str = "Your last run was interrupted. Look at what is already done, repeat nothing that has \
    side effects, and finish the task.";

pub const SESSION_LOST: &str = "Your earlier session on this task could not be resumed, so this is a new one. \
    Some of the work may already be in the folder.";

pub const GO_ON: &str = "Take that into account, look at what is already done, and finish the task.";

pub const MARKER_MISSING: &str = "Your last message had no final marker. Do not do again what is already done. \
    Say how the task stands, with the marker.";

pub fn messages(unread: &[String]) -> String {
    unread.iter().map(|message| format!("The user says: {message}\n\n")).collect()
}

pub fn brief(task: &AgentTask) -> String {
    let spec = task.spec;
    let mut brief = format!("# Task {}\n\n{}\n", task.id, spec.request());
    brief += "\n## Steps\n\n";
    for step in spec.steps_or_default() {
        let note = if spec.locked_steps.contains(&step.id) { " (already done; report it as done)" } else { "" };
        brief += &format!("{}. {}{note}\n", step.id, step.description);
    }
    brief += &format!("\n## Where\n\nWork in {} and put your deliverables there.\n", spec.workdir().display());
    if !spec.checks.is_empty() {
        let checks: Vec<_> = spec.checks.iter().map(|check| text::fenced(check)).collect();
        brief += &format!("\nThese checks are run afterwards, and must pass:\n{}\n", checks.join("\n"));
    }
    if !spec.protect.is_empty() {
        let patterns = text::fenced(&spec.protect.join("\n"));
        brief += &format!("\nChange no path that matches these patterns. Any such change is put back.\n{patterns}\n");
    }
    format!("{brief}\n## How to finish\n\n{}\n\n{OTHER_ENDINGS}", reminder(task))
}

/// The example is inside a sentence, so an agent that echoes its brief has not printed a marker.
pub fn reminder(task: &AgentTask) -> String {
    let step = |step: &Step| format!(r#"{{"id":{},"status":"done"}}"#, step.id);
    let steps: Vec<_> = task.spec.steps_or_default().iter().map(step).collect();
    format!(
        "Your final message must hold exactly one marker, on a line of its own and without backticks, like this: \
         `{PREFIX} {{\"version\":1,\"task_id\":\"{}\",\"final_state\":\"completed\",\"summary\":\"what you did\",\"step_results\":[{}]}}`",
        task.id,
        steps.join(","),
    )
}

const OTHER_ENDINGS: &str = r#"A step's status is done, failed, blocked or pending. Say "completed" only when every step is done, and "failed" when the task cannot be done.

Nobody is watching. If you need the user, set final_state to "input_required", mark the step "blocked", and add one of these to the marker:
- `"input":{"type":"message","question":"…"}`
- `"input":{"type":"choice","reason":"…","options":[{"label":"…","description":"…"},{"label":"…","description":"…"}]}`: two options, with a reason of at most 240 characters, labels of 48 and descriptions of 160
- `"input":{"type":"permission","requested_permission":"full","reason":"…"}`: to continue once without your sandbox
"#;

pub fn answer(question: &Question, answer: &Answer) -> String {
    match (answer, question.kind) {
        (Answer::Text(text), _) => {
            format!("You asked: {}\nThe user answered: {text}\nContinue the task.", question.text)
        }
        (_, QuestionKind::Permission) => {
            format!("The user approved full permission for this one run, for: {}\nContinue the task.", question.text)
        }
        _ => "You stopped at your limit, and the user allowed more. Continue the task.".into(),
    }
}

pub fn check_failed(check: &CheckResult) -> String {
    let output = text::fenced(&text::clip(&check.result.output, 12_000));
    format!(
        "The task is not finished. {} Its output:\n{output}\nFix the cause, without weakening the check.",
        check.headline()
    )
}

pub fn protected_changed(paths: &str) -> String {
    format!(
        "The task is not finished. These files are protected, and were put back: {paths}\nDo it without changing them."
    )
}

/// An earlier message, for a session that was cut short and may not have it.
pub fn repeated(message: &str) -> String {
    format!("This may not have reached you. If it did, do not act on it twice:\n\n{message}\n\n---\n\n")
}
