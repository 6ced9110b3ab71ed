//! Steps files: YAML or JSON with a top-level `steps` list.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Code, Error, Result, limits, text};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub id: i64,
    pub description: String,
}

#[derive(Deserialize)]
struct StepsFile {
    steps: Vec<WrittenStep>,
}

#[derive(Deserialize)]
struct WrittenStep {
    id: Option<Value>,
    #[serde(alias = "action")]
    description: String,
}

pub fn parse_steps(source: &str) -> Result<Vec<Step>> {
    limits::require_at_most("the steps file", source.len(), limits::REQUEST_BYTES)?;
    let file: StepsFile =
        serde_saphyr::from_str(text::without_bom(source)).map_err(|error| invalid(error.to_string()))?;
    if file.steps.is_empty() {
        return Err(invalid("the list is empty".into()));
    }
    let step = |(position, written): (i64, WrittenStep)| {
        let id = written.id.map_or(Some(position), |id| id.as_i64());
        let id = id.ok_or_else(|| invalid(format!("the id of step {position} is not an integer")))?;
        Ok(Step { id, description: written.description.trim().to_owned() })
    };
    let steps = (1..).zip(file.steps).map(step).collect::<Result<Vec<_>>>()?;
    validate_steps(&steps).map(|()| steps)
}

pub fn validate_steps(steps: &[Step]) -> Result<()> {
    if steps.len() > limits::PLAN_ITEMS {
        return Err(invalid(format!("there are more than {}", limits::PLAN_ITEMS)));
    }
    let mut seen = HashSet::new();
    for Step { id, description } in steps {
        if description.trim().is_empty() {
            return Err(invalid(format!("step {id} has no description")));
        }
        if !(0..=i64::from(u32::MAX)).contains(id) || !seen.insert(id) {
            return Err(invalid(format!("id {id} is repeated or out of range")));
        }
    }
    Ok(())
}

fn invalid(problem: String) -> Error {
    let hint = "Give a top-level `steps:` list whose items have an integer `id` and a `description`.";
    Error::new(Code::InvalidSteps, format!("the steps are not valid: {problem}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str) -> Vec<(i64, String)> {
        parse_steps(source).unwrap().into_iter().map(|step| (step.id, step.description)).collect()
    }

    #[test]
    fn yaml_is_read_as_yaml() {
        let source = "\u{feff}steps:\r\n- id: 1 # first\r\n  description: 'it''s\r\n    wrapped'\r\n- action: |\r\n    a\r\n      b\r\n- {id: 7, description: no}\r\n";
        assert_eq!(read(source), [(1, "it's wrapped".into()), (2, "a\n  b".into()), (7, "no".into())]);
    }

    #[test]
    fn json_is_read_too() {
        assert_eq!(read("{\n\t\"steps\": [{\"id\": 3, \"description\": \"é\"}]\n}"), [(3, "é".into())]);
    }

    #[test]
    fn faulty_steps_are_refused() {
        let twice = "steps: [{id: 1, description: a}, {id: 1, description: b}]";
        for source in
            ["", "steps: []", "steps: [a]", "steps: [{id: '1', description: a}]", "steps: [{description: ' '}]", twice]
        {
            assert_eq!(parse_steps(source).unwrap_err().code, Code::InvalidSteps, "{source}");
        }
    }
}
