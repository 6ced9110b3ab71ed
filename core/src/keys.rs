//! Ed25519 keys in the signed-note format of C2SP. The journal, approvers and grants all use it.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use signed_note::{Note, Signer, StandardSigner, StandardVerifier, Verifier, VerifierList};

use crate::files::read_small_text;
use crate::{Code, Error, IoContext, Result, create_private_dir, regex, text};

/// `NAME+ID+KEY`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct PublicKey(String);

pub struct PrivateKey {
    signer: StandardSigner,
    pub public: PublicKey,
}

fn invalid(problem: impl Into<String>) -> Error {
    let hint = "`bidctl audit key` and `bidctl approve keygen` print public keys. Private ones begin with PRIVATE+KEY.";
    Error::new(Code::InvalidKey, problem, hint)
}

impl PublicKey {
    pub fn name(&self) -> &str {
        self.0.split('+').next().unwrap_or_default()
    }

    /// Whatever they are called.
    pub fn is_same_key(&self, other: &Self) -> bool {
        self.0.splitn(3, '+').last() == other.0.splitn(3, '+').last()
    }

    pub fn signed(&self, message: &[u8], signature: &str) -> bool {
        let both = StandardVerifier::new(&self.0).ok().zip(BASE64_STANDARD.decode(signature).ok());
        both.is_some_and(|(verifier, signature)| verifier.verify(message, &signature))
    }

    /// The text of a note that this key signed, and how many signatures the note has.
    pub fn open(&self, note: &str) -> Option<(String, usize)> {
        let parsed = Note::from_bytes(note.as_bytes()).ok()?;
        parsed.verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(&self.0).ok()?)])).ok()?;
        let text = String::from_utf8(parsed.text().to_vec()).ok()?;
        let signatures = note.get(text.len() + 1..)?.lines().count();
        Some((text, signatures))
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let line = text::without_bom(line).trim();
        StandardVerifier::new(line).map(|_| Self(line.into())).map_err(|_| invalid("that is not a public key"))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = Error;

    fn try_from(line: String) -> Result<Self> {
        line.parse()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl PrivateKey {
    /// Never replaces a file.
    pub fn create(path: &Path, name: &str) -> Result<Self> {
        if !regex!(r"^\w[\w.@-]{0,63}$").is_match(name) {
            let hint = "Use up to 64 letters, digits, dots, dashes and @.";
            return Err(Error::new(Code::InvalidKey, format!("{name:?} cannot name a key"), hint));
        }
        let (secret, _) = signed_note::generate_key(&mut rand_core::OsRng, name);
        let folder = path.parent().unwrap_or(Path::new("."));
        create_private_dir(folder)?;
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{secret}")?;
            file.as_file().sync_all()?;
            file.persist_noclobber(path)?;
            std::fs::File::open(folder)?.sync_all()
        };
        write().at("create", path).and_then(|()| Self::read(path))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let line = read_small_text(path).at("read", path)?;
        Self::parse(text::without_bom(&line).trim())
            .ok_or_else(|| invalid(format!("{} is not a private key", path.display())))
    }

    fn parse(line: &str) -> Option<Self> {
        let signer = StandardSigner::new(line).ok()?;
        let seed = BASE64_STANDARD.decode(line.splitn(5, '+').last()?).ok()?;
        let key = ed25519_dalek::SigningKey::try_from(seed.get(1..)?).ok()?.verifying_key();
        Some(Self { public: PublicKey(signed_note::new_ed25519_verifier_key(signer.name(), &key)), signer })
    }

    pub fn sign(&self, message: &[u8]) -> Result<String> {
        self.signer.sign(message).map(|signature| BASE64_STANDARD.encode(signature)).map_err(Error::internal)
    }

    pub fn note(&self, text: &str) -> Result<String> {
        let mut note = Note::new(text.as_bytes(), &[]).map_err(Error::internal)?;
        note.add_sigs(&[&self.signer]).map_err(Error::internal)?;
        String::from_utf8(note.to_bytes()).map_err(Error::internal)
    }
}
