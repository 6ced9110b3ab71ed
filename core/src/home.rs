//! Where BID keeps its config, data and spool.

use std::path::PathBuf;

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
        let spool = path_variable("BID_RUNNER_SPOOL")?
            .or(path_variable("AGENTBC_RUNNER_SPOOL")?)
            .unwrap_or_else(|| data.join("spool"));
        Ok(Self { config: config.join("config.toml"), data, spool })
    }

    pub fn journal(&self) -> PathBuf {
        self.data.join("journal.db")
    }

    /// Where the journal is kept once a shared store has taken it over.
    pub fn imported_journal(&self) -> PathBuf {
        self.data.join("journal.imported.db")
    }

    /// Says which shared store the home has joined.
    pub fn enrolment(&self) -> PathBuf {
        self.data.join("store.json")
    }

    /// Whether a Runner has ever had a journal here, be it its own or a shared one.
    pub fn has_tasks(&self) -> bool {
        self.journal().exists() || self.enrolment().exists()
    }

    pub fn snapshots(&self) -> PathBuf {
        self.data.join("snapshots.db")
    }

    /// A cache of files' search terms.
    pub fn term_index(&self) -> PathBuf {
        self.data.join("index.db")
    }

    /// Signs the journal's checkpoints.
    pub fn audit_key(&self) -> PathBuf {
        self.data.join("audit.key")
    }

    /// Approvers' own keys.
    pub fn keys(&self) -> PathBuf {
        self.data.join("keys")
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
        self.all_runs().join(task.to_string())
    }

    pub fn run(&self, task: TaskId, run: u32) -> PathBuf {
        self.runs(task).join(run.to_string())
    }

    pub fn effect_run(&self, task: TaskId, run: u32) -> PathBuf {
        self.runs(task).join(format!("effect-{run}"))
    }

    /// Where toolchains keep their caches during a task's checks.
    pub fn tool_caches(&self, task: TaskId) -> PathBuf {
        self.runs(task).join("caches")
    }

    pub fn all_runs(&self) -> PathBuf {
        self.data.join("runs")
    }

    /// The viewer's port and token, while it is open.
    pub fn viewer(&self) -> PathBuf {
        self.data.join("viewer.json")
    }

    /// What `setup` has added to the machine.
    pub fn additions(&self) -> PathBuf {
        self.data.join("setup.json")
    }

    /// A file for each task that may have programs running here, and that another Runner can take.
    pub fn visits(&self) -> PathBuf {
        self.data.join("visits")
    }

    /// The tasks that a Runner is computing for, once an earlier Runner has died.
    pub fn suspects(&self) -> PathBuf {
        self.data.join("suspects")
    }

    /// A file for each chain that has agents' sessions, with the time that it last stopped.
    pub fn sessions(&self) -> PathBuf {
        self.data.join("sessions")
    }

    /// Notifications that have not been delivered yet.
    pub fn outbox(&self) -> PathBuf {
        self.data.join("outbox")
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

    /// The copies in which checks are being run again.
    pub fn replays(&self) -> PathBuf {
        self.copies().join("replays")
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
