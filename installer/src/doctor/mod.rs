//! Health checks. Apart from the self-test they change nothing, and start no Runner, agent or model server.

pub(crate) mod executors;
mod self_test;
mod store;
mod triggers;

use std::os::unix::fs::MetadataExt;

use bid_adapters::sandbox::{self, Strength};
use bid_core::api::{ReachView, RunnerView};
use bid_core::config::{Config, Variables};
use bid_core::journal::Journal;
use bid_core::shared::StateEvent;
use bid_core::task::Event;
use bid_core::{Error, Home, Result};
use serde::Serialize;

pub use self_test::self_test;

use crate::setup::{Machine, addition, integration};

const LOW_DISK: u64 = 500 << 20;
const FULL_DISK: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Ok,
    /// Something that the user does not have, and need not.
    Absent,
    Warning,
    Unavailable,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub name: String,
    pub status: Health,
    pub detail: String,
    pub fix: Option<String>,
}

impl Diagnosis {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Health::Ok, detail: detail.into(), fix: None }
    }

    fn problem(name: &str, status: Health, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status, fix: Some(fix.into()), ..Self::ok(name, detail) }
    }

    fn failure(name: &str, status: Health, error: Error) -> Self {
        Self::problem(name, status, error.message, error.hint)
    }
}

#[derive(Serialize)]
pub struct Report {
    pub status: &'static str,
    pub checks: Vec<Diagnosis>,
    #[serde(skip)]
    pub worst: Health,
}

/// `runner` is its answer to a client that did not start it.
pub async fn examine(machine: &Machine, runner: Result<RunnerView>) -> Vec<Diagnosis> {
    let (home, loaded) = (&machine.home, Config::load(&machine.home.config));
    let config = loaded.clone().unwrap_or_default();
    let variables = Variables::of_submitter(&config);
    let settings = loaded.and_then(|config| config.settings(&variables));
    let unconfined = settings.as_ref().is_ok_and(|settings| settings.sandbox.allow_host_run);
    let (shared, journal) = match store::open(&config) {
        Ok(Some((store, journal))) => (Some(store), Ok(Some(journal))),
        Ok(None) => (None, Journal::examine(&home.journal(), &home.snapshots())),
        Err(error) => (None, Err(error)),
    };
    let opened = journal.as_ref().map(Option::as_ref).map_err(Error::clone);
    let entries = opened.clone().and_then(|journal| journal.map(Journal::read_all::<Event, StateEvent>).transpose());
    let mut checks = vec![
        settings.map_or_else(
            |error| Diagnosis::failure("config", Health::Unavailable, error),
            |_| Diagnosis::ok("config", home.config.to_string_lossy()),
        ),
        spool(home),
        identity(home, runner),
        match entries.map(Option::unwrap_or_default) {
            Ok(entries) => Diagnosis::ok("journal", format!("{entries} entries, all intact")),
            Err(error) => Diagnosis::failure("journal", Health::Unavailable, error),
        },
        disk(home),
        confinement(machine, unconfined),
    ];
    if let Some(store) = shared {
        let findings = store::examine(home, &config, &store);
        checks.extend(findings.unwrap_or_else(|error| vec![Diagnosis::failure("store", Health::Unavailable, error)]));
    }
    checks.extend(opened.ok().flatten().into_iter().flat_map(|journal| triggers::examine(machine, &config, journal)));
    let first_executor = checks.len();
    for name in config.executor_names() {
        checks.push(executors::examine(&config, &variables, name).await);
    }
    if checks[first_executor..].iter().any(|finding| {
        finding.name.ends_with(&format!(" {}", config.default_executor)) && finding.status == Health::Absent
    }) {
        let chosen = Config::written(&home.config, "default_executor").is_ok_and(|written| written.is_some());
        let detail = format!("{} is not here, so tasks need --executor", config.default_executor);
        let status = if chosen { Health::Warning } else { Health::Absent };
        checks.push(Diagnosis::problem(
            "default executor",
            status,
            detail,
            "Run `bidctl setup`, or `bidctl config set default_executor NAME`.",
        ));
    }
    checks.extend(
        skills(machine, &config).unwrap_or_else(|error| vec![Diagnosis::failure("skills", Health::Warning, error)]),
    );
    checks
}

impl Report {
    pub fn of(checks: Vec<Diagnosis>) -> Self {
        let worst = checks.iter().map(|finding| finding.status).max().unwrap_or(Health::Ok);
        let status = match worst {
            Health::Ok | Health::Absent => "healthy",
            Health::Warning => "warning",
            Health::Unavailable => "unavailable",
        };
        Self { status, checks, worst }
    }
}

/// A Runner that launchd or an SSH session started lacks the terminal's leave to reach folders, the network and the keychain.
pub fn compare_reach(from_here: &[Diagnosis], reach: &ReachView) -> Diagnosis {
    let works_here =
        |name: &&String| from_here.iter().any(|it| it.name == format!("executor {name}") && it.status == Health::Ok);
    let servers =
        reach.unreachable.iter().filter(works_here).map(|name| format!("it cannot reach the server of {name}"));
    let problems = Vec::from_iter(reach.problems.iter().cloned().chain(servers));
    if let (Some(fault), true) = (&reach.witness, problems.is_empty()) {
        let fix = "Mend the program that `audit.publish` names. The Runner keeps trying it.";
        return Diagnosis::problem(
            "runner's reach",
            Health::Warning,
            format!("no checkpoint is published: {fault}"),
            fix,
        );
    }
    if problems.is_empty() {
        return Diagnosis::ok("runner's reach", "it reaches this folder and the model servers, as this shell does");
    }
    let fix = "Run `bidctl runner stop`, and then `bidctl runner start` from this terminal. \
        On macOS, a login service needs leave for bidctl under Privacy & Security.";
    Diagnosis::problem("runner's reach", Health::Warning, problems.join("; "), fix)
}

fn spool(home: &Home) -> Diagnosis {
    for (path, mode) in [(home.spool.clone(), 0o700), (home.token(), 0o600)] {
        let Ok(metadata) = path.metadata() else { continue };
        if metadata.uid() != nix::unistd::geteuid().as_raw() {
            let detail = format!("{} belongs to another user", path.display());
            return Diagnosis::problem(
                "spool",
                Health::Unavailable,
                detail,
                "Point BID_RUNNER_SPOOL at a folder of your own.",
            );
        }
        if metadata.mode() & 0o077 != 0 {
            let detail = format!("{} is open to other users", path.display());
            return Diagnosis::problem(
                "spool",
                Health::Warning,
                detail,
                format!("`chmod {mode:o}` it, and run `bidctl runner stop` for a new token."),
            );
        }
    }
    Diagnosis::ok("spool", home.spool.to_string_lossy())
}

fn identity(home: &Home, runner: Result<RunnerView>) -> Diagnosis {
    let ours = env!("CARGO_PKG_VERSION");
    match runner {
        Err(error) => Diagnosis::failure("runner", Health::Unavailable, error),
        Ok(RunnerView { pid: None, .. }) => Diagnosis::ok("runner", "not running; it starts on demand"),
        Ok(view) if home.data.canonicalize().ok().as_ref() != Some(&view.home) => {
            let detail = format!("the spool is answered by the Runner of {}", view.home.display());
            Diagnosis::problem("runner", Health::Unavailable, detail, "Give each BID_HOME a spool of its own.")
        }
        Ok(RunnerView { version: Some(version), .. }) if version != ours => {
            let fix = "Run `bidctl runner stop`. Its runs go on, and the next Runner adopts them.";
            Diagnosis::problem("runner", Health::Warning, format!("it is version {version}, and this is {ours}"), fix)
        }
        Ok(RunnerView { pid: Some(pid), .. }) => Diagnosis::ok("runner", format!("version {ours}, pid {pid}")),
    }
}

fn disk(home: &Home) -> Diagnosis {
    let existing = home.data.ancestors().find(|folder| folder.exists()).unwrap_or(&home.data);
    if nix::unistd::access(existing, nix::unistd::AccessFlags::W_OK).is_err() || !existing.is_dir() {
        let detail = format!("{} is not a folder that you can write", existing.display());
        return Diagnosis::problem("disk", Health::Unavailable, detail, "Mend its permissions, or move BID_HOME.");
    }
    let free = nix::sys::statvfs::statvfs(existing)
        .map_or(0, |disk| u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())) as u64;
    let (detail, fix) =
        (format!("{} free", indicatif::HumanBytes(free)), "Free some space. `bidctl record clean` drops old logs.");
    match free {
        ..FULL_DISK => Diagnosis::problem("disk", Health::Unavailable, detail, fix),
        FULL_DISK..LOW_DISK => Diagnosis::problem("disk", Health::Warning, detail, fix),
        _ => Diagnosis::ok("disk", detail),
    }
}

fn confinement(machine: &Machine, unconfined: bool) -> Diagnosis {
    match sandbox::probe(&machine.bidctl) {
        _ if unconfined => Diagnosis::ok("sandbox", "off by your choice: checks and RUN are unconfined"),
        Strength::Full => Diagnosis::ok("sandbox", "files, .git and the network are confined"),
        Strength::GitWritable => {
            Diagnosis::ok("sandbox", "files and the network are confined; a change to .git is only detected")
        }
        Strength::Unavailable(cause) => {
            let fix = "Use a kernel with Landlock, or set BID_ALLOW_HOST_RUN=1 to run them unconfined.";
            Diagnosis::problem("sandbox", Health::Warning, format!("checks and RUN are refused: {cause}"), fix)
        }
    }
}

fn skills(machine: &Machine, config: &Config) -> Result<Vec<Diagnosis>> {
    let (recorded, mut findings) = (addition::recorded(&machine.home)?, Vec::new());
    for host in machine.hosts(config) {
        let name = format!("skill for {}", host.name);
        let mut finding = Diagnosis::ok(&name, "installed, with the MCP server");
        for wanted in integration(machine, config, &host) {
            let (earlier, what) = (
                recorded.iter().find(|earlier| earlier.place() == wanted.place()),
                wanted.describe().unwrap_or_default(),
            );
            let (status, detail) = match (earlier, earlier.unwrap_or(&wanted).is_intact(&machine.home)?) {
                (None, None) => (Health::Absent, "not installed".into()),
                (Some(_), None) => (Health::Warning, format!("{what} is gone")),
                (Some(earlier), Some(true)) if earlier.is_outdated_by(&wanted) => {
                    (Health::Warning, format!("{what} is out of date"))
                }
                _ => continue,
            };
            if status > finding.status {
                finding = Diagnosis::problem(&name, status, detail, "Run `bidctl setup`.");
            }
        }
        findings.push(finding);
    }
    Ok(findings)
}
