//! A probe as it is stored: the calls to make in one module of the project.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub path: String,
    pub calls: Vec<Call>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// One expression.
    pub code: String,
    pub expects: Option<Expectation>,
    /// Whether the request itself has the expected value, so that it is the user's word and not a model's sum.
    pub is_quoted: bool,
    /// Its names that the request has and that the code as shown does not.
    pub new_names: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expectation {
    /// An expression that the result must equal.
    Value(String),
    /// The name of an error's type.
    Error(String),
}
