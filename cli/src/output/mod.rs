//! Everything that is printed. Text from users, agents and models passes through [`harmless`] on the way.

pub mod board;
pub mod diff;
pub mod live;
pub mod log;
pub mod proof;
pub mod table;
pub mod task;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use bid_core::api::Removal;
use bid_core::text::harmless;
use bid_core::{Code, Error, IoContext, Result};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json {
            return write(&(serde_json::to_string(value).map_err(Error::internal)? + "\n"));
        }
        print(&format!("{}\n", render(value).trim_end()))
    }

    pub fn fail(self, error: &Error) -> ExitCode {
        if self.json {
            write(format!("{}\n", serde_json::json!({"error": error}))).ok();
        } else {
            note(&format!("error: {}\nhint: {}", error.message, error.hint));
        }
        ExitCode::from(if error.code == Code::Usage { 2 } else { 1 })
    }
}

pub fn print(text: &str) -> Result<()> {
    write(harmless(text))
}

/// Text that has been made harmless, and then given our own colours.
pub fn styled(text: &str) -> Result<()> {
    write(text)
}

/// Exact bytes for a pipe or a file, where a patch must survive.
pub fn verbatim(bytes: impl AsRef<[u8]>) -> Result<()> {
    if io::stdout().is_terminal() { print(&String::from_utf8_lossy(bytes.as_ref())) } else { write(bytes) }
}

pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", harmless(text)).ok();
}

fn write(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.at("write to", "standard output"),
    }
}

pub fn removal(removal: &Removal, what: &str) -> String {
    let ids: Vec<_> = removal.tasks.iter().map(ToString::to_string).collect();
    match (ids.is_empty(), removal.dry_run) {
        (true, _) => "There is nothing to remove.".into(),
        (false, true) => format!("Would remove the {what} of {}.", ids.join(", ")),
        (false, false) => format!("Removed the {what} of {}.", ids.join(", ")),
    }
}
