//! Submitting flows, and checking their evidence.

use std::fs;

use serde_json::Value;

use super::{Json, User, eventually};

impl User {
    /// Puts a file beside the project, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.root.join(name), content).unwrap();
        self.root.join(name).display().to_string()
    }

    /// `act NAME` is a side effect: it adds a line to the note `acts`, and prints its name.
    pub fn with_acts() -> Self {
        let user = Self::new();
        user.add_acts();
        user
    }

    pub fn add_acts(&self) {
        let root = self.root.display();
        self.program(
            "act",
            &format!("#!/bin/sh\necho \"$*\" >>{root}/acts; echo $BID_IDEMPOTENCY_KEY >>{root}/keys; echo \"$1\""),
        );
        self.program(
            "await",
            &format!("#!/bin/sh\ntouch {root}/awaiting-$1; until [ -e {root}/$1 ]; do sleep 0.02; done"),
        );
    }

    pub fn acts(&self) -> Vec<String> {
        self.note("acts").lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn flow(&self, source: &str) -> String {
        self.ok(&["flow", "submit", &self.file("flow.toml", source)]).id()
    }

    #[track_caller]
    pub fn waits_on(&self, id: &str, kind: &str) -> Value {
        eventually(|| self.status(id)["waiting_on"]["kind"] == kind);
        self.status(id)
    }

    /// Issues a grant, and gives its file.
    pub fn grant(&self, name: &str, flags: &[&str]) -> String {
        self.file(name, self.ok(&[&["grant"], flags].concat()).to_string())
    }

    pub fn verify(&self, file: impl AsRef<[u8]>) -> (i32, Value) {
        let key = self.file("bid.pub", self.text(&["audit", "key"]));
        self.json(&["audit", "verify", &self.file("proof", file), "--key", &key])
    }

    /// The summary of the task's evidence, which must verify.
    #[track_caller]
    pub fn proven(&self, id: &str) -> Value {
        let (exit, mut found) = self.verify(self.text(&["audit", "evidence", id]));
        assert_eq!(exit, 0, "{found:#}");
        found["summary"].take()
    }

    /// Like `ends`, for a task whose evidence must verify too.
    #[track_caller]
    pub fn proves(&self, id: &str, state: &str) -> Value {
        let task = self.ends(id, state);
        assert_eq!(self.proven(id)["state"], state);
        task
    }

    /// The supervisors of this user's runs.
    pub fn supervisors(&self) -> Vec<i32> {
        let ours = format!(" supervise {}/", self.home.display());
        let listing = self.sh("ps -ww -A -o pid= -o args=");
        listing
            .lines()
            .filter(|line| line.contains(&ours))
            .map(|line| line.split_whitespace().next().unwrap().parse().unwrap())
            .collect()
    }
}
