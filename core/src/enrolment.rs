//! What a home remembers of the shared store that it has joined.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::files::read_small_text;
use crate::keys::PublicKey;
use crate::{Code, Error, Home, IoContext, Result, write_atomically};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    /// Tells this home from another that uses the same name.
    pub home: String,
    pub runner: String,
    pub audit_key: PublicKey,
}

impl Enrolment {
    pub fn of(home: &Home) -> Result<Option<Self>> {
        let path = home.enrolment();
        let text = match read_small_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.at("read", &path)?,
        };
        serde_json::from_str(&text).map(Some).map_err(|error| {
            let hint = "Remove it, keep `runner.name` as it was, and start the Runner once its lease has passed.";
            Error::new(Code::InvalidSetting, format!("{} cannot be read: {error}", path.display()), hint)
        })
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        write_atomically(&home.enrolment(), &serde_json::to_vec(self).map_err(Error::internal)?)
    }
}
