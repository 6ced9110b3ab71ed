//! `--best-of`: the executors that each try the request.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::config::Variables;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entrants {
    pub executors: Vec<String>,
    /// What they are submitted with, and the names of the variables for them that are kept only in memory.
    pub env: Variables,
    pub secrets: BTreeSet<String>,
}
