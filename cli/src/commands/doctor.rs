//! `doctor`.

use std::process::ExitCode;

use bid_core::Result;
use bid_core::api::{Actor, ReachView};
use bid_installer::doctor::{self, Health, Report};
use bid_installer::setup::Machine;

use super::{runner, view};
use crate::client::Client;
use crate::output::Output;

/// What the Runner can reach of what this shell can, if one is running.
async fn reach(client: &Client) -> Option<ReachView> {
    let actor: Actor = view::actor(client).ok()?;
    client.connect().ok()??;
    client.post("/v1/runner/reach", &actor).await.ok()
}

pub async fn run(client: &Client, self_test: bool, output: Output) -> Result<ExitCode> {
    let (machine, runner) = (Machine::find(client.home.clone())?, runner::look(client).await);
    let reach = if runner.is_ok() { reach(client).await } else { None };
    let mut checks = doctor::examine(&machine, runner).await;
    checks.extend(reach.map(|reach| doctor::compare_reach(&checks, &reach)));
    if self_test {
        checks.extend(doctor::self_test(&machine).await?);
    }
    let report = Report::of(checks);
    output.show(&report, |report| {
        let line = |finding: &doctor::Diagnosis| {
            let fix = finding.fix.as_ref().map(|fix| format!("{:33}fix: {fix}\n", "")).unwrap_or_default();
            format!("{:<12} {:<19} {}\n{fix}", finding.status, finding.name, finding.detail)
        };
        report.checks.iter().map(line).collect::<String>()
            + &format!("\nBID is {}.", report.status.replace("warning", "working, with warnings"))
    })?;
    Ok(ExitCode::from(match report.worst {
        Health::Ok | Health::Absent => 0,
        Health::Warning => 1,
        Health::Unavailable => 2,
    }))
}
