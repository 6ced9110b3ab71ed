//! Notifications and two-button dialogs. Having no desktop is never an error.

pub mod helper;
mod osascript;

use std::time::Duration;

use bid_core::config::{Notifier, Variables};

pub struct Desktop<'a> {
    pub via: Notifier,
    /// Of the user's session, which is not the Runner's.
    pub env: &'a Variables,
}

pub struct Notice {
    pub title: String,
    pub body: String,
}

pub struct Dialog {
    pub notice: Notice,
    pub buttons: [String; 2],
    /// Whether Return and Escape both mean the first button.
    pub first_is_default: bool,
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Response {
    Button(usize),
    /// Shown, and closed or timed out.
    Dismissed,
    /// Nobody had the chance to answer.
    NotShown,
}

impl Desktop<'_> {
    /// Returns whether the desktop took it.
    pub async fn notify(&self, notice: &Notice) -> bool {
        match self.via {
            Notifier::Off => false,
            Notifier::Osascript => osascript::notify(self.env, notice).await,
            Notifier::Auto | Notifier::Dbus => helper::notify(self.env, notice).await,
        }
    }

    /// The dialog is taken down when `moot` completes.
    pub async fn ask(&self, dialog: &Dialog, moot: impl Future<Output = ()>) -> Response {
        let response = match self.via {
            Notifier::Off => None,
            Notifier::Auto | Notifier::Dbus if !cfg!(target_os = "macos") => helper::ask(self.env, dialog, moot).await,
            _ => osascript::ask(self.env, dialog, moot).await,
        };
        response.unwrap_or(Response::NotShown)
    }
}
