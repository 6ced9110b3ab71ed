//! Bad input gets a clear error with a hint, and nothing is lost.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Json, User, assert_has, parse};

#[test]
fn unknown_names_and_missing_things_are_refused_and_leave_no_task() {
    let user = User::new();
    assert_has(&user.refused(&["run", "x", "--executor", "codx"], "unknown_executor"), &["codx", "codex"]);
    user.refused(&["run", "x", "--reviewer", "nobody"], "unknown_executor");
    user.refused(&["run", "x", "--dir", "absent"], "missing_folder");
    user.refused(&["run", "x", "--dir", user.home.to_str().unwrap()], "unsafe_folder");
    user.refused(&["run", "x", "--after", "4XMC"], "unknown_task");
    user.refused(&["run", "x", "--steps", "absent.yaml"], "io");
    user.refused(&["run", "x", "--input-file", "absent"], "io");
    user.refused(&["run", " \n"], "invalid_request");
    user.refused(&["run", "x", "--check", ""], "invalid_request");
    user.refused(&["run", "x", "--permission", "root"], "usage");
    user.refused(&["task", "status", "4XMC-001"], "unknown_task");
    user.refused(&["task", "status", "../runner"], "invalid_id");
    assert_eq!(user.ok(&["task", "list"]), json!([]));
    assert_eq!(user.command(&["task", "nonsense"]).output().unwrap().status.code(), Some(2));
}

#[test]
fn the_home_or_root_folder_is_never_an_implied_project() {
    let user = User::new();
    for folder in [user.env["HOME"].as_str(), "/"] {
        let output = user.command(&["run", "x", "--json"]).current_dir(folder).output().unwrap();
        assert_eq!(parse(&output).1["error"]["code"], "unsafe_folder");
    }
}

#[test]
fn a_bad_setting_names_its_line_or_variable() {
    let mut user = User::new();
    user.set("BID_MAX_TOKENS", "many");
    assert_has(&user.refused(&["run", "x"], "invalid_setting"), &["BID_MAX_TOKENS"]);
    let config = user.home.join("config.toml");
    fs::write(&config, "\u{feff}# mine\r\nmax_parallel = 2\r\n").unwrap();
    user.refused(&["config", "set", "max_paralel", "3"], "invalid_setting");
    user.refused(&["config", "set", "max_parallel", "0"], "invalid_setting");
    user.refused(&["config", "set", "default_executor", "nobody"], "invalid_setting");
    user.configure("executor.mine.argv", r#"["true"]"#);
    user.configure("executor.claude.model", 4.5);
    user.configure("executor.claude.budget_usd", 2.5);
    assert_has(&fs::read_to_string(&config).unwrap(), &["# mine", "max_parallel = 2", "budget_usd = 2.5"]);
    fs::write(&config, "max_parallel = 2\n\n[executor.local]\nendpont = 'x'\n").unwrap();
    assert_has(&user.refused(&["run", "x"], "invalid_config"), &["line 4", "endpont"]);
    user.ok(&["task", "list"]);
    user.ok(&["config", "unset", "executor.local.endpont"]);
    user.ok(&["config", "unset", "executor.local.endpoint"]);
    user.refused(&["config", "unset", "executor.local.endpont"], "invalid_setting");
}

#[test]
fn input_past_a_limit_is_refused_without_reading_it_all() {
    let user = User::new();
    assert_has(&user.refused(&["run", &"x".repeat(100_001)], "too_large"), &["100000"]);
    let endless = Stdio::from(fs::File::open("/dev/zero").unwrap());
    let output = user.command(&["task", "submit", "-", "--json"]).stdin(endless).output().unwrap();
    assert_eq!(parse(&output).1["error"]["code"], "too_large");
    user.refused(&["run", "x", "--steps", "/dev/zero"], "too_large");
}

#[test]
fn a_damaged_or_newer_journal_is_left_as_it_is() {
    let user = User::new();
    let (id, journal) = (user.ok(&["task", "create", "Later"]).id(), user.home.join("journal.db"));
    user.ok(&["runner", "stop"]);
    let change = |sql: &str| rusqlite::Connection::open(&journal).unwrap().execute_batch(sql).unwrap();
    change("PRAGMA user_version = 999");
    let newer = fs::read(&journal).unwrap();
    user.refused(&["task", "list"], "journal_too_new");
    assert_eq!(fs::read(&journal).unwrap(), newer);

    fs::write(&journal, "not a database, but somebody's data").unwrap();
    user.refused(&["run", "x"], "journal_damaged");
    assert_eq!(fs::read_to_string(&journal).unwrap(), "not a database, but somebody's data");

    fs::write(&journal, newer).unwrap();
    change(&format!("PRAGMA user_version = {}", bid_core::journal::FORMAT));
    change("UPDATE blobs SET bytes = CAST(replace(bytes, 'Later', 'Other') AS BLOB)");
    assert_has(&user.refused(&["task", "status", &id], "journal_damaged"), &["altered"]);
    user.ok(&["runner", "stop", "--cancel"]);
}

#[test]
fn a_task_whose_folder_has_vanished_says_so() {
    let user = User::new();
    user.agent("mine", "finish");
    user.sh("mkdir gone");
    let id = user.ok(&["task", "create", "Work", "--executor", "mine", "--dir", "gone"]).id();
    user.sh("rmdir gone");
    user.ok(&["task", "dispatch", &id]);
    assert_eq!(user.ends(&id, "failed")["reason"], "folder_missing");
}

#[test]
fn text_from_users_and_agents_cannot_steer_the_terminal() {
    let user = User::new();
    user.agent("mine", r"printf '\033]0;title\007'; echo; touch $(printf 'a\033[2Jb'); finish 'red \u001b[31m'");
    let id = user.runs(&["clear \x1b[2J", "--executor", "mine"], "completed").id();
    for command in [&["task", "list"][..], &["task", "status", &id], &["task", "logs", &id], &["task", "report", &id]] {
        let shown = user.text(command);
        assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\x07']), "{shown}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_new_work_and_loses_none() {
    let user = User::new();
    if !std::process::Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success()) {
        return crate::support::tools::skip("user namespaces, to mount a small disk");
    }
    user.agent("mine", "await go; echo x >made; finish");
    user.link(crate::support::BIDCTL.as_ref(), "bidctl");
    let script = r#"#!/bin/sh -e
        cp $BID_HOME/config.toml ..; mount -t tmpfs -o size=4m tmpfs $BID_HOME; cp ../config.toml $BID_HOME
        trap 'rm -f $BID_HOME/filler; bidctl runner stop --cancel' EXIT
        id=$(bidctl task submit Work --executor mine)
        until [ -e ../awaiting-go ]; do sleep 0.02; done
        cat /dev/zero >$BID_HOME/filler || true
        bidctl task submit More --executor mine --json || true
        touch ../go; until [ -e made ]; do sleep 0.02; done; sleep 0.5
        rm $BID_HOME/filler
        bidctl task wait $id --timeout 60
        bidctl task list"#;
    user.program("scenario", script);
    let output = user.sh("unshare -rm scenario");
    assert_has(&output, &["disk_full", "completed", "added    made"]);
    assert!(!output.contains("More"), "{output}");
    assert_eq!(user.launches("mine"), 1, "{output}");
}
