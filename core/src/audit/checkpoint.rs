//! The journal's size and root hash, signed, in the checkpoint format of C2SP.

use tlog_tiles::Hash;

use super::{Notary, require, unproven};
use crate::keys::PublicKey;
use crate::{Error, Result, text};

#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub size: u64,
    pub root: Hash,
    /// Witnesses may add theirs to ours.
    pub signatures: usize,
}

impl Notary<'_> {
    pub fn checkpoint(&self) -> Result<String> {
        self.checkpoint_at(self.journal.size()?)
    }

    pub(super) fn checkpoint_at(&self, size: u64) -> Result<String> {
        self.key.note(&format!("{}\n{size}\n{}\n", self.key.public.name(), self.journal.root(size)?))
    }
}

impl Checkpoint {
    pub fn open(note: &str, key: &PublicKey) -> Result<Self> {
        let (text, signatures) = key.open(note).ok_or_else(|| unproven("it has no checkpoint that this key signed"))?;
        let parsed = match Vec::from_iter(text.lines())[..] {
            [origin, size, root] if origin == key.name() => size.parse().ok().zip(Hash::parse_hash(root).ok()),
            _ => None,
        };
        parsed
            .map(|(size, root)| Self { size, root, signatures })
            .ok_or_else(|| unproven("what was signed is no checkpoint"))
    }

    /// Opens each checkpoint of a file to which they were appended one after another, and gives it with its text.
    pub fn open_all(file: &str, key: &PublicKey) -> Result<Vec<(String, Self)>> {
        let (mut notes, mut is_signed) = (vec![String::new()], false);
        for line in as_printed(file).split_inclusive('\n') {
            let is_signature = line.starts_with("\u{2014} ");
            if is_signed && !is_signature {
                if line.trim().is_empty() {
                    continue;
                }
                notes.push(String::new());
            }
            is_signed = is_signature;
            notes.last_mut().into_iter().for_each(|note| *note += line);
        }
        let (count, mut roots) = (notes.len(), std::collections::HashMap::new());
        let open = |(number, note): (usize, String)| {
            let place = |error: Error| Error {
                message: format!("{} (checkpoint {number} of {count})", error.message),
                ..error
            };
            let checkpoint = Self::open(&note, key).map_err(|error| if count > 1 { place(error) } else { error })?;
            let agrees = *roots.entry(checkpoint.size).or_insert(checkpoint.root) == checkpoint.root;
            require(agrees, format!("the key has signed two different trees of {} entries", checkpoint.size))
                .map_err(place)?;
            Ok((note, checkpoint))
        };
        (1..).zip(notes).map(open).collect()
    }

    pub fn require_leaf(&self, index: u64, body: &[u8], proof: &[String]) -> Result<()> {
        let checked =
            tlog_tiles::check_record(&hashes(proof)?, self.size, self.root, index, tlog_tiles::record_hash(body));
        require(checked.is_ok(), format!("leaf {index} is not in the signed tree"))
    }
}

/// Undoes what editors and pasting do to the ends of lines.
pub fn as_printed(file: &str) -> String {
    text::without_bom(file).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub fn hashes(proof: &[String]) -> Result<Vec<Hash>> {
    proof.iter().map(|hash| Hash::parse_hash(hash).map_err(unproven)).collect()
}

pub fn in_base64(proof: Vec<Hash>) -> Vec<String> {
    proof.iter().map(ToString::to_string).collect()
}
