//! This server runs outside its caller's sandbox, and must not be a way out of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bid_adapters::desktop::{Desktop, Dialog, Notice, Response};
use bid_core::api::TaskView;
use bid_core::config::{Config, Permission, Privilege, Variables};
use bid_core::{Code, Error, Result, text};

use super::caller::Caller;

/// What a call would need, each with the words that the user is shown.
pub struct Needs<'a> {
    config: &'a Config,
    env: &'a Variables,
    managed: PathBuf,
    found: Vec<(Privilege, String)>,
}

impl<'a> Needs<'a> {
    pub fn new(caller: &Caller, config: &'a Config, env: &'a Variables) -> Self {
        Self { config, env, managed: caller.server.client.home.artifacts(), found: Vec::new() }
    }

    pub fn add(&mut self, privilege: Privilege, words: String) {
        if !self.config.mcp.allow.contains(&privilege) && self.found.iter().all(|(_, known)| *known != words) {
            self.found.push((privilege, words));
        }
    }

    /// `real` has no links in it. Agents start their servers in the folder that their sandbox lets them write.
    pub fn folder(&mut self, real: &Path) {
        let listed = self.config.mcp.folders.iter().map(|folder| self.env.expand(folder));
        let open = listed.chain([self.managed.clone()]).chain(crate::args::current_project().ok());
        if !open.filter_map(|folder| folder.canonicalize().ok()).any(|folder| real.starts_with(folder)) {
            self.add(Privilege::AnyFolder, format!("change files in {}, outside its own folder", real.display()));
        }
    }

    pub fn permission(&mut self, permission: Permission) {
        match permission {
            Permission::Safe => {}
            Permission::Full => self.add(Privilege::Full, "run an agent with no sandbox".into()),
            Permission::Inherit => {
                self.add(Privilege::Inherit, "run an agent with whatever its own settings allow".into())
            }
        }
    }

    pub fn executor(&mut self, name: &str) -> Result<()> {
        if self.config.executor(name, self.env)?.is_unconfined() {
            self.unconfined(name);
        }
        Ok(())
    }

    pub fn flows(&mut self) {
        self.add(Privilege::Flows, "run a flow or effects, whose commands have no sandbox".into());
    }

    fn unconfined(&mut self, name: &str) {
        self.add(Privilege::UnconfinedExecutors, format!("run {name}, which has no real safe mode"));
    }

    /// For setting a task's own team going again, which is as good as starting it.
    pub fn team(&mut self, task: &TaskView) {
        task.unconfined.iter().for_each(|name| self.unconfined(name));
    }

    /// Asks through the client where it can ask its user, and otherwise on the desktop.
    pub async fn approve(self, caller: &Caller<'_>, about: &str) -> Result<()> {
        if self.found.is_empty() {
            return Ok(());
        }
        let wants = Vec::from_iter(self.found.iter().map(|(_, words)| words.as_str())).join(", and to ");
        let message = text::harmless(&format!("An agent asks BID to {wants}.\n\n{}", text::clip(about, 2000)));
        let approved = if let Some(approved) = caller.ask_user(&message).await {
            approved
        } else {
            let settings = &self.config.notifications;
            let dialog = Dialog {
                notice: Notice { title: "BID needs your approval".into(), body: message },
                buttons: ["Deny", "Approve"].map(str::to_owned),
                first_is_default: true,
                timeout: Duration::from_secs(settings.dialog_timeout.get().into()),
            };
            Desktop { via: settings.via, env: self.env }.ask(&dialog, std::future::pending()).await
                == Response::Button(1)
        };
        if approved {
            return Ok(());
        }
        let names = Vec::from_iter(self.found.iter().map(|(privilege, _)| format!("\"{privilege}\""))).join(", ");
        let hint = format!(
            "Tell the user. They can run it themselves with bidctl, or add {names} to `mcp.allow` in BID's config."
        );
        Err(Error::new(Code::ApprovalRequired, format!("the user's approval is needed to {wants}"), hint))
    }
}
