//! Running a check, a Worker's command or an example in the sandbox.

use std::fs;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use bid_adapters::process::Invocation;
use bid_adapters::sandbox::{Policy, Strength, ToolCaches, git_guard};
use bid_core::run::{Program, Run, RunResult, SeenRepository};
use bid_core::{Code, Error, Result};

use super::{Driver, Halt};
use crate::supervisor::RunSpec;
use crate::{Runner, blocking};

/// Where a workspace's tools build, for all of its packages.
const SHARED_BUILD_FOLDERS: [&str; 2] = ["node_modules", "target"];

impl Runner {
    /// `None` when the user has chosen to run commands unconfined.
    pub(crate) fn confinement(&self, allow_host_run: bool) -> Result<Option<&Strength>> {
        match (!allow_host_run).then(|| self.sandbox()) {
            Some(Strength::Unavailable(cause)) => Err(Error::new(
                Code::SandboxUnavailable,
                format!(
                    "checks and RUN need a sandbox, and this system has none ({cause}); BID_ALLOW_HOST_RUN=1 runs them unconfined"
                ),
                "Set BID_ALLOW_HOST_RUN=1 only if you trust the project and the model with your account.",
            )),
            strength => Ok(strength),
        }
    }
}

impl Driver {
    pub(super) fn confined_run_spec(&self, run: &Run) -> Result<RunSpec, Halt> {
        let settings = &self.spec.settings;
        let (mut env, mut stdin) = (self.environment(), String::new());
        let (argv, timeout, network) = match &run.program {
            Program::Agent(_) => return Err(Error::internal("an agent has its own sandbox").into()),
            Program::Check { command } | Program::Baseline { command } => {
                env.0.extend(self.spec.repointed(self.kept_secrets(&self.spec.check_variables)?).0);
                let argv = vec!["/bin/sh".into(), "-c".into(), command.clone()];
                (argv, settings.checks.timeout, settings.sandbox.check_network)
            }
            Program::Command { argv } => {
                let left = self.handle.read(|task| task.attempt_time_left()).map_or(u64::MAX, |left| left.as_secs());
                (argv.clone(), settings.r#loop.run_timeout.min(NonZeroU64::MIN.saturating_add(left)), false)
            }
            Program::Probe(probe) => {
                let (argv, input) = probe.command();
                stdin = input;
                (argv, settings.r#loop.run_timeout, false)
            }
        };
        super::import_from_copy(&self.spec, &mut env);
        let scratch = std::env::temp_dir().join(format!("bid-{}", &uuid::Uuid::new_v4().simple().to_string()[..16]));
        env.set("TMPDIR", scratch.to_string_lossy());
        // Python trusts bytecode by whole seconds and size, so it would test a file's previous content.
        env.set("PYTHONDONTWRITEBYTECODE", "1");
        let own_options = env.get("PYTEST_ADDOPTS").unwrap_or_default();
        env.set("PYTEST_ADDOPTS", format!("-o 'cache_dir={}' {own_options}", scratch.join("pytest").display()));
        let mut invocation = Invocation { argv, cwd: self.spec.workdir().into(), env, stdin };
        if let Some(strength) = self.runner.confinement(settings.sandbox.allow_host_run)? {
            let mut policy = Policy {
                writable: vec![scratch.clone()],
                readable: vec![self.spec.work_top().into()],
                strict: *strength == Strength::Full,
                hidden: blocking(|| self.runner.private_paths(&self.spec)),
                network,
                ..Policy::default()
            };
            policy.hidden.extend(self.spec.copy.iter().map(|_| self.spec.top().into()));
            // A probe loads the project's code and makes a model's calls, and has no business writing there.
            if !matches!(run.program, Program::Probe(_)) {
                blocking(|| self.allow_writing(run, &mut policy, &mut invocation))?;
            }
            policy.wrap(&self.runner.bidctl, &mut invocation)?;
        }
        Ok(RunSpec { scratch: Some(scratch), ..self.plain_run_spec(invocation, timeout.get()) })
    }

    fn allow_writing(&self, run: &Run, policy: &mut Policy, invocation: &mut Invocation) -> Result<()> {
        let configured = self.spec.settings.sandbox.writable.iter().map(|path| self.spec.env.expand(path));
        // One in the project could be swapped for a link to anywhere. A relative one is in the project.
        let is_outside = |path: &PathBuf| path.is_absolute() && !path.starts_with(self.spec.workdir());
        policy.writable.extend(configured.filter(is_outside).chain(self.project_folders()));
        let caches = ToolCaches { folder: self.runner.home.tool_caches(self.handle.id), writable: &policy.writable };
        caches.provide(invocation, self.spec.work_top(), policy.network)?;
        policy.writable.push(caches.folder);
        let repositories = run.repositories.clone().unwrap_or_else(|| self.repositories());
        policy.read_only = repositories.iter().map(|seen| seen.path.as_path().to_owned()).collect();
        Ok(())
    }

    /// What a command may write of the project: all of a copy, or the task's folder and the build folders above it.
    fn project_folders(&self) -> Vec<PathBuf> {
        let (workdir, top) = (self.spec.workdir(), self.spec.work_top());
        if self.spec.copy.is_some() {
            return vec![top.into()];
        }
        let above = workdir.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        let shared = above.flat_map(|folder| SHARED_BUILD_FOLDERS.map(|name| folder.join(name)));
        let is_build_folder = |folder: &PathBuf| {
            fs::symlink_metadata(folder).is_ok_and(|it| it.is_dir())
                && (folder.ends_with("node_modules") || folder.join(".rustc_info.json").exists())
        };
        shared.filter(is_build_folder).chain([workdir.into()]).collect()
    }

    pub(super) fn repositories(&self) -> Vec<SeenRepository> {
        blocking(|| git_guard::repositories(&self.project_folders(), &self.runner.private_paths(&self.spec)))
    }

    /// Notes what a confined run did to repositories, and disables those that it made.
    pub(super) fn inspect_repositories(&self, run: &Run, result: &mut RunResult) -> Result<()> {
        if run.repositories.is_none() && run.git.is_none() {
            return Ok(());
        }
        let now = self.repositories();
        let before = run.repositories.as_ref().unwrap_or(&now);
        let disabled = blocking(|| git_guard::disable_new(before, &now))?;
        result.git_changed = git_guard::any_replaced(before, &now)
            || run.git.is_some_and(|fingerprint| fingerprint != blocking(|| git_guard::fingerprint(before)));
        for path in disabled {
            let inner = path.strip_prefix(self.spec.workdir()).ok();
            // A test suite may leave one among its ignored files.
            let is_ignored = |inner: &Path| self.in_workdir(|workspace| workspace.is_ignored(&inner.into()));
            result.git_changed |= !inner.map_or(Ok(true), is_ignored)?;
            result.disabled_repositories.push(inner.unwrap_or(&path).to_string_lossy().into_owned());
        }
        Ok(())
    }
}

/// A last guard for unconfined commands. It knows only the plain forms.
pub(super) fn deletes_outside(argv: &[String]) -> bool {
    let program = argv[0].rsplit('/').next().unwrap_or_default();
    let outside = |argument: &String| {
        argument.starts_with(['/', '~']) || argument.split('/').any(|part| part == ".." || part == ".git")
    };
    ["rm", "rmdir", "unlink", "shred"].contains(&program) && argv[1..].iter().any(outside)
}
