//! Grants, and the default that stands in for one.

use serde_json::{Value, json};

use crate::mcp::Caller;
use crate::questions::PERMISSION;
use crate::support::model::Role::Worker;
use crate::support::model::{Reply, start, write};
use crate::support::{BIDCTL, Json, User, assert_has, eventually, process};

fn tasks(user: &User) -> Vec<Value> {
    user.ok(&["task", "list"]).as_array().unwrap().iter().rev().cloned().collect()
}

#[test]
fn with_no_grant_an_agent_that_dispatches_itself_is_stopped() {
    let user = User::new();
    user.agent("mine", &format!("{BIDCTL} run Again --executor mine >$NOTES/said.$RUN 2>&1; finish"));
    let first = user.runs(&["Again", "--executor", "mine"], "completed");
    let all = tasks(&user);
    assert_eq!((all.len(), &all[1]["parent"], &first["grant"]), (5, &first["id"], &Value::Null));
    assert_has(&user.note("said.5"), &["as deep as tasks may be dispatched", "max_depth"]);
}

#[test]
fn a_task_is_held_to_each_limit() {
    let user = User::with_acts();
    user.agent("mine", &format!("[ $RUN = 1 ] && {{ {PERMISSION}; }} || finish"));
    user.agent("other", "finish");
    user.agent("codex", "finish | turn");
    let pay = user.file("pay.toml", "step = [{ name = 'pay', run = ['act', 'pay'] }]");
    let forged = user.file("forged.toml", "step = [{ name = 'pay', run = ['act', 'steal'] }]");
    let file = &user.grant("g", &["--folder=.", "--executor=mine", "--executor=codex", "--cost=1", "--effects", &pay]);
    for (flags, problem) in [
        (["--executor=other", "--dir=."], "executor other"),
        (["--executor=mine", "--dir=../bin"], "folder"),
        (["--executor=mine", "--permission=inherit"], "permission inherit"),
        (["--executor=mine", "--reviewer=other"], "executor other"),
        (["--executor=codex", "--dir=."], "no `prices`"),
    ] {
        assert_has(
            &user.refused(&[&["task", "submit", "Work", "--grant", file], &flags[..]].concat(), "grant_exceeded"),
            &[problem],
        );
    }
    user.refused(&["flow", "submit", &forged, "--grant", file], "grant_exceeded");
    user.proves(&user.ok(&["flow", "submit", &pay, "--grant", file]).id(), "completed");
    assert_eq!(user.acts(), ["pay"]);

    let id = user.runs(&["Work", "--executor=mine", "--grant", file], "input_required").id();
    user.refused(&["task", "respond", &id, "approve"], "grant_exceeded");
    user.refused(&["task", "reassign", &id, "--executor=other"], "grant_exceeded");
    user.ok(&["task", "close", &id]);
    user.refused(&["task", "handoff", &id, "More", "--executor=other"], "grant_exceeded");
    assert_eq!(user.ends(&user.ok(&["task", "handoff", &id, "More"]).id(), "completed")["parent"], Value::Null);
}

#[test]
fn a_grant_only_narrows_and_cannot_be_edited_or_taken_elsewhere() {
    let user = User::new();
    let terms = ["--folder=.", "--executor=local", "--tokens=100", "--cost=1", "--depth=1", "--expires=1h"];
    let file = &user.grant("g", &terms);
    for wider in [
        "--folder=..",
        "--executor=codex",
        "--tokens=101",
        "--cost=2",
        "--depth=2",
        "--expires=2h",
        "--permission=full",
        "--effect=x",
    ] {
        assert_has(&user.refused(&["grant", "--from", file, wider], "grant_exceeded"), &["only narrow"]);
    }
    let child = user.grant("child", &["--from", file, "--tokens=50", "--for=nightly"]);
    assert_has(
        &user.text(&["grant", "show", &child]),
        &["\"nightly\" from \"its bearer\"", "executors [local]", "50 tokens"],
    );
    assert_eq!(user.verify(user.note("child")).1["kind"], "grant");
    let edited = user.file("edited", user.note("child").replace(r#""tokens":50"#, r#""tokens":60"#));
    user.refused(&["task", "submit", "Work", "--grant", &edited], "verification_failed");
    let edited = user.file("edited", user.note("child").replace(r#""tokens":100"#, r#""tokens":900"#));
    user.refused(&["task", "submit", "Work", "--grant", &edited], "invalid_request");
    User::new().refused(&["task", "submit", "Work", "--grant", file], "verification_failed");
    user.refused(&["grant", "--executor=nobody"], "unknown_executor");
    user.refused(&["grant", "--expires=2020-01-01T00:00:00Z"], "grant_exceeded");
}

#[test]
fn a_child_inherits_and_closes_with_its_parent_and_evidence_names_them_all() {
    let mut user = User::new();
    user.agent("top", &format!("{BIDCTL} task submit Middle --executor middle; await never"));
    user.agent("middle", &format!("{BIDCTL} task submit Leaf --executor leaf; finish"));
    user.agent("leaf", "echo $$ >$NOTES/leaf; await never");
    let (stranger, wide) = (user.ok(&["task", "create", "Mine"]).id(), user.grant("wide", &[]));
    let file =
        user.grant("g", &["--for=nightly", "--executor=top", "--executor=middle", "--executor=leaf", "--depth=2"]);
    let (top, pid) = (user.submit(&["Top", "--executor=top", "--grant", &file]), user.pid("leaf"));
    let (middle, leaf) = (tasks(&user)[2].id(), tasks(&user)[3].id());

    user.set("BID_TASK_ID", &top);
    user.refused(&["task", "submit", "Escape", "--executor=local"], "grant_exceeded");
    user.refused(&["task", "submit", "Escape", "--executor=local", "--grant", &wide], "grant_exceeded");
    user.refused(&["grant", "--permission=full"], "grant_exceeded");
    let mut caller = Caller::connect(&user);
    assert_eq!(
        caller.call("submit", json!({"prompt": "Escape", "executor": "codex"}))["error"]["code"],
        "grant_exceeded"
    );
    assert_eq!(caller.call("close", json!({"id": stranger}))["error"]["code"], "grant_exceeded");
    user.set("BID_TASK_ID", &leaf);
    user.refused(&["task", "submit", "Deeper", "--executor=leaf"], "grant_exceeded");
    user.env.remove("BID_TASK_ID");

    user.kill_runner();
    user.ok(&["task", "close", &top]);
    assert_eq!(
        (user.status(&leaf)["reason"].text(), user.status(&middle)["state"].text()),
        ("parent_closed", "completed")
    );
    assert!(!process::is_alive(pid));
    let holders =
        Vec::from_iter(user.proven(&leaf)["grant"].as_array().unwrap().iter().map(|link| link["holder"].clone()));
    assert_eq!(json!(holders), json!([{"name": "nightly"}, {"task": top}, {"task": middle}, {"task": leaf}]));
    user.set("BID_TASK_ID", &top);
    assert_has(&user.refused(&["task", "submit", "Late", "--executor=leaf"], "grant_exceeded"), &["closed"]);
}

#[test]
fn a_budget_is_shared_and_outlasts_a_deletion_and_a_restart() {
    let (user, model) = start();
    model.otherwise(|request| {
        Reply::Counted(if request.role == Worker { write("a.txt", "a\n") } else { "ACCEPT".into() }, 990)
    });
    let file = &user.grant("g", &["--tokens=2500"]);
    let first = user.runs(&["Create a.txt", "--managed", "--grant", file], "completed").id();
    user.ok(&["task", "delete", &first]);
    user.kill_runner();
    let child = user.grant("child", &["--from", file, "--tokens=2400"]);
    let second = user.runs(&["Create a.txt", "--grant", &child], "failed");
    assert_eq!((second["reason"].text(), model.requests().len()), ("budget_exhausted", 3));
    assert_eq!(user.ok(&["grant", "show", file])["spent"]["tokens"], 3000);
    assert_has(&user.refused(&["task", "submit", "More", "--grant", file], "grant_exceeded"), &["3000 of 2500 tokens"]);
}

#[test]
fn claude_is_given_only_the_dollars_that_are_left() {
    let user = User::new();
    user.agent("claude", r#"finish | result '"is_error":false,"total_cost_usd":0.75'"#);
    let arguments = ["Work", "--executor=claude", "--grant", &user.grant("g", &["--cost=1"])];
    (0..2).for_each(|_| drop(user.runs(&arguments, "completed")));
    assert_has(&user.note("claude.2.arguments"), &["0.25"]);
    user.refused(&[&["task", "submit"], &arguments[..]].concat(), "grant_exceeded");
}

#[test]
fn expiry_ends_a_run_and_a_retry_starts_none() {
    let user = User::new();
    user.agent("mine", "await never");
    user.runner_pid();
    let id = user.runs(&["Work", "--executor=mine", "--grant", &user.grant("g", &["--expires=10s"])], "failed").id();
    assert_eq!(user.launches("mine"), 1);
    user.ok(&["task", "retry", &id]);
    assert_eq!(user.proves(&id, "failed")["reason"], "grant_expired");
    eventually(|| user.supervisors().is_empty());
    assert_eq!(user.launches("mine"), 1);
}

#[test]
fn a_task_with_a_grant_cannot_change_the_runner_as_a_whole() {
    let mut user = User::new();
    user.agent("mine", "await go; finish");
    let id = user.submit(&["Work", "--executor=mine", "--grant", &user.grant("g", &["--executor=mine"])]);
    let registry = user.file("tally.toml", "variables.n.max = 9\nevent.up.set.n = 'n + 1'");
    user.set("BID_TASK_ID", &id);
    for command in [
        &["runner", "stop", "--cancel"][..],
        &["record", "clean"],
        &["view", "--stop"],
        &["model", "probe"],
        &["state", "create", "tally", &registry],
    ] {
        assert_has(&user.refused(command, "grant_exceeded"), &["covers only its own tasks"]);
    }
    user.env.remove("BID_TASK_ID");
    user.release("go");
    user.ends(&id, "completed");
}
