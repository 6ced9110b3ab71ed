//! Trying, from the Runner's own process, what tasks will need. Its rights can differ from those of the user's shell.

use std::process::Command;

use axum::Json;
use axum::extract::State;
use bid_adapters::model::Endpoint;
use bid_core::api::{Actor, ReachView};
use bid_core::config::{Config, Source};

use super::routes::{JsonReply, Shared};
use super::wire::{Body, Unrestricted};
use crate::{blocking, lock};

pub async fn reach(
    State(runner): Shared,
    _: Unrestricted,
    Body(Actor { dir, env }): Body<Actor>,
) -> JsonReply<ReachView> {
    let (config, mut view) = (blocking(|| Config::load(&runner.home.config))?, ReachView::default());
    view.witness = lock(&runner.publishing_fault).clone().filter(|_| !config.audit.publish.is_empty());
    if let Some(dir) = dir
        && let Err(error) = blocking(|| std::fs::read_dir(&dir))
    {
        view.problems.push(format!("it cannot read {}: {error}", dir.display()));
    }
    if cfg!(target_os = "macos") && !blocking(can_open_keychain) {
        view.problems.push("it cannot open the keychain, where agents keep their logins".into());
    }
    // The built-in `local` is tried only where the user has given it an address.
    let is_located = |name: &&str| config.executor.contains_key(*name) || env.get("BID_MODEL_ENDPOINT").is_some();
    for executor in
        config.executor_names().into_iter().filter(is_located).filter_map(|name| config.executor(name, &env).ok())
    {
        if let Some(model) = executor.model()
            && let Source::Endpoint(url) = &model.source
            && let Ok(endpoint) = Endpoint::new(url, model.api, &model.name, None)
            && endpoint.identify(None).await.status.is_none()
        {
            view.unreachable.push(executor.name.clone());
        }
    }
    Ok(Json(view))
}

fn can_open_keychain() -> bool {
    Command::new("/usr/bin/security").arg("show-keychain-info").output().is_ok_and(|output| output.status.success())
}
