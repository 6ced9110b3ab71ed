//! Following what an agent reports during its turn.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use bid_core::text;

use super::Report;
use crate::agent::Happening;

const LONGEST_MESSAGE: usize = 1 << 20;

/// All that has been said of one call of a tool.
#[derive(Clone, Default)]
pub struct Call {
    pub kind: ToolKind,
    pub title: String,
    pub paths: Vec<PathBuf>,
    /// The arguments, which a title may leave out.
    pub input: Option<serde_json::Value>,
    is_announced: bool,
}

#[derive(Default)]
pub struct Updates {
    /// Until the turn begins, updates only replay the session.
    has_begun: bool,
    message: String,
    calls: HashMap<ToolCallId, Call>,
}

impl Updates {
    pub fn begin(&mut self) {
        self.has_begun = true;
    }

    pub fn read(&mut self, update: SessionUpdate) {
        match update {
            _ if !self.has_begun => {}
            SessionUpdate::AgentMessageChunk(chunk) => {
                if let ContentBlock::Text(piece) = chunk.content {
                    self.message += &piece.text;
                }
                if self.message.len() > 2 * LONGEST_MESSAGE {
                    self.message = text::clip(&self.message, LONGEST_MESSAGE);
                }
            }
            SessionUpdate::ToolCall(call) => {
                self.end_message();
                self.advance(call.into());
            }
            SessionUpdate::ToolCallUpdate(update) => self.advance(update),
            _ => {}
        }
    }

    /// Reports what it has said since its last call, and returns that.
    pub fn end_message(&mut self) -> String {
        let message = std::mem::take(&mut self.message);
        if !message.trim().is_empty() {
            Report::Happened { happening: Happening::Said(message.clone()) }.print();
        }
        message
    }

    /// Adds an update to what is known of its call.
    pub fn complete(&mut self, update: ToolCallUpdate) -> Call {
        let (call, fields) = (self.calls.entry(update.tool_call_id).or_default(), update.fields);
        call.kind = fields.kind.unwrap_or(call.kind);
        call.title = fields.title.unwrap_or(std::mem::take(&mut call.title));
        call.input = fields.raw_input.or(call.input.take());
        let edited = fields.content.into_iter().flatten().filter_map(|part| match part {
            ToolCallContent::Diff(diff) => Some(diff.path),
            _ => None,
        });
        call.paths.extend(fields.locations.into_iter().flatten().map(|place| place.path).chain(edited));
        call.paths.dedup();
        call.clone()
    }

    fn advance(&mut self, update: ToolCallUpdate) {
        let (id, status) = (update.tool_call_id.clone(), update.fields.status);
        let output = String::from_iter(update.fields.content.iter().flatten().filter_map(text_in));
        let call = self.complete(update);
        if !call.is_announced && status.is_some_and(|status| status != ToolCallStatus::Pending) {
            self.calls.entry(id.clone()).and_modify(|call| call.is_announced = true);
            let happening = match (call.kind, call.paths.first()) {
                (ToolKind::Execute, _) => Happening::Ran(call.title),
                (ToolKind::Edit, Some(path)) => Happening::Edited(path.display().to_string()),
                _ => Happening::Used(call.title),
            };
            Report::Happened { happening }.print();
        }
        if matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            self.calls.remove(&id);
            if call.kind == ToolKind::Execute || status == Some(ToolCallStatus::Failed) {
                Report::Happened { happening: Happening::Gave(text::clip(&output, 20_000)) }.print();
            }
        }
    }
}

fn text_in(part: &ToolCallContent) -> Option<&str> {
    let ToolCallContent::Content(part) = part else { return None };
    if let ContentBlock::Text(piece) = &part.content { Some(&piece.text) } else { None }
}
