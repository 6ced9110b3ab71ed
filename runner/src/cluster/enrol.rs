//! Bringing a home into a shared store: making the store, importing a journal, and joining as a Runner.

use std::sync::Arc;
use std::time::Duration;

use bid_adapters::postgres;
use bid_core::api::StoreView;
use bid_core::audit::journal_key;
use bid_core::config::Config;
use bid_core::enrolment::Enrolment;
use bid_core::journal::{Journal, Membership, Postgres};
use bid_core::keys::PublicKey;
use bid_core::shared::is_name;
use bid_core::trigger::StoredTrigger;
use bid_core::{Code, Digest, Error, Home, IoContext, Result, create_private_dir};

use super::Cluster;
use super::offer::Offer;

/// Makes the store in the configured database, unless it is there.
pub fn init(home: &Home) -> Result<StoreView> {
    let (config, store) = configured(home)?;
    require_no_journal(home)?;
    create_private_dir(&home.data)?;
    let is_new = store.initialize(|| Ok(journal_key(home)?.public))?;
    describe(home, &config, Arc::new(store), is_new)
}

/// Moves the home's journal into the configured database. No Runner can start meanwhile.
pub fn import(home: &Home) -> Result<StoreView> {
    let (config, store) = configured(home)?;
    let (store, path) = (Arc::new(store), home.journal());
    if !path.exists() {
        let message = format!("there is no journal at {}", path.display());
        return Err(Error::new(Code::InvalidRequest, message, "Run `bidctl store init` to begin with an empty store."));
    }
    let _lock = crate::serve::claim(home)?;
    let (journal, name) = (Journal::open(&path)?, runner_name(home, &config)?);
    journal.examine_tree()?;
    store.import(&journal, &name, &journal_key(home)?.public)?;
    journal.compact()?;
    drop(journal);
    let view = describe(home, &config, store, true)?;
    std::fs::rename(&path, home.imported_journal()).at("rename", &path)?;
    Ok(view)
}

/// Joins the store that the config names. `None` for a home that keeps its own journal.
pub(crate) fn join(home: &Home, build: Digest) -> Result<Option<Cluster>> {
    let config = match Config::load(&home.config) {
        // A typo must not keep the user from their tasks, nor start a second journal beside a shared one.
        Err(_) if Enrolment::of(home)?.is_none() => return Ok(None),
        config => config?,
    };
    let Some(store) = postgres::open(&config.store)? else {
        return require_not_enrolled(home).map(|()| None);
    };
    require_no_journal(home)?;
    store.require_safe()?;
    let Enrolment { home: id, runner: name, .. } = enrol(home, &config, store.audit_key()?)?;
    let lease = Duration::from_secs(config.runner.lease.get().into());
    let store =
        store.join(Membership { name: name.clone(), home: id, lease, build, offer: Offer::of(home).to_json() })?;
    remember_name(home, &name)?;
    let cluster = Cluster::new(name, lease, Arc::new(store));
    cluster.read_members()?;
    Ok(Some(cluster))
}

/// The name that it has been given, or has gone by, or else the machine's.
pub(crate) fn runner_name(home: &Home, config: &Config) -> Result<String> {
    let earlier = Enrolment::of(home)?.map(|enrolment| enrolment.runner).filter(|name| !name.is_empty());
    let host = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().split('.').next().map(str::to_owned);
    let name = config.runner.name.clone().or(earlier.clone()).or_else(host).unwrap_or_default();
    match earlier {
        Some(earlier) if earlier != name => Err(Error::new(
            Code::InvalidSetting,
            format!("this home's tasks belong to the Runner {earlier}, so it cannot become {name}"),
            format!("Run `bidctl config set runner.name {earlier}`, or use a new BID_HOME."),
        )),
        _ if is_name(&name) => Ok(name),
        _ => Err(Error::new(
            Code::InvalidSetting,
            format!("{name:?} cannot be a Runner's name"),
            "Run `bidctl config set runner.name NAME`, with letters, digits, dashes and underscores.",
        )),
    }
}

fn configured(home: &Home) -> Result<(Config, Postgres)> {
    let config = Config::load(&home.config)?;
    let hint = "Put the database's address in a file, and run `bidctl config set store.url_file FILE`.";
    let store = postgres::open(&config.store)?.ok_or(Error::new(Code::InvalidSetting, "no database is named", hint))?;
    Ok((config, store))
}

/// Ties the home to the store. Its name is not fixed until tasks can belong to it.
fn enrol(home: &Home, config: &Config, audit_key: PublicKey) -> Result<Enrolment> {
    let runner = runner_name(home, config)?;
    match Enrolment::of(home)? {
        Some(earlier) if earlier.audit_key != audit_key => Err(Error::new(
            Code::InvalidSetting,
            "this home has joined another store, whose tasks have their files here",
            "Set `store.url_file` back, or use a new BID_HOME for this one.",
        )),
        Some(earlier) => Ok(Enrolment { runner, ..earlier }),
        None => {
            let enrolment = Enrolment { home: uuid::Uuid::new_v4().to_string(), runner: String::new(), audit_key };
            enrolment.save(home).map(|()| Enrolment { runner, ..enrolment })
        }
    }
}

fn remember_name(home: &Home, name: &str) -> Result<()> {
    match Enrolment::of(home)? {
        Some(enrolment) if enrolment.runner != name => Enrolment { runner: name.into(), ..enrolment }.save(home),
        _ => Ok(()),
    }
}

fn describe(home: &Home, config: &Config, store: Arc<Postgres>, is_new: bool) -> Result<StoreView> {
    let Enrolment { runner, audit_key, .. } = enrol(home, config, store.audit_key()?)?;
    let (database, entries) = (store.address().into(), Journal::shared(store).size()?);
    if entries > 0 && is_new {
        remember_name(home, &runner)?;
    }
    let key_file = journal_key(home).is_ok().then(|| home.audit_key());
    Ok(StoreView { database, created: is_new, entries, runner, audit_key, key_file })
}

fn require_not_enrolled(home: &Home) -> Result<()> {
    if Enrolment::of(home)?.is_none() {
        return Ok(());
    }
    let hint = format!("Set it again. To begin an empty journal of its own, remove {}.", home.enrolment().display());
    Err(Error::new(
        Code::InvalidSetting,
        "this home's tasks are in a shared store, and `store.url_file` is unset",
        hint,
    ))
}

/// Refuses a home whose own journal holds something, since that would seem to have vanished.
fn require_no_journal(home: &Home) -> Result<()> {
    let Some(journal) = Journal::examine(&home.journal(), &home.snapshots())? else { return Ok(()) };
    if journal.size()? == 0 && journal.triggers::<StoredTrigger>()?.is_empty() {
        return Ok(());
    }
    let message = format!("`store.url_file` is set, and this home still has tasks in {}", home.journal().display());
    let hint = "`bidctl store import` moves them into an empty database. `bidctl config unset store.url_file` stays with them. \
        To join a store that is in use, start from a new BID_HOME.";
    Err(Error::new(Code::InvalidSetting, message, hint))
}
