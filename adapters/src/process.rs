//! Starting a program, and ending everything that it started.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use bid_core::config::Variables;
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::io::AsyncWriteExt;

/// Every process of a run inherits this variable, so that one that has left its parent can still be found.
pub const TAG_VARIABLE: &str = "BID_RUN_TAG";

const TERM_GRACE: Duration = Duration::from_secs(5);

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
            io::Error::new(io::ErrorKind::NotFound, format!("{name} is not an executable on the submitter's PATH"))
        })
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

/// Asks the processes that carry `tag`, their descendants and those of `supervisor` to end, then makes them.
/// No recorded pid is ever signalled, since another process could have it by now.
pub async fn end_tree(tag: &str, supervisor: Option<u32>) {
    let (started, mut asked) = (Instant::now(), HashSet::new());
    loop {
        let alive = members(tag, supervisor);
        // Past this, what is left is stuck in the kernel or belongs to another user.
        if alive.is_empty() || started.elapsed() > TERM_GRACE * 3 {
            return;
        }
        for pid in alive {
            let signal = if started.elapsed() > TERM_GRACE {
                Some(Signal::SIGKILL)
            } else {
                asked.insert(pid).then_some(Signal::SIGTERM)
            };
            kill(nix::unistd::Pid::from_raw(pid.as_u32().cast_signed()), signal).ok();
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Continues the supervisor of the run in `folder`, if it has been suspended.
pub fn continue_supervisor(folder: &Path) {
    let mut system = System::new();
    let status = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, status);
    let suspended = system.processes().values().filter(|process| process.status() == ProcessStatus::Stop);
    let suspended: Vec<_> = suspended.map(sysinfo::Process::pid).collect();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&suspended), true, status.with_cmd(UpdateKind::Always));
    for process in suspended.iter().filter_map(|pid| system.process(*pid)) {
        if matches!(process.cmd(), [_, command, own] if command == "supervise" && own == folder) {
            kill(nix::unistd::Pid::from_raw(process.pid().as_u32().cast_signed()), Signal::SIGCONT).ok();
        }
    }
}

fn members(tag: &str, supervisor: Option<u32>) -> HashSet<Pid> {
    let mut system = System::new();
    let wanted =
        ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let marker = OsString::from(format!("{TAG_VARIABLE}={tag}"));
    let processes = system.processes();
    let tagged = processes.values().filter(|process| process.environ().contains(&marker)).map(sysinfo::Process::pid);
    let mut tree: HashSet<Pid> = tagged.chain(supervisor.map(Pid::from_u32)).collect();
    loop {
        let children =
            processes.values().filter(|process| process.parent().is_some_and(|parent| tree.contains(&parent)));
        let new: Vec<_> = children
            .filter(|process| !outlives_runs(process.cmd()))
            .map(sysinfo::Process::pid)
            .filter(|pid| !tree.contains(pid))
            .collect();
        if new.is_empty() {
            break;
        }
        tree.extend(new);
    }
    let running = |pid: &Pid| processes.get(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie);
    tree.retain(|pid| pid.as_u32() != std::process::id() && running(pid));
    tree
}

/// A run can start the Runner on demand. Neither that nor the supervisors of other runs are part of it.
fn outlives_runs(argv: &[OsString]) -> bool {
    let is_bidctl = |program: &OsString| std::env::current_exe().is_ok_and(|own| own.as_os_str() == program);
    match argv {
        [program, command, _] => command == "supervise" && is_bidctl(program),
        [program, arguments @ ..] => arguments == ["runner", "serve", "--detach"] && is_bidctl(program),
        [] => false,
    }
}
