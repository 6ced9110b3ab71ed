//! Entries that only format 1 wrote. They are kept as they were written, and say only that their attempt is an old one.
//!
//! The plan, the verdicts and the changes to files of an old task are in entries that are still in use. So a paused task
//! goes on from its last accepted item, and only an attempt that a model Worker had not finished is begun again.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::team::LoopTask;

#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "step", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LegacyEvent {
    /// The files that were chosen for a Manager or a Worker to see.
    Surveyed(Map<String, Value>),
    /// The commands that were read from a Worker's reply.
    Instructed(Map<String, Value>),
    /// The result of one of those commands.
    Observed(Map<String, Value>),
    /// A file that came back unchanged was asked for again.
    Pressed,
}

/// Whether an old attempt can be finished as it is. An agent's work is all in the folder, so it can.
pub fn can_continue(task: &LoopTask) -> bool {
    task.state.next_item().is_some_and(|item| task.spec.team.executor(item.role()).agent().is_some())
}

#[cfg(test)]
mod tests {
    use crate::journal::Fact;
    use crate::task::Event;

    #[test]
    fn old_entries_are_read_and_given_out_unchanged() {
        let entries = [
            (r#"{"type":"loop","step":"surveyed","listing":["a"],"total":1}"#, "surveyed"),
            (r#"{"type":"loop","step":"instructed","commands":["done"],"complaint":null,"owed":[]}"#, "instructed"),
            (r#"{"type":"loop","step":"observed","result":"lossy","text":"x"}"#, "observed"),
            (r#"{"type":"loop","step":"pressed"}"#, "pressed"),
            (r#"{"type":"loop","step":"sent_for_repair","failure":"x","again":["a"]}"#, "sent_for_repair"),
        ];
        for (json, kind) in entries {
            let event: Event = serde_json::from_str(json).unwrap();
            assert_eq!((serde_json::to_string(&event).unwrap().as_str(), event.kind()), (json, kind));
        }
    }
}
