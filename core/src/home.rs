//! Where BID keeps its config, data and spool.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::{Code, Error, IoContext, Result, TaskId};

#[derive(Debug, Clone)]
pub struct Home {
    pub config: PathBuf,
    pub data: PathBuf,
    pub spool: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        let (config, data) = match path_variable("BID_HOME")? {
            Some(home) => (home.clone(), home),
            None => {
                let platform = etcetera::base_strategy::choose_native_strategy()
                    .map_err(|error| Error::new(Code::InvalidSetting, error.to_string(), "Set HOME or BID_HOME."))?;
                (platform.config_dir().join("bid"), platform.data_dir().join("bid"))
            }
        };
        let spool = path_variable("BID_RUNNER_SPOOL")?.unwrap_or_else(|| data.join("spool"));
        Ok(Self { config: config.join("config.toml"), data, spool })
    }

    pub fn journal(&self) -> PathBuf {
        self.data.join("journal.db")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.data.join("snapshots.db")
    }

    pub fn lock(&self) -> PathBuf {
        self.data.join("runner.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("runner.log")
    }

    pub fn socket(&self) -> PathBuf {
        self.spool.join("socket")
    }

    pub fn token(&self) -> PathBuf {
        self.spool.join("token")
    }

    /// Leases and output of a task's runs.
    pub fn runs(&self, task: TaskId) -> PathBuf {
        self.data.join("runs").join(task.to_string())
    }

    pub fn servers(&self) -> PathBuf {
        self.data.join("servers")
    }

    pub fn records(&self) -> PathBuf {
        self.data.join("records")
    }

    pub fn artifacts(&self) -> PathBuf {
        self.data.join("artifacts")
    }

    pub fn copies(&self) -> PathBuf {
        self.data.join("copies")
    }

    pub fn searches(&self) -> PathBuf {
        self.data.join("searches")
    }

    pub fn models(&self) -> PathBuf {
        self.data.join("models")
    }
}

fn path_variable(name: &str) -> Result<Option<PathBuf>> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.map(|value| std::path::absolute(&value).at("resolve", &value)).transpose()
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Replaces `path` in one step with a synced file that only its owner can read.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        fs::File::open(folder)?.sync_all()
    };
    write().at("write", path)
}
