//! Conditions and computed values, in Jinja's expression syntax.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const LONGEST: usize = 2000;
/// Bounds one evaluation's time and memory: a unit is one instruction, or about 64 bytes of data.
const FUEL: u64 = 1_000_000;

static LANGUAGE: LazyLock<Environment> = LazyLock::new(|| {
    let mut language = Environment::new();
    language.set_undefined_behavior(UndefinedBehavior::Strict);
    language.set_fuel(Some(FUEL));
    language
});

pub type Evaluator = Box<dyn Fn(minijinja::Value) -> Result<Value, String>>;

/// It is known to parse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct Expression(String);

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > LONGEST {
            return Err(format!("an expression holds at most {LONGEST} bytes"));
        }
        let expression = Self(source);
        expression.compile().map(drop).map_err(|problem| problem + " (the operators are `and`, `or` and `not`)")?;
        Ok(expression)
    }
}

impl std::fmt::Display for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Expression {
    /// All the arguments of a call.
    pub(crate) fn input() -> Self {
        Self("input".into())
    }

    fn explain(&self, error: &minijinja::Error) -> String {
        format!("`{self}`: {}", error.detail().map_or(error.kind().to_string(), str::to_owned))
    }

    fn compile(&self) -> Result<minijinja::Expression<'static, 'static>, String> {
        LANGUAGE.compile_expression_owned(self.0.clone()).map_err(|error| self.explain(&error))
    }

    /// With their dotted parts, such as `steps.build.output`.
    pub fn names(&self) -> BTreeSet<String> {
        self.compile().iter().flat_map(|compiled| compiled.undeclared_variables(true)).collect()
    }

    /// For evaluating it many times.
    pub fn evaluator(&self) -> Result<Evaluator, String> {
        let (compiled, own) = (self.compile()?, self.clone());
        Ok(Box::new(move |context| match compiled.eval(context).map_err(|error| own.explain(&error))? {
            value if value.is_undefined() => Err(format!("`{own}` has no value")),
            value => serde_json::to_value(value).map_err(|error| format!("`{own}`: {error}")),
        }))
    }

    pub fn value(&self, context: &Value) -> Result<Value, String> {
        self.evaluator()?(Serde(context).into())
    }

    /// Text such as "false" is refused, where Jinja would take it for true.
    pub fn holds(&self, context: &Value) -> Result<bool, String> {
        let value = self.value(context)?;
        value.as_bool().ok_or_else(|| format!("`{self}` is {value}, and not true or false"))
    }
}
