//! Running a program: claim it durably, start it under a supervisor, record how it ended.

use std::time::Duration;

use bid_adapters::agent::{Attachments, TurnFiles};
use bid_adapters::process::Invocation;
use bid_adapters::sandbox::{Strength, git_guard};
use bid_core::config::{Agent, Variables, environment};
use bid_core::git::Repository;
use bid_core::outcome::{Outcome, Reason};
use bid_core::run::{AgentLaunch, Exit, Program, Progress, Run, RunResult};
use bid_core::snapshot::compare;
use bid_core::task::{Event, Task};
use bid_core::usage::Usage;
use bid_core::{Digest, Error, Result};

use super::confine::deletes_outside;
use super::team::told;
use super::{ActionResult, Driver, Halt};
use crate::blocking;
use crate::supervisor::{Lease, Reader, RunSpec};

const EFFECT_RETRY: Duration = Duration::from_secs(10);

impl Driver {
    pub(super) fn claim_run(&self, program: Program) -> ActionResult {
        let number = self.handle.read(|task| task.runs + 1);
        let (mut git, mut repositories, mut git_settings) = (None, None, None);
        if let Program::Agent(launch) = &program {
            self.require_budget()?;
            self.secrets(&self.executor(launch.role))?;
            git_settings = Some(self.git_settings());
        } else {
            self.require_grant()?;
            if matches!(program, Program::Check { .. } | Program::Baseline { .. }) {
                self.kept_secrets(&self.spec.check_variables)?;
            }
            match (self.runner.confinement(self.spec.settings.sandbox.allow_host_run), &program) {
                (Err(error), Program::Command { .. }) => return told(format!("RUN is refused: {error}.")),
                (Err(_), Program::Probe(_)) => {
                    // With no sandbox it is not run, which to the loop is a module that does not load.
                    let result = RunResult::new(Exit::NotStarted("there is no sandbox".into()));
                    let run = Run::new(number, program, self.snapshot()?);
                    return Ok(vec![Event::RunClaimed(run), Event::RunEnded { result, changes: Vec::new() }]);
                }
                (Err(error), _) => return Err(error.into()),
                (Ok(None), Program::Command { argv }) if deletes_outside(argv) => {
                    return told("RUN is refused: it deletes something outside the project.".into());
                }
                (Ok(None), _) | (Ok(_), Program::Probe(_)) => {}
                (Ok(Some(strength)), _) => {
                    let seen = repositories.insert(self.repositories());
                    git = (*strength == Strength::GitWritable).then(|| blocking(|| git_guard::fingerprint(seen)));
                }
            }
        }
        blocking(|| Lease::at(self.runner.home.run(self.handle.id, number)).prepare())?;
        let run = Run { git, repositories, git_settings, ..Run::new(number, program, self.snapshot()?) };
        Ok(vec![Event::RunClaimed(run)])
    }

    fn git_settings(&self) -> Digest {
        let repositories = [self.spec.workdir(), self.spec.work_top()].into_iter().filter_map(Repository::at);
        blocking(|| Digest::of(Vec::from_iter(repositories.flat_map(|it| it.settings_fingerprint().0))))
    }

    /// Sees the claimed run to its end. That is the same whether the claim was made a moment ago or by a Runner that has since died.
    pub(super) async fn await_run(&self) -> ActionResult {
        let Some(run) = self.handle.read(|task| task.run.clone()) else { return Ok(Vec::new()) };
        let lease = Lease::at(self.runner.home.run(self.handle.id, run.number));
        let is_cut_short = |task: &Task| task.closing || task.is_interrupted();
        let result = tokio::select! {
            result = self.supervise(&lease, is_cut_short, || self.run_spec(&run, &lease)) => result,
            () = self.serve_effects() => Ok(None),
            halt = self.follow(&run, &lease) => Err(halt),
        };
        self.handle.set_progress(Progress::default());
        self.record_with_retry(|task, _| Ok(task.deny_tool())).await?;
        let mut result = result?.unwrap_or_else(|| match self.handle.read(is_cut_short) {
            true => RunResult::new(Exit::Stopped),
            false => RunResult::new(Exit::NotStarted("its supervisor failed; see runner.log".into())),
        });
        if let Some(launch) = run.program.agent() {
            if result.usage == Usage::default() {
                result.usage = self.session_usage(launch, result.session.as_deref()).await.unwrap_or_default();
            }
            result.usage = self.executor(launch.role).priced(result.usage);
        }
        result.git_settings_changed = run.git_settings.is_some_and(|before| before != self.git_settings());
        self.inspect_repositories(&run, &mut result)?;
        // A confined probe cannot write, so whatever changed meanwhile is the user's doing.
        let is_read_only = matches!(run.program, Program::Probe(_)) && !self.spec.settings.sandbox.allow_host_run;
        let changes = match is_read_only {
            true => Vec::new(),
            false => self
                .in_workdir(|workspace| compare(workspace.objects, run.before, workspace.capture_since(run.before)?))?,
        };
        Ok(vec![Event::RunEnded { result, changes }])
    }

    /// What a run has used, from the agent's own record of its session.
    pub(super) async fn session_usage(&self, launch: &AgentLaunch, session: Option<&str>) -> Option<Usage> {
        let task = self.handle.task();
        let total =
            self.runner.agent_context(&task, task.executor(launch.role).agent()?).session_usage(session?).await?;
        Some(total.since(&launch.resume.as_ref().map(|earlier| earlier.used).unwrap_or_default()))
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
        is_cut_short: impl Fn(&Task) -> bool + Copy,
        run_spec: impl FnOnce() -> Result<RunSpec, Halt>,
    ) -> Result<Option<RunResult>, Halt> {
        let watch = async {
            if let Some(result) = lease.finished().await? {
                return Ok(Some(result));
            }
            if !self.handle.read(is_cut_short) {
                let mut supervisor = lease.start(&self.runner.bidctl, &run_spec()?).await?;
                lease.keeping_awake(supervisor.wait()).await.ok();
            }
            Ok::<_, Halt>(lease.finished().await?)
        };
        tokio::select! {
            biased;
            () = self.handle.until(is_cut_short) => {}
            result = watch => if let Some(result) = result? { return Ok(Some(result)) },
        }
        // A supervisor that an earlier Runner started could still be on its way to the lease.
        lease.stop();
        Ok(lease.finished().await?)
    }

    fn run_spec(&self, run: &Run, lease: &Lease) -> Result<RunSpec, Halt> {
        match &run.program {
            Program::Agent(launch) => self.agent_run_spec(launch, lease),
            _ => self.confined_run_spec(run),
        }
    }

    fn agent_run_spec(&self, launch: &AgentLaunch, lease: &Lease) -> Result<RunSpec, Halt> {
        let executor = &self.executor(launch.role);
        let agent = executor.agent().ok_or_else(|| Error::internal("an agent's run was meant for a model"))?;
        let left = self.runner.grants.dollars_left(&self.spec.grant)?.map_or(f64::MAX, |left| left.max(0.01));
        let agent = &Agent { budget_usd: agent.budget_usd.map(|usd| usd.min(left)), ..agent.clone() };
        let (task, (secrets, key)) = (self.handle.task(), self.secrets(executor)?);
        let mut agent_context = self.runner.agent_context(&task, agent);
        agent_context
            .env
            .0
            .extend(self.spec.repointed(secrets).0.into_iter().chain(executor.api_key_env.clone().zip(key)));
        super::import_from_copy(&self.spec, &mut agent_context.env);
        agent_context.env.set("BID_ROLE", launch.role.to_string());
        agent_context.env.set("BID_PERMISSION", launch.access.to_string());
        agent_context.env.inherit(environment::WHEREABOUTS);
        let effects =
            self.spec.effects.as_ref().filter(|flow| flow.is_for_agent()).map(|_| self.runner.bidctl.as_path());
        let attachments =
            Attachments { images: &self.spec.images, files: &self.spec.input_files, scratch: &lease.folder, effects };
        let mut invocation = blocking(|| agent_context.invocation(launch, &attachments))?;
        if let Err(cause) = blocking(|| agent_context.pin_program(&mut invocation)) {
            let summary = format!("{} was not started, since it runs outside the sandbox and {cause}.", executor.name);
            let hint = "Look at that file. If you trust it, name it by its full path in the executor's `argv`, and reassign the task.";
            return Err(Outcome::failed(Reason::ExecutorUnavailable, summary).with_hint(hint).into());
        }
        let turn = TurnFiles { answers: lease.answers(), has_effects: effects.is_some() };
        blocking(|| agent_context.interpose(&mut invocation, launch, &self.runner.bidctl, turn));
        Ok(RunSpec {
            reader: Reader::Agent { kind: agent.kind, resumed: launch.resume.clone() },
            idle_timeout: executor.idle_timeout,
            ..self.plain_run_spec(invocation, executor.timeout)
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
            umask: self.spec.settings.umask,
            scratch: None,
            tethered: false,
            start_by: None,
        }
    }

    pub(super) fn environment(&self) -> Variables {
        let mut env = blocking(|| self.spec.repointed(self.spec.env.clone()));
        env.set(environment::TASK_ID, self.handle.id.to_string());
        env
    }
}
