//! Finding and ending everything that a run started.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Every process of a run inherits this variable, so that one that has left its parent can still be found.
pub const TAG_VARIABLE: &str = "BID_RUN_TAG";

const TERM_GRACE: Duration = Duration::from_secs(5);

/// A run's supervisor, which leads a session. macOS hides the variables of its own programs, but not their session.
#[derive(Debug, Serialize, Deserialize)]
pub struct Owner {
    pub pid: u32,
    /// Where the run works.
    pub folder: PathBuf,
}

/// What the system tells of one process.
#[derive(Debug, Default)]
struct Seen {
    pid: u32,
    parent: Option<u32>,
    session: Option<u32>,
    folder: Option<PathBuf>,
    is_tagged: bool,
    outlives_runs: bool,
}

/// Asks the processes that carry `tag`, their descendants and those of `owner` to end, then makes them.
/// No recorded pid is ever signalled, since another process could have it by now.
pub async fn end_tree(tag: &str, owner: Option<&Owner>) {
    let (started, mut asked) = (Instant::now(), HashSet::new());
    loop {
        let alive = members(&survey(tag), owner, std::process::id());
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
            kill(nix::unistd::Pid::from_raw(pid.cast_signed()), signal).ok();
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

fn survey(tag: &str) -> Vec<Seen> {
    let (mut system, always) = (System::new(), UpdateKind::Always);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(always).with_cmd(always).with_cwd(always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let marker = OsString::from(format!("{TAG_VARIABLE}={tag}"));
    let see = |process: &sysinfo::Process| Seen {
        pid: process.pid().as_u32(),
        parent: process.parent().map(sysinfo::Pid::as_u32),
        session: process.session_id().map(sysinfo::Pid::as_u32),
        folder: process.cwd().map(Path::to_owned),
        is_tagged: process.environ().contains(&marker),
        outlives_runs: outlives_runs(process.cmd()),
    };
    system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie).map(see).collect()
}

/// The run's processes, as the process `own` finds them.
fn members(processes: &[Seen], owner: Option<&Owner>, own: u32) -> HashSet<u32> {
    let in_session =
        |owner: &Owner| Vec::from_iter(processes.iter().filter(|process| process.session == Some(owner.pid)));
    // Once a supervisor is gone its number can be given out again, so its session needs more to show that it is the run's.
    let is_still_ours = |owner: &&Owner| {
        let works_there =
            |process: &&Seen| process.folder.as_ref().is_some_and(|folder| folder.starts_with(&owner.folder));
        owner.pid == own
            || processes.iter().all(|process| process.pid != owner.pid) && in_session(owner).iter().any(works_there)
    };
    let session = owner.filter(is_still_ours).map(in_session).unwrap_or_default();
    let session = session.into_iter().filter(|process| !process.outlives_runs || process.pid == own);
    let mut tree =
        HashSet::from_iter(processes.iter().filter(|process| process.is_tagged).chain(session).map(|it| it.pid));
    loop {
        let is_child =
            |process: &&Seen| !process.outlives_runs && process.parent.is_some_and(|parent| tree.contains(&parent));
        let new = Vec::from_iter(processes.iter().filter(is_child).map(|it| it.pid).filter(|pid| !tree.contains(pid)));
        if new.is_empty() {
            tree.remove(&own);
            return tree;
        }
        tree.extend(new);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_orphan_whose_variables_are_hidden_is_found_by_its_session() {
        let process = |pid, parent, session, folder: &str| Seen {
            pid,
            parent: Some(parent),
            session: Some(session),
            folder: Some(folder.into()),
            ..Seen::default()
        };
        let orphans =
            |folder| vec![process(11, 1, 10, folder), process(12, 11, 12, "/"), process(20, 1, 20, "/project")];
        let with = |other: Seen| orphans("/project").into_iter().chain([other]).collect();
        let cases: [(Vec<_>, u32, &[u32]); 6] = [
            (with(process(10, 1, 10, "/")), 10, &[11, 12]),
            (orphans("/project/src"), 99, &[11, 12]),
            // The number has gone to another session, with its leader alive or not.
            (with(process(10, 1, 10, "/project")), 99, &[]),
            (orphans("/elsewhere"), 99, &[]),
            (with(Seen { is_tagged: true, ..process(30, 1, 30, "/") }), 99, &[11, 12, 30]),
            (with(Seen { outlives_runs: true, ..process(30, 11, 10, "/") }), 99, &[11, 12]),
        ];
        for (processes, own, expected) in cases {
            let found = members(&processes, Some(&Owner { pid: 10, folder: "/project".into() }), own);
            assert_eq!(found, HashSet::from_iter(expected.iter().copied()), "{processes:?}");
        }
    }
}
