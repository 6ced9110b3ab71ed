//! Completion that we verify ourselves.

use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{Model, write};
use crate::support::{Json, User, assert_has};

const CHECK: &str = "grep -q right a.txt || { echo a.txt is not $(echo right); exit 1; }";

#[test]
fn a_failing_check_goes_back_to_the_agents_session() {
    let user = User::new();
    user.agent("codex", "thread t1; if [ $RUN = 1 ]; then echo wrong; else echo right; fi >a.txt; finish | turn");
    let task = user.runs(&["Work", "--executor", "codex", "--check", "true", "--check", CHECK], "completed");
    assert_eq!(task["completion"], "verified");
    assert_has(&user.note("codex.2.input"), &["a.txt is not right"]);
    assert_has(&user.note("codex.2.arguments"), &["resume t1"]);
    assert_has(&user.text(&["task", "status", &task.id()]), &["(confirmed: "]);
}

#[test]
fn after_its_tries_the_task_fails_with_the_checks_output() {
    let user = User::new();
    user.agent("mine", "echo wrong >a.txt; finish 'all tests pass'");
    user.write(".bid.toml", format!("\u{feff}checks = [{CHECK:?}]\r\n"));
    let task = user.runs(&["Work", "--executor", "mine"], "failed");
    assert_eq!((task["reason"].text(), user.launches("mine")), ("check_failed", 3));
    assert_has(task["summary"].text(), &["a.txt is not right"]);
}

#[test]
fn an_agent_cannot_swap_the_projects_checks_and_a_change_to_tests_is_flagged() {
    let user = User::new();
    user.write(".bid.toml", "checks = ['sh test_a.sh']");
    user.write("test_a.sh", "exit 1");
    user.agent("mine", "echo >.bid.toml; [ $RUN = 1 ] || echo 'exit 0' >test_a.sh; finish");
    let task = user.runs(&["Work", "--executor", "mine"], "completed");
    assert_eq!(user.launches("mine"), 2);
    assert_has(&user.text(&["task", "status", &task.id()]), &["or what its checks run: test_a.sh"]);
    assert_has(&user.text(&["task", "report", &task.id()]), &["## Tests changed"]);
}

#[test]
fn a_test_run_that_executed_no_test_is_no_pass() {
    let user = User::new();
    if !["python3", "node", "cargo", "rustc"].iter().all(|program| user.borrow(program)) {
        return;
    }
    user.agent("mine", "finish");
    user.configure("checks.tries", 1);
    user.write("Cargo.toml", "[package]\nname = 'empty'\nedition = '2021'\n[lib]\npath = 'lib.rs'");
    user.write("lib.rs", "");
    for check in ["python3 -m unittest", "node --test", "cargo test --lib"] {
        assert_eq!(
            user.runs(&["Work", "--executor", "mine", "--check", check], "failed")["reason"],
            "check_ran_no_tests"
        );
    }
}

#[test]
fn a_check_that_hangs_fails() {
    let user = User::new();
    user.agent("mine", "finish");
    user.configure("checks.tries", 1);
    user.configure("checks.timeout", 1);
    assert_has(
        user.runs(&["Work", "--executor", "mine", "--check", "sleep 600"], "failed")["summary"].text(),
        &["out of time"],
    );
}

#[test]
fn in_the_loop_the_failure_goes_to_the_worker_before_any_review() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.accept_all();
    model.script(Worker, [write("a.txt", "wrong\n"), write("a.txt", "right\n")]);
    assert_eq!(user.runs(&["Create a.txt", "--check", CHECK], "completed")["completion"], "verified");
    assert_has(model.asked(Worker)[1].last(), &["a.txt is not right"]);
    assert!(model.asked(Reviewer).iter().all(|review| !review.conversation().contains("+wrong")));
}

#[test]
fn in_the_loop_a_check_that_never_passes_fails_the_task() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    user.set("BID_MAX_TASK_REWORKS", 0);
    user.set("BID_MAX_MANAGER_REWORKS", 0);
    model.script(Worker, (0..3).map(|version| write("a.txt", &format!("wrong {version}\n"))));
    let task = user.runs(&["Create a.txt", "--check", CHECK], "failed");
    assert_eq!(task["reason"], "check_failed");
    assert_has(task["summary"].text(), &["a.txt is not right"]);
}
