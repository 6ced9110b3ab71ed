//! How a run's progress reaches whichever Runner is alive, and how the user's answers reach the run.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use bid_core::run::Progress;
use nix::fcntl::OFlag;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::Lease;

/// Rings when the progress has changed. One that could not be made is silent.
pub struct Bell(Option<pipe::Receiver>);

impl Bell {
    pub async fn rung(&mut self) {
        if let Some(pipe) = &mut self.0
            && pipe.read(&mut [0; 4096]).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

impl Lease {
    pub fn progress_bell(&self) -> Bell {
        let path = self.folder.join("bell");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).ok();
        Bell(File::options().read(true).write(true).open(path).and_then(pipe::Receiver::from_file).ok())
    }

    pub fn progress(&self) -> Progress {
        serde_json::from_slice(&fs::read(self.folder.join("progress.json")).unwrap_or_default()).unwrap_or_default()
    }

    pub(super) fn write_progress(&self, progress: &Progress) {
        let staged = self.folder.join("progress.tmp");
        let written = fs::write(&staged, serde_json::json!(progress).to_string());
        written.and_then(|()| fs::rename(staged, self.folder.join("progress.json"))).ok();
        tell(self.folder.join("bell"), "!");
    }

    pub fn answers(&self) -> PathBuf {
        self.folder.join("answers")
    }

    pub fn answer(&self, request: u32, is_approved: bool) {
        tell(self.answers(), &format!("{request} {is_approved}\n"));
    }
}

/// Writes to a pipe if somebody is listening, and never waits.
pub(super) fn tell(pipe: PathBuf, words: &str) {
    let pipe = File::options().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(pipe);
    pipe.and_then(|mut pipe| pipe.write_all(words.as_bytes())).ok();
}
