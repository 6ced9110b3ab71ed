//! Who plays which role.

use std::collections::BTreeSet;

use bid_core::api::Submission;
use bid_core::config::{Config, Executor};
use bid_core::run::Role;
use bid_core::spec::{Entrants, Panel, Roles, Team};
use bid_core::{Code, Error, Result};

/// An `earlier` team is kept, with its settings read afresh, unless an executor is named.
pub fn team(config: &Config, submission: &Submission, earlier: Option<&Team>) -> Result<Team> {
    if submission.flow {
        return Ok(Team::Solo(Box::new(Executor::flow())));
    }
    if !submission.best_of.is_empty() {
        let reviewer = submission.reviewer.as_ref().unwrap_or(&config.default_executor);
        return Ok(Team::Solo(Box::new(config.executor(reviewer, &submission.env)?)));
    }
    let earlier = if submission.executor.is_some() { None } else { earlier };
    let inherited = |role| earlier.map(|team| &team.executor(role).name);
    let executor = |name: &String| config.executor(name, &submission.env);
    let usual = submission.executor.as_ref().unwrap_or(&config.default_executor);
    let cast = |named: &Option<String>, role| executor(named.as_ref().or(inherited(role)).unwrap_or(usual));
    let worker = cast(&submission.worker, Role::Worker)?;
    let named_roles = [&submission.manager, &submission.worker, &submission.reviewer, &submission.escalate]
        .iter()
        .any(|name| name.is_some())
        || !submission.panel.is_empty()
        || submission.agree.is_some();
    if worker.agent().is_some() && !submission.r#loop && !named_roles && !matches!(earlier, Some(Team::Loop(_))) {
        return Ok(Team::Solo(Box::new(worker)));
    }
    let earlier_escalation = inherited(Role::Escalation).filter(|name| Some(*name) != inherited(Role::Worker));
    let reviewer = cast(&submission.reviewer, Role::Reviewer)?;
    Ok(Team::Loop(Box::new(Roles {
        manager: cast(&submission.manager, Role::Manager)?,
        panel: panel(config, submission, &reviewer.name, earlier.and_then(Team::panel))?,
        reviewer,
        escalation: submission.escalate.as_ref().or(earlier_escalation).map(executor).transpose()?,
        worker,
    })))
}

fn panel(config: &Config, submission: &Submission, first: &str, earlier: Option<&Panel>) -> Result<Option<Panel>> {
    let earlier = if submission.reviewer.is_none() && submission.panel.is_empty() { earlier } else { None };
    let inherited = earlier.iter().flat_map(|panel| &panel.others).map(|executor| &executor.name);
    let names = Vec::from_iter(submission.panel.iter().chain(inherited).map(String::as_str));
    let seats = names.len() + 1;
    let quorum = submission.agree.or(earlier.map(|panel| panel.quorum)).unwrap_or(seats);
    if !(1..=seats).contains(&quorum) || BTreeSet::from_iter(names.iter().chain([&first])).len() < seats {
        let hint = "Give --reviewer once for each, and an --agree from 1 to their number.";
        return Err(Error::new(
            Code::InvalidRequest,
            format!("a panel needs {quorum} of {seats} different Reviewers to agree"),
            hint,
        ));
    }
    let others = names.iter().map(|name| config.executor(name, &submission.env)).collect::<Result<_>>()?;
    Ok((seats > 1).then_some(Panel { others, quorum }))
}

/// The executors of a `--best-of`, each of which must be one that a task could be given to.
pub fn entrants(config: &Config, submission: &Submission) -> Result<Option<Box<Entrants>>> {
    if submission.best_of.is_empty() {
        return Ok(None);
    }
    let mut secrets = BTreeSet::new();
    for name in &submission.best_of {
        secrets.extend(config.executor(name, &submission.env)?.secrets);
    }
    secrets.extend(submission.env.only(&config.pass_env).0.into_keys());
    let mut env = submission.env.storable();
    env.0.retain(|name, _| !secrets.contains(name));
    Ok(Some(Box::new(Entrants { executors: submission.best_of.clone(), env, secrets })))
}
