//! What the journal needs of a connection to PostgreSQL, and what its failures mean.

pub use rusqlite::types::Value as Cell;

use crate::{Code, Error, Result};

/// Each call is one statement that commits by itself, and blocks until its reply.
pub trait Server: Send + Sync {
    /// A boolean comes back as an integer.
    fn query(&self, sql: &str, parameters: &[Cell]) -> Result<Vec<Vec<Cell>>, Failure>;
    /// Several statements, in one transaction.
    fn run(&self, script: &str) -> Result<(), Failure>;
    /// Runs `sql` on a connection of its own, now and after each break, and passes on its notifications.
    fn listen(&self, sql: &'static str, hear: Box<dyn Fn(&str) + Send + Sync>);
    /// For people, so without a password.
    fn address(&self) -> &str;
}

#[derive(Debug)]
pub enum Failure {
    /// Nothing was sent.
    Unreachable(String),
    /// It was sent, and may have been carried out.
    Lost(String),
    /// The server answered with an error, and this SQLSTATE.
    Refused { state: String, message: String },
}

impl Failure {
    /// Whether the statement may have taken effect all the same.
    pub(super) fn leaves_doubt(&self) -> bool {
        match self {
            Self::Unreachable(_) => false,
            Self::Lost(_) => true,
            // The connection broke behind a pooler, or the server is shutting down.
            Self::Refused { state, .. } => state.starts_with("08") || state.starts_with("57"),
        }
    }

    /// Whether the same statement could succeed later.
    pub(super) fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Lost(_) => true,
            // Also a deadlock, a lack of resources, a lock's time-out, an I/O error, or a standby that is not promoted yet.
            Self::Refused { state, .. } => {
                ["08", "57", "40", "53", "55P03", "58", "25006"].iter().any(|class| state.starts_with(class))
            }
        }
    }

    pub(super) fn explain(&self, address: &str) -> Error {
        let (Self::Unreachable(cause) | Self::Lost(cause) | Self::Refused { message: cause, .. }) = self;
        let message = format!("could not use the database {address}: {cause}");
        if self.may_pass() {
            return Error::new(
                Code::StoreUnavailable,
                message,
                "Check the server, and the address in `store.url_file`.",
            );
        }
        Error::new(Code::InvalidSetting, message, "Give BID a database of its own, and a user who owns that.")
    }
}

/// Turns SQLite's placeholders into PostgreSQL's. A bare one takes the number after the highest so far.
pub(super) fn numbered(sql: &str) -> String {
    let (mut parts, mut highest) = (sql.split('?'), 0);
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|character: char| character.is_ascii_digit());
        let number = part[..part.len() - rest.len()].parse().unwrap_or(highest + 1);
        highest = highest.max(number);
        out += &format!("${number}{rest}");
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_numbered_as_sqlite_numbers_them() {
        for (sql, wanted) in
            [("a", "a"), ("? ?", "$1 $2"), ("?2, ?1, ?::text", "$2, $1, $3::text"), ("?10 ?", "$10 $11")]
        {
            assert_eq!(numbered(sql), wanted);
        }
    }

    #[test]
    fn only_a_failure_after_sending_leaves_doubt() {
        let refused = |state: &str| Failure::Refused { state: state.into(), message: String::new() };
        for (failure, leaves_doubt, may_pass) in [
            (Failure::Unreachable(String::new()), false, true),
            (Failure::Lost(String::new()), true, true),
            (refused("57P01"), true, true),
            (refused("08P01"), true, true),
            (refused("40P01"), false, true),
            (refused("53100"), false, true),
            (refused("23505"), false, false),
            (refused("42501"), false, false),
        ] {
            assert_eq!((failure.leaves_doubt(), failure.may_pass()), (leaves_doubt, may_pass), "{failure:?}");
        }
    }
}
