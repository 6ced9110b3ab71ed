//! What this machine has for the tasks of other Runners.

use std::collections::{BTreeMap, BTreeSet};

use bid_adapters::process::Invocation;
use bid_core::api::Submission;
use bid_core::config::{Backend, Config, Executor, ExecutorEntry, ExecutorKind, Source, Variables, environment};
use bid_core::spec::{Mobility, Needs, Spec, Surroundings};
use bid_core::{Code, Error, Home, Result, TaskId, read_secret};
use serde::{Deserialize, Serialize};

use super::enrol::runner_name;
use crate::Runner;
use crate::commands::folders::{copy_of, managed_folder};

/// What a Runner tells the others of itself.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub version: String,
    pub executors: BTreeMap<String, ExecutorKind>,
    pub secrets: BTreeSet<String>,
}

/// A config, and the variables that it is read with.
pub struct Machine {
    pub config: Config,
    pub env: Variables,
}

impl Offer {
    pub fn of(home: &Home) -> Self {
        let mut offer = Self { version: env!("CARGO_PKG_VERSION").into(), ..Self::default() };
        let Ok(machine @ Machine { config, env }) = &Machine::of_runner(home) else { return offer };
        for name in config.executor_names().into_iter().filter(|name| machine.has_executor(name)) {
            offer.executors.extend(config.kind_of(name).map(|kind| (name.to_owned(), kind)));
        }
        offer.secrets.extend(env.only(config.runner.secrets.keys().chain(&config.pass_env)).0.into_keys());
        offer
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn read(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }
}

impl Machine {
    /// With the variables that the Runner was started with, and those of its secrets that can be read.
    pub fn of_runner(home: &Home) -> Result<Self> {
        let (config, mut env) = (Config::load(&home.config)?, Variables::default());
        env.inherit(Variables::names(&config));
        env.0.extend(
            config.runner.secrets.iter().filter_map(|(name, file)| Some((name.clone(), read_secret(file).ok()?))),
        );
        Ok(Self { config, env })
    }

    pub fn may_take(&self, name: &str, needs: &Needs) -> bool {
        let is = |runner: &Option<String>| runner.as_deref() == Some(name);
        is(&needs.suits) || (needs.on.is_none() || is(&needs.on)) && !is(&needs.not_on) && self.has(needs)
    }

    fn has(&self, needs: &Needs) -> bool {
        needs.executors.iter().all(|name| self.has_executor(name))
            && needs.secrets.iter().all(|name| self.env.get(name).is_some())
            && needs.paths.iter().all(|path| path.exists())
    }

    /// Whether its program or its model is here, with any key that the config names. A login cannot be checked.
    fn has_executor(&self, name: &str) -> bool {
        let Ok(executor) = self.config.executor(name, &self.env) else { return false };
        let is_installed = match &executor.backend {
            Backend::Agent(agent) => {
                let (argv, env) = (agent.argv.clone(), self.env.clone());
                Invocation { argv, cwd: "/".into(), env, stdin: String::new() }.program().is_ok_and(|it| it.is_file())
            }
            Backend::Model(model) => match &model.source {
                Source::Gguf(server) => server.gguf.exists(),
                // The built-in `local` counts only where it has been given an address.
                Source::Endpoint(_) => {
                    self.config.executor.contains_key(name) || self.env.get("BID_MODEL_ENDPOINT").is_some()
                }
                Source::Mock => true,
            },
            Backend::Flow => true,
        };
        let needs_key = executor.api_key_env.is_some() || executor.api_key_file.is_some();
        is_installed && (!needs_key || executor.api_key(&self.env).is_ok_and(|key| key.is_some()))
    }

    /// This machine's own executors, folders, variables and sandbox, for a task from another.
    pub fn surroundings(&self, runner: &Runner, id: TaskId, spec: &Spec) -> Result<Surroundings> {
        let Self { config, env } = self;
        let mut team = spec.team.clone();
        for executor in team.executors_mut().into_iter().filter(|it| !matches!(it.backend, Backend::Flow)) {
            *executor = self.counterpart(executor)?;
        }
        spec.model.iter().try_for_each(|name| team.worker_mut().use_model(name))?;
        let mut step_secrets =
            spec.effects.iter().flat_map(|flow| flow.definition.secrets.clone()).collect::<BTreeSet<_>>();
        for step in spec.flow().iter().flat_map(|flow| &flow.definition.steps).filter_map(|step| step.delegation()) {
            step_secrets
                .extend(config.executor(step.executor.as_ref().unwrap_or(&config.default_executor), env)?.secrets);
        }
        let mut sandbox = config.settings(env)?.sandbox;
        sandbox.check_network |= spec.settings.sandbox.check_network;
        let mut step_env = env.storable();
        step_env.0.retain(|name, _| !step_secrets.contains(name));
        Ok(Surroundings {
            dir: if spec.managed { managed_folder(runner, id) } else { spec.dir.clone() },
            copy: spec.copy.as_ref().map(|_| copy_of(runner, id, &spec.dir, spec.repository.as_deref())),
            team,
            env: env.only(environment::COMMON),
            sandbox,
            key_files: config.key_files(env),
            secret_files: BTreeMap::new(),
            step_env,
            step_secrets,
        })
    }

    fn counterpart(&self, theirs: &Executor) -> Result<Executor> {
        let ours = self.config.executor(&theirs.name, &self.env)?;
        if ours.agent().map(|agent| agent.kind) != theirs.agent().map(|agent| agent.kind) {
            let message =
                format!("the executor {} is of another kind here than where the task was submitted", ours.name);
            return Err(Error::new(Code::InvalidConfig, message, "Give a name the same `kind` on every Runner."));
        }
        Ok(ours)
    }
}

/// The config for a task that may move. It also knows the executors that only other Runners have, by their kinds.
pub fn with_others_executors(runner: &Runner, mut config: Config) -> Result<Config> {
    for member in runner.cluster.iter().map(|cluster| cluster.read_members()).collect::<Result<Vec<_>>>()?.concat() {
        for (name, kind) in Offer::read(&member.offer).executors {
            if config.kind_of(&name).is_err() {
                config.executor.insert(name, ExecutorEntry { kind: Some(kind), ..ExecutorEntry::default() });
            }
        }
    }
    Ok(config)
}

/// Lets `spec` move as the submission asks. It stays as it is where there is nowhere else to go.
pub fn mobilize(runner: &Runner, spec: &mut Spec, submission: &Submission) -> Result<()> {
    if !submission.may_move() {
        return Ok(());
    }
    let machine = Machine { config: Config::load(&runner.home.config)?, env: submission.env.clone() };
    let names = match (&runner.cluster, &submission.on) {
        (_, None) => Vec::new(),
        (Some(cluster), _) => cluster.read_members()?.into_iter().map(|member| member.name).collect(),
        (None, _) => vec![runner_name(&runner.home, &machine.config)?],
    };
    if let Some(name) = submission.on.as_ref().filter(|name| !names.contains(name)) {
        return Err(unknown_runner(name));
    }
    let Some(cluster) = runner.cluster.as_ref().filter(|cluster| submission.on.as_ref() != Some(&cluster.name)) else {
        return Ok(());
    };
    let mut steps = spec.flow().into_iter().flat_map(|flow| &flow.definition.steps);
    if spec.managed && steps.any(|step| step.delegation().is_some_and(|delegation| delegation.isolate)) {
        let message = "an isolated step's work would be applied to a folder that the flow has left";
        return Err(Error::new(
            Code::InvalidRequest,
            message,
            "Leave out the step's `isolate`, or --anywhere and --on.",
        ));
    }
    let lease = cluster.lease.as_secs() as u16;
    spec.mobility = Some(Box::new(Mobility { on: submission.on.clone(), suits_home: false, lease }));
    let suits_home = submission.on.is_none() && spec.needs().is_some_and(|needs| machine.has(&needs));
    spec.mobility.iter_mut().for_each(|mobility| mobility.suits_home = suits_home);
    Ok(())
}

pub fn unknown_runner(name: &str) -> Error {
    Error::new(Code::UnknownRunner, format!("there is no Runner named {name:?}"), "`bidctl runner list` shows them.")
}
