//! An auditor's own rules. A list that is left out allows anything, and what a rule needs must be in the file.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::Material;
use crate::config::Backend;
use crate::flow::StepAction;
use crate::keys::PublicKey;
use crate::task::{Event, Resumption, Task};
use crate::{Code, Digest, Error, Result, text};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Of the files of flows, effects and tools.
    flows: Option<Vec<Listed>>,
    registries: Option<Vec<Listed>>,
    issuers: Option<Vec<PublicKey>>,
    executors: Option<BTreeSet<String>>,
    assertions: Vec<String>,
}

/// A digest, with an error that says where to get one.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a digest is wanted here, as `flow check` or `state check` prints it")]
enum Listed {
    Digest(Digest),
}

impl Policy {
    /// `origin` names the file in errors.
    pub fn parse(source: &str, origin: &str) -> Result<Self> {
        let source = text::without_bom(source);
        toml::from_str(source).map_err(|error| {
            let line = text::line_at(source, error.span().map_or(0, |span| span.start));
            let hint = "Correct that line. docs/audit.md describes the file.";
            Error::new(Code::InvalidRequest, format!("{origin} line {line}: {}", error.message()), hint)
        })
    }

    /// Names the first rule that is broken.
    pub(super) fn judge(&self, material: &Material) -> Result<()> {
        let rules = [
            ("flows", self.judge_flows(material)),
            ("registries", self.judge_registries(material)),
            ("issuers", self.judge_issuers(material)),
            ("executors", self.judge_executors(material)),
            ("assertions", self.judge_assertions(material)),
        ];
        let Some((rule, problem)) = rules.into_iter().find_map(|(rule, verdict)| Some((rule, verdict.err()?))) else {
            return Ok(());
        };
        let hint = "The file is genuine. It does not show what this policy asks for.";
        Err(Error::new(Code::PolicyViolated, format!("it breaks the policy's `{rule}`: {problem}"), hint))
    }

    fn judge_flows(&self, material: &Material) -> Result<(), String> {
        let Some(allowed) = &self.flows else { return Ok(()) };
        let task = task_of(material)?;
        let flow = task.spec.effects.as_ref().ok_or_else(|| format!("{} ran no flow", task.id))?;
        let digest = flow.definition.source;
        allowed
            .contains(&Listed::Digest(digest))
            .then_some(())
            .ok_or_else(|| format!("its flow is {digest}, which is not listed"))
    }

    fn judge_registries(&self, material: &Material) -> Result<(), String> {
        let Some(allowed) = &self.registries else { return Ok(()) };
        let registries = &material.states.registries;
        if registries.is_empty() {
            task_of(material)?;
        }
        let steps =
            material.history.iter().flat_map(|history| &history.task.spec.effects).flat_map(|it| &it.definition.steps);
        for step in steps {
            let emitted = [&step.work].into_iter().chain(&step.undo).filter_map(|work| match work {
                StepAction::Emit(emission) => Some(&emission.state),
                _ => None,
            });
            if let Some(name) =
                emitted.chain(step.condition.iter().map(|it| &it.state)).find(|it| !registries.contains_key(*it))
            {
                return Err(format!("the state {name} is missing; `bidctl audit evidence ID --state {name}` adds it"));
            }
        }
        match registries.iter().find(|(_, registry)| !allowed.contains(&Listed::Digest(registry.source))) {
            Some((name, registry)) => {
                Err(format!("the registry of {name} is {}, which is not listed", registry.source))
            }
            None => Ok(()),
        }
    }

    fn judge_issuers(&self, material: &Material) -> Result<(), String> {
        let Some(allowed) = &self.issuers else { return Ok(()) };
        let chain = match (&material.history, &material.grant) {
            (None, Some(chain)) => chain,
            _ => &task_of(material)?.spec.grant,
        };
        let is_listed = |key: &PublicKey| allowed.iter().any(|other| other.is_same_key(key));
        chain.endorsers().any(is_listed).then_some(()).ok_or("no listed key has signed its grant".into())
    }

    fn judge_executors(&self, material: &Material) -> Result<(), String> {
        let Some(allowed) = &self.executors else { return Ok(()) };
        let spec = &task_of(material)?.spec;
        let teams =
            material.history.iter().flat_map(|history| &history.entries).filter_map(|entry| match &entry.event {
                Event::Submitted(spec) => Some(&spec.team),
                Event::Resumed(Resumption::Reassign(team)) => Some(&**team),
                _ => None,
            });
        let members = teams.flat_map(|team| team.members()).filter(|member| !matches!(member.backend, Backend::Flow));
        let mut names = Vec::from_iter(members.map(|member| member.name.clone()));
        names.extend(spec.entrants.iter().flat_map(|entrants| entrants.executors.clone()));
        for step in spec.effects.iter().flat_map(|flow| &flow.definition.steps) {
            let unnamed = || format!("the step {} does not name its executor", step.name);
            names.extend(step.delegation().map(|step| step.executor.ok_or_else(unnamed)).transpose()?);
        }
        names.iter().find(|name| !allowed.contains(*name)).map_or(Ok(()), |name| Err(format!("{name} is not listed")))
    }

    fn judge_assertions(&self, material: &Material) -> Result<(), String> {
        for claim in &self.assertions {
            let task = task_of(material)?;
            let flow = task.spec.effects.as_ref().ok_or_else(|| format!("{} ran no flow", task.id))?;
            if let Some(path) =
                flow.definition.test(claim).map_err(|problem| format!("{claim:?}: {problem}"))?.counterexample
            {
                return Err(format!("it is not true that {claim}; this path does not: {}", path.join(" -> ")));
            }
        }
        Ok(())
    }
}

fn task_of(material: &Material) -> Result<&Task, String> {
    material.history.as_ref().map(|history| &history.task).ok_or("the file holds no task's whole evidence".into())
}
