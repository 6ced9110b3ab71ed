//! Settings of the user's that no task freezes: what agents may ask for over MCP, and how the user is told things.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::settings::nonzero;

/// What would let an agent do more through BID than its own sandbox allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Privilege {
    Full,
    Inherit,
    UnconfinedExecutors,
    PermissionAnswers,
    AnyFolder,
    Flows,
    Branches,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    pub allow: Vec<Privilege>,
    /// Open to every caller, beside its own folder.
    pub folders: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notifier {
    Auto,
    Dbus,
    Osascript,
    Off,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotificationSettings {
    pub via: Notifier,
    /// How long a choice or an approval stays up.
    pub dialog_timeout: NonZeroU32,
    /// A program and an address that each get the task, as JSON, whenever it stops or asks.
    pub command: Vec<String>,
    pub webhook: Option<String>,
}

impl Default for NotificationSettings {
    fn default() -> Self {
        Self { via: Notifier::Auto, dialog_timeout: nonzero!(300), command: Vec::new(), webhook: None }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditSettings {
    /// A program that is given checkpoints on its standard input.
    pub publish: Vec<String>,
    pub publish_on: PublishOn,
    /// The least time between two of them.
    pub publish_interval: NonZeroU32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PublishOn {
    Stop,
    Entry,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self { publish: Vec::new(), publish_on: PublishOn::Stop, publish_interval: nonzero!(60) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TriggerSettings {
    /// Where webhooks are received. Nothing listens while it is unset.
    pub listen: Option<ListenAddress>,
    /// The most signed deliveries that one trigger takes in a minute.
    pub per_minute: NonZeroU32,
}

impl Default for TriggerSettings {
    fn default() -> Self {
        Self { listen: None, per_minute: nonzero!(600) }
    }
}

/// An address with its port, or a port of this machine's loopback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct ListenAddress(pub SocketAddr);

impl TryFrom<toml::Value> for ListenAddress {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
        address.map(Self).map_err(|_| r#"expected a port such as 8787, or an address such as "0.0.0.0:8787""#)
    }
}
