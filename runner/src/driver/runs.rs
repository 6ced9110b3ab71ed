//! Running a program: claim it durably, start it under a supervisor, record how it ended.

use std::time::Duration;

use bid_adapters::agent::{AgentContext, Attachments};
use bid_adapters::process::Invocation;
use bid_adapters::sandbox::{self, Policy, Strength};
use bid_core::config::{Agent, Variables, environment};
use bid_core::run::{AgentLaunch, Exit, Program, Run, RunResult};
use bid_core::snapshot::compare;
use bid_core::task::Event;
use bid_core::{Code, Error, Result};

use super::team::told;
use super::{ActionResult, Driver, Halt};
use crate::supervisor::{Lease, Reader, RunSpec};
use crate::{Runner, blocking};

const EFFECT_RETRY: Duration = Duration::from_secs(10);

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
    pub(super) fn claim_run(&self, program: Program) -> ActionResult {
        let number = self.handle.read(|task| task.runs + 1);
        let mut git = None;
        if let Program::Agent(launch) = &program {
            self.require_budget()?;
            self.secrets(&self.executor(launch.role))?;
        } else {
            match (self.runner.confinement(self.spec.settings.sandbox.allow_host_run), &program) {
                (Err(error), Program::Command { .. }) => return told(format!("RUN is refused: {error}.")),
                (Err(_), Program::Probe(_)) => {
                    // With no sandbox it is not run, which to the loop is a module that does not load.
                    let result = RunResult::new(Exit::NotStarted("there is no sandbox".into()));
                    let run = Run { number, program, before: self.snapshot()?, git };
                    return Ok(vec![Event::RunClaimed(run), Event::RunEnded { result, changes: Vec::new() }]);
                }
                (Err(error), _) => return Err(error.into()),
                (Ok(None), Program::Command { argv }) if deletes_outside(argv) => {
                    return told("RUN is refused: it deletes something outside the project.".into());
                }
                (Ok(Some(Strength::GitWritable)), _) => {
                    git = Some(blocking(|| sandbox::git_fingerprint(self.spec.workdir())))
                }
                (Ok(_), _) => {}
            }
        }
        blocking(|| Lease::at(self.runner.home.run(self.handle.id, number)).prepare())?;
        Ok(vec![Event::RunClaimed(Run { number, program, before: self.snapshot()?, git })])
    }

    /// Sees the claimed run to its end. That is the same whether the claim was made a moment ago or by a Runner that has since died.
    pub(super) async fn await_run(&self) -> ActionResult {
        let Some(run) = self.handle.read(|task| task.run.clone()) else { return Ok(Vec::new()) };
        let lease = Lease::at(self.runner.home.run(self.handle.id, run.number));
        let result = tokio::select! {
            result = self.supervise(&lease, || self.run_spec(&run, &lease)) => result?,
            () = self.serve_effects() => None,
        };
        let mut result = result.unwrap_or_else(|| match self.handle.read(|task| task.closing) {
            true => RunResult::new(Exit::Stopped),
            false => RunResult::new(Exit::NotStarted("its supervisor failed; see runner.log".into())),
        });
        if let Some(launch) = run.program.agent() {
            let executor = self.executor(launch.role);
            if let Some((agent, session)) = executor.agent().zip(result.session.as_ref())
                && let Some(total) = self.agent_context(agent).session_usage(session).await
            {
                result.usage = total.since(&launch.resume.as_ref().map(|earlier| earlier.used).unwrap_or_default());
            }
            result.usage = executor.priced(result.usage);
        }
        result.git_changed =
            run.git.is_some_and(|before| before != blocking(|| sandbox::git_fingerprint(self.spec.workdir())));
        // A confined probe cannot write, so whatever changed meanwhile is the user's doing.
        let is_read_only = matches!(run.program, Program::Probe(_)) && !self.spec.settings.sandbox.allow_host_run;
        let changes = match is_read_only {
            true => Vec::new(),
            false => self
                .in_workdir(|workspace| compare(workspace.objects, run.before, workspace.capture_since(run.before)?))?,
        };
        Ok(vec![Event::RunEnded { result, changes }])
    }

    /// Drives an agent's effects, and never returns: the agent must be seen to its end even if its effects cannot be.
    /// After an error they are tried again, and one that remains stops the task once the run is over.
    async fn serve_effects(&self) {
        loop {
            if let Err(Halt(outcome)) = self.drive_effects_until(|_, _| false).await {
                tracing::warn!(task = %self.handle.id, cause = outcome.summary, "could not carry out an effect");
            }
            tokio::time::sleep(EFFECT_RETRY).await;
        }
    }

    /// Starts the run if it never started, and waits for its end. `None` means that it did not start, and never will.
    pub(super) async fn supervise(
        &self,
        lease: &Lease,
        run_spec: impl FnOnce() -> Result<RunSpec, Halt>,
    ) -> Result<Option<RunResult>, Halt> {
        let watch = async {
            if let Some(result) = lease.finished().await? {
                return Ok(Some(result));
            }
            if !self.handle.read(|task| task.closing) {
                let mut supervisor = lease.start(&self.runner.bidctl, &run_spec()?).await?;
                lease.keeping_awake(supervisor.wait()).await.ok();
            }
            Ok::<_, Halt>(lease.finished().await?)
        };
        tokio::select! {
            biased;
            () = self.handle.until(|task| task.closing) => {}
            result = watch => if let Some(result) = result? { return Ok(Some(result)) },
        }
        // A supervisor that an earlier Runner started could still be on its way to the lease.
        lease.stop();
        Ok(lease.finished().await?)
    }

    fn run_spec(&self, run: &Run, lease: &Lease) -> Result<RunSpec, Halt> {
        let settings = &self.spec.settings;
        let mut stdin = String::new();
        let (argv, timeout, network) = match &run.program {
            Program::Agent(launch) => return self.agent_run_spec(launch, lease),
            Program::Check { command } | Program::Baseline { command } => (
                vec!["/bin/sh".into(), "-c".into(), command.clone()],
                settings.checks.timeout,
                settings.sandbox.check_network,
            ),
            Program::Command { argv } => (argv.clone(), settings.r#loop.run_timeout, false),
            Program::Probe(probe) => {
                let (argv, input) = probe.command();
                stdin = input;
                (argv, settings.r#loop.run_timeout, false)
            }
        };
        let workdir = self.spec.workdir();
        let scratch = std::env::temp_dir().join(format!("bid-{}", &uuid::Uuid::new_v4().simple().to_string()[..16]));
        let mut invocation = Invocation { argv, cwd: workdir.into(), env: self.environment(), stdin };
        invocation.env.set("TMPDIR", scratch.to_string_lossy());
        // Python trusts bytecode by whole seconds and size, so it would test a file's previous content.
        invocation.env.set("PYTHONDONTWRITEBYTECODE", "1");
        // The checks run before the work too, and their cache is no part of it.
        invocation.env.set("PYTEST_ADDOPTS", format!("-o 'cache_dir={}'", scratch.join("pytest").display()));
        if let Some(strength) = self.runner.confinement(settings.sandbox.allow_host_run)? {
            let caches: Vec<_> = settings.sandbox.writable.iter().map(|path| self.spec.env.expand(path)).collect();
            if caches.is_empty() {
                // Go does not run without a cache that it can write.
                invocation.env.set("GOCACHE", scratch.join("go").to_string_lossy());
            }
            if !network {
                invocation.env.set("CARGO_NET_OFFLINE", "true");
            }
            let mut policy = Policy {
                writable: vec![scratch.clone()],
                read_only: Vec::new(),
                strict: *strength == Strength::Full,
                hidden: self.runner.private_paths(&self.spec),
                network,
            };
            // A probe loads the project's code and makes a model's calls, and has no business writing there.
            if !matches!(run.program, Program::Probe(_)) {
                policy.writable.extend([workdir.into()].into_iter().chain(caches));
                policy.read_only = blocking(|| sandbox::repositories(workdir));
            }
            policy.wrap(&self.runner.bidctl, &mut invocation)?;
        }
        Ok(RunSpec { scratch: Some(scratch), ..self.plain_run_spec(invocation, timeout.get()) })
    }

    fn agent_run_spec(&self, launch: &AgentLaunch, lease: &Lease) -> Result<RunSpec, Halt> {
        let executor = &self.executor(launch.role);
        let agent = executor.agent().ok_or_else(|| Error::internal("an agent's run was meant for a model"))?;
        let left = self.runner.grants.dollars_left(&self.spec.grant)?.map_or(f64::MAX, |left| left.max(0.01));
        let agent = &Agent { budget_usd: agent.budget_usd.map(|usd| usd.min(left)), ..agent.clone() };
        let (mut agent_context, (secrets, key)) = (self.agent_context(agent), self.secrets(executor)?);
        agent_context.env.0.extend(secrets.0.into_iter().chain(executor.api_key_env.clone().zip(key)));
        agent_context.env.set("BID_ROLE", launch.role.to_string());
        agent_context.env.set("BID_PERMISSION", launch.access.to_string());
        agent_context.env.inherit(environment::WHEREABOUTS);
        let effects = self.spec.effects.as_ref().map(|_| self.runner.bidctl.as_path());
        let attachments =
            Attachments { images: &self.spec.images, files: &self.spec.input_files, scratch: &lease.folder, effects };
        Ok(RunSpec {
            reader: Reader::Agent { kind: agent.kind, resumed: launch.resume.clone() },
            idle_timeout: executor.idle_timeout,
            ..self.plain_run_spec(agent_context.invocation(launch, &attachments)?, executor.timeout)
        })
    }

    pub(super) fn plain_run_spec(&self, invocation: Invocation, timeout: u64) -> RunSpec {
        let log_bytes = u64::from(self.spec.settings.runs.log_mb.get()) << 20;
        RunSpec {
            invocation,
            reader: Reader::Plain,
            timeout: Some(timeout),
            idle_timeout: None,
            log_bytes,
            scratch: None,
            tethered: false,
        }
    }

    pub(super) fn agent_context<'a>(&'a self, agent: &'a Agent) -> AgentContext<'a> {
        let folder = Some(self.spec.workdir()).filter(|folder| folder.is_dir()).unwrap_or(&self.runner.home.data);
        AgentContext { agent, folder, env: self.environment(), distrusts_folder: self.spec.sandboxed_caller }
    }

    pub(super) fn environment(&self) -> Variables {
        let mut env = self.spec.env.clone();
        env.set(environment::TASK_ID, self.handle.id.to_string());
        env
    }
}

/// A last guard for unconfined commands. It knows only the plain forms.
fn deletes_outside(argv: &[String]) -> bool {
    let program = argv[0].rsplit('/').next().unwrap_or_default();
    let outside = |argument: &String| {
        argument.starts_with(['/', '~']) || argument.split('/').any(|part| part == ".." || part == ".git")
    };
    ["rm", "rmdir", "unlink", "shred"].contains(&program) && argv[1..].iter().any(outside)
}
