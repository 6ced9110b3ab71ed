//! Hooks: the user's programs that allow, replace or deny what passes between a model and its tools.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ConversationTask, Needed};
use crate::flow::{FlowSpec, HookPoint, StepRole, StepRun};
use crate::model::{Reply, ToolCall};
use crate::{schema, text};

pub enum Verdict<T> {
    Allowed(T),
    Denied(String),
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
enum Printed<T> {
    Allow,
    Replace { value: T },
    Deny { reason: Option<String> },
}

/// A reply, as a hook sees it and may replace it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Said {
    #[serde(default)]
    pub text: String,
    #[serde(default)]
    pub calls: Vec<SaidCall>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SaidCall {
    name: String,
    /// The model's own text, if that is not JSON.
    arguments: Value,
}

impl Said {
    pub fn of(reply: &Reply) -> Self {
        let call = |call: &ToolCall| SaidCall {
            name: call.name.clone(),
            arguments: call.read().map_or_else(|_| call.arguments.as_str().into(), Value::Object),
        };
        Self { text: reply.text.clone(), calls: reply.calls.iter().map(call).collect() }
    }
}

impl From<SaidCall> for ToolCall {
    fn from(SaidCall { name, arguments }: SaidCall) -> Self {
        Self { name, arguments: arguments.to_string() }
    }
}

/// The positions of the hooks for `point`, in the file's order.
pub fn at(flow: &FlowSpec, point: HookPoint) -> impl Iterator<Item = usize> {
    let steps = flow.definition.steps.iter().enumerate();
    steps.filter(move |(_, step)| step.role == StepRole::Hook(point)).map(|(position, _)| position)
}

/// Passes `value` through each hook in turn. The error is the next that has to be run. A hook that fails has denied.
pub fn consult<T: Serialize + DeserializeOwned>(
    task: ConversationTask,
    point: HookPoint,
    subject: &str,
    facts: Value,
    mut value: T,
    is_usable: impl Fn(&T) -> bool,
) -> Result<Verdict<T>, Needed> {
    for step in at(task.flow, point) {
        let slot = format!("{subject}.hook.{step}");
        let Some(step_run) = task.linked(&slot) else {
            let mut arguments = facts.as_object().cloned().unwrap_or_default();
            let own = [("on", json!(point)), ("task", json!(task.flow.task)), ("value", json!(value))];
            arguments.extend(own.map(|(name, fact)| (name.into(), fact)));
            return Err(Needed { slot, step, arguments });
        };
        let name = &task.flow.definition.steps[step].name;
        match read(step_run) {
            Ok(Printed::Allow) => {}
            Ok(Printed::Replace { value: replaced }) if is_usable(&replaced) => value = replaced,
            Ok(Printed::Replace { .. }) => return Ok(Verdict::Denied(format!("{name} gave a value of another shape"))),
            Ok(Printed::Deny { reason }) => {
                return Ok(Verdict::Denied(text::clip(&reason.unwrap_or(format!("{name} gave no reason")), 2000)));
            }
            Err(problem) => return Ok(Verdict::Denied(format!("the hook {name} failed: {problem}"))),
        }
    }
    Ok(Verdict::Allowed(value))
}

fn read<T: DeserializeOwned>(step_run: &StepRun) -> Result<Printed<T>, String> {
    let ending = step_run.ending.as_ref().ok_or("it has not ended")?;
    match ending.output.trim() {
        _ if !step_run.succeeded() => Err(text::one_line(&ending.detail, 500)),
        _ if ending.is_inexact => Err("it printed over 48 KB, or not UTF-8".into()),
        "allow" => Ok(Printed::Allow),
        "deny" => Ok(Printed::Deny { reason: None }),
        output => serde_json::from_value(schema::read(output)?).map_err(|error| format!("it gave no verdict: {error}")),
    }
}
