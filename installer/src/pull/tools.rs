//! The outside programs used when something has to be built or converted here.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bid_core::{Code, Error, Result};

use super::say;

/// Runs `command` with its output on standard error.
pub fn run(command: &mut Command, hint: &str) -> Result<()> {
    let failed = |command: &Command, cause: String| {
        Error::new(Code::InstallFailed, format!("{} failed: {cause}", command.get_program().display()), hint)
    };
    match command.stdin(Stdio::null()).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(failed(command, status.to_string())),
        Err(error) => Err(failed(command, error.to_string())),
    }
}

/// Runs a talkative `command`, and shows its output only if it fails.
pub fn run_quietly(command: &mut Command, hint: &str) -> Result<()> {
    let spinner = indicatif::ProgressBar::new_spinner();
    if std::io::stderr().is_terminal() {
        spinner.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    let output = command.stdin(Stdio::null()).output();
    spinner.finish_and_clear();
    let cause = match output {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => bid_core::text::clip(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), 3000),
        Err(error) => error.to_string(),
    };
    Err(Error::new(Code::InstallFailed, format!("{} failed: {cause}", command.get_program().display()), hint))
}

/// The `bin` folder of a private Python environment that has `packages`.
pub fn python_with(folder: &Path, packages: &[&str]) -> Result<PathBuf> {
    const HINT: &str = "This needs Python 3.10 or newer with its venv module (python3-venv on Debian and Ubuntu).";
    let environment = folder.join("python");
    let bin = environment.join("bin");
    say(format!("Installing {} from PyPI into {}", packages.join(", "), environment.display()));
    if !bin.join("pip").exists() {
        run_quietly(Command::new("python3").args(["-m", "venv"]).arg(&environment), HINT)?;
    }
    run_quietly(Command::new(bin.join("pip")).arg("install").args(packages), HINT)?;
    Ok(bin)
}
