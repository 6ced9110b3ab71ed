//! What a model Worker is shown, and what it may do to files.

use crate::support::model::Role::Worker;
use crate::support::model::{Reply, block, lines, start, write};
use crate::support::{Json, assert_has};

#[test]
fn the_worker_is_shown_the_file_that_the_request_is_about() {
    let (user, model) = start();
    model.accept_all();
    user.write("deep/messages.po", "\u{feff}a\r\nThnaks a lot\r\nb");
    user.write("other.txt", "unrelated words");
    user.sh("chmod 755 deep/messages.po");
    let replace = "REPLACE deep/messages.po\nThnaks\n---REPLACE_WITH---\nThanks\nEND REPLACE";
    model.script(Worker, [replace]);
    user.runs(&["Correct `Thnaks a lot`"], "completed");
    let first = model.asked(Worker)[0].conversation();
    assert!(first.contains("a\nThnaks a lot\nb") && !first.contains("unrelated"), "{first}");
    assert_eq!(user.read("deep/messages.po"), "\u{feff}a\r\nThanks a lot\r\nb");
    user.sh("test -x deep/messages.po");
}

#[test]
fn a_worker_going_round_in_a_cycle_is_reset_once_and_then_ended() {
    let (mut user, model) = start();
    for (name, value) in [("BID_REPEAT_ACTION_LIMIT", 3), ("BID_MAX_TASK_REWORKS", 0), ("BID_MAX_MANAGER_REWORKS", 0)] {
        user.set(name, value);
    }
    user.sh("echo 1 >a; echo 2 >b");
    model.script(Worker, ["READ a", "READ b"].into_iter().cycle().take(10));
    let task = user.runs(&["Improve things"], "failed");
    assert_has(task["summary"].text(), &["stalled"]);
    assert_eq!(user.text(&["task", "logs", &task.id()]).matches("starts a new conversation").count(), 1);
}

#[test]
fn paths_stay_inside_the_project_and_away_from_git() {
    let (user, model) = start();
    model.accept_all();
    user.sh("mkdir .git ../outside; echo secret >../outside/key; ln -s ../outside link; ln -s .git repo");
    model.script(Worker, ["READ link/key".into(), write("../outside/x", "x\n"), write(".git/config", "x\n")]);
    model.script(Worker, ["link/x", "repo/config", "a.txt"].map(|path| write(path, "x\n")));
    model.script(Worker, ["DELETE link/key", "Yes"]);
    user.runs(&["Create a.txt"], "completed");
    user.configure("loop.candidates", 1);
    user.configure("loop.max_task_reworks", 0);
    user.configure("loop.max_manager_reworks", 0);
    assert_has(user.runs(&["Delete the key"], "failed")["summary"].text(), &["leads outside the project"]);
    assert_eq!(user.sh("ls .git ../outside"), "../outside:\nkey\n\n.git:\n");
    assert!(model.requests().iter().all(|request| !request.conversation().contains("secret")));
}

#[test]
fn a_command_inside_reasoning_is_never_executed() {
    let (user, model) = start();
    model.accept_all();
    model.be_plain();
    let thought = "RUN touch thought\n";
    model.script(Worker, [Reply::Reasoning(thought.into()), format!("<think>\n{thought}</think>").into()]);
    model.script(Worker, [write("a.txt", "END WRITE\nRUN touch content\n")]);
    user.runs(&["Create a.txt"], "completed");
    assert_eq!(user.sh("ls; cat a.txt"), "a.txt\nEND WRITE\nRUN touch content\n");
}

#[test]
fn an_item_that_breaks_checks_that_had_passed_answers_for_it_at_once() {
    let (user, model) = start();
    model.accept_all();
    model.script(
        Worker,
        [("a", "x"), ("b", "poison"), ("b", "x"), ("c", "x")]
            .map(|(name, text)| write(&format!("{name}.txt"), &format!("{text}\n"))),
    );
    user.runs(&["1. a.txt: 1\n2. b.txt: 2\n3. c.txt: 3", "--check", "! grep -qr poison ."], "completed");
    assert_has(model.asked(Worker)[2].last(), &["exited with 1"]);
}

#[test]
fn files_that_do_not_fit_the_context_are_shown_more_sparingly() {
    let (user, model) = start();
    model.accept_all();
    user.configure("executor.local.context_tokens", 1500);
    ["a", "b"]
        .iter()
        .for_each(|name| user.write(&format!("{name}.txt"), format!("{}{name}\n", "some words\n".repeat(350))));
    model.script(Worker, ["REPLACE a.txt\nwords\na\n---REPLACE_WITH---\nb\nEND REPLACE"]);
    user.runs(&["End a.txt like b.txt"], "completed");
    assert!(model.requests().iter().all(|request| request.conversation().len() < 4 * 1500));
}

#[test]
fn a_cut_off_or_runaway_reply_never_replaces_a_file() {
    let (user, model) = start();
    model.accept_all();
    user.write("a.txt", "one\ntwo\n");
    model.script(Worker, [Reply::CutOff(write("a.txt", "cut\n")), "EDIT a.txt".into(), Reply::CutOff(block("cut\n"))]);
    model.script(Worker, [Reply::Endless("again and again ", 0), block("ONE\ntwo\n").into()]);
    let task = user.runs(&["Capitalise the first line of a.txt"], "completed");
    assert_eq!(user.read("a.txt"), "ONE\ntwo\n");
    assert_eq!(user.text(&["task", "logs", &task.id()]).matches("modified a.txt").count(), 1);
}

#[test]
fn a_file_written_back_unchanged_is_asked_for_line_by_line() {
    let (user, model) = start();
    model.accept_all();
    user.write("a.txt", "one\ntwo\n");
    model.script(Worker, ["EDIT a.txt".into(), block("one\ntwo\n"), lines("two", "2")]);
    user.runs(&["Use a digit for two in a.txt"], "completed");
    let second = &model.asked(Worker)[2];
    assert_has(second.last(), &["It changed nothing"]);
    assert_has(second.body["grammar"].text(), &[r#"l1 ::= "two\n""#]);
    assert_eq!(user.read("a.txt"), "one\n2\n");
}

#[test]
fn a_long_file_is_shown_in_part_and_never_written_whole() {
    let (user, model) = start();
    model.accept_all();
    let long: String = (0..500).map(|number| format!("job_{number}:\r\n  size: 1\r\n")).collect();
    user.write("jobs.yaml", &long);
    model.script(Worker, [write("jobs.yaml", "job_77: 2\n"), lines("  size: 1", "  size: 2")]);
    user.runs(&["Give job_77 in jobs.yaml a size of 2"], "completed");
    assert!(model.asked(Worker)[0].last().len() < 1000);
    assert_has(model.asked(Worker)[1].last(), &["have not seen all of it"]);
    assert_eq!(user.read("jobs.yaml"), long.replace("job_77:\r\n  size: 1", "job_77:\r\n  size: 2"));
}

#[test]
fn an_edit_with_a_new_syntax_error_is_never_written() {
    let (user, model) = start();
    model.accept_all();
    for (path, broken, sound) in [("a.sh", "if true; then\n", "touch ran\n"), ("a.json", "{\"a\": 1,}\n", "{}\n")] {
        model.script(Worker, [write(path, broken), write(path, sound)]);
        let task = user.runs(&[&format!("Create {path}")], "completed");
        assert_has(model.asked(Worker).last().unwrap().last(), &["would have a syntax error"]);
        assert_eq!((user.read(path).as_str(), task["reverted"].to_string().as_str()), (sound, "[]"));
    }
    assert!(!user.has("ran"));
}
