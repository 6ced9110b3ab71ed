//! Processes that a test started.

use std::process::Command;

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use super::eventually;

fn describe(pid: i32, field: &str) -> String {
    let output = Command::new("ps").args(["-o", &format!("{field}="), "-p", &pid.to_string()]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

pub fn is_alive(pid: i32) -> bool {
    describe(pid, "state").starts_with(|state| state != 'Z')
}

/// Without the program's own code where the system tells that apart, since a test build has a great deal of it.
pub fn resident_megabytes(pid: i32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let own = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
    own.map_or_else(|| describe(pid, "rss"), str::to_owned).parse::<u64>().unwrap() >> 10
}

pub fn send(pid: i32, signal: Signal) {
    signal::kill(Pid::from_raw(pid), signal).unwrap();
}

/// Ends with the test.
pub struct Background(pub std::process::Child);

impl Drop for Background {
    fn drop(&mut self) {
        signal::kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM).ok();
        self.0.wait().ok();
    }
}

pub fn kill(pid: i32) {
    send(pid, Signal::SIGKILL);
    eventually(|| !is_alive(pid));
}
