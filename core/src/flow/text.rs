//! Arguments. A string is never interpreted, and only `{ from = "…" }` is computed, so data cannot become syntax.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::context::Context;
use crate::expression::Expression;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "toml::Value")]
pub enum Text {
    Literal(String),
    Computed { from: Expression },
    Joined(Vec<Text>),
}

impl TryFrom<toml::Value> for Text {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        Ok(match value {
            toml::Value::String(text) => Self::Literal(text),
            toml::Value::Array(parts) => Self::Joined(parts.into_iter().map(Self::try_from).collect::<Result<_, _>>()?),
            toml::Value::Table(table) => match table.get("from").and_then(toml::Value::as_str) {
                Some(source) if table.len() == 1 => Self::Computed { from: source.to_owned().try_into()? },
                _ => return Err(r#"expected text, a list of parts, or { from = "EXPRESSION" }"#.into()),
            },
            toml::Value::Datetime(time) => Self::Literal(time.to_string()),
            other => Self::Literal(other.to_string()),
        })
    }
}

impl Text {
    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    pub fn expressions(&self) -> Vec<Expression> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Computed { from } => vec![from.clone()],
            Self::Joined(parts) => parts.iter().flat_map(Self::expressions).collect(),
        }
    }

    pub(super) fn resolve(&self, context: &Context) -> Result<String, String> {
        match self {
            Self::Literal(text) => Ok(text.clone()),
            Self::Computed { from } => context.text(from),
            Self::Joined(parts) => parts.iter().map(|part| part.resolve(context)).collect(),
        }
    }
}

/// Replaces each `{ from = "…" }` in a JSON body.
pub fn fill(body: &Value, compute: &mut impl FnMut(Expression) -> Result<Value, String>) -> Result<Value, String> {
    match body {
        Value::Object(fields) => match body["from"].as_str() {
            Some(source) if fields.len() == 1 => compute(source.to_owned().try_into()?),
            _ => fields.iter().map(|(name, field)| Ok((name.clone(), fill(field, compute)?))).collect(),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, compute)).collect(),
        other => Ok(other.clone()),
    }
}
