//! Task codes (`4XMC`) and iteration ids (`4XMC-001`).

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result};

/// Leaves out 0, 1, I, L, O and U, which people misread.
const ALPHABET: &[u8] = b"23456789ABCDEFGHJKMNPQRSTVWXYZ";

/// Names a chain of iterations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskCode([u8; 4]);

impl TaskCode {
    pub const COUNT: u32 = (ALPHABET.len() as u32).pow(4);

    pub fn nth(number: u32) -> Self {
        let base = ALPHABET.len() as u32;
        Self([3, 2, 1, 0].map(|place| ALPHABET[(number / base.pow(place) % base) as usize]))
    }

    pub fn first(self) -> TaskId {
        TaskId { code: self, iteration: 1 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct TaskId {
    pub code: TaskCode,
    pub iteration: u32,
}

impl TaskId {
    pub fn next(self) -> Self {
        Self { iteration: self.iteration + 1, ..self }
    }
}

/// A task as a user names it: without an iteration it means the newest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct TaskRef {
    pub code: TaskCode,
    pub iteration: Option<u32>,
}

impl FromStr for TaskRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let upper = text.trim().to_ascii_uppercase();
        let (code, iteration) = match upper.split_once('-') {
            Some((code, number)) => (code, Some(number.parse().map_err(|_| invalid(text))?)),
            None => (upper.as_str(), None),
        };
        let code = <[u8; 4]>::try_from(code.as_bytes()).ok().filter(|code| code.iter().all(u8::is_ascii_alphanumeric));
        Ok(Self { code: TaskCode(code.ok_or_else(|| invalid(text))?), iteration })
    }
}

impl FromStr for TaskId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let TaskRef { code, iteration } = text.parse()?;
        Ok(Self { code, iteration: iteration.ok_or_else(|| invalid(text))? })
    }
}

fn invalid(text: &str) -> Error {
    let hint = "Ids look like 4XMC-001, or 4XMC for the newest iteration. `bidctl task list` shows them.";
    Error::new(Code::InvalidId, format!("{text:?} is not a task id"), hint)
}

impl fmt::Display for TaskCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{:03}", self.code, self.iteration))
    }
}

impl fmt::Display for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.iteration {
            Some(iteration) => TaskId { code: self.code, iteration }.fmt(f),
            None => self.code.fmt(f),
        }
    }
}

impl From<TaskId> for TaskRef {
    fn from(id: TaskId) -> Self {
        Self { code: id.code, iteration: Some(id.iteration) }
    }
}

macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }
    )*};
}
stored_as_text!(TaskId, TaskRef);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_in_either_case() {
        assert_eq!("4xmc-2".parse::<TaskId>().unwrap().to_string(), "4XMC-002");
        assert_eq!("4xmc".parse::<TaskRef>().unwrap().iteration, None);
        for bad in ["", "4XM", "4XMC-", "4XMC-x", "../a", "éé"] {
            assert_eq!(bad.parse::<TaskRef>().unwrap_err().code, Code::InvalidId, "{bad}");
        }
    }

    #[test]
    fn codes_span_the_alphabet() {
        assert_eq!(TaskCode::nth(0).to_string(), "2222");
        assert_eq!(TaskCode::nth(TaskCode::COUNT - 1).to_string(), "ZZZZ");
    }
}
