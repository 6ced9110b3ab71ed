//! Replaying a task, and running its checks again on the snapshots that they ran on.

use std::fs;

use bid_adapters::process::Invocation;
use bid_adapters::sandbox::{Policy, Strength, ToolCaches};
use bid_core::replay::{LiveCheck, RecordedCheck, ReplayRequest, Replayed, recorded_checks, replay};
use bid_core::snapshot::{HardLinks, OnLaterEdit, compare};
use bid_core::spec::Spec;
use bid_core::task::Event;
use bid_core::{Error, IoContext, Result, remove_tree, text};

use crate::supervisor::{Lease, Reader, RunSpec};
use crate::tasks::Handle;
use crate::{Runner, blocking};

pub async fn run(
    runner: &Runner,
    handle: &Handle,
    ReplayRequest { until, live_checks }: ReplayRequest,
) -> Result<Replayed> {
    let entries = blocking(|| runner.journal.entries::<Event>(handle.id, 0, until.unwrap_or(u32::MAX).max(1)))?;
    let (checks, spec) = (recorded_checks(&entries), handle.read(|task| task.spec.clone()));
    let mut found = blocking(|| replay(handle.id, entries, until))?;
    for check in checks.into_iter().filter(|_| live_checks) {
        let scratch = tempfile::Builder::new().prefix("bid-replay").tempdir().at("create", std::env::temp_dir())?;
        let ran = check_again(runner, &spec, check, &scratch.path().canonicalize().at("find", scratch.path())?).await;
        blocking(|| remove_tree(scratch.path()))?;
        found.checks.push(ran?);
    }
    found.identical &= found.checks.iter().all(|check| check.passed_then == check.passes_now);
    Ok(found)
}

async fn check_again(
    runner: &Runner,
    spec: &Spec,
    check: RecordedCheck,
    scratch: &std::path::Path,
) -> Result<LiveCheck> {
    let folder = scratch.join("work").join(spec.dir.file_name().unwrap_or("project".as_ref()));
    let (temporary, lease) = (scratch.join("tmp"), Lease::at(scratch.join("run")));
    [&folder, &temporary].into_iter().try_for_each(|made| fs::create_dir_all(made).at("create", made))?;
    runner.in_folder(spec, &folder, |workspace| {
        let changes = compare(workspace.objects, workspace.capture()?, check.snapshot)?;
        workspace.apply(&workspace.plan(&changes, OnLaterEdit::Overwrite)?.changes, HardLinks::Split)
    })?;
    let mut env = spec.env.clone();
    env.set("TMPDIR", temporary.to_string_lossy());
    let argv = vec!["/bin/sh".into(), "-c".into(), check.command.clone()];
    let mut invocation = Invocation { argv, cwd: folder.clone(), env, stdin: String::new() };
    // A replay changes nothing, so it is confined even if the task's own checks were not.
    let strict = runner.confinement(false)? == Some(&Strength::Full);
    let mut hidden = blocking(|| runner.private_paths(spec));
    // With the project out of sight, a check that reaches for it fails, and does not test today's code.
    hidden.push(spec.top().into());
    let mut policy = Policy { writable: vec![folder.clone(), temporary], hidden, strict, ..Policy::default() };
    let caches = ToolCaches { folder: scratch.join("caches"), writable: &policy.writable };
    blocking(|| caches.provide(&mut invocation, &folder, false))?;
    policy.writable.push(caches.folder);
    policy.wrap(&runner.bidctl, &mut invocation)?;
    let run_spec = RunSpec {
        invocation,
        reader: Reader::Plain,
        timeout: Some(spec.settings.checks.timeout.get()),
        idle_timeout: None,
        log_bytes: 1 << 20,
        umask: spec.settings.umask,
        scratch: None,
        tethered: true,
        start_by: None,
    };
    lease.prepare()?;
    let mut supervisor = lease.start(&runner.bidctl, &run_spec).await?;
    // Waiting would close its input. That is left until this is dropped, and then stops the check.
    let _tether = supervisor.stdin.take();
    supervisor.wait().await.ok();
    let result = lease.finished().await?.ok_or_else(|| Error::internal("a check was never started"))?;
    let passes_now = result.exited_cleanly();
    let output = (passes_now != check.passed).then(|| text::clip(&result.output, 2000));
    Ok(LiveCheck { entry: check.entry, command: check.command, passed_then: check.passed, passes_now, output })
}
