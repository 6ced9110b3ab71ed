//! Carrying out a claimed step or its reconciler, under a supervisor.

use bid_adapters::process::Invocation;
use bid_adapters::request;
use bid_core::Error;
use bid_core::config::{Variables, environment};
use bid_core::flow::{Act, Declared, Deed, Ending, Http, Operation, Verdict, Witness};

use super::{Driver, Halt};
use crate::supervisor::{Lease, Order, Reader};

const KEY_HEADER: &str = "Idempotency-Key";

impl Driver {
    pub(super) async fn do_deed(
        &self,
        declared: &Declared,
        act: &Act,
        run: u32,
        reconciles: bool,
    ) -> Result<Ending, Halt> {
        let deed = act.work.deed().ok_or_else(|| Error::internal("a claim was made for a step that runs nothing"))?;
        let lease = Lease::at(self.runner.home.effect_run(self.handle.id, run));
        let by = if reconciles { Witness::Reconciler } else { Witness::Program };
        if !lease.folder.exists() {
            return Ok(Ending::new(Verdict::Unknown, by, "the folder of its run is gone"));
        }
        Ok(match self.supervise(&lease, || self.deed_order(declared, act, deed, reconciles)).await? {
            Some(result) => Ending::of_run(result, reconciles),
            None if reconciles => Ending::new(Verdict::Unknown, by, "its reconciler was never started"),
            None => Ending::new(Verdict::NotHappened, by, "it was never started"),
        })
    }

    fn deed_order(&self, declared: &Declared, act: &Act, deed: &Deed, reconciles: bool) -> Result<Order, Halt> {
        let mut env = self.environment();
        env.inherit(environment::PROXIES.iter().chain(environment::WHEREABOUTS));
        env.0.extend(self.kept_secrets(&declared.definition.secrets)?.0);
        env.set("BID_IDEMPOTENCY_KEY", &act.key);
        env.set("BID_STEP", &act.label);
        let (argv, stdin) = match (&deed.operation, deed.reconcile.as_ref().filter(|_| reconciles)) {
            (_, Some(command)) | (Operation::Run(command), None) => {
                env.0.extend(command.env.clone());
                (command.argv.clone(), command.stdin.clone().unwrap_or_default())
            }
            (Operation::Http(http), None) => (
                vec![self.runner.bidctl.to_string_lossy().into_owned(), request::HELPER.into()],
                serde_json::json!(with_all_headers(http, &act.key, &env)).to_string(),
            ),
        };
        let invocation = Invocation { argv, cwd: self.spec.workdir().into(), env, stdin };
        let timeout = deed.timeout.0.as_secs_f64().ceil() as u64;
        Ok(Order { reader: Reader::Separate, ..self.basic_order(invocation, timeout) })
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
