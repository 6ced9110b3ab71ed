//! Three Runners finish 200 flows while they are killed and frozen, the database crashes, and commit replies are lost.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bid_core::audit;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::runners_at;
use crate::support::postgres::{Database, Proxy};
use crate::support::{Json, User, eventually, process};

const FLOWS: usize = 200;
const NAMES: [&str; 3] = ["a", "b", "c"];
/// The payment can be asked about, and the parcel cannot.
const FLOW: &str = "step = [
    { name = 'pay', run = ['effect'], timeout = '200s', reconcile = ['was-done'] },
    { name = 'packed', signal = 'packed' },
    { name = 'ship', run = ['effect'], timeout = '200s' }]";

struct Chaos<'a> {
    database: &'a Database,
    proxy: Arc<Proxy>,
    users: [User; 3],
    ids: Vec<String>,
    checkpoints: Vec<String>,
}

impl<'a> Chaos<'a> {
    fn begin(database: &'a Database, port: u16) -> Self {
        let proxy = Proxy::to(port);
        let users = runners_at(proxy.port, NAMES);
        let world = users[0].root.join("world").display().to_string();
        for user in &users {
            let stall = format!("cd {}; while [ -e stall ]; do touch stalled; sleep 0.05; done", user.root.display());
            user.program("effect", &format!("#!/bin/sh\n{stall}\necho $BID_TASK_ID $BID_STEP >>{world}"));
            user.program("was-done", &format!("#!/bin/sh\ngrep -q \"$BID_TASK_ID $BID_STEP\" {world} || exit 10"));
            user.runner_pid();
        }
        proxy.one_in.store(25, Ordering::SeqCst);
        Self { database, proxy, users, ids: Vec::new(), checkpoints: Vec::new() }
    }

    /// Repeats a command that is safe to repeat, until a Runner and the database are there for it.
    fn insist(&self, runner: usize, arguments: &[&str]) -> Value {
        let mut reply = Value::Null;
        eventually(|| {
            reply = self.users[runner].json(arguments).1;
            let passing = ["store_unavailable", "runner_unreachable"].map(Value::from);
            assert!(reply["error"].is_null() || passing.contains(&reply["error"]["code"]), "{arguments:?}: {reply}");
            reply["error"].is_null()
        });
        reply
    }

    /// Submits flows through one Runner, and signals them through another while they run.
    fn submit(&mut self, count: usize, [through, other]: [usize; 2]) {
        let file = self.users[through].file("flow.toml", FLOW);
        for _ in 0..count {
            let key = self.ids.len().to_string();
            let id = self.insist(through, &["flow", "submit", &file, "--managed", "--anywhere", "--key", &key]).id();
            self.insist(other, &["signal", &id, "packed"]);
            self.ids.push(id);
        }
        self.checkpoints.push(self.insist(through, &["audit", "checkpoint"])["text"].text().into());
    }

    /// Sends `signal` to a Runner that is in the middle of effects, and lets those go on once others have its tasks.
    fn lose(&mut self, victim: usize, signal: Signal) {
        let (others, user) = ([(victim + 1) % 3, (victim + 2) % 3], &self.users[victim]);
        let (pid, stall, stalled) = (user.runner_pid(), user.root.join("stall"), user.root.join("stalled"));
        let orphaned = format!(r#""runner":"{}","until""#, NAMES[victim]);
        let earlier = self.database.entries_with(&orphaned);
        fs::remove_file(&stalled).ok();
        fs::write(&stall, "").unwrap();
        self.submit(10, [victim, others[0]]);
        eventually(|| stalled.exists());
        process::send(pid, signal);
        let thaw = Thaw(pid);
        self.submit(10, others);
        eventually(|| self.database.entries_with(&orphaned) > earlier);
        fs::remove_file(&stall).unwrap();
        self.submit(5, others);
        drop(thaw);
        self.insist(victim, &["runner", "start"]);
    }

    fn rage(&mut self) {
        for (victim, signal) in [(0, Signal::SIGSTOP), (1, Signal::SIGKILL), (2, Signal::SIGSTOP), (0, Signal::SIGKILL)]
        {
            self.lose(victim, signal);
            self.submit(10, [victim, 2]);
            self.users[(victim + 1) % 3].kill_runner();
            self.submit(10, [(victim + 1) % 3, victim]);
            if signal == Signal::SIGKILL {
                self.database.crash();
                self.database.resume();
            }
        }
        self.submit(FLOWS - self.ids.len(), [2, 1]);
        // A flow whose parcel is unknown needs recovery only until its lost Runner hands the result in.
        eventually(|| {
            self.database.sql("SELECT count(*) FROM tasks WHERE state IN ('pending', 'running', 'needs_recovery')")
                == "0"
        });
    }

    fn judge(&self) {
        let mut effects = Vec::from_iter(self.users[0].note("world").lines().map(str::to_owned));
        let mut wanted = Vec::from_iter(self.ids.iter().flat_map(|id| [format!("{id} pay"), format!("{id} ship")]));
        effects.sort();
        wanted.sort();
        assert_eq!(effects, wanted, "each effect happens once");
        assert!(self.proxy.dropped.load(Ordering::SeqCst) > 20);
        self.judge_writers();

        let key = self.users[0].text(&["audit", "key"]).parse().unwrap();
        let proven = |file: String| json!(audit::verify(&file, &key).unwrap_or_else(|error| panic!("{error}: {file}")));
        for (id, user) in self.ids.iter().zip(self.users.iter().cycle()) {
            assert_eq!(proven(user.text(&["audit", "evidence", id]))["summary"]["state"], "completed");
        }
        for old in &self.checkpoints {
            let user = &self.users[1];
            assert_eq!(proven(user.text(&["audit", "consistency", &user.file("old", old)]))["kind"], "consistency");
        }
        assert_eq!(self.users[2].ok(&["list", "--limit", "1000"]).each("state"), ["completed"; FLOWS]);
    }

    /// Only the Runner that has a task decides for it. Another may add a signal, or the late result of its own claim.
    fn judge_writers(&self) {
        let rows = self.database.sql("SELECT task, runner, convert_from(bytes, 'UTF8') FROM entries ORDER BY position");
        let (mut owners, mut late) = (HashMap::new(), HashMap::<_, u32>::new());
        for row in rows.lines() {
            let [task, runner, event] = row.splitn(3, '|').collect::<Vec<_>>()[..] else { panic!("{row}") };
            let event: Value = serde_json::from_str(event).unwrap();
            let kind = event["effect"].as_str().unwrap_or(event["type"].text());
            match kind {
                "submitted" | "placed" => drop(owners.insert(task, runner)),
                "orphaned" => *late.entry((task, event["runner"].text().to_owned())).or_default() += 1,
                "signalled" | "resumed" => {}
                _ if owners[task] == runner => {}
                _ => {
                    let owed = late.entry((task, runner.to_owned())).or_default();
                    assert!(kind == "ended" && *owed > 0, "a Runner wrote to a task that it had lost: {row}");
                    *owed -= 1;
                }
            }
        }
    }
}

/// Continues a frozen Runner, even if the test fails first.
struct Thaw(i32);

impl Drop for Thaw {
    fn drop(&mut self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0), Signal::SIGCONT).ok();
    }
}

fn survive(database: &Database, port: u16, sabotage: &str) {
    let mut chaos = Chaos::begin(database, port);
    database.sql(sabotage);
    chaos.rage();
    chaos.judge();
}

#[test]
fn no_effect_is_repeated_and_no_task_lost() {
    let Some(database) = Database::start() else { return };
    survive(&database, database.port, "");
}

#[test]
fn nor_through_a_pooler() {
    let Some(database) = Database::start() else { return };
    let (_pooler, port) = database.pooler();
    survive(&database, port, "");
}

#[test]
#[ignore = "it only shows that the test can fail"]
#[should_panic]
fn sabotage_of_the_fence_is_caught() {
    let Some(database) = Database::start() else { return };
    let sabotage =
        "CREATE OR REPLACE FUNCTION is_fenced(me text, item jsonb) RETURNS boolean LANGUAGE sql AS 'SELECT false'";
    survive(&database, database.port, sabotage);
}

#[test]
#[ignore = "it only shows that the test can fail"]
#[should_panic]
fn sabotage_of_the_unique_claim_is_caught() {
    let Some(database) = Database::start() else { return };
    let sabotage = "ALTER TABLE entries DROP CONSTRAINT entries_task_number_key;
        CREATE OR REPLACE FUNCTION obstacle(subject text, entry jsonb) RETURNS text LANGUAGE sql AS $$
        SELECT 'done' FROM entries WHERE task = subject AND body = utf8(entry->>'body') LIMIT 1 $$";
    survive(&database, database.port, sabotage);
}
