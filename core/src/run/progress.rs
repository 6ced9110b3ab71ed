//! How a run that is under way is doing. None of it is journalled.

use serde::{Deserialize, Serialize};

use crate::usage::Usage;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub activity: Option<String>,
    pub usage: Usage,
    pub session: Option<String>,
    /// The agent's latest request to use a tool: its number within the run, and its words.
    pub request: Option<(u32, String)>,
}
