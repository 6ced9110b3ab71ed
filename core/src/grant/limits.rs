//! What a grant allows. A limit that is `None` allows anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::config::Permission;
use crate::journal::Spent;

/// Unset limits are left out of its JSON, so that adding one in a later release changes no grant's digest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folders: Option<Vec<PathBuf>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executors: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
    /// By name, and if there is a digest, only as that file defines it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effects: Option<BTreeMap<String, Option<Digest>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// How many levels of tasks may be dispatched below the task that runs under it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schemars(with = "Option<String>"))]
    pub expires: Option<Timestamp>,
}

impl Limits {
    pub fn or(self, usual: &Self) -> Self {
        let usual = usual.clone();
        Self {
            folders: self.folders.or(usual.folders),
            executors: self.executors.or(usual.executors),
            permission: self.permission.or(usual.permission),
            effects: self.effects.or(usual.effects),
            tokens: self.tokens.or(usual.tokens),
            cost_usd: self.cost_usd.or(usual.cost_usd),
            depth: self.depth.or(usual.depth),
            expires: self.expires.or(usual.expires),
        }
    }

    /// The first limit that is wider than `outer`'s.
    pub(crate) fn wider_than(&self, outer: &Self) -> Option<&'static str> {
        fn within<T>(own: &Option<T>, outer: &Option<T>, fits: impl Fn(&T, &T) -> bool) -> bool {
            outer.as_ref().is_none_or(|outer| own.as_ref().is_some_and(|own| fits(own, outer)))
        }
        let limits = [
            (
                "folders",
                within(&self.folders, &outer.folders, |own, _| own.iter().all(|folder| outer.allows_folder(folder))),
            ),
            ("executors", within(&self.executors, &outer.executors, BTreeSet::is_subset)),
            ("permission", within(&self.permission, &outer.permission, |own, _| outer.allows_permission(*own))),
            (
                "effects",
                within(&self.effects, &outer.effects, |own, _| {
                    own.iter().all(|(name, file)| outer.allows_effect(name, *file))
                }),
            ),
            ("tokens", within(&self.tokens, &outer.tokens, PartialOrd::le)),
            ("cost", within(&self.cost_usd, &outer.cost_usd, PartialOrd::le)),
            ("depth", within(&self.depth, &outer.depth, PartialOrd::le)),
            ("expiry", within(&self.expires, &outer.expires, PartialOrd::le)),
        ];
        limits.into_iter().find(|(_, fits)| !fits).map(|(name, _)| name)
    }

    pub fn allows_folder(&self, folder: &Path) -> bool {
        self.folders.as_ref().is_none_or(|open| open.iter().any(|open| folder.starts_with(open)))
    }

    pub fn allows_permission(&self, wanted: Permission) -> bool {
        self.permission.is_none_or(|most| wanted == most || wanted == Permission::Safe || most == Permission::Full)
    }

    pub fn allows_effect(&self, name: &str, file: Option<Digest>) -> bool {
        self.effects.as_ref().is_none_or(|named| named.get(name).is_some_and(|only| only.is_none() || *only == file))
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    /// In words, if `spent` leaves nothing.
    pub fn exhaustion(&self, spent: Spent) -> Option<String> {
        let tokens =
            self.tokens.filter(|most| spent.tokens >= *most).map(|most| format!("{} of {most} tokens", spent.tokens));
        let cost = self
            .cost_usd
            .filter(|most| spent.cost_usd >= *most)
            .map(|most| format!("${:.4} of ${most}", spent.cost_usd));
        tokens.or(cost).map(|used| format!("the grant's budget is used up: {used}"))
    }
}

impl std::fmt::Display for Limits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let list = |what: &str, names: Vec<String>| format!("{what} [{}]", names.join(", "));
        let parts = [
            self.folders
                .as_ref()
                .map(|folders| list("folders", folders.iter().map(|folder| folder.display().to_string()).collect())),
            self.executors.as_ref().map(|names| list("executors", names.iter().cloned().collect())),
            self.permission.map(|permission| format!("permission {permission}")),
            self.effects.as_ref().map(|effects| list("effects", effects.keys().cloned().collect())),
            self.tokens.map(|tokens| format!("{tokens} tokens")),
            self.cost_usd.map(|usd| format!("${usd}")),
            self.depth.map(|depth| format!("depth {depth}")),
            self.expires.map(|time| format!("until {time:.0}")),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
