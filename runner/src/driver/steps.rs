//! Carrying out a claimed step or its reconciler, under a supervisor.

use bid_adapters::process::Invocation;
use bid_adapters::{mcp, request};
use bid_core::Error;
use bid_core::config::{Variables, environment};
use bid_core::flow::{ExternalCall, FlowSpec, Http, Operation, OutcomeSource, StepOutcome, StepRun, StepVerdict};

use super::{Driver, Halt};
use crate::supervisor::{Lease, Reader, RunSpec};

const KEY_HEADER: &str = "Idempotency-Key";

impl Driver {
    pub(super) async fn run_step(
        &self,
        flow: &FlowSpec,
        step_run: &StepRun,
        run: u32,
        reconciles: bool,
    ) -> Result<StepOutcome, Halt> {
        let call =
            step_run.work.call().ok_or_else(|| Error::internal("a claim was made for a step that runs nothing"))?;
        let lease = Lease::at(self.runner.home.effect_run(self.handle.id, run));
        let by = if reconciles { OutcomeSource::Reconciler } else { OutcomeSource::Program };
        Ok(
            match self
                .supervise(&lease, |task| task.closing, || self.step_run_spec(flow, step_run, call, reconciles))
                .await?
            {
                Some(result) => StepOutcome::of_run(result, reconciles),
                None if reconciles => StepOutcome::new(StepVerdict::Unknown, by, "its reconciler was never started"),
                None => StepOutcome::new(StepVerdict::NotHappened, by, "it was never started"),
            },
        )
    }

    fn step_run_spec(
        &self,
        flow: &FlowSpec,
        step_run: &StepRun,
        call: &ExternalCall,
        reconciles: bool,
    ) -> Result<RunSpec, Halt> {
        let mut env = self.environment();
        env.inherit(environment::PROXIES.iter().chain(environment::WHEREABOUTS));
        env.0.extend(self.kept_secrets(&flow.definition.secrets)?.0);
        env.set("BID_IDEMPOTENCY_KEY", &step_run.key);
        env.set("BID_STEP", &step_run.label);
        let reconciler = if reconciles { call.reconcile.as_ref() } else { None };
        let mut cwd = self.spec.workdir().to_owned();
        let (argv, stdin) = match (&call.operation, reconciler) {
            (_, Some(command)) | (Operation::Run(command), None) => {
                env.0.extend(command.env.clone());
                cwd = command.folder.clone().unwrap_or(cwd);
                (command.argv.clone(), command.stdin.clone().unwrap_or_default())
            }
            (Operation::Http(http), None) => (
                vec![self.runner.bidctl.to_string_lossy().into_owned(), request::HELPER.into()],
                serde_json::json!(with_all_headers(http, &step_run.key, &env)).to_string(),
            ),
            (Operation::Client, None) => return Err(Error::internal("a client carries out its own steps").into()),
            (Operation::Mcp(call), None) => (
                vec![self.runner.bidctl.to_string_lossy().into_owned(), mcp::HELPER.into()],
                serde_json::json!(mcp::Request::Call((**call).clone())).to_string(),
            ),
        };
        let invocation = Invocation { argv, cwd, env, stdin };
        let timeout = call.timeout.0.as_secs_f64().ceil() as u64;
        let start_by = self.handle.read(|task| task.lease()).map(|lease| step_run.since + lease);
        Ok(RunSpec { reader: Reader::Separate, start_by, ..self.plain_run_spec(invocation, timeout) })
    }
}

fn with_all_headers(http: &Http, key: &str, secrets: &Variables) -> Http {
    let mut http = http.clone();
    let secret = |(header, name): (String, String)| (header, secrets.get(&name).unwrap_or_default().to_owned());
    http.headers.extend(std::mem::take(&mut http.secret_headers).into_iter().map(secret));
    if !http.headers.keys().any(|name| name.eq_ignore_ascii_case(KEY_HEADER)) {
        http.headers.insert(KEY_HEADER.into(), key.into());
    }
    http
}
