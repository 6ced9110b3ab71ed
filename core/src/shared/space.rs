//! A registry's variables. A state is one number, with a digit for each variable.

use std::sync::Arc;

use minijinja::value::Object;
use serde_json::{Map, Value};

pub type Values = Map<String, Value>;

#[derive(Debug)]
pub enum Domain {
    Bool,
    Labels(Vec<String>),
    Range { min: i32, max: i32 },
}

#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub domain: Domain,
    /// The worth of its digit.
    pub stride: u32,
}

#[derive(Debug, Default)]
pub struct Space(pub Vec<Variable>);

/// One state, as expressions see it. A label stands for itself, so a misspelt one is an unknown name.
#[derive(Debug)]
pub struct Point(pub Arc<Space>, pub u32);

impl Domain {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bool => 2,
            Self::Labels(labels) => labels.len() as u64,
            Self::Range { min, max } => u64::from(max.abs_diff(*min)) + 1,
        }
    }

    fn value(&self, digit: u32) -> minijinja::Value {
        match self {
            Self::Bool => (digit == 1).into(),
            Self::Labels(labels) => labels[digit as usize].as_str().into(),
            Self::Range { min, .. } => (i64::from(*min) + i64::from(digit)).into(),
        }
    }

    /// A number stops at its bounds.
    pub fn digit(&self, value: &Value) -> Result<u32, String> {
        let (digit, expected) = match self {
            Self::Bool => (value.as_bool().map(u32::from), "true or false"),
            Self::Labels(labels) => {
                (labels.iter().position(|label| value == label).map(|at| at as u32), "one of its labels")
            }
            Self::Range { min, max } => (
                value.as_i64().map(|number| (number.clamp((*min).into(), (*max).into()) as i32).abs_diff(*min)),
                "a whole number",
            ),
        };
        digit.ok_or_else(|| format!("{value} is not {expected}"))
    }
}

impl Variable {
    pub fn size(&self) -> u32 {
        self.domain.size() as u32
    }

    pub fn digit_in(&self, state: u32) -> u32 {
        state / self.stride % self.size()
    }

    pub fn set_in(&self, state: u32, digit: u32) -> u32 {
        state - self.digit_in(state) * self.stride + digit * self.stride
    }
}

impl Space {
    pub fn size(&self) -> u32 {
        self.0.last().map_or(1, |last| last.stride * last.size())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|variable| variable.name == name)
    }

    pub fn is_label(&self, name: &str) -> bool {
        self.labels().any(|label| label == name)
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|variable| if let Domain::Labels(labels) = &variable.domain { &labels[..] } else { &[] })
    }

    pub fn values(&self, state: u32) -> Values {
        let value = |variable: &Variable| serde_json::json!(variable.domain.value(variable.digit_in(state)));
        let mut values = Values::from_iter(self.0.iter().map(|variable| (variable.name.clone(), value(variable))));
        values.sort_keys();
        values
    }

    pub fn state(&self, values: &Values) -> Result<u32, String> {
        let part = |variable: &Variable| {
            Ok(variable.domain.digit(values.get(&variable.name).unwrap_or(&Value::Null))? * variable.stride)
        };
        self.0.iter().map(part).sum()
    }
}

impl Object for Point {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<minijinja::Value> {
        let Self(space, state) = &**self;
        match space.position(name).map(|position| &space.0[position]) {
            Some(variable) => Some(variable.domain.value(variable.digit_in(*state))),
            None => space.is_label(name).then(|| name.into()),
        }
    }
}

pub fn in_words(values: &Values) -> String {
    Vec::from_iter(values.iter().map(|(name, value)| format!("{name} = {value}"))).join(", ")
}
