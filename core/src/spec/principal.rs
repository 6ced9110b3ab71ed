//! On whose behalf a task runs, and what shows that.

use serde::{Deserialize, Serialize};

use super::Spec;
use crate::keys::PublicKey;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Principal {
    pub name: String,
    /// The key of that name which signed the task's grant. Without one, the name is only asserted.
    pub key: Option<PublicKey>,
}

impl Spec {
    /// Whoever was named, or else the first who signed its grant.
    pub fn on_behalf_of(&self) -> Option<Principal> {
        let name = self.principal.clone().or_else(|| Some(self.grant.endorsers().next()?.name().to_owned()))?;
        Some(Principal { key: self.grant.endorsers().find(|key| key.name() == name).cloned(), name })
    }
}

impl std::fmt::Display for Principal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.key {
            Some(key) => write!(f, "{:?} (signed by {key})", self.name),
            None => write!(f, "{:?} (asserted)", self.name),
        }
    }
}
