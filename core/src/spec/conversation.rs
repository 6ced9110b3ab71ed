//! What is fixed for a model that converses and calls tools. The tools themselves are the task's effects.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const USUAL_TURNS: u32 = 30;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConversationSpec {
    pub output_schema: Option<Value>,
    pub max_turns: u32,
    /// What the earlier iterations were asked and what they answered, without their calls.
    pub history: Vec<(String, String)>,
}
