//! That one entry is in the journal, and that the journal has only grown since a checkpoint.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, hashes, in_base64};
use super::{Notary, Proven, require, unproven};
use crate::keys::PublicKey;
use crate::{Code, Error, Result, TaskId, regex};

pub const HEADER: &str = "c2sp.org/tlog-proof@v1\n";
pub const FORMAT: &str = "bid consistency v1";

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Consistency {
    format: String,
    old: String,
    new: String,
    proof: Vec<String>,
    /// The checkpoints before `old` in the same file, each with its own proof.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<(String, Vec<String>)>,
}

impl Notary<'_> {
    /// Of the task's last entry, unless one is named. The entry itself travels in the `extra` line.
    pub fn prove(&self, task: TaskId, number: Option<usize>) -> Result<String> {
        let size = self.journal.size()?;
        let leaves = self.journal.leaves(task, size)?;
        let leaf = number.unwrap_or(leaves.len()).checked_sub(1).and_then(|position| leaves.get(position));
        let leaf = leaf.ok_or_else(|| {
            Error::new(
                Code::InvalidRequest,
                format!("{task} has no such entry"),
                format!("Name one from 1 to {}.", leaves.len()),
            )
        })?;
        let path: String = self.journal.inclusion(leaf.index, size)?.iter().map(|hash| format!("{hash}\n")).collect();
        let (extra, checkpoint) = (BASE64_STANDARD.encode(&leaf.body), self.checkpoint_at(size)?);
        Ok(format!("{HEADER}extra {extra}\nindex {}\n{path}\n{checkpoint}", leaf.index))
    }

    /// With every checkpoint in `file`.
    pub fn consistency(&self, file: &str) -> Result<Consistency> {
        self.consistency_at(file, self.journal.size()?)
    }

    pub(super) fn consistency_at(&self, file: &str, size: u64) -> Result<Consistency> {
        let checkpoints = Checkpoint::open_all(&super::plain(file), &self.key.public)?;
        let prove = |(text, checkpoint): (String, Checkpoint)| Ok((text, self.extension(&checkpoint, size)?));
        let mut earlier = checkpoints.into_iter().map(prove).collect::<Result<Vec<_>>>()?;
        let (old, proof) = earlier.pop().unwrap_or_default();
        Ok(Consistency { format: FORMAT.into(), old, new: self.checkpoint_at(size)?, proof, earlier })
    }

    fn extension(&self, earlier: &Checkpoint, size: u64) -> Result<Vec<String>> {
        if earlier.size > size || self.journal.root(earlier.size)? != earlier.root {
            let message = format!("the journal no longer begins with the {} entries of that checkpoint", earlier.size);
            return Err(Error::new(
                Code::VerificationFailed,
                message,
                "It was rewritten, or restored from an older backup.",
            ));
        }
        let proof = if earlier.size == 0 { Vec::new() } else { self.journal.consistency(earlier.size, size)? };
        Ok(in_base64(proof))
    }
}

pub fn verify_inclusion(file: &str, key: &PublicKey) -> Result<(Proven, Vec<Checkpoint>)> {
    let parts = regex!(r"^.*\nextra (\S+)\nindex (0|[1-9]\d*)\n((?:\S+\n)*)\n((?s).*)$").captures(file);
    let parts = parts.ok_or_else(|| unproven("it is not laid out as a proof"))?;
    let (body, index) = (BASE64_STANDARD.decode(&parts[1]).map_err(unproven)?, parts[2].parse().map_err(unproven)?);
    let checkpoint = Checkpoint::open(&parts[4], key)?;
    checkpoint.require_leaf(index, &body, &Vec::from_iter(parts[3].lines().map(str::to_owned)))?;
    let entry = serde_json::from_slice(&body).map_err(unproven)?;
    Ok((Proven::Inclusion { size: checkpoint.size, index, entry }, vec![checkpoint]))
}

impl Consistency {
    pub(super) fn verify(&self, key: &PublicKey) -> Result<(Proven, Vec<Checkpoint>)> {
        let new = Checkpoint::open(&self.new, key)?;
        let extends = |old: &str, proof: &[String]| {
            let (old, proof) = (Checkpoint::open(old, key)?, hashes(proof)?);
            let extends = match old.size {
                0 => proof.is_empty(),
                _ => tlog_tiles::check_tree(&proof, new.size, new.root, old.size, old.root).is_ok(),
            };
            require(extends, "the new checkpoint does not extend the old one").map(|()| old)
        };
        let earlier = self.earlier.iter().map(|(old, proof)| extends(old, proof)).collect::<Result<Vec<_>>>()?;
        let (old, checkpoints) = (extends(&self.old, &self.proof)?, earlier.len() + 1);
        Ok((
            Proven::Consistency { size: new.size, old_size: old.size, checkpoints },
            [vec![new, old], earlier].concat(),
        ))
    }
}
