//! Calling a model, for a task or for a probe.

use std::time::Duration;

use bid_adapters::model::{Call, Endpoint, mock};
use bid_core::api::{ProbeRequest, ProbeSample};
use bid_core::breakdown::probes::PROBES;
use bid_core::breakdown::{Ending, ModelRequest, Reply};
use bid_core::config::{Backend, Config, Executor, Source, Variables, environment};
use bid_core::task::Outcome;
use bid_core::{Code, Error, Result};

use crate::Runner;
use crate::servers::InUse;

pub struct Caller<'a> {
    pub executor: &'a Executor,
    pub key: Option<String>,
    pub env: &'a Variables,
    /// The servers that it keeps loaded between calls.
    pub servers: &'a mut Vec<InUse>,
}

impl Caller<'_> {
    pub async fn call(self, runner: &Runner, request: &ModelRequest) -> Result<Reply, Outcome> {
        let executor = self.executor;
        let Backend::Model(model) = &executor.backend else { unreachable!("only a model is asked") };
        let (url, key) = match &model.source {
            Source::Mock => return Ok(mock::reply(request)),
            Source::Endpoint(url) => (url.clone(), self.key),
            Source::Gguf(server) => {
                let in_use = runner.servers.reserve(server);
                let address = in_use.address(runner, server, self.env).await?;
                if !self.servers.iter().any(|held| held.is_same_server(&in_use)) {
                    self.servers.push(in_use);
                }
                (address.url, Some(address.key))
            }
        };
        let [total, idle] =
            [executor.timeout, executor.idle_timeout.unwrap_or(executor.timeout)].map(Duration::from_secs);
        Ok(Call { endpoint: &Endpoint::new(&url, key)?, model, request, total, idle }.reply().await?)
    }
}

pub async fn probe(runner: &Runner, id: &str, ProbeRequest { executor, env }: ProbeRequest) -> Result<ProbeSample> {
    let unknown =
        || Error::new(Code::InvalidRequest, format!("there is no probe {id}"), "docs/rulebook.md lists them.");
    let probe = PROBES.iter().find(|probe| probe.id == id).ok_or_else(unknown)?;
    let executor = &Config::load(&runner.home.config)?.executor(executor.as_deref().unwrap_or("local"), &env)?;
    if executor.agent().is_some() {
        return Err(Error::new(
            Code::InvalidRequest,
            format!("{} is an agent", executor.name),
            "Only a model can be probed.",
        ));
    }
    let (key, env) = (executor.api_key(&env)?, &env.only(environment::COMMON));
    let reply = Caller { executor, key, env, servers: &mut Vec::new() }.call(runner, &probe.request()).await;
    let reply =
        reply.map_err(|outcome| Error::new(Code::ModelFailed, outcome.summary, outcome.hint.unwrap_or_default()))?;
    Ok(ProbeSample { obeyed: reply.ending == Ending::Complete && (probe.grade)(&reply.text), reply: reply.text })
}
