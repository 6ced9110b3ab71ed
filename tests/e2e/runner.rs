//! The Runner's life, its spool and its queue.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Json, User, assert_has, eventually, process};

#[test]
fn it_starts_on_demand_once_and_stops() {
    let user = User::new();
    assert_eq!(user.ok(&["runner", "status"])["pid"], Value::Null);
    let pid = user.runner_pid();
    assert_eq!(user.runner_pid(), pid);
    user.refused(&["runner", "serve"], "runner_already_running");
    assert_eq!(user.ok(&["runner", "stop"])["running"], false);
    eventually(|| !process::is_alive(pid));
}

#[test]
fn the_spool_is_private_and_wants_its_token() {
    let user = User::new();
    user.agent("mine", "finish");
    user.ok(&["runner", "start"]);
    let mode = |path: &str| fs::metadata(user.home.join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["spool", "spool/token", "journal.db"].map(mode), [0o700, 0o600, 0o600]);
    let (status, refusal) = user.request("wrong", "GET /v1/tasks", "");
    assert_eq!((status, refusal["error"]["code"].text()), (401, "unauthorized"));

    let token = user.token();
    let submission = json!({"prompt": "Work", "executor": "mine", "dir": user.project}).to_string();
    let (status, task) = user.request(&token, "POST /v1/tasks", &submission);
    assert_eq!(status, 200);
    user.ends(&task.id(), "completed");
    assert_eq!(user.request(&token, "GET /v1/tasks", "").1.each("id"), [task.id()]);
    assert_eq!(user.request(&token, &format!("POST /v1/tasks/{}/close", task.id()), "").0, 409);
    assert_eq!(user.request(&token, "POST /v1/tasks", r#"{"promt": 1}"#).0, 400);
    assert_eq!(user.request(&token, "GET /v2", "").0, 404);

    fs::write(user.home.join("spool/token"), "wrong").unwrap();
    user.refused(&["task", "list"], "unauthorized");
    fs::write(user.home.join("spool/token"), token).unwrap();
}

#[test]
fn a_spool_path_of_any_length_works() {
    let mut user = User::new();
    let spool = user.root.join("long".repeat(50)).join("spool".repeat(40));
    user.set("BID_RUNNER_SPOOL", spool.display());
    assert_eq!(user.ok(&["task", "list"]), json!([]));
    assert!(spool.join("socket").exists());
}

#[test]
fn without_bid_home_everything_is_in_the_usual_folders() {
    let mut user = User::new();
    user.env.remove("BID_HOME");
    assert!(user.ok(&["runner", "start"])["home"].text().starts_with(&user.env["HOME"]));
    assert!(user.ok(&["config", "path"])["path"].text().starts_with(&user.env["HOME"]));
}

#[test]
fn replacing_the_spool_admits_no_second_runner() {
    let mut user = User::new();
    let pid = user.runner_pid();
    user.set("BID_RUNNER_SPOOL", user.root.join("elsewhere").display());
    assert_has(&user.refused(&["runner", "status"], "runner_unreachable"), &[&format!("kill {pid}")]);
    user.refused(&["runner", "serve"], "runner_already_running");
    user.env.remove("BID_RUNNER_SPOOL");
}

#[test]
fn a_recorded_pid_that_belongs_to_another_process_is_ignored() {
    let user = User::new();
    let mut sleeper = Command::new("sleep").arg("600").spawn().unwrap();
    fs::write(user.home.join("runner.lock"), sleeper.id().to_string()).unwrap();
    assert_eq!(user.ok(&["runner", "status"])["running"], false);
    user.ok(&["runner", "start"]);
    user.ok(&["runner", "stop", "--cancel"]);
    assert!(sleeper.try_wait().unwrap().is_none());
    sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
}

#[test]
fn a_sandbox_that_refuses_the_socket_is_named_and_no_second_runner_starts() {
    let user = User::new();
    user.agent("mine", "finish");
    let pid = user.runner_pid();
    let check = format!("BID_HOME='{}' '{}' task list --json", user.home.display(), crate::support::BIDCTL);
    user.configure("checks.tries", 1);
    let task = user.runs(&["Work", "--executor", "mine", "--check", &check], "failed");
    assert_has(task["summary"].text(), &["socket_denied", "`bid` MCP server"]);
    assert_eq!(user.runner_pid(), pid);
}

#[test]
fn a_key_makes_a_submission_safe_to_repeat() {
    let user = User::new();
    user.agent("mine", "finish");
    let arguments = ["Work", "--executor", "mine", "--key", "k"];
    let id = user.runs(&arguments, "completed").id();
    user.kill_runner();
    assert_eq!(user.submit(&arguments), id);
    assert_has(&user.refused(&["run", "Other", "--executor", "mine", "--key", "k"], "key_conflict"), &[&id]);
    assert_eq!(user.launches("mine"), 1);
    assert_eq!(user.status(&id[..4].to_lowercase()).id(), id);
}

#[test]
fn ctrl_c_detaches_and_the_task_goes_on() {
    let user = User::new();
    user.agent("mine", "await go; finish");
    let mut client = user.command(&["run", "Work", "--executor", "mine"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(client.stderr.take().unwrap()).lines().map(Result::unwrap);
    let id = lines.find(|line| line.contains(" running")).unwrap()[..8].to_owned();
    process::send(client.id() as i32, Signal::SIGINT);
    assert_has(&lines.collect::<String>(), &[&format!("task wait {id}"), &format!("task close {id}")]);
    assert_eq!(client.wait().unwrap().code(), Some(130));
    assert_eq!(user.json(&["task", "wait", &id, "--timeout", "0.1"]).0, 124);
    user.release("go");
    user.ends(&id, "completed");
}

#[test]
fn stop_with_cancel_ends_runs_and_queued_tasks() {
    let user = User::new();
    user.agent("mine", "echo $$ >$NOTES/agent; await never");
    let ids = [0, 1].map(|_| user.submit(&["Work", "--executor", "mine"]));
    let agent = user.pid("agent");
    user.ok(&["runner", "stop", "--cancel"]);
    assert!(!process::is_alive(agent));
    assert_eq!(ids.map(|id| user.status(&id)["state"].take()), ["closed"; 2]);
    assert_eq!(user.launches("mine"), 1);
}

#[test]
fn overlapping_folders_take_turns_and_others_run_side_by_side() {
    let user = User::new();
    user.agent("mine", "await in-$(basename $PWD); finish");
    user.sh("mkdir inner ../other");
    let [first, inner, other] =
        [".", "inner", "../other"].map(|dir| user.submit(&["Work", "--executor", "mine", "--dir", dir]));
    user.reached("in-other");
    assert_eq!(user.status(&inner)["waiting_on"], json!({"kind": "queue", "behind": first}));
    assert_eq!(user.ok(&["task", "list", "--state", "running"]).each("id"), [&other, &first]);
    user.ok(&["task", "close", &first]);
    user.reached("in-inner");
}

#[test]
fn max_parallel_and_an_executors_own_limit_hold_tasks_back() {
    let user = User::new();
    ["one", "two"].iter().for_each(|name| user.agent(name, "await $BID_TASK_ID; finish"));
    user.configure("max_parallel", 2);
    user.configure("executor.one.max_parallel", 1);
    let ids = ["one", "one", "two", "two"].map(|name| user.submit(&["Work", "--managed", "--executor", name]));
    let states = || ids.each_ref().map(|id| user.status(id)["state"].take());
    [0, 2].iter().for_each(|&at| user.reached(&ids[at]));
    assert_eq!(states(), ["running", "pending", "running", "pending"]);
    user.release(&ids[2]);
    user.reached(&ids[3]);
    assert_eq!(states(), ["running", "pending", "completed", "running"]);
}

#[test]
fn a_task_dispatched_by_another_borrows_its_folder_and_slot() {
    let user = User::new();
    user.agent("child", "echo x >made; finish");
    user.agent("parent", &format!("'{}' run Help --executor child >&2 && finish", crate::support::BIDCTL));
    user.configure("max_parallel", 1);
    user.runs(&["Work", "--executor", "parent"], "completed");
    assert!(user.has("made"));
}
