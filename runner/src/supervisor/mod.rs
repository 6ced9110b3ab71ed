//! The supervisor: a small process that owns one run, so that the run does not depend on the Runner.
//!
//! It holds the run's lease, owns the whole process tree, writes bounded logs and records the exit.
//! Its limits are measured on the monotonic clock, which stands still while the machine sleeps.

mod lease;
mod log;
mod output;
mod progress;

use std::cell::RefCell;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use bid_adapters::process::{Invocation, reset_signals};
use bid_adapters::process_tree::{Owner, TAG_VARIABLE, end_tree};
use bid_core::config::{AgentKind, Umask};
use bid_core::run::{Exit, Session};
use bid_core::{Error, IoContext, Result, remove_tree};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

pub(crate) use lease::Lease;
pub(crate) use log::read_log;
use output::{OutputReader, Stream};

/// The hidden subcommand that calls [`supervise`].
pub const SUBCOMMAND: &str = "supervise";

/// Sent over standard input as one line, because it can hold secrets.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunSpec {
    pub invocation: Invocation,
    pub reader: Reader,
    pub timeout: Option<u64>,
    pub idle_timeout: Option<u64>,
    pub log_bytes: u64,
    #[serde(default)]
    pub umask: Umask,
    /// A private folder that exists for as long as the run does.
    pub scratch: Option<PathBuf>,
    /// Whether to stop when the Runner closes our standard input.
    pub tethered: bool,
    /// After this, another Runner may take it that the program will never start.
    #[serde(default)]
    pub start_by: Option<jiff::Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Reader {
    Plain,
    /// Standard output is data, so standard error is kept apart from it.
    Separate,
    Agent {
        kind: AgentKind,
        resumed: Option<Session>,
    },
}

pub fn supervise(folder: PathBuf) -> Result<()> {
    nix::unistd::setsid().ok();
    // Rust gives a child the default for this one, and we must outlive a closed pipe.
    reset_signals(&[nix::sys::signal::SIGPIPE]);
    std::env::set_current_dir("/").at("enter", "/")?;
    // Orphans become our children, so none can slip away.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).map_err(Error::internal)?;
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line).at("read", "the run's specification")?;
    let run_spec: RunSpec = serde_json::from_str(&line).map_err(Error::internal)?;
    let lease = Lease::at(folder);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
    let Some(held) = lease.acquire(run_spec.start_by)? else { return Ok(()) };
    let (started, output) = (std::time::Instant::now(), RefCell::new(OutputReader::new(&lease, &run_spec)));
    let exit = runtime.block_on(run(&run_spec, &lease, &held.tag, &output));
    let mut result =
        output.into_inner().finish(exit.unwrap_or_else(|error| Exit::NotStarted(run_spec.invocation.explain(&error))));
    result.millis = started.elapsed().as_millis() as u64;
    run_spec.scratch.iter().for_each(|scratch| drop(remove_tree(scratch)));
    lease.write_result(&result)
}

async fn run(run_spec: &RunSpec, lease: &Lease, tag: &str, output: &RefCell<OutputReader>) -> io::Result<Exit> {
    let mut children = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut control = lease.listen()?;
    if lease.is_stopped() {
        return Ok(Exit::Stopped);
    }
    if run_spec.tethered {
        let lease = lease.clone();
        std::thread::spawn(move || {
            io::stdin().read_to_end(&mut Vec::new()).ok();
            lease.stop();
        });
    }
    let owner = Owner { pid: std::process::id(), folder: run_spec.invocation.cwd.clone() };
    std::fs::write(lease.folder.join("owner"), serde_json::to_vec(&owner)?)?;
    let mut child = spawn(run_spec, tag)?;
    let pid = Pid::from_raw(child.id().cast_signed());
    let (stdout, stderr) = (child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from));
    let mut reading = std::pin::pin!(async {
        tokio::join!(pump(stdout, Stream::Out, output), pump(stderr, Stream::Err, output));
    });
    let mut watching = std::pin::pin!(async {
        let (exit, alone) = tokio::select! {
            exited = wait_for(pid, &mut children) => exited,
            exit = overdue(run_spec, output) => (exit, false),
            _ = control.read_u8() => (Exit::Stopped, false),
            _ = terminate.recv() => (Exit::Stopped, false),
        };
        if !alone {
            end_tree(tag, Some(&owner)).await;
            reap(pid);
        }
        exit
    });
    tokio::select! {
        () = &mut reading => Ok(watching.await),
        exit = &mut watching => {
            // What is still in the pipes counts, but a process that we could not end must not keep us waiting.
            tokio::time::timeout(Duration::from_secs(2), reading).await.ok();
            Ok(exit)
        }
    }
}

fn spawn(run_spec: &RunSpec, tag: &str) -> io::Result<Child> {
    if let Some(scratch) = &run_spec.scratch {
        std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).create(scratch)?;
    }
    let mut command = run_spec.invocation.command()?;
    // A group of its own, so that a script's `kill 0` does not reach us.
    command.env(TAG_VARIABLE, tag).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = run_spec.umask.during(|| command.spawn())?;
    let (stdin, input) = (child.stdin.take(), run_spec.invocation.stdin.clone());
    // The pipe closes when the thread ends. A program that never reads it is no error.
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
    Ok(child)
}

async fn pump(pipe: Option<OwnedFd>, stream: Stream, output: &RefCell<OutputReader>) {
    let Some(mut pipe) = pipe.and_then(|fd| pipe::Receiver::from_owned_fd(fd).ok()) else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(size @ 1..) = pipe.read(&mut buffer).await {
        output.borrow_mut().receive(stream, &buffer[..size]);
        // A flood must not starve the timers or a request to stop.
        tokio::task::yield_now().await;
    }
}

/// How `pid` exited, and whether it is certain that it left nothing behind.
async fn wait_for(pid: Pid, children: &mut Signal) -> (Exit, bool) {
    loop {
        if let (Some(exit), childless) = reap(pid) {
            return (exit, childless && cfg!(target_os = "linux"));
        }
        children.recv().await;
    }
}

/// Collects every child that has ended. Returns the exit of `pid` if it was one, and whether none is left.
fn reap(pid: Pid) -> (Option<Exit>, bool) {
    let mut exit = None;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(ended, code)) if ended == pid => exit = Some(Exit::Code(code)),
            Ok(WaitStatus::Signaled(ended, signal, _)) if ended == pid => exit = Some(Exit::Signal(signal as i32)),
            Ok(WaitStatus::StillAlive) => return (exit, false),
            Ok(_) => {}
            Err(error) => return (exit, error == nix::errno::Errno::ECHILD),
        }
    }
}

async fn overdue(run_spec: &RunSpec, output: &RefCell<OutputReader>) -> Exit {
    // Thirty years stands in for no limit, and keeps the sum from overflowing.
    let after =
        |start: Instant, seconds: Option<u64>| start + Duration::from_secs(seconds.unwrap_or(u64::MAX).min(1 << 30));
    let (deadline, concluded) = (after(Instant::now(), run_spec.timeout), output.borrow().concluded.clone());
    loop {
        let (last_heard, grace) = output.borrow().silence();
        let (quiet_until, verdict) = match grace {
            Some(grace) => (last_heard + grace, Exit::Lingered),
            None => (after(last_heard, run_spec.idle_timeout), Exit::Silent),
        };
        match Instant::now() {
            now if now >= quiet_until => return verdict,
            now if now >= deadline => return Exit::TimedOut,
            _ => {}
        }
        tokio::select! {
            () = sleep_until(deadline.min(quiet_until)) => {}
            () = concluded.notified(), if grace.is_none() => {}
        }
    }
}
