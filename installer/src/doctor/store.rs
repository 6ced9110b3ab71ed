//! Whether a shared store is reachable, safe and set up.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use bid_adapters::postgres;
use bid_core::audit::journal_key;
use bid_core::config::Config;
use bid_core::enrolment::Enrolment;
use bid_core::journal::{Journal, Postgres};
use bid_core::{Home, Result, read_secret};

use super::{Diagnosis, Health};

/// The shared journal, once its tree is found sound. `None` if the config names no database.
pub fn open(config: &Config) -> Result<Option<(Arc<Postgres>, Journal)>> {
    let Some(store) = postgres::open(&config.store)?.map(Arc::new) else { return Ok(None) };
    store.require_safe()?;
    store.audit_key()?;
    let journal = Journal::shared(store.clone());
    journal.examine_tree()?;
    Ok(Some((store, journal)))
}

pub fn examine(home: &Home, config: &Config, store: &Postgres) -> Result<Vec<Diagnosis>> {
    let runners = store.runners()?;
    let (address, up) = (store.address(), runners.iter().filter(|runner| runner.is_up).count());
    let mut findings = vec![Diagnosis::ok("store", format!("{address}, with {up} of {} Runners up", runners.len()))];
    let mut warn = |detail: String, fix: &str| findings.push(Diagnosis::problem("store", Health::Warning, detail, fix));
    if postgres::is_unencrypted(&config.store) {
        let detail = format!("{address} is reached without TLS, so anyone on the way can run commands here");
        warn(detail, "Take `sslmode=disable` out of the address.");
    }
    if store.has_lagging_standbys()? {
        let detail = "it has asynchronous standbys, and failing over to one can repeat effects".into();
        warn(detail, "Set `synchronous_standby_names` on the server, or never promote those.");
    }
    if let Some(file) = config.store.url_file.iter().find(|file| file.metadata().is_ok_and(|it| it.mode() & 0o077 != 0))
    {
        warn(format!("{} is open to other users", file.display()), "`chmod 600` it.");
    }
    let unreadable = config.runner.secrets.values().filter_map(|file| read_secret(file).err());
    // Before a home has joined, asking for its key would make one.
    let keyless = Enrolment::of(home)?.and_then(|_| journal_key(home).err());
    unreadable.chain(keyless).for_each(|error| warn(error.message, &error.hint));
    Ok(findings)
}
