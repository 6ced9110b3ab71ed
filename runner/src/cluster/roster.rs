//! Listing the Runners, and draining one.

use bid_core::api::{DrainRequest, MemberState, MemberView, RosterView};
use bid_core::config::Config;
use bid_core::outcome::State;
use bid_core::shared::is_name;
use bid_core::{Code, Error, Result};
use jiff::Timestamp;

use super::enrol::runner_name;
use super::offer::{Offer, unknown_runner};
use crate::Runner;

pub fn list(runner: &Runner) -> Result<RosterView> {
    let Some(cluster) = &runner.cluster else { return alone(runner) };
    let loads = cluster.store.loads()?;
    let count = |owner: Option<&str>, is_meant: fn(&str) -> bool| {
        loads
            .iter()
            .filter(|(name, state, _)| name.as_deref() == owner && is_meant(state))
            .map(|(.., tasks)| tasks)
            .sum()
    };
    let view = |member: bid_core::journal::RunnerRow| MemberView {
        state: match (member.is_up, member.is_draining) {
            (false, _) => MemberState::Down,
            (true, true) => MemberState::Draining,
            (true, false) => MemberState::Up,
        },
        here: member.name == cluster.name,
        seen_at: member.seen,
        running: count(Some(&member.name), |state| state == <&str>::from(State::Running)),
        waiting: count(Some(&member.name), |state| state != <&str>::from(State::Running)),
        ..described(member.name, Offer::read(&member.offer))
    };
    let runners = cluster.read_members()?.into_iter().map(view).collect();
    Ok(RosterView { database: Some(cluster.store.address().into()), runners, queued: count(None, |_| true) })
}

fn alone(runner: &Runner) -> Result<RosterView> {
    let name = runner_name(&runner.home, &Config::load(&runner.home.config)?)?;
    let running = runner.tasks.list(Some(State::Running), None, u32::MAX)?.len() as u32;
    let waiting = (runner.journal.unsettled()?.len() as u32).saturating_sub(running);
    let only = MemberView { running, waiting, ..described(name, Offer::of(&runner.home)) };
    Ok(RosterView { database: None, runners: vec![only], queued: 0 })
}

fn described(name: String, Offer { version, executors, secrets }: Offer) -> MemberView {
    let (executors, secrets) = (executors.into_keys().collect(), secrets.into_iter().collect());
    let (state, seen_at) = (MemberState::Up, Timestamp::now());
    MemberView { name, state, here: true, version, seen_at, running: 0, waiting: 0, executors, secrets }
}

pub fn drain(runner: &Runner, DrainRequest { name, undo }: DrainRequest) -> Result<RosterView> {
    let Some(cluster) = &runner.cluster else {
        let hint = "`bidctl runner stop` stops it. docs/runners.md says how to add others.";
        return Err(Error::new(Code::InvalidRequest, "this is the only Runner, so its tasks have nowhere to go", hint));
    };
    let name = name.unwrap_or_else(|| cluster.name.clone());
    if !is_name(&name) || !cluster.store.set_draining(&name, !undo)? {
        return Err(unknown_runner(&name));
    }
    list(runner)
}
