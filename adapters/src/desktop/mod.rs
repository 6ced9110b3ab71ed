//! Notifications and two-button dialogs. Having no desktop is never an error.

#[cfg(target_os = "linux")]
mod dbus;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Response {
    Button(usize),
    /// Shown, and closed or timed out.
    Dismissed,
    /// Nobody had the chance to answer.
    NotShown,
}

impl Desktop<'_> {
    fn notifier(&self) -> Notifier {
        match self.via {
            Notifier::Auto if cfg!(target_os = "macos") => Notifier::Osascript,
            Notifier::Auto => Notifier::Dbus,
            chosen => chosen,
        }
    }

    pub async fn notify(&self, notice: &Notice) {
        match self.notifier() {
            Notifier::Osascript => osascript::notify(self.env, notice).await,
            #[cfg(target_os = "linux")]
            Notifier::Dbus => dbus::notify(self.env, notice).await,
            _ => {}
        }
    }

    /// The dialog is taken down when `moot` completes.
    pub async fn ask(&self, dialog: &Dialog, moot: impl Future<Output = ()>) -> Response {
        let response = match self.notifier() {
            Notifier::Osascript => osascript::ask(self.env, dialog, moot).await,
            #[cfg(target_os = "linux")]
            Notifier::Dbus => dbus::ask(self.env, dialog, moot).await,
            _ => None,
        };
        response.unwrap_or(Response::NotShown)
    }
}
