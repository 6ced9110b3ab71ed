//! A run's folder, through which a Runner and a supervisor meet without knowing each other's pids.
//!
//! | File | Meaning |
//! |---|---|
//! | `claimed` | Written before the claim is journalled, and removed at the start. Without it, no run starts. |
//! | `lease` | Locked while a supervisor is alive |
//! | `started` | Synced before the program starts, so it starts at most once. Holds the run's tag. |
//! | `stop`, `control` | A request to stop, and the pipe that wakes the supervisor for it |
//! | `owner` | The supervisor's session, by which a lost run's processes are found |
//! | `session` | The agent's session, as soon as it is known |
//! | `progress.json`, `bell` | What the agent is doing, and the pipe that wakes a Runner for it |
//! | `answers` | The pipe on which an ACP agent's requests are answered |
//! | `result.json` | How it ended, written after the whole tree is gone |
//! | `output.N` | The log, from byte N |

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bid_adapters::process_tree::{continue_supervisor, end_tree};
use bid_core::run::{Exit, RunResult};
use bid_core::{Code, Digest, Error, IoContext, Result, create_private_dir, write_atomically};
use jiff::Timestamp;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::RunSpec;
use crate::blocking;

#[derive(Clone)]
pub struct Lease {
    pub folder: PathBuf,
}

pub struct Held {
    pub tag: String,
    _lock: File,
}

impl Lease {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Readies the folder for a claim. Only this mark shows that a run has not started, so a claim whose folder has been
    /// lost is never taken for one that did not happen.
    pub fn prepare(&self) -> Result<()> {
        create_private_dir(&self.folder)?;
        let path = self.folder.join("claimed");
        File::create(&path).map(drop).at("create", &path)
    }

    /// The tag of the run's processes. It follows from the folder's name, so they can be found when the folder is lost.
    fn tag(&self) -> String {
        Digest::of(self.folder.as_os_str().as_encoded_bytes()).to_string()
    }

    fn lock(&self) -> Result<File> {
        create_private_dir(&self.folder)?;
        let path = self.folder.join("lease");
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|file| file.lock().map(|()| file))
            .at("lock", &path)
    }

    /// Starts a supervisor. Starting two is harmless: only one finds the run unstarted.
    pub async fn start(&self, bidctl: &Path, run_spec: &RunSpec) -> Result<Child> {
        let mut command = Command::new(bidctl);
        // It changes folder by itself. Doing that here would make a static build fork the whole Runner.
        command.arg(super::SUBCOMMAND).arg(&self.folder).env_clear();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().at("start", bidctl)?;
        let line = serde_json::to_string(run_spec).map_err(Error::internal)? + "\n";
        if let Some(stdin) = &mut child.stdin {
            stdin.write_all(line.as_bytes()).await.at("instruct", bidctl)?;
        }
        Ok(child)
    }

    /// Waits until no supervisor holds the lease. `None` means that the run never started.
    pub async fn finished(&self) -> Result<Option<RunResult>> {
        let lease = self.clone();
        let _lock =
            self.keeping_awake(tokio::task::spawn_blocking(move || lease.lock())).await.map_err(Error::internal)??;
        let read = |name: &str| match fs::read_to_string(self.folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).at("read", self.folder.join(name)),
        };
        if let Some(result) = read("result.json")? {
            return serde_json::from_str(&result).map(Some).map_err(Error::internal);
        }
        let tag = match read("started")? {
            Some(tag) => tag,
            None if read("claimed")?.is_some() => return Ok(None),
            None => self.tag(),
        };
        // Nobody is watching the program any more, and it must not still be working when the task is recovered.
        let owner = read("owner")?.and_then(|owner| serde_json::from_str(&owner).ok());
        end_tree(&tag, owner.as_ref()).await;
        Ok(Some(RunResult { session: read("session")?, ..RunResult::new(Exit::Lost) }))
    }

    /// Waits for `work`, and meanwhile continues the supervisor if it is suspended: it would keep no time limit.
    pub async fn keeping_awake<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let mut pause = Duration::from_secs(1);
        loop {
            if let Ok(done) = tokio::time::timeout(pause, &mut work).await {
                return done;
            }
            blocking(|| continue_supervisor(&self.folder));
            pause = (pause * 2).min(Duration::from_secs(30));
        }
    }

    /// Stops whichever of the runs in a task's folder are going.
    pub fn stop_all(runs: &Path) {
        Self::going(runs).for_each(|lease| lease.stop());
    }

    /// Stops its agents and checks, whose folders are named by a bare number, and waits until they are gone.
    pub async fn end_all_but_steps(runs: &Path) -> Result<()> {
        let is_numbered =
            |lease: &Self| lease.folder.file_name().is_some_and(|name| name.as_encoded_bytes()[0].is_ascii_digit());
        for lease in blocking(|| Vec::from_iter(Self::going(runs).filter(is_numbered))) {
            blocking(|| lease.stop());
            lease.finished().await?;
        }
        Ok(())
    }

    fn going(runs: &Path) -> impl Iterator<Item = Self> {
        let folders = fs::read_dir(runs).into_iter().flatten().flatten().map(|entry| entry.path());
        folders.filter(|folder| folder.join("started").exists() && !folder.join("result.json").exists()).map(Self::at)
    }

    /// Asks the supervisor to stop: by a file if it is not listening yet, and by the pipe if it is.
    pub fn stop(&self) {
        create_private_dir(&self.folder).ok();
        File::create(self.folder.join("stop")).ok();
        super::progress::tell(self.folder.join("control"), "!");
    }

    /// Takes the lease, and marks the run as started. `None` if it may have been started before, or it is too late.
    pub(super) fn acquire(&self, start_by: Option<Timestamp>) -> Result<Option<Held>> {
        let (lock, started) = (self.lock()?, self.folder.join("started"));
        let claimed = self.folder.join("claimed");
        if started.exists() || !claimed.exists() || start_by.is_some_and(|deadline| deadline < Timestamp::now()) {
            return Ok(None);
        }
        let tag = self.tag();
        write_atomically(&started, tag.as_bytes())?;
        // The folders are new too, and a power cut must not take the marker with them.
        for folder in self.folder.ancestors().skip(1).take(2) {
            File::open(folder).and_then(|folder| folder.sync_all()).at("sync", folder)?;
        }
        fs::remove_file(&claimed).at("remove", &claimed)?;
        Ok(Some(Held { tag, _lock: lock }))
    }

    pub(super) fn listen(&self) -> io::Result<pipe::Receiver> {
        let path = self.folder.join("control");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?;
        // Open for writing too, so that it does not read as closed while no Runner has it open.
        pipe::Receiver::from_file(File::options().read(true).write(true).open(path)?)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.folder.join("stop").exists()
    }

    pub(super) fn write_session(&self, id: &str) {
        write_atomically(&self.folder.join("session"), id.as_bytes()).ok();
    }

    /// On a full disk the result is held, with the lease, until there is room for it.
    pub(super) fn write_result(&self, result: &RunResult) -> Result<()> {
        let bytes = serde_json::to_vec(result).map_err(Error::internal)?;
        loop {
            match write_atomically(&self.folder.join("result.json"), &bytes) {
                Err(error) if error.code == Code::DiskFull => std::thread::sleep(Duration::from_secs(1)),
                written => return written,
            }
        }
    }
}
