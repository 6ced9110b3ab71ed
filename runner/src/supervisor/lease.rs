//! A run's folder, through which a Runner and a supervisor meet without knowing each other's pids.
//!
//! | File | Meaning |
//! |---|---|
//! | `lease` | Locked while a supervisor is alive |
//! | `started` | Synced before the program starts, so it starts at most once. Holds the run's tag. |
//! | `stop`, `control` | A request to stop, and the pipe that wakes the supervisor for it |
//! | `session` | The agent's session, as soon as it is known |
//! | `result.json` | How it ended, written after the whole tree is gone |
//! | `output.N` | The log, from byte N |

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bid_adapters::process::end_tree;
use bid_core::task::{Exit, RunResult};
use bid_core::{Code, Error, IoContext, Result, create_private_dir, write_atomically};
use nix::fcntl::OFlag;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::RunSpec;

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
        command.arg(super::SUBCOMMAND).arg(&self.folder).env_clear().current_dir("/");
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
        let _lock = tokio::task::spawn_blocking(move || lease.lock()).await.map_err(Error::internal)??;
        let read = |name: &str| match fs::read_to_string(self.folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).at("read", self.folder.join(name)),
        };
        if let Some(result) = read("result.json")? {
            return serde_json::from_str(&result).map(Some).map_err(Error::internal);
        }
        let Some(tag) = read("started")? else { return Ok(None) };
        // Nobody is watching the program any more, and it must not still be working when the task is recovered.
        end_tree(&tag, None).await;
        Ok(Some(RunResult { session: read("session")?, ..RunResult::new(Exit::Lost) }))
    }

    /// The file is for a supervisor that is not listening yet, and the pipe for one that is.
    pub fn stop(&self) {
        create_private_dir(&self.folder).ok();
        File::create(self.folder.join("stop")).ok();
        let pipe = File::options().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(self.folder.join("control"));
        pipe.and_then(|mut pipe| pipe.write_all(b"!")).ok();
    }

    /// `None` if the run has been started before.
    pub(super) fn acquire(&self) -> Result<Option<Held>> {
        let (lock, started) = (self.lock()?, self.folder.join("started"));
        if started.exists() {
            return Ok(None);
        }
        let tag = uuid::Uuid::new_v4().simple().to_string();
        write_atomically(&started, tag.as_bytes())?;
        // The folders are new too, and a power cut must not take the marker with them.
        for folder in self.folder.ancestors().skip(1).take(2) {
            File::open(folder).and_then(|folder| folder.sync_all()).at("sync", folder)?;
        }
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
                Err(error) if error.code == Code::DiskFull => std::thread::sleep(std::time::Duration::from_secs(1)),
                written => return written,
            }
        }
    }
}
