//! Calling a model, for a task or for a probe, over whichever of its endpoints answers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bid_adapters::model::{Endpoint, ModelCall, Pace, Quirks, mock};
use bid_core::api::{ProbeRequest, ProbeSample};
use bid_core::config::{Config, Executor, Model, Source, Variables, environment};
use bid_core::model::{Ending, ModelRequest, Reply};
use bid_core::outcome::{Outcome, Reason};
use bid_core::team::probes::PROBES;
use bid_core::usage::Usage;
use bid_core::{Code, Error, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::live::Drafter;
use crate::servers::InUse;
use crate::{Runner, lock};

/// For this long after it fails, an endpoint is tried last.
const REST: Duration = Duration::from_secs(60);

/// What all tasks know of each endpoint.
#[derive(Default)]
pub struct Traffic(Mutex<HashMap<String, Arc<EndpointState>>>);

#[derive(Default)]
struct EndpointState {
    pace: Pace,
    quirks: tokio::sync::Mutex<Quirks>,
    failed: Mutex<Option<Instant>>,
}

impl Traffic {
    fn endpoint_state(&self, model: &Model) -> Arc<EndpointState> {
        lock(&self.0).entry(format!("{:?} {}", model.source, model.name)).or_default().clone()
    }
}

pub struct ModelCaller<'a> {
    pub runner: &'a Runner,
    pub executor: &'a Executor,
    pub secrets: &'a Variables,
    pub env: &'a Variables,
    /// The servers that it keeps loaded between calls.
    pub servers: &'a Mutex<Vec<InUse>>,
    pub drafter: Option<&'a Drafter<'a>>,
    /// What each endpoint that was asked has reported.
    pub used: Mutex<Vec<Usage>>,
}

#[derive(Clone, Copy)]
struct Route<'a> {
    /// Among several, from 1.
    number: Option<usize>,
    executor: &'a Executor,
    model: &'a Model,
}

impl<'a> ModelCaller<'a> {
    /// All that its calls have used, with those that failed or lost a race.
    pub fn usage(&self) -> Usage {
        lock(&self.used).iter().fold(Usage::default(), |total, usage| total.plus(usage))
    }

    /// Each of several endpoints gets one try, and only then are those whose trouble may pass tried with patience.
    pub async fn call(&self, request: &ModelRequest) -> Result<Reply, Outcome> {
        let is_several = self.executor.endpoints().count() > 1;
        let route = |(number, executor): (usize, &'a Executor)| {
            Some(Route { number: is_several.then_some(number), executor, model: executor.model()? })
        };
        let mut routes = Vec::from_iter((1..).zip(self.executor.endpoints()).filter_map(route));
        routes.sort_by_cached_key(|route| {
            lock(&self.runner.traffic.endpoint_state(route.model).failed).is_some_and(|time| time.elapsed() < REST)
        });
        let failures = match self.race(routes, request, !is_several).await {
            Ok(reply) => return Ok(reply),
            Err(failures) => failures,
        };
        let may_pass = |outcome: &Outcome| {
            matches!(outcome.reason, Some(Reason::ModelUnreachable | Reason::ModelServerFailed | Reason::UsageLimit))
        };
        let again = failures.iter().filter(|(_, outcome)| is_several && may_pass(outcome)).map(|(route, _)| *route);
        self.race(again.collect(), request, true).await.map_err(|_| {
            let join =
                |all: Outcome, next: Outcome| Outcome { summary: format!("{}\n{}", all.summary, next.summary), ..all };
            let all = failures.into_iter().map(|(_, outcome)| outcome).reduce(join);
            all.unwrap_or_else(|| unreachable!("only a model is asked"))
        })
    }

    /// The next route starts when one fails or, with hedging, is slow. The first reply wins, and the rest are hung up on.
    async fn race(
        &self,
        routes: Vec<Route<'a>>,
        request: &ModelRequest,
        retries: bool,
    ) -> Result<Reply, Vec<(Route<'a>, Outcome)>> {
        let hedge = self.executor.model().and_then(|model| model.hedge_after).map(Duration::from_secs_f64);
        let (mut waiting, mut asked, mut failures) = (routes.into_iter(), FuturesUnordered::new(), Vec::new());
        loop {
            asked.extend(waiting.next().map(|route| async move { (route, self.ask(route, request, retries).await) }));
            let patience = match hedge {
                Some(hedge) if waiting.len() > 0 => hedge,
                _ => Duration::MAX,
            };
            match tokio::time::timeout(patience, asked.next()).await {
                Ok(Some((_, Ok(reply)))) => return Ok(reply),
                Ok(Some((route, Err(outcome)))) => {
                    *lock(&self.runner.traffic.endpoint_state(route.model).failed) = Some(Instant::now());
                    failures.push((route, outcome));
                }
                Ok(None) => return Err(failures),
                Err(_) => {}
            }
        }
    }

    async fn ask(
        &self,
        Route { number, executor, model }: Route<'_>,
        request: &ModelRequest,
        retries: bool,
    ) -> Result<Reply, Outcome> {
        let (url, key) = match &model.source {
            Source::Mock => return Ok(mock::reply(request)),
            Source::Endpoint(url) => {
                let unreadable =
                    |error: Error| Outcome::needs_recovery(Reason::StorageError, error.message, error.hint);
                (url.clone(), executor.api_key(self.secrets).map_err(unreadable)?)
            }
            Source::Gguf(server) => {
                let in_use = self.runner.servers.reserve(server);
                let address = in_use.address(self.runner, server, self.env).await?;
                let mut held = lock(self.servers);
                if !held.iter().any(|held| held.is_same_server(&in_use)) {
                    held.push(in_use);
                }
                (address.url, Some(address.key))
            }
        };
        let [total, idle] =
            [executor.timeout, executor.idle_timeout.unwrap_or(executor.timeout)].map(Duration::from_secs);
        let (endpoint, endpoint_state) =
            (&Endpoint::new(&url, model.api, &model.name, key)?, self.runner.traffic.endpoint_state(model));
        let on_text = &|text: &str| self.drafter.iter().for_each(|drafter| drafter.write(number.unwrap_or(0), text));
        let slot = {
            let mut used = lock(&self.used);
            used.push(Usage::default());
            used.len() - 1
        };
        let on_usage = &|usage| lock(&self.used)[slot] = executor.priced(usage);
        let call = ModelCall {
            endpoint,
            model,
            request,
            total,
            idle,
            pace: &endpoint_state.pace,
            quirks: &endpoint_state.quirks,
            retries,
            on_text,
            on_usage,
        };
        let reply = call.reply().await.inspect_err(|_| on_text(""))?;
        Ok(Reply { endpoint: number, ..reply })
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
    let caller = ModelCaller {
        runner,
        executor,
        secrets: &env,
        env: &env.only(environment::COMMON),
        servers: &Mutex::default(),
        drafter: None,
        used: Default::default(),
    };
    let reply = caller.call(&probe.request()).await;
    let reply =
        reply.map_err(|outcome| Error::new(Code::ModelFailed, outcome.summary, outcome.hint.unwrap_or_default()))?;
    let said = reply.transcript();
    Ok(ProbeSample { obeyed: reply.ending == Ending::Complete && (probe.grade)(&said), reply: said })
}
