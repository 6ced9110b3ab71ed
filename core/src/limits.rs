//! Sizes past which input is refused.

use crate::{Code, Error, Result};

pub const PROMPT_BYTES: usize = 100_000;
pub const REQUEST_BYTES: usize = 1 << 20;
pub const EVIDENCE_BYTES: usize = 512 << 20;
pub const KEY_BYTES: usize = 256;
pub const PLAN_ITEMS: usize = 500;

pub fn require_at_most(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let hint = "Shorten it. Long material belongs in a file in the task's folder, named in the prompt.";
    Err(Error::new(Code::TooLarge, format!("{what} is over the limit of {limit} bytes"), hint))
}
