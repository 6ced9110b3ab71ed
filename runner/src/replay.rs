//! Replaying a task, and running its checks again on the snapshots that they ran on.

use std::fs;
use std::path::PathBuf;

use bid_adapters::process::Invocation;
use bid_adapters::sandbox::{Policy, Strength, ToolCaches};
use bid_core::replay::{LiveCheck, RecordedCheck, ReplayRequest, Replayed, recorded_checks, replay};
use bid_core::snapshot::{HardLinks, OnLaterEdit, compare};
use bid_core::spec::Spec;
use bid_core::task::Event;
use bid_core::{Error, IoContext, Result, create_private_dir, remove_tree, text};

use crate::driver::import_from_copy;
use crate::supervisor::{Lease, Reader, RunSpec};
use crate::tasks::Handle;
use crate::{Runner, blocking};

pub async fn run(
    runner: &Runner,
    handle: &Handle,
    ReplayRequest { until, live_checks }: ReplayRequest,
) -> Result<Replayed> {
    let entries = blocking(|| runner.journal.entries::<Event>(handle.id, 0, until.unwrap_or(u32::MAX).max(1)))?;
    let (checks, spec) = (recorded_checks(&entries), handle.read(|task| Spec::clone(&task.spec)));
    let mut found = blocking(|| replay(handle.id, entries, until))?;
    if live_checks && !checks.is_empty() {
        let is_here = runner.has_files_of(&handle.task()) && !handle.read(|task| task.is_away());
        let stage = blocking(|| Stage::prepare(runner, spec, is_here))?;
        for check in checks {
            found.checks.push(stage.check_again(runner, check).await?);
        }
    }
    found.identical &= found.checks.iter().all(|check| check.passed_then == check.passes_now);
    Ok(found)
}

/// A temporary copy of the project, for the ignored files that checks need and that no snapshot holds.
struct Stage {
    scratch: PathBuf,
    /// The task's, with this copy for its own.
    spec: Spec,
}

impl Drop for Stage {
    fn drop(&mut self) {
        blocking(|| remove_tree(&self.scratch)).ok();
    }
}

impl Stage {
    fn prepare(runner: &Runner, spec: Spec, is_project_here: bool) -> Result<Self> {
        let scratch = runner.home.replays().join(uuid::Uuid::new_v4().simple().to_string());
        create_private_dir(&scratch)?;
        let mut copy = scratch.join("copy").join(spec.top().file_name().unwrap_or("project".as_ref()));
        copy.extend(spec.dir.strip_prefix(spec.top()).into_iter().flatten());
        let stage = Self { scratch, spec: Spec { copy: Some(copy), ..spec } };
        let private = runner.private_paths(&stage.spec);
        if let Some(copy) = stage.spec.project_copy(&private).filter(|it| is_project_here && it.original.is_dir()) {
            copy.require_room(&stage.scratch)?;
            copy.make(|| false)?;
        }
        fs::create_dir_all(stage.spec.workdir()).at("create", stage.spec.workdir())?;
        Ok(stage)
    }

    async fn check_again(&self, runner: &Runner, check: RecordedCheck) -> Result<LiveCheck> {
        let spec = &self.spec;
        runner.in_folder(spec, spec.workdir(), |folder| {
            let changes = compare(folder.objects, folder.capture_since(check.snapshot)?, check.snapshot)?;
            folder.apply(&folder.plan(&changes, OnLaterEdit::Overwrite)?.changes, HardLinks::Split)
        })?;
        let lease = Lease::at(self.scratch.join(check.entry.to_string()));
        let run_spec = blocking(|| self.run_spec(runner, &check.command))?;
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

    /// A replay changes nothing, so it is confined even if the task's own checks were not.
    fn run_spec(&self, runner: &Runner, command: &str) -> Result<RunSpec> {
        let (spec, temporary) =
            (&self.spec, std::env::temp_dir().join(format!("bid-{}", uuid::Uuid::new_v4().simple())));
        let mut env = spec.repointed(spec.env.clone());
        import_from_copy(spec, &mut env);
        env.set("TMPDIR", temporary.to_string_lossy());
        // Python trusts bytecode by whole seconds and size, so it would test the previous snapshot.
        env.set("PYTHONDONTWRITEBYTECODE", "1");
        let argv = vec!["/bin/sh".into(), "-c".into(), command.into()];
        let mut invocation = Invocation { argv, cwd: spec.workdir().into(), env, stdin: String::new() };
        let strict = runner.confinement(false)? == Some(&Strength::Full);
        // With the project out of sight, a check that reaches for it fails, and does not test today's code.
        let hidden = [runner.private_paths(spec), vec![spec.top().into()]].concat();
        let writable = vec![spec.work_top().into(), temporary.clone()];
        let mut policy = Policy { writable, hidden, strict, ..Policy::default() };
        let caches = ToolCaches { folder: self.scratch.join("caches"), writable: &policy.writable };
        caches.provide(&mut invocation, spec.work_top(), false)?;
        policy.writable.push(caches.folder);
        policy.wrap(&runner.bidctl, &mut invocation)?;
        Ok(RunSpec {
            invocation,
            reader: Reader::Plain,
            timeout: Some(spec.settings.checks.timeout.get()),
            idle_timeout: None,
            log_bytes: 1 << 20,
            umask: spec.settings.umask,
            scratch: Some(temporary),
            tethered: true,
            start_by: None,
        })
    }
}
