//! What a step's expressions read, and computing an argument from that without changing the data.
//!
//! To learn whether a result rests on some piece of data, the expression is evaluated again with that piece replaced.

use serde_json::{Map, Value, json};

use super::numbers::{self, Spellings};
use super::{FlowSpec, StepRun};
use crate::expression::Expression;
use crate::regex;

/// Stands on each side of the index of a number that has been replaced. It is a character for private use.
const MARK: char = '\u{f8ff}';

pub(super) struct Context<'a> {
    pub flow: &'a FlowSpec,
    pub input: &'a Map<String, Value>,
    /// Each step's name, and the step run that it stands for.
    pub steps: Vec<(&'a str, Option<&'a StepRun>)>,
}

/// What one expression can read.
struct Data {
    values: Value,
    /// The pointers to numbers that are printed differently from how they were written, and their texts.
    spellings: Vec<(String, String)>,
    /// The steps whose outputs were not kept exactly.
    inexact: Vec<String>,
}

impl Context<'_> {
    pub fn holds(&self, condition: &Expression) -> Result<bool, String> {
        condition.holds(&self.data(condition).values)
    }

    /// Computes a piece of text. Numbers that are only passed on are as they were written.
    pub fn text(&self, from: &Expression) -> Result<String, String> {
        self.data(from).text(from)
    }

    /// Computes a part of a JSON body.
    pub fn json(&self, from: &Expression) -> Result<Value, String> {
        let data = self.data(from);
        let value = from.value(&data.values)?;
        data.require_whole_numbers(from, &value)?;
        Ok(value)
    }

    /// Refuses an expression that rests on an output that was clipped or was not text.
    pub fn require_exact_outputs(&self, from: &Expression) -> Result<(), String> {
        let data = self.data(from);
        for step in &data.inexact {
            let mut without = data.values.clone();
            if let Some(result) = without["steps"][step].as_object_mut() {
                result.retain(|field, _| field != "output" && field != "json");
            }
            if from.value(&without) != from.value(&data.values) || from.value(&without).is_err() {
                return Err(format!(
                    "`{from}` needs the output of {step}, which was over 48 KB or not UTF-8; pass it in a file"
                ));
            }
        }
        Ok(())
    }

    fn data(&self, expression: &Expression) -> Data {
        // Outputs are long and a flow may have many, so only those that could be read are copied.
        let source = expression.to_string();
        let may_read_any = regex!(r"\bsteps\s*([^.\s]|$)").is_match(&source);
        let (mut steps, mut inexact, mut spellings) = (Map::new(), Vec::new(), Spellings::new());
        for (name, step_run) in self.steps.iter().filter(|(name, _)| may_read_any || source.contains(name)) {
            let ending = step_run.and_then(|step_run| step_run.ending.as_ref());
            let output = ending.map_or("", |ending| &ending.output);
            let json = serde_json::from_str::<Value>(output).ok();
            if json.is_some() {
                numbers::note_json(output, &format!("/steps/{name}/json"), &mut spellings);
            }
            if ending.is_some_and(|ending| ending.is_inexact) {
                inexact.push((*name).to_owned());
            }
            let mut result = json!({
                "ran": step_run.is_some(), "ok": step_run.is_some_and(StepRun::succeeded), "code": ending.and_then(|ending| ending.code),
                "output": output, "json": json, "key": step_run.map(|step_run| &step_run.key),
            });
            if self.flow.definition.steps.iter().any(|step| step.name == *name && step.isolates()) {
                result["task"] = json!(step_run.and_then(|step_run| step_run.child));
            }
            steps.insert((*name).into(), result);
        }
        let spellings = match &self.flow.definition.spellings {
            Some(of_inputs) => of_inputs.clone().into_iter().chain(spellings).collect(),
            None => Vec::new(),
        };
        Data { values: json!({"task": self.flow.task, "input": self.input, "steps": steps}), spellings, inexact }
    }
}

/// Computes a piece of text from `values`, whose member `name` was parsed from `json`, with numbers as they were written.
pub(crate) fn text_from_json(from: &Expression, values: &Value, name: &str, json: &str) -> Result<String, String> {
    let mut spellings = Spellings::new();
    numbers::note_json(json, &numbers::member("", name), &mut spellings);
    Data { values: values.clone(), spellings: spellings.into_iter().collect(), inexact: Vec::new() }.text(from)
}

impl Data {
    fn text(&self, from: &Expression) -> Result<String, String> {
        let value = from.value(&self.values)?;
        if value.is_null() {
            return Err(format!("`{from}` has no value"));
        }
        match self.as_written(from, &value) {
            Some(text) => Ok(text),
            None => self.require_whole_numbers(from, &value).map(|()| render(&value)),
        }
    }

    /// The text of `value` with its numbers as they were written, or `None` if the expression computes with them.
    fn as_written(&self, from: &Expression, value: &Value) -> Option<String> {
        if self.spellings.is_empty() {
            return None;
        }
        let marked = from.value(&self.marked(|_, _| true)).ok()?;
        // Within JSON, a mark has gained quotes that its number did not have.
        let marks = if marked.is_string() {
            regex!(r"\x{f8ff}(\d+)\x{f8ff}")
        } else {
            regex!(r#""\x{f8ff}(\d+)\x{f8ff}"|\x{f8ff}(\d+)\x{f8ff}"#)
        };
        let marked = render(&marked);
        let fill = |spell: &dyn Fn(&(String, String)) -> String| {
            let number = |found: &regex::Captures| {
                let index = found.get(1).or(found.get(2)).and_then(|index| index.as_str().parse::<usize>().ok());
                index.and_then(|index| self.spellings.get(index)).map(spell).unwrap_or_default()
            };
            marks.replace_all(&marked, number).into_owned()
        };
        let as_parsed = fill(&|(pointer, _)| self.values.pointer(pointer).map(Value::to_string).unwrap_or_default());
        (as_parsed == render(value)).then(|| fill(&|(_, text)| text.clone()))
    }

    /// Refuses a value that rests on a number with more digits than could be kept.
    fn require_whole_numbers(&self, from: &Expression, value: &Value) -> Result<(), String> {
        if self.spellings.is_empty() || from.value(&self.marked(numbers::loses_digits)).as_ref() == Ok(value) {
            return Ok(());
        }
        Err(format!("`{from}` would change a number that has too many digits; pass it on by itself, as text"))
    }

    /// The values, with a mark in place of each spelled number that is `chosen` by its text and its value.
    fn marked(&self, chosen: impl Fn(&str, &Value) -> bool) -> Value {
        let mut values = self.values.clone();
        for (index, (pointer, text)) in self.spellings.iter().enumerate() {
            if let Some(number) = values.pointer_mut(pointer)
                && chosen(text, number)
            {
                *number = format!("{MARK}{index}{MARK}").into();
            }
        }
        values
    }
}

fn render(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
