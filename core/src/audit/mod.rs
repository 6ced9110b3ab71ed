//! Proof of what the journal holds. Checking needs only the file and a public key.

mod checkpoint;
mod evidence;
mod proof;
mod summary;

use serde::{Deserialize, Serialize};

pub use evidence::EvidenceFile;
pub use proof::Consistency;
pub use summary::Summary;

use crate::enrolment::Enrolment;
use crate::grant::{self, Chain, Grant};
use crate::journal::Journal;
use crate::keys::{PrivateKey, PublicKey};
use crate::{Code, Error, Home, Result, text};

/// Signs for one journal. Whatever it can read has been synced.
pub struct Notary<'a> {
    pub journal: &'a Journal,
    pub key: PrivateKey,
}

/// The public half of the journal's key. A home that has joined a shared store knows it without having the key.
pub fn public_key(home: &Home) -> Result<PublicKey> {
    match Enrolment::of(home)? {
        Some(enrolment) => Ok(enrolment.audit_key),
        None => Ok(journal_key(home)?.public),
    }
}

/// Made on first use, unless the journal is shared and has one. Its name is the journal's name in checkpoints.
pub fn journal_key(home: &Home) -> Result<PrivateKey> {
    let (path, name) = (home.audit_key(), format!("bid-{}", &uuid::Uuid::new_v4().simple().to_string()[..16]));
    if let Some(Enrolment { audit_key, .. }) = Enrolment::of(home)? {
        return PrivateKey::read(&path).ok().filter(|key| key.public == audit_key).ok_or_else(|| {
            let hint = format!("Copy audit.key to {} from the home that made the store.", path.display());
            Error::new(Code::InvalidKey, format!("this Runner lacks the store's key, {}", audit_key.name()), hint)
        });
    }
    match path.exists() {
        true => PrivateKey::read(&path),
        // Another process may have been first.
        false => PrivateKey::create(&path, &name).or_else(|error| PrivateKey::read(&path).map_err(|_| error)),
    }
}

/// What a file was found to prove.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Proven {
    Evidence { size: u64, entries: usize, summary: Box<Summary> },
    Inclusion { size: u64, index: u64, entry: serde_json::Value },
    Consistency { size: u64, old_size: u64 },
    Checkpoint { size: u64 },
    Grant { chain: Chain },
}

/// For any file that `bidctl audit` or `bidctl grant` prints.
pub fn verify(file: &str, key: &PublicKey) -> Result<Proven> {
    #[derive(Deserialize)]
    struct Labelled {
        format: String,
    }
    let file = text::without_bom(file);
    if !file.trim_start().starts_with('{') {
        let file = file.replace("\r\n", "\n");
        return match file.starts_with(proof::HEADER) {
            true => proof::verify_inclusion(&file, key),
            false => {
                checkpoint::Checkpoint::open(&file, key).map(|checkpoint| Proven::Checkpoint { size: checkpoint.size })
            }
        };
    }
    match serde_json::from_str::<Labelled>(file).map_err(unproven)?.format.as_str() {
        evidence::FORMAT => serde_json::from_str::<EvidenceFile>(file).map_err(unproven)?.verify(key),
        proof::FORMAT => serde_json::from_str::<Consistency>(file).map_err(unproven)?.verify(key),
        grant::FORMAT => Ok(Proven::Grant { chain: serde_json::from_str::<Grant>(file).map_err(unproven)?.open(key)? }),
        other => Err(unproven(format!("its format {:?} is unknown to this bidctl", text::one_line(other, 50)))),
    }
}

fn unproven(problem: impl std::fmt::Display) -> Error {
    let hint = "It has been altered, or the key is not that of the journal that it came from.";
    Error::new(Code::VerificationFailed, format!("it does not verify: {problem}"), hint)
}

fn require(holds: bool, problem: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(unproven(problem)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! released {
        ($file:literal) => {
            include_str!(concat!("../../../tests/fixtures/format-1/proofs/", $file))
        };
    }

    #[test]
    fn a_fuzzed_proof_proves_what_it_did_before_or_nothing() {
        let key = released!("key").parse().unwrap();
        let samples = [
            released!("evidence"),
            released!("inclusion"),
            released!("consistency"),
            released!("checkpoint"),
            released!("grant"),
        ];
        let proven = |file: &str| verify(file, &key).map(|proven| serde_json::json!(proven));
        let truths = samples.map(|file| proven(file).unwrap());
        crate::fuzz::run(&samples, |file| proven(file).inspect(|found| assert!(truths.contains(found))).is_ok());
    }
}
