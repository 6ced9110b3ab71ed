//! The Manager/Worker/Reviewer loop on a scripted model.

use crate::support::model::Role::{Manager, Reviewer, Worker};
use crate::support::model::{start, write};
use crate::support::{Json, User, assert_has};

/// It names no file in an empty project, so the Manager has to plan it.
const LARGE: &str = "Build the thing";

#[test]
fn run_shows_progress_and_the_files_changed_and_removes_nothing() {
    let (user, model) = start();
    model.accept_all();
    user.write("mine.txt", "mine");
    model.script(Worker, [write("hello.txt", "hi\n")]);
    let output = user.command(&["run", "Create hello.txt saying hi"]).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["1. Create hello.txt saying hi"]);
    assert_has(
        &String::from_utf8_lossy(&output.stdout),
        &["completed (not confirmed: nothing tested the work)", "[x] 1.", "added    hello.txt"],
    );
    assert_eq!(user.sh("ls -A; cat hello.txt mine.txt"), "hello.txt\nmine.txt\nhi\nmine");
    assert!(model.asked(Manager).is_empty(), "a small request is one item, with no plan");
}

#[test]
fn items_are_provisional_until_the_manager_ratifies_them() {
    let (mut user, model) = start();
    model.accept_all();
    user.set("BID_PROVISIONAL_BATCH", 2);
    let plan = "Sure!\n1. a.txt: first\n2. b.txt: second\n3. c.txt: third";
    model.script(Manager, [plan, "# Done\nT1, T2\n# Project\nCONTINUE", "# Done\nT3\n# Project\nCOMPLETE"]);
    model.script(Worker, ["a", "b", "c"].map(|name| write(&format!("{name}.txt"), "x\n")));
    let task = user.runs(&[LARGE], "completed");
    assert_eq!(task["steps"].each("state"), ["done"; 3]);
    assert_has(model.asked(Manager)[1].last(), &["[-] T1", "[-] T2", "[ ] T3"]);
    assert_has(model.asked(Manager)[2].last(), &["[x] T2", "[-] T3"]);
    assert!(!model.asked(Worker)[2].conversation().contains("second"), "a Worker gets one item and no history");
}

#[test]
fn a_rework_restores_the_base_and_passes_on_the_reason() {
    let (user, model) = start();
    model.accept_all();
    model.script(Worker, [write("a.txt", "wrong\n") + &write("stray.txt", "x\n"), write("a.txt", "right\n")]);
    model.script(Reviewer, ["REWORK\nReason: it says wrong"]);
    let task = user.runs(&["Create a.txt"], "completed");
    assert_eq!(user.sh("ls; cat a.txt"), "a.txt\nright\n");
    assert_has(&model.asked(Reviewer)[0].conversation(), &["Create a.txt", "+wrong"]);
    assert_has(&model.asked(Worker)[1].conversation(), &["it says wrong"]);
    user.ok(&["task", "restore", &task.id(), "stray.txt"]);
    assert_eq!(user.read("stray.txt"), "x\n");
}

#[test]
fn a_rework_leaves_what_the_user_wrote_meanwhile() {
    let (user, model) = start();
    let project = user.project.clone();
    model.script(Worker, [write("a.txt", "wrong\n") + &write("b.txt", "worker\n"), write("a.txt", "right\n")]);
    model.otherwise(move |request| {
        if !request.conversation().contains("+wrong") {
            return "ACCEPT".into();
        }
        ["b.txt", "c.txt"].iter().for_each(|name| std::fs::write(project.join(name), "user\n").unwrap());
        "REWORK\nReason: wrong".into()
    });
    let task = user.runs(&["Create a.txt"], "completed");
    assert_eq!(user.sh("cat a.txt b.txt c.txt"), "right\nuser\nuser\n");
    assert!(!task["files"].each("path").contains(&"c.txt"));
}

#[test]
fn a_later_item_finds_what_the_user_wrote_during_an_earlier_one() {
    let (user, model) = start();
    let project = user.project.clone();
    user.write("notes/okapi.txt", "okapi, first draft\n");
    model.script(Worker, ["a", "b", "c"].map(|name| write(&format!("{name}.txt"), "x\n")));
    model.otherwise(move |request| {
        if request.conversation().contains("b/b.txt") {
            std::fs::write(project.join("notes/okapi.txt"), "okapi, second draft\n").unwrap();
            std::fs::write(project.join("notes/tapir.txt"), "tapir, new today\n").unwrap();
        }
        "ACCEPT".into()
    });
    let task = user
        .runs(&["Three files:\n- a.txt: first\n- b.txt: second\n- c.txt: sum up okapi.txt and tapir.txt"], "completed");
    assert_has(model.asked(Worker)[2].last(), &["okapi, second draft", "tapir, new today"]);
    assert_eq!(task["files"].each("path"), ["a.txt", "b.txt", "c.txt"]);
}

#[test]
fn an_item_out_of_reworks_goes_to_the_manager_and_then_fails_with_the_cause() {
    let (mut user, model) = start();
    user.set("BID_MAX_TASK_REWORKS", 0);
    user.set("BID_MAX_MANAGER_REWORKS", 1);
    model.script(Worker, [write("a.txt", "one\n"), write("a.txt", "two\n")]);
    model.script(Reviewer, ["REWORK\nReason: first fault", "REWORK\nReason: second fault"]);
    model.script(Manager, ["- Create a.txt", "- a.txt: another way"]);
    let task = user.runs(&["Create a.txt"], "failed");
    assert_has(model.asked(Manager)[0].last(), &["first fault", "+one"]);
    assert_has(model.asked(Manager)[1].last(), &["Give a different one"]);
    assert_eq!(task["reason"], "reworks_exhausted");
    assert_has(task["summary"].text(), &["second fault"]);
    assert!(!user.has("a.txt"));
}

#[test]
fn sending_an_item_back_reopens_those_after_it_and_a_faulty_decision_applies_nothing() {
    let (user, model) = start();
    model.accept_all();
    let (faulty, back) = ("# Done\nT1\nT9\n# Project\nCONTINUE", "# Done\nT1\n# Rework\nT2: redo it\nCONTINUE");
    model.script(Manager, ["- a.txt: 1\n- b.txt: 2\n- c.txt: 3", faulty, back]);
    model.script(Manager, ["# Done\nT2 T3\n# Add\n- d.txt: 4\nCONTINUE", "COMPLETE"]);
    let writes = [("a", "1"), ("b", "old"), ("c", "old"), ("b", "2"), ("c", "3"), ("d", "4")];
    model.script(Worker, writes.map(|(name, text)| write(&format!("{name}.txt"), &format!("{text}\n"))));
    let task = user.runs(&[LARGE], "completed");
    assert_eq!(user.sh("cat *.txt"), "1\n2\n3\n4\n");
    assert_eq!(task["steps"].each("state"), ["done"; 4]);
    assert_has(model.asked(Manager)[2].last(), &["T9 is not a finished item"]);
    let redo = model.asked(Worker)[3].last().to_owned();
    assert!(redo.contains("redo it") && !redo.contains("\nold\n"), "{redo}");
}

#[test]
fn the_reviewer_is_told_of_changes_to_ratified_work() {
    let (mut user, model) = start();
    model.accept_all();
    user.set("BID_PROVISIONAL_BATCH", 1);
    model.script(Manager, ["- a.txt: 1\n- b.txt: 2", "# Done\nT1\nCONTINUE", "COMPLETE"]);
    model.script(Worker, [write("a.txt", "1\n"), write("b.txt", "2\n") + &write("a.txt", "changed\n")]);
    user.runs(&[LARGE], "completed");
    assert_has(model.asked(Reviewer)[1].last(), &["already ratified: a.txt"]);
}

#[test]
fn with_an_empty_diff_the_reviewer_sees_what_was_run_and_a_run_of_no_tests_is_reworked() {
    let (user, model) = start();
    model.accept_all();
    user.write("notes", "x");
    model.script(Worker, ["RUN echo 'no tests ran in 0.01s'\nDone", "RUN echo all is well\nDone"]);
    user.runs(&["See whether it works"], "completed");
    assert_has(&model.asked(Worker)[1].conversation(), &["executed no test"]);
    assert_has(model.asked(Reviewer)[0].last(), &["No file was changed", "all is well"]);
}

#[test]
fn a_manager_that_cannot_plan_is_asked_three_times() {
    let (user, model) = start();
    model.script(Manager, ["Happy to help!"; 3]);
    assert_eq!(user.runs(&[LARGE], "failed")["reason"], "plan_invalid");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn the_log_has_every_request_reply_and_token_count_as_json_lines() {
    let (user, model) = start();
    model.accept_all();
    model.script(Worker, [write("a.txt", "x\n")]);
    let task = user.runs(&["Create a.txt"], "completed");
    let log = user.text(&["task", "logs", &task.id(), "--json"]);
    let events = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["event"].take());
    let replies: Vec<_> = events.filter(|event| event["step"] == "answered").collect();
    assert_eq!(replies.len(), model.requests().len());
    assert_eq!(replies[0]["text"], write("a.txt", "x\n"));
    assert_eq!(task["usage"]["output_tokens"], 10 * replies.len());
}

#[test]
fn a_continuous_worker_carries_its_conversation_on() {
    let (mut user, model) = start();
    model.accept_all();
    user.set("BID_WORKER_CONTINUITY", "continuous");
    model.script(Worker, [write("a.txt", "1\n"), write("b.txt", "2\n")]);
    user.runs(&["1. a.txt: one\n2. b.txt: two"], "completed");
    let [first, second] = [0, 1].map(|turn| model.asked(Worker)[turn].conversation());
    assert!(second.starts_with(&format!("{first}\nWRITE a.txt")) && !second.contains("ACCEPT"), "{second}");
}

#[test]
fn the_mock_backend_walks_the_loop_and_says_what_it_is() {
    let (mut user, model) = start();
    user.set("BID_BACKEND", "mock");
    let task = user.runs(&[LARGE], "completed");
    assert_has(task["warnings"][0].text(), &["scripted stand-in"]);
    assert_has(&user.sh("cat mock-*"), &["BID_BACKEND=mock"]);
    assert!(model.requests().is_empty());
}

#[test]
fn every_variable_is_read_and_an_unknown_value_names_it() {
    let manual = include_str!("../../docs/configuration.md");
    let names: Vec<_> =
        manual.split('`').filter(|word| word.starts_with("BID_") && word.ends_with(char::is_uppercase)).collect();
    assert!(names.len() > 24);
    let mut user = User::new();
    for name in names.into_iter().filter(|name| !["BID_HOME", "BID_RUNNER_SPOOL", "BID_MODEL_NAME"].contains(name)) {
        user.set(name, "nonsense");
        assert_has(&user.refused(&["task", "create", "x"], "invalid_setting"), &[name]);
        user.env.remove(name);
    }
}
