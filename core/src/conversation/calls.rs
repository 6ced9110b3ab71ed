//! One reply's calls: from what the model wrote, through hooks and validation to effects, and back to results.

use serde_json::{Map, Value, json};

use super::hooks::{self, Verdict};
use super::{ConversationTask, Needed};
use crate::flow::{FINAL_ANSWER, HookPoint, StepRole, StepRun, StepVerdict};
use crate::model::{ToolCall, ToolResult};
use crate::{schema, text};

/// What the slots of calls, and of the hooks on them, begin with.
pub const SLOT: &str = "call.";
const MOST_CALLS: usize = 64;
const RESULT_BYTES: usize = 24_000;

enum Standing<'a> {
    /// The typed answer, which is no effect.
    Answer,
    Refused(String),
    /// A hook must run first.
    Unscreened(Needed),
    Ready(Needed),
    Over(&'a StepRun),
}

/// Each call's result in the reply's order, with `None` for a typed answer. The error is what has to run first.
pub fn results(task: ConversationTask, calls: &[ToolCall]) -> Result<Vec<Option<ToolResult>>, Vec<Needed>> {
    let (mut results, mut before, mut ready, mut after) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (position, call) in calls.iter().enumerate() {
        let slot = format!("{SLOT}{position}");
        match standing(task, call, position, &slot) {
            Standing::Answer => results.push(None),
            Standing::Refused(problem) => results.push(Some(call.failed(problem))),
            Standing::Unscreened(hook) => before.push(hook),
            Standing::Ready(effect) => ready.push(effect),
            Standing::Over(step_run) => match report(task, call, step_run, &slot) {
                Ok(result) => results.push(Some(result)),
                Err(hook) => after.push(hook),
            },
        }
    }
    // All the hooks come first, so that the calls themselves begin together.
    [before, ready, after].into_iter().find(|needed| !needed.is_empty()).map_or(Ok(results), Err)
}

fn standing<'a>(task: ConversationTask<'a>, call: &ToolCall, position: usize, slot: &str) -> Standing<'a> {
    let definition = &task.flow.definition;
    if let Some(step_run) = task.linked(slot) {
        return Standing::Over(step_run);
    }
    if call.name == FINAL_ANSWER && task.settings.output_schema.is_some() {
        return Standing::Answer;
    }
    if task.is_interrupted {
        return Standing::Refused("It was not run, as the user has interrupted.".into());
    }
    if position >= MOST_CALLS {
        return Standing::Refused(format!("It was not run: a reply may have {MOST_CALLS} calls."));
    }
    let Some((step, tool)) = definition.callable().find(|(_, step)| step.name == call.name) else {
        let names = Vec::from_iter(definition.callable().map(|(_, step)| step.name.as_str())).join(", ");
        return Standing::Refused(format!("There is no such tool. The tools are: {names}"));
    };
    let invalid =
        |problem: String| Standing::Refused(format!("It was not run, as its arguments are not valid: {problem}"));
    let written: Map<String, Value> = match call.read() {
        Ok(arguments) => arguments,
        Err(problem) => return invalid(problem),
    };
    let mut arguments =
        match hooks::consult(task, HookPoint::BeforeTool, slot, json!({"tool": call.name}), written, |_| true) {
            Ok(Verdict::Allowed(arguments)) => arguments,
            Ok(Verdict::Denied(reason)) => return Standing::Refused(format!("It was denied, and not run: {reason}")),
            Err(hook) => return Standing::Unscreened(hook),
        };
    arguments.values_mut().for_each(schema::make_numbers_whole);
    if let Err(problem) = schema::validate(&tool.parameters(), &arguments.clone().into()) {
        return invalid(problem);
    }
    if let StepRole::Retriever { top } = tool.role {
        arguments.insert("k".into(), top.into());
    }
    match task.effects.call(task.flow, step, &arguments) {
        Ok(_) => Standing::Ready(Needed { slot: slot.into(), step, arguments }),
        Err(problem) => invalid(problem),
    }
}

/// What the model is told of a call that is over. A hook may change those words, and never whether the call succeeded.
fn report(task: ConversationTask, call: &ToolCall, step_run: &StepRun, slot: &str) -> Result<ToolResult, Needed> {
    let (output, detail) = step_run.ending.as_ref().map_or(("", ""), |ending| (&ending.output, &ending.detail));
    let told = match (step_run.verdict(), task.flow.definition.steps[step_run.step].role) {
        (Some(StepVerdict::Done), StepRole::Retriever { top }) => step_run.documents(top),
        (Some(StepVerdict::Done), _) if output.is_empty() => Ok("It succeeded, with no output.".into()),
        (Some(StepVerdict::Done), _) => Ok(output.into()),
        (Some(StepVerdict::Denied | StepVerdict::Expired), _) => Err(format!("It was not run: {detail}.")),
        _ => Err(format!("It failed: {detail}\n{output}").trim_end().into()),
    };
    let is_error = told.is_err();
    let text = text::clip(&told.unwrap_or_else(|problem| problem), RESULT_BYTES);
    let facts = json!({"tool": call.name, "arguments": step_run.arguments, "ok": !is_error});
    let text = match hooks::consult(task, HookPoint::AfterTool, slot, facts, text, |_| true)? {
        Verdict::Allowed(text) => text,
        Verdict::Denied(reason) => {
            format!("It {}, and its result is withheld: {reason}", if is_error { "failed" } else { "succeeded" })
        }
    };
    Ok(ToolResult { name: call.name.clone(), text, is_error })
}
