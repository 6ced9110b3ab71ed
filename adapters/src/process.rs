//! Starting a program.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use bid_core::config::Variables;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment. Nothing is inherited.
    pub env: Variables,
    pub stdin: String,
}

impl Invocation {
    /// The program as the task's own PATH finds it.
    pub fn program(&self) -> io::Result<PathBuf> {
        let name = self.argv.first().map_or("", String::as_str);
        let path = self.env.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
        which::which_in(name, Some(path), &self.cwd).map_err(|_| {
            let place = if name.contains('/') {
                format!("from {}", self.cwd.display())
            } else {
                "on the submitter's PATH".into()
            };
            io::Error::new(io::ErrorKind::NotFound, format!("{name} is not an executable {place}"))
        })
    }

    /// Why it could not be started. The system says only "no such file" of a script whose interpreter is missing.
    pub fn explain(&self, error: &io::Error) -> String {
        match self.program() {
            Ok(program) if error.kind() == io::ErrorKind::NotFound && self.cwd.is_dir() => format!(
                "the interpreter of {} was not found; look at its #! line, which must not end as on Windows",
                program.display()
            ),
            _ => error.to_string(),
        }
    }

    pub fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(self.program()?);
        command.args(&self.argv[1..]).current_dir(&self.cwd).env_clear().envs(&self.env.0);
        Ok(command)
    }

    /// Runs it to its end with these bytes on its standard input, and collects what it prints.
    pub fn output(&self, input: &[u8]) -> io::Result<Output> {
        let mut child = self.command()?.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdin = child.stdin.take();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output()
        })
    }

    /// Runs a program of the user's own that takes our word on its standard input, and must succeed.
    pub async fn feed(mut self, patience: Duration) -> io::Result<()> {
        self.argv[0] = self.env.expand(self.argv[0].as_ref()).to_string_lossy().into_owned();
        let mut command = tokio::process::Command::from(self.command()?);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
        let run = async {
            if let Some(mut stdin) = child.stdin.take() {
                stdin.write_all(self.stdin.as_bytes()).await.ok();
            }
            child.wait().await
        };
        match tokio::time::timeout(patience, run).await?? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(format!("it ended with {status}"))),
        }
    }
}

/// Unblocks every signal, and gives all but those `kept` their default action. Otherwise our programs would inherit
/// whatever `nohup` or a shell's `&` did to the Runner.
#[expect(unsafe_code, reason = "setting a signal's action has no safe wrapper")]
pub fn reset_signals(kept: &[Signal]) {
    for reset in Signal::iterator().filter(|one| !kept.contains(one)) {
        // SAFETY: the default action runs no code of ours.
        unsafe { signal(reset, SigHandler::SigDfl) }.ok();
    }
    SigSet::empty().thread_set_mask().ok();
}
