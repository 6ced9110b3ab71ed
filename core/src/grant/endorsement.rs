//! A person's own signature on the terms of one link. It shows on whose word tasks ran, which the journal's key cannot.

use serde::{Deserialize, Serialize};

use super::{Chain, Grant, Link};
use crate::Result;
use crate::keys::{PrivateKey, PublicKey};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Endorsement {
    pub key: PublicKey,
    signature: String,
}

impl Link {
    fn endorsed_message(&self) -> String {
        format!("bid endorsement v1\n{}\n", self.digest())
    }

    pub(super) fn is_forged(&self) -> bool {
        self.endorsement.as_ref().is_some_and(|it| !it.key.signed(self.endorsed_message().as_bytes(), &it.signature))
    }
}

impl Chain {
    /// Outermost first.
    pub fn endorsers(&self) -> impl Iterator<Item = &PublicKey> {
        self.0.iter().filter_map(|link| Some(&link.endorsement.as_ref()?.key))
    }
}

impl Grant {
    /// Signs its last link. That leaves the link's digest as it is, and so its budget and any revocation.
    pub fn endorsed(mut self, key: &PrivateKey) -> Result<Self> {
        if let Some(link) = self.chain.0.last_mut() {
            let signature = key.sign(link.endorsed_message().as_bytes())?;
            link.endorsement = Some(Endorsement { key: key.public.clone(), signature });
        }
        Ok(self)
    }
}
