//! JSON Schemas, for a tool's arguments and a task's output.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::{Map, Value, json};

use crate::{Code, Error, limits, regex, text};

const ADDRESS: &str = "schema:root";
/// The journal reads an entry back only up to a certain depth.
const DEEPEST: usize = 48;
const PROBLEMS_LISTED: usize = 5;
/// 2 to the 53rd. A float above it may have lost digits on its way here.
const LARGEST_EXACT_INTEGER: f64 = 9_007_199_254_740_992.0;

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    // With no scheme registered, a `$ref` can reach neither a file nor the network.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let explain = |error| match error {
        CompileError::ValidationError { src, .. } => problems(&src),
        CompileError::UnsupportedUrlScheme { url } | CompileError::LoadUrlError { url, .. } => {
            format!("it refers to {url}, and must be whole in itself")
        }
        error => text::one_line(&format!("{error:#}").replace(ADDRESS, ""), 400),
    };
    compiler.add_resource(ADDRESS, schema.clone()).map_err(explain)?;
    let index = compiler.compile(ADDRESS, &mut schemas).map_err(explain)?;
    Ok((schemas, index))
}

/// The innermost causes, each with its place.
fn problems(error: &ValidationError) -> String {
    let (mut found, mut waiting) = (Vec::new(), vec![error]);
    while found.len() < PROBLEMS_LISTED
        && let Some(error) = waiting.pop()
    {
        waiting.extend(error.causes.iter().rev());
        if error.causes.is_empty() {
            let place = error.instance_location.to_string();
            found.push(format!("at {}: {}", if place.is_empty() { "the top" } else { &place }, error.kind));
        }
    }
    text::one_line(&found.join("; "), 1000)
}

fn invalid(origin: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidSchema, format!("{origin} is no JSON Schema: {problem}"), "Correct it at that place.")
}

/// Reads a schema's file. `origin` names it in errors.
pub fn parse_file(source: &str, origin: &str) -> Result<Value, Error> {
    let schema = serde_json::from_str(text::without_bom(source)).map_err(|error| invalid(origin, error))?;
    require_usable(&schema, origin).map(|()| schema)
}

pub fn require_usable(schema: &Value, origin: &str) -> Result<(), Error> {
    require_valid(schema).map_err(|problem| invalid(origin, problem))
}

fn require_valid(schema: &Value) -> Result<(), String> {
    if !schema.is_object() {
        return Err("a schema is a JSON object".into());
    }
    require_storable(schema)?;
    compile(schema).map(drop)
}

/// Every provider wants an object with named properties for a tool's arguments.
pub fn require_parameters(schema: &Value) -> Result<(), String> {
    require_valid(schema)?;
    if schema["type"] != "object" {
        return Err(r#"at /type: a tool's arguments must be of the type "object""#.into());
    }
    require_names(schema["properties"].as_object().into_iter().flat_map(Map::keys))?;
    match ["anyOf", "oneOf", "allOf", "not", "enum"].into_iter().find(|keyword| schema.get(keyword).is_some()) {
        Some(keyword) => Err(format!("at /{keyword}: providers take that only within a property")),
        None => Ok(()),
    }
}

pub fn require_names<'a>(arguments: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    match arguments.into_iter().find(|name| !regex!(r"^[A-Za-z0-9_.-]{1,64}$").is_match(name)) {
        Some(name) => Err(format!(
            "the argument {name:?} must be named in up to 64 ASCII letters, digits, dots, dashes and underscores"
        )),
        None => Ok(()),
    }
}

pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    let (schemas, index) = compile(schema)?;
    schemas.validate(value, index).map_err(|error| problems(&error))
}

/// Reads JSON that a model or a hook wrote, and that is to be passed on unchanged.
pub fn read(text: &str) -> Result<Value, String> {
    let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    require_storable(&value)?;
    match has_rounded_number(&value) {
        true => Err("a number has too many digits; send it as text".into()),
        false => Ok(value),
    }
}

/// Writes `42.0` as `42`. A schema takes them for the same, so whatever compares arguments must too.
pub fn make_numbers_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_numbers_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_numbers_whole),
        _ => {
            if let Some(whole) = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0) {
                *value = (whole as i64).into();
            }
        }
    }
}

pub fn has_rounded_number(value: &Value) -> bool {
    let is_large = value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= LARGEST_EXACT_INTEGER);
    is_large || members(value).into_iter().any(has_rounded_number)
}

fn members(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => Vec::new(),
    }
}

fn require_storable(value: &Value) -> Result<(), String> {
    fn depth(value: &Value) -> usize {
        members(value).into_iter().map(depth).max().map_or(0, |inner| inner + 1)
    }
    if depth(value) > DEEPEST {
        return Err(format!("it is nested more than {DEEPEST} deep"));
    }
    if value.to_string().len() > limits::PROMPT_BYTES {
        return Err(format!("it is over the limit of {} bytes", limits::PROMPT_BYTES));
    }
    Ok(())
}

/// An object with exactly these properties.
pub fn object(properties: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Value {
    let properties = Map::from_iter(properties.into_iter().map(|(name, schema)| (name.into(), schema)));
    let required = Vec::from_iter(properties.keys().cloned());
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// `schema` as it must be written at `pointer` within another, for its references to hold.
pub fn moved_to(schema: &Value, pointer: &str) -> Value {
    let moved = |(name, field): (&String, &Value)| match (name.as_str(), field.as_str()) {
        ("$schema" | "$id", Some(_)) => None,
        ("$ref", Some(target)) if target == "#" || target.starts_with("#/") => {
            Some((name.clone(), format!("#{pointer}{}", &target[1..]).into()))
        }
        _ => Some((name.clone(), moved_to(field, pointer))),
    };
    match schema {
        Value::Object(fields) => Value::Object(fields.iter().filter_map(moved).collect()),
        Value::Array(items) => items.iter().map(|item| moved_to(item, pointer)).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_schema_is_refused_with_its_place() {
        let cases = [
            (json!({"type": "object", "properties": {"a": {"type": "text"}}}), "at /properties/a/type"),
            (json!({"type": "object", "required": "a"}), "at /required"),
            (json!({"type": "object", "properties": {"a": {"$ref": "file:///a.json"}}}), "must be whole in itself"),
            (json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}}), "/$defs/gone"),
            (json!({"type": "array"}), "at /type"),
            (json!({"type": "object", "oneOf": [{}]}), "at /oneOf"),
            (json!([]), "a JSON object"),
        ];
        for (schema, expected) in cases {
            let problem = require_parameters(&schema).unwrap_err();
            assert!(problem.contains(expected), "{schema}: {problem}");
        }
    }

    #[test]
    fn a_moved_schema_accepts_the_same_values() {
        let list = json!({"$defs": {"n": {"type": "integer"}}, "type": "array", "items": {"anyOf": [{"$ref": "#/$defs/n"}, {"$ref": "#"}]}});
        let wrapped = object([("value", moved_to(&list, "/properties/value"))]);
        for (value, is_valid) in [(json!([1, [2]]), true), (json!([1, ["2"]]), false)] {
            assert_eq!(validate(&list, &value).is_ok(), is_valid);
            assert_eq!(validate(&wrapped, &json!({"value": value})).is_ok(), is_valid);
        }
    }

    #[test]
    fn json_that_would_not_arrive_as_written_is_refused() {
        let deep = "[".repeat(60) + &"]".repeat(60);
        for text in [r#"{"a": [123456789012345678901]}"#, "{'a': 1}", &deep] {
            assert!(read(text).is_err(), "{text}");
        }
        assert_eq!(read("18446744073709551615").unwrap().to_string(), "18446744073709551615");
    }
}
