//! When a reply is the answer. Typed output is one more tool, so that every server that calls tools can give it.

use serde_json::Value;

use super::Answer;
use crate::flow::FINAL_ANSWER;
use crate::model::{ChatTurn, Tool, ToolCall, ToolResult};
use crate::schema;

pub const INSTRUCTION: &str =
    " Once the other tools have done all that was asked, give your answer by calling final_answer.";
/// The argument that holds an answer which cannot be a tool's arguments itself, such as a list.
const WRAPPER: &str = "value";

fn is_wrapped(schema: &Value) -> bool {
    schema::require_parameters(schema).is_err()
}

pub fn tool(output: &Value) -> Tool {
    let schema = match is_wrapped(output) {
        true => schema::object([(WRAPPER, schema::moved_to(output, &format!("/properties/{WRAPPER}")))]),
        false => output.clone(),
    };
    Tool { name: FINAL_ANSWER.into(), description: "Give the final answer. This ends the job.".into(), schema }
}

fn typed(schema: &Value, value: &Value) -> Result<Answer, String> {
    schema::validate(schema, value).map(|()| Answer { text: value.to_string(), is_typed: true })
}

fn of_call(schema: &Value, call: &ToolCall) -> Result<Answer, String> {
    let arguments = Value::Object(call.read()?);
    match is_wrapped(schema) {
        true => typed(schema, arguments.get(WRAPPER).ok_or(format!("it has no `{WRAPPER}`"))?),
        false => typed(schema, &arguments),
    }
}

/// What the model is told next, the answer if there is one, and whether the reply gave one that was unusable.
/// `results` are those of `calls`, with `None` for each that is a typed answer.
pub fn judge(
    schema: Option<&Value>,
    text: &str,
    calls: &[ToolCall],
    results: Vec<Option<ToolResult>>,
) -> (Option<ChatTurn>, Option<Answer>, bool) {
    if calls.is_empty() {
        let answer = match (schema, crate::model::spoken(text).trim()) {
            (Some(schema), said) => schema::read(said)
                .and_then(|value| typed(schema, &value))
                .map_err(|problem| format!("Answer by calling {FINAL_ANSWER}. Your reply is no answer: {problem}")),
            (None, "") => Err("Your reply was empty.".into()),
            (None, said) => Ok(Answer { text: said.into(), is_typed: false }),
        };
        return match answer {
            Ok(answer) => (None, Some(answer), false),
            Err(complaint) => (Some(ChatTurn::User(complaint)), None, true),
        };
    }
    // An answer that was written beside a call cannot know that the call went wrong.
    let has_failure = results.iter().flatten().any(|result| result.is_error);
    let (mut told, mut answer, mut was_invalid) = (Vec::new(), None, false);
    for (call, result) in calls.iter().zip(results) {
        told.push(match (result, schema.map(|schema| of_call(schema, call))) {
            (Some(result), _) => result,
            (None, Some(Ok(_))) if has_failure => {
                call.failed("It was not taken, as another call of that reply failed.")
            }
            (None, Some(Ok(given))) => {
                answer.get_or_insert(given);
                call.gave("It was taken.")
            }
            (None, problem) => {
                was_invalid = true;
                call.failed(format!("That answer is not valid: {}", problem.and_then(Result::err).unwrap_or_default()))
            }
        });
    }
    let was_invalid = was_invalid && answer.is_none();
    (Some(ChatTurn::Results(told)), answer, was_invalid)
}
