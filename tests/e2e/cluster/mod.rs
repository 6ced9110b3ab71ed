//! Several Runners on one PostgreSQL database.

mod chaos;
mod files;
mod guarantees;
mod placement;
mod setup;
mod stores;
mod takeover;

use std::fs;

use serde_json::Value;

use crate::support::postgres::Database;
use crate::support::{Json, User, eventually};

/// Runners with these names, which share the store at `port` and its key. None is started.
fn runners_at<const N: usize>(port: u16, names: [&str; N]) -> [User; N] {
    let users = names.map(|name| {
        let user = User::with_acts();
        user.use_store(name, port);
        user
    });
    users[0].ok(&["store", "init"]);
    for user in &users[1..] {
        fs::copy(users[0].home.join("audit.key"), user.home.join("audit.key")).unwrap();
    }
    users
}

fn runners<const N: usize>(database: &Database, names: [&str; N]) -> [User; N] {
    let users = runners_at(database.port, names);
    for user in &users {
        user.runner_pid();
    }
    users
}

impl User {
    #[track_caller]
    fn flow_with(&self, source: &str, flags: &[&str]) -> String {
        self.ok(&[&["flow", "submit", &self.file("flow.toml", source)], flags].concat()).id()
    }

    /// The task, once it is in `state`. Unlike a wait, it looks past states in which the task stops for a while.
    #[track_caller]
    fn comes_to(&self, id: &str, state: &str) -> Value {
        eventually(|| self.status(id)["state"] == state);
        self.status(id)
    }

    fn member(&self, name: &str) -> Value {
        let roster = self.ok(&["runner", "list"]);
        roster["runners"].as_array().unwrap().iter().find(|member| member["name"] == name).unwrap().clone()
    }
}
