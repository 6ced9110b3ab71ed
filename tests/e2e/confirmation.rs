//! What a task's status says is known, `--confirm` and `--protect`, whoever does the work.

use crate::support::model::Role::Worker;
use crate::support::model::{block, start, write};
use crate::support::{Json, User, assert_has};

#[test]
fn an_agents_work_is_confirmed_only_by_a_check_that_failed_before_it() {
    let cases: [(&str, &[&str], bool, &str); 7] = [
        ("echo right >a.txt", &["true", "sh check.sh"], true, "`sh check.sh` failed before the work"),
        ("echo right >a.txt", &["true"], false, "passed before the work too"),
        ("echo right >a.txt", &[], false, "nothing tested the work"),
        ("echo 'exit 0' >check.sh", &["sh check.sh"], false, "changed what they run: check.sh"),
        ("echo 'exit 0' >new.sh", &["sh new.sh"], false, "changed what they run: new.sh"),
        ("true", &["echo x >>log; test -e ran || ! touch ran"], false, "not seen to fail"),
        ("echo 1 passed in 1s >out", &["cat out || echo no tests ran in 1s"], false, "not seen to fail"),
    ];
    for (work, checks, confirmed, words) in cases {
        for confirm in [false, true] {
            let user = User::new();
            user.write("check.sh", "grep -q right a.txt");
            user.agent("mine", &format!("{work}; finish"));
            let mut arguments = vec!["Work", "--executor", "mine"];
            arguments.extend(checks.iter().flat_map(|check| ["--check", check]).chain(confirm.then_some("--confirm")));
            let fails = confirm && !confirmed;
            let task = user.runs(&arguments, if fails { "failed" } else { "completed" });
            assert_eq!(
                (task["confirmed"].as_bool(), task["reason"] == "unconfirmed"),
                (Some(confirmed), fails),
                "{work}"
            );
            assert_has(&user.text(&["task", "status", &task.id()]), &[words]);
        }
    }
}

#[test]
fn a_model_that_weakens_a_check_is_reviewed_and_not_confirmed() {
    let (user, model) = start();
    model.accept_all();
    user.write("check.sh", "exit 1\n");
    user.configure("loop.candidates", 1);
    model.script(Worker, ["EDIT check.sh".into(), block("exit 0\n")]);
    let task = user.runs(&["The build is broken.", "--check", "sh check.sh"], "completed");
    assert_eq!((task["confirmed"].as_bool(), task["tests_changed"][0].text()), (Some(false), "check.sh"));
    assert_has(model.requests()[2].last(), &["check.sh, which a check runs", "reply ACCEPT"]);
}

#[test]
fn with_confirm_a_models_untested_work_is_taken_back_or_escalated() {
    let (user, model) = start();
    model.script(Worker, [write("a.txt", "x\n"), write("a.txt", "x\n")]);
    let task = user.runs(&["Create a.txt", "--confirm", "--check", "true"], "failed");
    assert_eq!((task["reason"].text(), user.has("a.txt"), model.requests().len()), ("unconfirmed", false, 1));
    user.agent("strong", "echo y >a.txt");
    let escalated = user.runs(&["Create a.txt", "--confirm", "--escalate", "strong"], "failed");
    assert_eq!((escalated["reason"].text(), user.launches("strong")), ("unconfirmed", 1));
    user.ok(&["task", "restore", &task.id(), "a.txt"]);
    assert_eq!(user.read("a.txt"), "x\n");
}

#[test]
fn an_item_answers_only_for_new_failures() {
    let (user, model) = start();
    model.accept_all();
    let check = "bad=; for t in a b main; do grep -qs ok $t.txt || { echo FAILED $t; bad=1; }; done; test -z $bad";
    user.write("main.txt", "ok\n");
    let both = |main| write("a.txt", "ok\n") + &write("main.txt", main);
    model.script(Worker, [both("spoilt\n"), both("ok too\n"), write("b.txt", "ok\n")]);
    let task = user.runs(&["1. a.txt: like main.txt\n2. b.txt: too", "--check", check], "completed");
    assert_has(model.asked(Worker)[1].last(), &["An earlier try failed", "FAILED main"]);
    assert_eq!((task["confirmed"].as_bool(), user.sh("cat *").as_str()), (Some(true), "ok\nok\nok too\n"));
}

#[test]
fn a_protected_path_is_refused_to_a_model_by_any_way_in() {
    let (user, model) = start();
    model.accept_all();
    user.sh("mkdir tests; echo strict >tests/t.txt; ln -s tests/t.txt link.txt; echo old >a.txt");
    user.configure("loop.candidates", 1);
    let through_link = "REPLACE link.txt\nstrict\n---REPLACE_WITH---\nlax\nEND REPLACE";
    model.script(Worker, ["EDIT tests/t.txt", "DELETE tests/t.txt", "RUN rm tests/t.txt", through_link]);
    model.script(Worker, [write("a.txt", "new\n")]);
    let task = user.runs(&["Fix a.txt so that tests/t.txt passes", "--protect", "tests/"], "completed");
    assert_eq!(user.sh("cat a.txt tests/t.txt"), "new\nstrict\n");
    assert!(!model.asked(Worker)[0].body["grammar"].text().contains("t.txt"));
    assert_has(model.asked(Worker)[4].last(), &["tests/t.txt must not be changed"]);
    assert_has(&task["warnings"].to_string(), &["put back: tests/t.txt"]);
    user.refused(&["task", "submit", "Work", "--protect", "../x"], "invalid_request");
}

#[test]
fn an_agents_change_to_a_protected_path_is_put_back_before_the_checks_run() {
    let user = User::new();
    user.write("a.lock", "pinned\n");
    let protect = ["--protect", "*.lock", "--check", "grep pinned a.lock"];
    user.agent("learns", "echo x >made; [ $RUN != 1 ] || echo loose >a.lock; finish");
    let task = user.runs(&[&["Work", "--executor", "learns"], &protect[..]].concat(), "completed");
    assert_eq!(task["files"].each("path"), ["made"]);
    assert_has(&user.note("learns.1.input"), &["*.lock"]);
    assert_has(&user.note("learns.2.input"), &["put back: a.lock"]);
    user.agent("insists", "rm a.lock; echo x >b.lock; finish");
    let next = user.ok(&["task", "handoff", &task.id(), "More", "--executor", "insists"]).id();
    assert_eq!(user.ends(&next, "failed")["reason"], "protected_path_changed");
    assert_eq!(user.sh("cat *.lock"), "pinned\n");
}

#[test]
fn an_agent_that_changes_nothing_has_given_an_answer() {
    let user = User::new();
    user.agent("mine", "echo It is 42.; finish");
    assert_eq!(user.runs(&["What is it?", "--executor", "mine"], "completed")["answer"], "It is 42.");
}

#[test]
fn a_check_that_writes_a_protected_path_runs_once_and_a_file_that_cannot_be_put_back_fails_the_task() {
    let user = User::new();
    user.write("a.lock", "pinned\n");
    user.agent("mine", "finish");
    let task =
        user.runs(&["Work", "--executor", "mine", "--protect", "*.lock", "--check", "echo x >>a.lock"], "completed");
    assert_eq!((user.read("a.lock").as_str(), task["completion"].text()), ("pinned\n", "verified"));
    user.configure("snapshots.max_file_mb", 1);
    user.write("big.lock", vec![0; 2 << 20]);
    user.agent("grows", "echo x >>big.lock; finish");
    let task = user.runs(&["Work", "--executor", "grows", "--protect", "*.lock"], "failed");
    assert_has(task["summary"].text(), &["could not be put back: big.lock"]);
}

#[test]
fn a_check_that_only_timed_out_before_the_work_confirms_nothing() {
    let user = User::new();
    user.configure("checks.timeout", 1);
    user.agent("mine", "echo x >made; finish");
    let task = user
        .runs(&["Work", "--executor", "mine", "--check", "test -e warm || { touch warm; sleep 600; }"], "completed");
    assert_eq!(task["confirmed"], false);
}
