//! A task's evidence together with what it rested on, all under one checkpoint: shared states, and a grant's standing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use super::excerpt::Excerpt;
use super::states::{ProvenState, ProvenStates};
use super::{Consistency, EvidenceFile, Material, Notary, Proven, require, unproven};
use crate::authority::Authority;
use crate::grant::{Chain, Grant};
use crate::journal::{GRANTS, state_subject};
use crate::keys::PublicKey;
use crate::shared::{Registry, StateEvent};
use crate::{Code, Error, Result, TaskId, TaskRef};

pub const FORMAT: &str = "bid dossier v1";

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct DossierRequest {
    pub task: Option<TaskRef>,
    pub states: Vec<String>,
    pub grant: Option<Grant>,
    /// Checkpoints that it is to be proved to continue.
    pub since: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Dossier {
    format: String,
    checkpoint: String,
    pub(super) task: Option<EvidenceFile>,
    states: Vec<Excerpt>,
    /// A grant, and every entry about grants.
    grant: Option<(Grant, Excerpt)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    growth: Option<Consistency>,
}

impl Notary<'_> {
    /// The states that those named are linked to come along.
    pub fn dossier(&self, task: Option<TaskId>, request: DossierRequest) -> Result<Dossier> {
        let DossierRequest { mut states, grant, since, .. } = request;
        let (size, mut names) = (self.journal.size()?, BTreeSet::new());
        while let Some(name) = states.pop() {
            let Some(StateEvent::Created { registry, .. }) =
                self.journal.state_entries(&name, 0, 1)?.pop().map(|it| it.event)
            else {
                return Err(Error::new(
                    Code::UnknownState,
                    format!("there is no state {name:?}"),
                    "`bidctl state show` lists them.",
                ));
            };
            if names.insert(name.clone()) {
                states.extend(Registry::parse(&registry, &name)?.sources().into_iter().map(str::to_owned));
            }
        }
        grant.iter().try_for_each(|grant| grant.open(&self.key.public).map(drop))?;
        Ok(Dossier {
            growth: since.map(|file| self.consistency_at(&file, size)).transpose()?,
            format: FORMAT.into(),
            checkpoint: self.checkpoint_at(size)?,
            task: task.map(|task| self.evidence_at(task, size)).transpose()?,
            states: names.iter().map(|name| self.whole(&state_subject(name), size)).collect::<Result<_>>()?,
            grant: grant.map(|grant| Ok::<_, Error>((grant, self.whole(GRANTS, size)?))).transpose()?,
        })
    }
}

impl Dossier {
    pub(super) fn verify(&self, key: &PublicKey) -> Result<(Proven, Material)> {
        let (checkpoint, mut states) = (Checkpoint::open(&self.checkpoint, key)?, BTreeMap::new());
        for excerpt in &self.states {
            let name = excerpt.subject.strip_prefix(&state_subject("")).filter(|_| excerpt.step.is_none());
            let name = name.ok_or_else(|| unproven(format!("{} is no whole state", excerpt.subject)))?;
            states.insert(name.to_owned(), excerpt.open(&checkpoint, key)?);
        }
        let (mut material, mut summary) =
            (Material { states: ProvenStates::replay(states)?, ..Material::default() }, None);
        if let Some(evidence) = &self.task {
            let (own, history) = evidence.open(key)?;
            require(own.root == checkpoint.root, "its task was sealed under another checkpoint")?;
            material.states.require_agreement(&history)?;
            summary = Some(Box::new(super::Summary::of(&history.task)));
            material.history = Some(history);
        }
        material.grant =
            self.grant.as_ref().map(|(grant, excerpt)| standing(grant, excerpt, &checkpoint, key)).transpose()?;
        if let Some((history, grant)) = material.history.as_ref().zip(material.grant.as_ref()) {
            let is_its_own = history.task.spec.grant.links().iter().any(|link| link.digest() == grant.last().digest());
            require(is_its_own, "its task did not run under its grant")?;
        }
        material.lineage =
            self.growth.as_ref().map_or(Ok(vec![checkpoint]), |it| it.verify(key).map(|(_, all)| all))?;
        require(material.lineage[0].root == checkpoint.root, "its proof of growth is for another checkpoint")?;
        let states: Vec<ProvenState> = material.states.summaries();
        Ok((Proven::Dossier { size: checkpoint.size, summary, states, grant: material.grant.clone() }, material))
    }
}

/// The grant's chain, if it had been neither revoked nor replaced as of the checkpoint.
fn standing(grant: &Grant, excerpt: &Excerpt, checkpoint: &Checkpoint, key: &PublicKey) -> Result<Chain> {
    require(excerpt.subject == GRANTS && excerpt.step.is_none(), "it lacks the entries about grants")?;
    let (chain, mut authority) = (grant.open(key)?, Authority::default());
    excerpt.open(checkpoint, key)?.into_iter().for_each(|entry| authority.apply(entry));
    match authority.lapse(&chain) {
        Some(lapse) => Err(Error::new(
            Code::VerificationFailed,
            format!("it is not current: {}", lapse.why),
            "Ask for a new grant.",
        )),
        None => Ok(chain),
    }
}
