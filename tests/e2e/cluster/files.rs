//! What goes along with a task that moves, and what is said of the files that cannot.

use std::fs;

use serde_json::json;

use super::{runners, runners_at};
use crate::support::postgres::Database;
use crate::support::{Json, assert_has, eventually, process};

#[test]
fn the_ignore_rules_of_its_repository_hold_away_from_it() {
    let Some(database) = Database::start() else { return };
    let [home, away] = runners_at(database.port, ["home", "away"]);
    away.agent("coder", "echo 2 >kept.gen; echo new >made.gen; echo new >local.tmp; echo 2 >../lib; finish");
    away.runner_pid();
    for (path, content) in [(".gitignore", "*.gen\n"), ("app/kept.gen", "1\n"), ("app/main", ""), ("lib", "1\n")] {
        home.write(path, content);
    }
    home.commit_all();
    home.sh("git add -f app/kept.gen; echo '*.tmp' >.git/info/exclude");
    let flags = ["--dir", "app", "--isolate", "--on", "away", "--check", "grep -q 2 kept.gen ../lib"];
    let id = home.submit(&[&["Edit", "--executor", "coder"], &flags[..]].concat());
    let task = home.ends(&id, "completed");
    assert_eq!(task["files"].each("path"), ["kept.gen"]);
    // It passed with a change that `apply` will not carry.
    assert_eq!(task["confirmed"], false, "{task}");
    assert_has(&task["warnings"].to_string(), &["on the Runner away", "local.tmp, made.gen", "../lib"]);
    home.ok(&["task", "apply", &id]);
    assert_eq!((home.read("app/kept.gen"), home.has("app/made.gen")), ("2\n".into(), false));
}

#[test]
fn work_that_cannot_come_home_is_named_and_kept() {
    let Some(database) = Database::start() else { return };
    let [home, away] = runners_at(database.port, ["home", "away"]);
    home.configure("snapshots.max_file_mb", 1);
    away.agent("coder", "head -c 2000000 /dev/zero >large; echo new >small; finish");
    away.runner_pid();
    let id = home.submit(&["Edit", "--executor", "coder", "--isolate", "--on", "away"]);
    home.ends(&id, "completed");
    assert_has(&home.refused(&["task", "apply", &id], "conflict"), &["too large", "large", "Runner away", "--keep"]);
    let applied = home.ok(&["task", "apply", &id, "--keep", "large"]);
    assert_has(&applied["warnings"].to_string(), &["only in", "large"]);
    assert_eq!(home.read("small"), "new\n");
    assert_has(&home.text(&["task", "status", &id]), &["Runner: home, after work on away"]);
    assert_has(&home.refused(&["task", "delete", &id], "wrong_state"), &["on the Runner away: large"]);
    assert_eq!(away.ok(&["record", "clean"])["tasks"], json!([]));
    assert!(away.home.join("copies").join(&id).exists());
}

#[test]
fn a_managed_follow_up_starts_from_the_earlier_files_and_leaves_the_users_own() {
    let Some(database) = Database::start() else { return };
    let [home, away] = runners_at(database.port, ["home", "away"]);
    away.agent("writer", "await go$RUN; echo $RUN >>notes; finish");
    away.runner_pid();
    away.release("go1");
    let id = home.submit(&["Write", "--executor", "writer", "--managed", "--on", "away"]);
    home.ends(&id, "completed");
    let next = home.ok(&["task", "send", &id, "More"]).id();
    away.reached("go2");
    let folder = std::path::PathBuf::from(home.status(&id)["dir"].text());
    fs::write(folder.join("mine"), "mine\n").unwrap();
    away.release("go2");
    home.ends(&next, "completed");
    eventually(|| home.status(&next)["runner"] == "home");
    assert_eq!(["notes", "mine"].map(|name| fs::read_to_string(folder.join(name)).unwrap()), ["1\n2\n", "mine\n"]);
}

#[test]
fn a_task_that_has_stopped_away_must_come_home_before_its_work_is_used() {
    let Some(database) = Database::start() else { return };
    let [home, away] = runners_at(database.port, ["home", "away"]);
    away.agent("coder", "echo new >file; kill -9 $$");
    away.runner_pid();
    let id = home.submit(&["Edit", "--executor", "coder", "--isolate", "--on", "away"]);
    let next = home.ends(&id, "needs_recovery")["next"].clone();
    assert_eq!(next, json!([format!("task recover {id}"), format!("task close {id}")]));
    for command in [&["task", "apply", &id][..], &["task", "send", &id, "Go on"], &["task", "rebase", &id]] {
        assert_has(&home.refused(command, "wrong_state"), &["on the Runner away", "task close"]);
    }
    home.ok(&["task", "close", &id]);
    home.ok(&["task", "apply", &id]);
    assert_eq!(home.read("file"), "new\n");
    home.ok(&["runner", "stop"]);
    eventually(|| away.member("home")["state"] == "down");
    assert_has(&away.refused(&["task", "delete", &id], "runner_down"), &["--discard-unapplied"]);
}

#[test]
fn a_lost_runner_that_comes_back_settles_what_was_closed_meanwhile() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners_at(database.port, ["a", "b"]);
    a.agent("coder", "echo $$ >$NOTES/pid; await never");
    b.agent("coder", "finish");
    b.runner_pid();
    let edit = a.submit(&["Edit", "--executor", "coder", "--isolate", "--anywhere"]);
    let pay = "step = [{ name = 'pay', run = ['sh', '-c', 'await go; act pay'] }]";
    let flow = a.flow_with(pay, &["--managed", "--anywhere"]);
    ["never", "go"].into_iter().for_each(|name| a.reached(name));
    a.kill_runner();
    assert_has(b.comes_to(&edit, "needs_recovery")["summary"].text(), &["The Runner a was lost"]);
    b.comes_to(&flow, "needs_recovery");
    b.ok(&["task", "close", &edit, &flow]);
    a.release("go");
    a.runner_pid();
    eventually(|| !process::is_alive(a.pid("pid")));
    eventually(|| b.status(&flow)["effects"].each("state") == ["done"]);
    assert_eq!(b.proven(&flow)["state"], "closed");
}

#[test]
fn a_drain_hands_on_a_task_that_rests_but_no_flow_whose_agent_is_at_work() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners(&database, ["a", "b"]);
    for user in [&a, &b] {
        user.agent("coder", "await go; echo made >file; finish");
    }
    let anywhere = ["--managed", "--anywhere"];
    let resting = a.flow_with("step = [{ name = 'q', question = 'Go on?' }]", &anywhere);
    a.ends(&resting, "input_required");
    let flow = "step = [{ name = 'a', agent = { prompt = 'Work', executor = 'coder' } },
        { name = 'w', signal = 'go' }, { name = 'c', run = ['cat', 'file'] }]";
    let delegating = a.flow_with(flow, &anywhere);
    a.reached("go");
    a.ok(&["runner", "drain"]);
    eventually(|| b.status(&resting)["runner"] == "b");
    assert_eq!(b.status(&delegating)["runner"], "a");
    a.release("go");
    eventually(|| b.status(&delegating)["runner"] == "b");
    a.ok(&["signal", &delegating, "go"]);
    assert_eq!(a.proves(&delegating, "completed")["ran_on"], "b");

    let isolated = flow.replace("executor =", "isolate = true, executor =");
    a.refused(&[&["flow", "submit", &a.file("f.toml", &isolated)], &anywhere[..]].concat(), "invalid_request");
}
