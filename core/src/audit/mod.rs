//! Proof of what the journal holds. Checking needs only the file and a public key.

mod checkpoint;
mod disclosure;
mod dossier;
mod evidence;
mod excerpt;
mod policy;
mod proof;
mod since;
mod states;
mod summary;

use serde::{Deserialize, Serialize};

use checkpoint::Checkpoint;
pub use disclosure::{DisclosedStep, Disclosure};
pub use dossier::{Dossier, DossierRequest};
pub use evidence::EvidenceFile;
pub use policy::Policy;
pub use proof::Consistency;
pub use states::ProvenState;
pub use summary::Summary;

use crate::enrolment::Enrolment;
use crate::grant::{self, Chain, Grant};
use crate::journal::{Entry, Journal};
use crate::keys::{PrivateKey, PublicKey};
use crate::task::Event;
use crate::{Code, Error, Home, Result, TaskId, text};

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
    Evidence {
        size: u64,
        entries: usize,
        summary: Box<Summary>,
    },
    Inclusion {
        size: u64,
        index: u64,
        entry: serde_json::Value,
    },
    Consistency {
        size: u64,
        old_size: u64,
        checkpoints: usize,
    },
    /// Of several, `size` is the greatest.
    Checkpoint {
        size: u64,
        checkpoints: usize,
    },
    Grant {
        chain: Chain,
    },
    Disclosure {
        size: u64,
        step: Box<DisclosedStep>,
    },
    /// `grant` was current at its checkpoint.
    Dossier {
        size: u64,
        summary: Option<Box<Summary>>,
        states: Vec<ProvenState>,
        grant: Option<Chain>,
    },
}

/// What an auditor asks beyond the file's being genuine.
#[derive(Default)]
pub struct Demands {
    pub policy: Option<Policy>,
    /// A file of checkpoints. The proof may be no older than the newest of them.
    pub since: Option<String>,
}

/// All that a genuine file holds, for a policy to judge.
#[derive(Default)]
struct Material {
    history: Option<evidence::History>,
    states: states::ProvenStates,
    grant: Option<Chain>,
    /// Its own checkpoint, and then those that it is proved to continue.
    lineage: Vec<Checkpoint>,
}

#[derive(Debug, Serialize)]
pub struct Verified {
    #[serde(flatten)]
    pub proven: Proven,
    /// Whether its journal is proved to continue the auditor's newest checkpoint. Being larger does not prove that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<bool>,
}

/// For any file that `bidctl audit` or `bidctl grant` prints.
pub fn verify(file: &str, key: &PublicKey) -> Result<Proven> {
    verify_against(file, key, &Demands::default()).map(|verified| verified.proven)
}

pub fn verify_against(file: &str, key: &PublicKey, Demands { policy, since }: &Demands) -> Result<Verified> {
    let (proven, material) = open(text::without_bom(file), key)?;
    let continues = since.as_ref().map(|witnessed| since::continues(&material.lineage, witnessed, key)).transpose()?;
    if continues == Some(false) && matches!(proven, Proven::Consistency { .. }) {
        let hint = "Ask for one that `bidctl audit consistency` has made from your own file.";
        return Err(Error::new(Code::VerificationFailed, "it does not cover the newest of your checkpoints", hint));
    }
    policy.iter().try_for_each(|policy| policy.judge(&material))?;
    Ok(Verified { proven, continues })
}

fn open(file: &str, key: &PublicKey) -> Result<(Proven, Material)> {
    let alone = |(proven, lineage)| (proven, Material { lineage, ..Material::default() });
    let file = &plain(file);
    if !file.trim_start().starts_with('{') {
        let file = checkpoint::as_printed(file);
        let is_proof = file.starts_with(proof::HEADER);
        return if is_proof { proof::verify_inclusion(&file, key) } else { newest_checkpoint(&file, key) }.map(alone);
    }
    match format_of(file)?.as_str() {
        evidence::FORMAT => {
            let (checkpoint, history) = parse::<EvidenceFile>(file)?.open(key)?;
            let proven = history.proven(checkpoint.size);
            Ok((proven, Material { history: Some(history), lineage: vec![checkpoint], ..Material::default() }))
        }
        dossier::FORMAT => parse::<Dossier>(file)?.verify(key),
        disclosure::FORMAT => parse::<Disclosure>(file)?.verify(key).map(alone),
        proof::FORMAT => parse::<Consistency>(file)?.verify(key).map(alone),
        grant::FORMAT => {
            let chain = parse::<Grant>(file)?.open(key)?;
            Ok((Proven::Grant { chain: chain.clone() }, Material { grant: Some(chain), ..Material::default() }))
        }
        other => Err(unproven(format!("its format {:?} is unknown to this bidctl", text::one_line(other, 50)))),
    }
}

/// The entries of the task in an evidence file, each as its digest says. No signature is checked.
pub fn entries_in(file: &str) -> Result<(TaskId, Vec<Entry<Event>>)> {
    let file = text::without_bom(file);
    let evidence = match format_of(file).unwrap_or_default().as_str() {
        evidence::FORMAT => Some(parse(file)?),
        dossier::FORMAT => parse::<Dossier>(file)?.task,
        _ => None,
    };
    let hint = "Give a task's id, or what `bidctl audit evidence ID` printed.";
    evidence.ok_or(Error::new(Code::InvalidRequest, "that file holds no task's evidence", hint))?.unverified()
}

fn newest_checkpoint(file: &str, key: &PublicKey) -> Result<(Proven, Vec<Checkpoint>)> {
    let all = Checkpoint::open_all(file, key)?;
    let (checkpoints, newest) = (all.len(), all.into_iter().map(|(_, it)| it).max_by_key(|it| it.size));
    Ok((Proven::Checkpoint { size: newest.map_or(0, |it| it.size), checkpoints }, Vec::from_iter(newest)))
}

/// A checkpoint, a proof or a key, out of the object that `--json` puts it in. Anything else stays as it is.
pub fn plain(file: &str) -> String {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapped {
        #[serde(alias = "key")]
        text: String,
    }
    serde_json::from_str(text::without_bom(file)).map_or_else(|_| file.to_owned(), |Wrapped { text }| text)
}

fn format_of(file: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Labelled {
        format: String,
    }
    Ok(parse::<Labelled>(file)?.format)
}

fn parse<T: serde::de::DeserializeOwned>(file: &str) -> Result<T> {
    serde_json::from_str(file).map_err(unproven)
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
    fn a_fuzzed_policy_is_read_or_refused() {
        let sample = format!(
            "flows = ['{}']\nissuers = ['{}']\nexecutors = ['a']\nassertions = ['every path to a passes b']",
            crate::Digest::of(""),
            released!("key").trim()
        );
        let key = released!("key").parse().unwrap();
        crate::fuzz::run(&[&sample], |source| {
            let Ok(policy) = Policy::parse(source, "p") else { return false };
            let judged = verify_against(released!("evidence"), &key, &Demands { policy: Some(policy), since: None });
            assert!(judged.is_ok() || judged.is_err_and(|error| error.code == Code::PolicyViolated));
            true
        });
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

    #[test]
    fn nor_does_a_fuzzed_disclosure_dossier_or_witness_file_prove_more() {
        let key = include_str!("../../../tests/fixtures/format-4/proofs/key").parse().unwrap();
        let checkpoint = include_str!("../../../tests/fixtures/format-4/proofs/checkpoint");
        let samples = [
            include_str!("../../../tests/fixtures/format-4/proofs/disclosure"),
            include_str!("../../../tests/fixtures/format-4/proofs/dossier"),
            &checkpoint.repeat(2),
        ];
        let proven = |file: &str| match verify(file, &key)? {
            // A witness file may have any number of them.
            Proven::Checkpoint { size, .. } => Ok::<_, Error>(serde_json::json!(size)),
            other => Ok(serde_json::json!(other)),
        };
        let truths = samples.map(|file| proven(file).unwrap());
        crate::fuzz::run(&samples, |file| proven(file).inspect(|found| assert!(truths.contains(found))).is_ok());
    }
}
