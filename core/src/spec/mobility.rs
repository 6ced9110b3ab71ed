//! What it takes for a task to run on another Runner than the one that it was submitted to.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::swap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Spec, Team};
use crate::Digest;
use crate::config::{Backend, SandboxSettings, Variables};

/// Given to a task that may move.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mobility {
    /// The only Runner that may run it.
    pub on: Option<String>,
    /// Whether the Runner that it was submitted to may, and had all that it needs.
    pub suits_home: bool,
    /// That Runner's lease, in seconds.
    pub lease: u16,
}

/// What a Runner must be or have to take a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Needs {
    pub on: Option<String>,
    /// A Runner that is known to have it all, and one that is known not to.
    pub suits: Option<String>,
    pub not_on: Option<String>,
    pub executors: BTreeSet<String>,
    pub secrets: BTreeSet<String>,
    pub paths: BTreeSet<PathBuf>,
}

/// Snapshots of a task's files as they were at home, from which another Runner makes its own.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Packed {
    /// Of its whole copy.
    pub top: Digest,
    /// Of the folder that it works in, which has the ignore rules of those above it.
    pub workdir: Digest,
}

/// The parts of a task's specification that belong to one machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Surroundings {
    pub dir: PathBuf,
    pub copy: Option<PathBuf>,
    pub team: Team,
    pub env: Variables,
    pub sandbox: SandboxSettings,
    pub key_files: Vec<PathBuf>,
    pub secret_files: BTreeMap<String, PathBuf>,
    /// What its flow's agent steps are submitted with.
    pub step_env: Variables,
    pub step_secrets: BTreeSet<String>,
}

impl Needs {
    /// Each in a few words.
    pub fn listed(&self) -> Vec<String> {
        let executors = self.executors.iter().map(|name| format!("the executor {name}"));
        let secrets = self.secrets.iter().map(|name| format!("the secret {name}"));
        executors.chain(secrets).chain(self.paths.iter().map(|path| path.display().to_string())).collect()
    }
}

impl Spec {
    /// Whether it works in a folder of the user's, which cannot be taken along.
    pub fn is_in_place(&self) -> bool {
        self.copy.is_none() && !self.managed
    }

    /// The snapshot whose ignore rules hold in `folder`, where the task is away from its repository.
    pub fn rules_in(&self, folder: &Path) -> Option<Digest> {
        let packed = self.unpacked?;
        if folder == self.workdir() { Some(packed.workdir) } else { (folder == self.work_top()).then_some(packed.top) }
    }

    /// `None` for a task that cannot move.
    pub fn needs(&self) -> Option<Needs> {
        let Mobility { on, suits_home, .. } = self.mobility.as_deref()?;
        let members = self.team.members().into_iter().filter(|member| !matches!(member.backend, Backend::Flow));
        let definition = self.effects.iter().map(|flow| &flow.definition);
        let steps = definition.clone().flat_map(|flow| &flow.steps).filter_map(|step| step.delegation()?.executor);
        let folder = self.is_in_place().then_some(&self.dir);
        Some(Needs {
            on: on.clone(),
            suits: self.runner.clone().filter(|_| *suits_home),
            not_on: self.runner.clone().filter(|_| !suits_home),
            executors: members.map(|member| member.name.clone()).chain(steps).collect(),
            secrets: definition.flat_map(|flow| &flow.secrets).chain(&self.check_variables).cloned().collect(),
            paths: folder.into_iter().chain(&self.images).chain(&self.input_files).cloned().collect(),
        })
    }

    /// Takes on `other`, and gives back the surroundings that it had.
    pub fn exchange(&mut self, mut other: Surroundings) -> Surroundings {
        swap(&mut self.dir, &mut other.dir);
        swap(&mut self.copy, &mut other.copy);
        swap(&mut self.team, &mut other.team);
        swap(&mut self.env, &mut other.env);
        swap(&mut self.settings.sandbox, &mut other.sandbox);
        swap(&mut self.key_files, &mut other.key_files);
        swap(&mut self.secret_files, &mut other.secret_files);
        if let Some(flow) = &mut self.effects {
            swap(&mut flow.env, &mut other.step_env);
            swap(&mut flow.secrets, &mut other.step_secrets);
        }
        other
    }
}
