//! The final marker: the one line with which an agent declares how its task ended.

use serde_json::{Map, Value};

use crate::TaskId;
use crate::outcome::Reason::{self, *};
use crate::outcome::{Choice, QuestionKind, StepResult, StepState};

pub const PREFIX: &str = "BID_FINAL_CALLBACK:";
const PREFIXES: [&str; 2] = [PREFIX, "AGENTBC_FINAL_CALLBACK:"];

#[derive(Debug, PartialEq)]
pub struct Marker {
    pub declared: FinalState,
    pub summary: String,
    pub steps: Vec<StepResult>,
}

#[derive(Debug, PartialEq)]
pub enum FinalState {
    Completed,
    Failed,
    Cancelled,
    Input { kind: QuestionKind, text: String, options: Vec<Choice> },
}

/// The broken rule's code, and the rule in words.
pub type Violation = (Reason, &'static str);

/// What follows the prefix, if `line` is a marker line.
pub fn payload(line: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| line.trim_start().strip_prefix(prefix))
}

pub fn without_marker(message: &str) -> String {
    message.split_inclusive('\n').filter(|line| payload(line).is_none()).collect()
}

/// Checks the rules in order. The first that is broken is the result.
pub fn parse(message: &str, task: TaskId, step_ids: &[i64], locked: &[i64]) -> Result<Marker, Violation> {
    let mut lines = message.lines().filter_map(payload);
    let json = lines.next().ok_or((CompletionMarkerMissing, "no line starts with BID_FINAL_CALLBACK:"))?;
    require(lines.next().is_none(), CompletionMarkerDuplicate, "there is more than one marker line")?;
    let value = if json.contains('\u{2028}') { None } else { serde_json::from_str::<Value>(json).ok() };
    let value = value.ok_or((CompletionMarkerJsonInvalid, "the marker is not one line of JSON"))?;
    let fields = value.as_object().ok_or((CompletionMarkerInvalidPayload, "the marker is not a JSON object"))?;
    let complete =
        ["version", "task_id", "final_state", "summary", "step_results"].iter().all(|key| fields.contains_key(*key));
    require(
        complete,
        CompletionMarkerMissingFields,
        "the marker needs version, task_id, final_state, summary and step_results",
    )?;
    require(fields["version"].as_i64() == Some(1), CompletionMarkerVersionInvalid, "version is not the integer 1")?;
    require(
        fields["task_id"] == task.to_string(),
        CompletionMarkerTaskMismatch,
        "task_id is not this task's exact id",
    )?;
    let state = fields["final_state"].as_str().unwrap_or_default();
    let known = ["completed", "input_required", "failed", "cancelled"].contains(&state);
    require(known, CompletionMarkerStateInvalid, "final_state is not completed, input_required, failed or cancelled")?;
    let summary = words(&fields["summary"]).ok_or((CompletionMarkerSummaryMissing, "summary is blank"))?;
    let steps = step_results(&fields["step_results"], step_ids, locked)?;
    let count = |state| steps.iter().filter(|step| step.state == state).count();
    let declared = match state {
        "completed" => {
            require(
                steps.len() == step_ids.len(),
                CompletionMarkerStepsMissing,
                "completed, with a step not reported",
            )?;
            require(
                count(StepState::Done) == steps.len(),
                CompletionMarkerStepsIncomplete,
                "completed, with a step not done",
            )?;
            FinalState::Completed
        }
        "input_required" => input(fields, summary, count(StepState::Blocked))?,
        "failed" => FinalState::Failed,
        _ => FinalState::Cancelled,
    };
    Ok(Marker { declared, summary: summary.to_owned(), steps })
}

fn step_results(value: &Value, step_ids: &[i64], locked: &[i64]) -> Result<Vec<StepResult>, Violation> {
    let malformed = (CompletionMarkerStepsInvalid, "step_results is not a list of objects with integer ids");
    let mut steps: Vec<StepResult> = Vec::new();
    for item in value.as_array().ok_or(malformed)? {
        let id = item["id"].as_i64().ok_or(malformed)?;
        require(steps.iter().all(|step| step.id != id), CompletionMarkerStepDuplicate, "a step is reported twice")?;
        require(step_ids.contains(&id), CompletionMarkerStepUnknown, "a reported step is not one of the task's")?;
        let state = match item["status"].as_str() {
            Some("done") => StepState::Done,
            Some("failed") => StepState::Failed,
            Some("blocked") => StepState::Blocked,
            Some("pending") => StepState::Pending,
            _ => return Err((CompletionMarkerStepStatusInvalid, "a status is not done, failed, blocked or pending")),
        };
        let kept = state == StepState::Done || !locked.contains(&id);
        require(kept, CompletionMarkerLockedStepInvalid, "a step finished earlier is not reported as done")?;
        steps.push(StepResult { id, state });
    }
    Ok(steps)
}

fn input(fields: &Map<String, Value>, summary: &str, blocked: usize) -> Result<FinalState, Violation> {
    require(blocked > 0, CompletionMarkerInputStepMissing, "input_required, with no blocked step")?;
    let input = fields.get("input").unwrap_or(&Value::Null);
    let (kind, text, options) = match input["type"].as_str() {
        Some("choice") => {
            let reason = bounded(&input["reason"], 240);
            let reason =
                reason.ok_or((CompletionMarkerChoiceReasonInvalid, "the reason is blank or over 240 characters"))?;
            (QuestionKind::Choice, reason.to_owned(), options(&input["options"])?)
        }
        Some("permission") => {
            require(blocked == 1, CompletionMarkerPermissionStepInvalid, "more than one step is blocked")?;
            let reason =
                words(&input["reason"]).ok_or((CompletionMarkerPermissionReasonInvalid, "the reason is blank"))?;
            let full = input["requested_permission"] == "full";
            require(full, CompletionMarkerPermissionRequestInvalid, "requested_permission is not full")?;
            let flags = ["argv", "command", "flags", "executor_flags", "native_executor_flags"];
            let plain = flags.iter().all(|key| input.get(key).is_none());
            require(plain, CompletionMarkerPermissionNativeFlagsInvalid, "the request names a command or flags")?;
            (QuestionKind::Permission, reason.chars().take(240).collect(), Vec::new())
        }
        _ => {
            let text = ["question", "message", "prompt", "reason"].iter().find_map(|key| words(&input[key]));
            (QuestionKind::Message, text.unwrap_or(summary).to_owned(), Vec::new())
        }
    };
    Ok(FinalState::Input { kind, text, options })
}

fn options(value: &Value) -> Result<Vec<Choice>, Violation> {
    let invalid = (
        CompletionMarkerChoiceOptionsInvalid,
        "a choice needs two options with distinct labels of at most 48 characters",
    );
    let Some([first, second]) = value.as_array().map(Vec::as_slice) else { return Err(invalid) };
    let labels =
        bounded(&first["label"], 48).zip(bounded(&second["label"], 48)).filter(|(a, b)| a != b).ok_or(invalid)?;
    let option = |(label, option): (&str, &Value)| {
        let description = bounded(&option["description"], 160)
            .ok_or((CompletionMarkerChoiceDescriptionInvalid, "a description is blank or over 160 characters"))?;
        Ok(Choice { label: label.into(), description: description.into() })
    };
    [(labels.0, first), (labels.1, second)].into_iter().map(option).collect()
}

fn words(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn bounded(value: &Value, characters: usize) -> Option<&str> {
    words(value).filter(|text| text.chars().count() <= characters)
}

fn require(holds: bool, reason: Reason, rule: &'static str) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err((reason, rule)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(changes: Value) -> String {
        let mut marker = json!({"version": 1, "task_id": "4XMC-001", "final_state": "completed", "summary": "ok",
            "step_results": [{"id": 1, "status": "done"}, {"id": 2, "status": "done"}]});
        marker.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        format!("{PREFIX} {marker}")
    }

    fn steps(results: Value) -> String {
        line(json!({"step_results": results}))
    }

    fn asking(input: Value) -> String {
        line(json!({"final_state": "input_required", "step_results": [{"id": 2, "status": "blocked"}], "input": input}))
    }

    fn read(message: &str) -> Result<Marker, Violation> {
        parse(message, "4XMC-001".parse().unwrap(), &[1, 2], &[1])
    }

    #[test]
    fn spaces_fences_prose_extra_keys_and_the_older_prefix_are_tolerated() {
        let marker = line(json!({"extra": true})).replace("BID_", "AGENTBC_");
        assert_eq!(read(&format!("Hi\r\n```\r\n  {marker}\r\n```\r\nBye")).unwrap().declared, FinalState::Completed);
    }

    #[test]
    fn each_broken_rule_has_its_code() {
        let good = line(json!({}));
        let option = |label: &str, description: &str| json!({"label": label, "description": description});
        let choice =
            |reason: &str, options: Value| asking(json!({"type": "choice", "reason": reason, "options": options}));
        let two_blocked = json!({"final_state": "input_required", "input": {"type": "permission"},
            "step_results": [{"id": 1, "status": "blocked"}, {"id": 2, "status": "blocked"}]});
        let cases = [
            (format!("**{good}**"), "missing"),
            (format!("{good}\n{good}"), "duplicate"),
            (format!("{good} thanks"), "json_invalid"),
            (line(json!({"summary": "a\u{2028}b"})), "json_invalid"),
            (format!("{PREFIX} []"), "invalid_payload"),
            (format!("{PREFIX} {{}}"), "missing_fields"),
            (line(json!({"version": 1.0})), "version_invalid"),
            (line(json!({"task_id": "4xmc-001"})), "task_mismatch"),
            (line(json!({"final_state": ["completed"]})), "state_invalid"),
            (line(json!({"summary": " "})), "summary_missing"),
            (steps(json!([{"id": "1"}])), "steps_invalid"),
            (steps(json!([{"id": 1, "status": "done"}, {"id": 1}])), "step_duplicate"),
            (steps(json!([{"id": 3}])), "step_unknown"),
            (steps(json!([{"id": 1, "status": "ok"}])), "step_status_invalid"),
            (steps(json!([{"id": 1, "status": "pending"}])), "locked_step_invalid"),
            (steps(json!([{"id": 1, "status": "done"}])), "steps_missing"),
            (steps(json!([{"id": 1, "status": "done"}, {"id": 2, "status": "failed"}])), "steps_incomplete"),
            (line(json!({"final_state": "input_required"})), "input_step_missing"),
            (choice(&"x".repeat(241), json!([])), "choice_reason_invalid"),
            (choice("why", json!([option("a", "d"), option("a", "d")])), "choice_options_invalid"),
            (choice("why", json!([option("a", "d"), option("b", "")])), "choice_description_invalid"),
            (asking(json!({"type": "permission"})), "permission_reason_invalid"),
            (asking(json!({"type": "permission", "reason": "r"})), "permission_request_invalid"),
            (
                asking(json!({"type": "permission", "reason": "r", "requested_permission": "full", "argv": []})),
                "permission_native_flags_invalid",
            ),
        ];
        for (message, code) in cases {
            assert_eq!(read(&message).unwrap_err().0.to_string(), format!("completion_marker_{code}"), "{message}");
        }
        let unlocked = parse(&line(two_blocked), "4XMC-001".parse().unwrap(), &[1, 2], &[]);
        assert_eq!(unlocked.unwrap_err().0, CompletionMarkerPermissionStepInvalid);
    }

    #[test]
    fn a_fuzzed_marker_completes_only_its_own_task_with_every_step_done() {
        let options = json!([{"label": "a", "description": "d"}, {"label": "b", "description": "d"}]);
        let samples = [
            format!("Hi\n{}\nBye", line(json!({}))),
            asking(json!({"type": "choice", "reason": "why", "options": options})),
            asking(json!({"type": "permission", "reason": "why", "requested_permission": "full"})),
        ];
        crate::fuzz::run(&samples.each_ref().map(String::as_str), |message| {
            let Ok(Marker { declared, steps, summary }) = read(message) else { return false };
            let done = steps.iter().filter(|step| step.state == StepState::Done).count();
            assert!(message.contains("\"4XMC-001\"") && !summary.is_empty());
            assert_eq!(declared == FinalState::Completed, done == 2);
            true
        });
    }
}
