//! `doctor`.

use std::net::TcpListener;

use crate::support::model::{Model, start};
use crate::support::{Json, User, assert_has};

/// Asserts the exit code, and returns what it says of `name` with its fix.
#[track_caller]
fn finding(user: &User, exit: i32, name: &str) -> String {
    let (code, report) = user.json(&["doctor"]);
    assert_eq!(code, exit, "{report:#}");
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| check["status"] == "ok" || check["fix"].is_string()));
    checks.iter().find(|check| check["name"] == name).unwrap().to_string()
}

#[test]
fn a_fresh_install_is_healthy_and_nothing_is_changed_or_started() {
    let (user, _model) = start();
    user.agent("mine", "finish");
    for _ in 0..2 {
        let before = user.tree("..");
        assert_has(&finding(&user, 0, "runner"), &["starts on demand"]);
        assert_has(&finding(&user, 0, "executor codex"), &["absent"]);
        assert_has(&finding(&user, 0, "executor local"), &["and grammars"]);
        assert_eq!(user.tree(".."), before);
        user.runs(&["Work", "--executor", "mine"], "completed");
        assert_has(&finding(&user, 0, "runner"), &[&user.runner_pid().to_string()]);
        user.ok(&["runner", "stop"]);
    }
    assert_has(&user.text(&["doctor"]), &["entries, all intact", "BID is healthy"]);
}

#[test]
fn an_agent_whose_interpreter_is_missing_is_named() {
    let (user, _model) = start();
    user.program("codex", "#!/usr/bin/env no-such-node\n");
    assert_has(&finding(&user, 1, "executor codex"), &["needs no-such-node"]);
}

#[test]
fn a_model_that_is_down_small_or_misnamed_is_a_warning() {
    let mut user = User::new();
    user.set(
        "BID_MODEL_ENDPOINT",
        format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()),
    );
    assert_has(&finding(&user, 1, "executor local"), &["no server answers"]);
    Model::serving(&mut user).be_plain();
    assert_has(&finding(&user, 1, "executor local"), &["has no model", "one of scripted"]);
    user.set("BID_MODEL_NAME", "scripted");
    user.configure("executor.local.context_tokens", 2048);
    assert_has(&finding(&user, 1, "executor local"), &["2048 tokens and no grammars"]);
}

#[test]
fn a_loose_spool_or_a_lost_skill_is_a_warning() {
    let (user, _model) = start();
    user.sh("mkdir ~/.codex");
    assert_has(&finding(&user, 0, "skill for codex"), &["bidctl setup"]);
    user.ok(&["setup", "--yes"]);
    assert_has(&finding(&user, 0, "skill for codex"), &["\"ok\""]);
    user.ok(&["runner", "start"]);
    user.sh("rm ~/.codex/skills/bid/SKILL.md; chmod 755 $BID_HOME/spool");
    assert_has(&finding(&user, 1, "skill for codex"), &["is gone"]);
    assert_has(&finding(&user, 1, "spool"), &["chmod 700"]);
}

#[test]
fn a_config_typo_or_an_altered_journal_makes_it_unavailable() {
    let (user, _model) = start();
    let id = user.ok(&["task", "create", "Later"]).id();
    user.ok(&["runner", "stop"]);
    let sql = "UPDATE blobs SET bytes = CAST(replace(bytes, 'Later', 'Other') AS BLOB)";
    rusqlite::Connection::open(user.home.join("journal.db")).unwrap().execute_batch(sql).unwrap();
    user.sh("echo 'typo = 1' >$BID_HOME/config.toml");
    assert_has(&finding(&user, 2, "journal"), &[&id, "altered"]);
    assert_has(&finding(&user, 2, "config"), &["line 1"]);
}

#[test]
fn the_self_test_tries_this_machine_and_leaves_nothing_behind() {
    let user = User::new();
    let report = user.ok(&["doctor", "--self-test"]);
    let status = |name: &str| {
        report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["status"].clone()
    };
    let names = ["processes", "undo", "sandbox", "desktop"];
    assert_eq!(names.map(|name| status(&format!("self-test: {name}"))), ["ok", "ok", "ok", "absent"], "{report:#}");
    assert!(crate::support::files_under(&user.home).is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn it_finds_what_the_runner_cannot_reach_though_the_shell_can() {
    if crate::support::tools::installed("a network namespace").is_none() {
        return;
    }
    let (user, _model) = crate::support::model::start();
    user.runner_pid();
    assert_has(&user.text(&["doctor"]), &["as this shell does"]);
    user.ok(&["runner", "stop"]);
    let flags = if nix::unistd::geteuid().is_root() { "-n" } else { "-cn" };
    user.sh(&format!("unshare {flags} {} runner start", crate::support::BIDCTL));
    assert_has(&user.text(&["doctor"]), &["it cannot reach the server of local", "from this terminal"]);
}
