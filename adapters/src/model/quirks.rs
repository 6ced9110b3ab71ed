//! What an endpoint has shown that it needs. It is learned from its refusals, since no list of models stays true.

use bid_core::config::{Api, Model};
use bid_core::text::has_word;

use super::failure::{Failure, FailureKind};

/// For a model that cannot be kept from thinking.
const THINKING_TOKENS: u32 = 16_384;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Quirks {
    /// OpenAI's reasoning models have another name for `max_tokens`, and take no sampling.
    pub renames_max_tokens: bool,
    pub refuses_sampling: bool,
    pub refuses_stream_options: bool,
    pub refuses_cache_control: bool,
    pub refuses_tools: bool,
    pub thinking: Thinking,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Thinking {
    #[default]
    Unnoticed,
    TurnedOff,
    Unavoidable,
}

impl Quirks {
    /// What to try next, if anything could get past `failure`.
    pub(super) fn after(self, failure: &Failure, model: &Model, has_tools: bool) -> Option<Self> {
        let names = |field| failure.kind == FailureKind::Rejected && has_word(&failure.detail, field);
        let is_only_thought = failure.kind == FailureKind::OnlyThought;
        let next = Self {
            renames_max_tokens: self.renames_max_tokens || names("max_completion_tokens"),
            refuses_sampling: self.refuses_sampling || ["temperature", "top_p", "seed"].into_iter().any(names),
            refuses_stream_options: self.refuses_stream_options || names("stream_options"),
            refuses_cache_control: self.refuses_cache_control || names("cache_control"),
            refuses_tools: self.refuses_tools || has_tools && failure.says_tools_are_unsupported(),
            thinking: match self.thinking {
                Thinking::Unnoticed if is_only_thought && model.api == Api::OpenAi => Thinking::TurnedOff,
                Thinking::TurnedOff if names("reasoning_effort") => Thinking::Unavoidable,
                _ if is_only_thought && model.can_raise_max_tokens => Thinking::Unavoidable,
                thinking => thinking,
            },
        };
        (next != self).then_some(next)
    }

    pub(super) fn max_tokens(self, model: &Model) -> u32 {
        if self.thinking == Thinking::Unavoidable && model.can_raise_max_tokens {
            THINKING_TOKENS
        } else {
            model.max_tokens
        }
    }
}
