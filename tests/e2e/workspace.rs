//! `init`, `run`, `resume`, `status` and `vc`.

use crate::support::model::Role::{Manager, Reviewer, Worker};
use crate::support::model::{Model, start, write};
use crate::support::{Json, User, assert_has};

const TODO: &str = "workspace/docs/todo.md";

fn planned() -> (User, Model) {
    let (user, model) = start();
    assert_eq!(user.ok(&["init", "1. a.txt: one\n2. b.txt: two"])["waiting_on"]["kind"], "dispatch");
    (user, model)
}

fn writes(model: &Model, files: &[(&str, &str)]) {
    model.script(Worker, files.iter().map(|(name, text)| write(&format!("{name}.txt"), &format!("{text}\n"))));
}

#[test]
fn init_only_plans_and_run_goes_on() {
    let (user, model) = start();
    model.accept_all();
    user.refused(&["status"], "unknown_task");
    user.refused(&["run", "--isolate"], "usage");
    model.script(Manager, ["- a.txt: one", "COMPLETE"]);
    assert_has(&user.text(&["init", "Build the thing"]), &["[ ] 1. a.txt: one", "bidctl resume"]);
    assert_has(&user.read("workspace/docs/task.md"), &["Build the thing"]);
    assert_has(&user.read(TODO), &["- [ ] T1: a.txt: one"]);
    user.refused(&["init", "Another"], "wrong_state");
    user.kill_runner();
    assert_eq!((user.ok(&["status"])["state"].text(), model.requests().len()), ("pending", 1));
    writes(&model, &[("a", "1")]);
    assert_eq!(user.ok(&["run"])["files"].each("path"), ["a.txt"]);
    assert_has(&user.read(TODO), &["- [x] T1: a.txt: one"]);
    assert_eq!(user.ok(&["resume"])["revision"], user.ok(&["status"])["revision"]);
    user.ok(&["init", "Create next.txt"]);
    assert_has(&user.read(TODO), &["- [ ] T1: Create next.txt"]);
}

#[test]
fn edits_to_open_items_are_taken_up_before_and_after_a_run() {
    let (user, model) = planned();
    model.accept_all();
    let edited =
        user.read(TODO).replace("- [ ] T1: a.txt: one", "- [ ] c.txt: added").replace("b.txt: two", "b.txt: reworded");
    user.write(TODO, format!("\u{feff}{}", edited.replace('\n', "\r\n")));
    writes(&model, &[("c", "3"), ("b", "2"), ("d", "4")]);
    assert_eq!(user.ok(&["resume"])["steps"].each("description"), ["c.txt: added", "b.txt: reworded"]);
    user.write(TODO, user.read(TODO).replace("reworded", "too late") + "* d.txt: more\n");
    assert_eq!(user.ok(&["resume"])["steps"].each("description"), ["c.txt: added", "b.txt: reworded", "d.txt: more"]);
    assert_eq!(user.sh("cat workspace/*.txt"), "2\n3\n4\n");
}

#[test]
fn a_failed_run_resumes_with_its_finished_items_kept() {
    let (mut user, model) = start();
    model.accept_all();
    user.set("BID_MAX_TASK_REWORKS", 0);
    user.set("BID_MAX_MANAGER_REWORKS", 0);
    user.set("BID_WORKSPACE", user.project.display().to_string());
    user.ok(&["init", "1. a.txt: one\n2. b.txt: two"]);
    writes(&model, &[("a", "1"), ("b", "bad"), ("b", "2")]);
    model.script(Reviewer, ["ACCEPT", "REWORK\nReason: bad"]);
    assert_eq!(user.json(&["run"]).0, 5);
    user.ok(&["resume"]);
    assert_eq!(user.sh("cat *.txt"), "1\n2\n");
}

#[test]
fn workers_may_not_write_the_two_files() {
    let (user, model) = planned();
    model.accept_all();
    let by_run = write("a.txt", "1\n") + "RUN sh -c 'echo - sneaked >>docs/todo.md'\nDone";
    model.script(Worker, [write("docs/task.md", "mine\n"), by_run]);
    writes(&model, &[("a", "1"), ("b", "2")]);
    assert_eq!(user.ok(&["resume"])["steps"].each("state"), ["done"; 2]);
    assert_has(model.asked(Worker)[1].last(), &["docs/task.md must not be changed"]);
    assert!(!user.read(TODO).contains("sneaked"));
}

#[test]
fn the_users_own_files_are_never_written_over() {
    let (user, model) = start();
    model.accept_all();
    user.write(TODO, "- [ ] buy milk\n");
    assert_has(user.ok(&["init", "Create a.txt"])["warnings"][0].text(), &["docs/todo.md is your own"]);
    writes(&model, &[("a", "1")]);
    assert_eq!(user.ok(&["resume"])["steps"].each("description"), ["Create a.txt"]);
    assert_eq!(user.read(TODO), "- [ ] buy milk\n");
}

#[test]
fn a_rollback_appends_and_can_itself_be_rolled_back() {
    let (user, model) = planned();
    model.accept_all();
    writes(&model, &[("a", "1"), ("b", "rejected"), ("b", "2"), ("b", "again")]);
    model.script(Reviewer, ["ACCEPT", "REWORK\nReason: no"]);
    user.ok(&["resume"]);
    let before = [
        "planned",
        "T1 proposed",
        "T1 accepted",
        "T2 proposed",
        "T2 rejected",
        "T2 proposed",
        "T2 accepted",
        "reconciled",
    ];
    assert_eq!(user.ok(&["vc", "log"]).each("transition"), before);
    user.refused(&["vc", "rollback", "s8"], "invalid_request");
    user.write("workspace/mine.txt", "mine\n");
    for (state, files) in [("s0", "mine\n"), ("s3", "1\nrejected\nmine\n"), ("s7", "1\n2\nmine\n"), ("s2", "1\nmine\n")]
    {
        user.ok(&["vc", "rollback", state]);
        assert_eq!(user.sh("cat workspace/*.txt"), files, "{state}");
    }
    assert_has(&user.read(TODO), &["[-] T1", "[ ] T2"]);
    user.kill_runner();
    assert_eq!(user.ok(&["vc", "log"]).each("transition")[..9], [&before[..], &["rolled back to s0"]].concat());
    user.ok(&["run"]);
    assert_eq!(user.sh("cat workspace/*.txt"), "1\nagain\nmine\n");
}
