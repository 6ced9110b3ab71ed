//! Declaring a task's flow or effects, and what is sent to them while it lives.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bid_core::api::{EffectCall, EffectView, Instruction, Submission};
use bid_core::config::Config;
use bid_core::flow::{Delegation, FlowDefinition, FlowForm, FlowSpec, StepAction, StepRunState};
use bid_core::run::Role;
use bid_core::spec::Team;
use bid_core::task::Task;
use bid_core::{Code, Error, Result, TaskId};

use super::tools::{self, Listings};
use crate::Runner;
use crate::tasks::Handle;

/// MCP clients give up on a call after about a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
const OUTPUT_BYTES: usize = 40_000;

/// What a task's flow or effects are declared from, beside the config.
pub struct Declaration<'a> {
    pub submission: &'a Submission,
    /// Whether another Runner may take it, and so may have the secrets that the submitter lacks.
    pub may_leave: bool,
    pub team: &'a Team,
    pub converses: bool,
    /// The tools of the conversation that it goes on from.
    pub earlier: Option<&'a FlowDefinition>,
    pub listings: &'a Listings,
}

pub fn declare(config: &Config, declaration: Declaration, task: TaskId, dir: &Path) -> Result<Option<Box<FlowSpec>>> {
    let Declaration { submission, may_leave, team, converses, earlier, listings } = declaration;
    let mut definition = match (&submission.effects, &submission.tools) {
        _ if submission.is_client_run => FlowDefinition::for_client(),
        _ if submission.flow => FlowDefinition::parse_as(FlowForm::Flow, &submission.prompt, "the flow")?,
        (Some(_), _) if team.executor(Role::Worker).agent().is_none() => {
            let hint = "Name one with --executor, or give a model the same file as --tools.";
            return Err(Error::new(Code::InvalidRequest, "only an agent can call effects", hint));
        }
        (Some(source), _) => FlowDefinition::parse_as(FlowForm::Effects, source, "the effects file")?,
        (None, Some(source)) => FlowDefinition::parse_as(FlowForm::Tools, source, "the tools file")?,
        (None, None) if converses => match earlier {
            Some(earlier) => FlowDefinition { unresolved: Default::default(), ..earlier.clone() },
            None => FlowDefinition::without_tools(),
        },
        (None, None) if submission.retrieve.is_empty() => return Ok(None),
        (None, None) => FlowDefinition::without_tools(),
    };
    tools::resolve(&mut definition, config, submission, listings)?;
    for step in definition.steps.clone() {
        let at_step = |error: Error| Error { message: format!("`{}`: {}", step.name, error.message), ..error };
        if let Some(delegation) = step.delegation() {
            definition.secrets.extend(rehearse_step(config, submission, &delegation, task).map_err(at_step)?);
        }
    }
    definition.set_inputs(&submission.inputs)?;
    definition.require_assertions()?;
    let (env, mut secrets) = (&submission.env, definition.secrets.clone());
    if let Some(name) = secrets.iter().find(|name| env.get(name).is_none() && !may_leave) {
        return Err(Error::new(
            Code::InvalidSetting,
            format!("the secret {name} is not set"),
            format!("Export {name} first."),
        ));
    }
    for step in &definition.steps {
        if let StepAction::Agent(delegation) = &step.work {
            secrets.extend(
                config.executor(delegation.executor.as_ref().unwrap_or(&config.default_executor), env)?.secrets,
            );
        }
    }
    let (nonce, mut env) = (uuid::Uuid::new_v4().simple().to_string(), env.storable());
    env.0.retain(|name, _| !secrets.contains(name));
    Ok(Some(Box::new(FlowSpec {
        definition,
        task,
        dir: dir.into(),
        nonce,
        secrets,
        env,
        files: submission.files.clone(),
    })))
}

/// Finds now what would refuse an agent step's tools, schema or retrievers later, and gives the secrets that they need.
fn rehearse_step(config: &Config, flow: &Submission, step: &Delegation, task: TaskId) -> Result<BTreeSet<String>> {
    let submission = &Submission { env: flow.env.clone(), ..Submission::of_step(step, &flow.files)? };
    let team = &super::team::team(config, submission, None)?;
    let converses = tools::conversation(submission, team, None)?.is_some();
    if converses {
        tools::alone(team)?;
    }
    let declaration = Declaration {
        submission,
        may_leave: flow.may_move(),
        team,
        converses,
        earlier: None,
        listings: &Listings::new(),
    };
    Ok(declare(config, declaration, task, Path::new(""))?.map(|flow| flow.definition.secrets).unwrap_or_default())
}

fn missing(field: &str) -> Error {
    Error::new(Code::InvalidRequest, format!("the request has no `{field}`"), "docs/spool.md describes each route.")
}

/// The task's driver is watching for these, so it needs no waking.
pub fn signal(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    let signal = instruction.signal.as_ref().ok_or_else(|| missing("signal"))?;
    runner.record(handle, |task| task.signal(signal).inspect(|_| resend(runner, task, instruction)))
}

pub fn approve(runner: &Arc<Runner>, handle: &Arc<Handle>, instruction: &Instruction) -> Result<()> {
    let decision = instruction.decision.as_ref().ok_or_else(|| missing("decision"))?;
    runner.record_at(handle, |task, at| task.take_decision(decision, at).inspect(|_| resend(runner, task, instruction)))
}

fn resend(runner: &Runner, task: &Task, instruction: &Instruction) {
    if !task.state.is_final() {
        runner.tasks.keep_secrets(task.id, &task.spec, &instruction.env);
    }
}

pub async fn call(runner: &Runner, handle: &Handle, EffectCall { name, arguments }: EffectCall) -> Result<EffectView> {
    let (mut position, mut repeated) = (0, false);
    runner.record(handle, |task| {
        let (answering, events) = task.call_effect(&name, &arguments)?;
        position = answering;
        repeated = events.is_empty();
        Ok(events)
    })?;
    let is_settled = |task: &Task| {
        !matches!(task.effects().step_runs[position].state(), StepRunState::Waiting | StepRunState::Running)
    };
    tokio::time::timeout(LONGEST_WAIT, handle.until(|task| is_settled(task) || task.effects().is_halted())).await.ok();
    let step_run =
        handle.read(|task| Some(task.effects().step_runs[position].view(task.spec.effects.as_deref()?, OUTPUT_BYTES)));
    Ok(EffectView { repeated, step_run: step_run.ok_or_else(|| Error::internal("an effect has no definition"))? })
}
