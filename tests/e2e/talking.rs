//! Correcting a task, going on with it, and taking it over.

use serde_json::json;

use crate::support::model::{self, Reply, Role};
use crate::support::{Json, User, assert_has, eventually};

fn with_codex(script: &str) -> User {
    let user = User::new();
    user.agent("codex", &format!("thread t1\n{{ {script}; }} | turn"));
    user.configure("default_executor", "codex");
    user
}

#[test]
fn a_message_waits_for_the_next_turn_and_outlasts_the_runner() {
    let user = with_codex("[ $RUN = 1 ] && await go; echo $RUN >made; finish");
    let id = user.submit(&["Paint it", "--check", "grep -q 2 made"]);
    user.reached("go");
    let task = user.ok(&["task", "send", &id, "Make it teal"]);
    assert_eq!((task.id(), &task["unread"]), (id.clone(), &json!(["Make it teal"])));
    user.kill_runner();
    user.release("go");
    let task = user.ends(&id, "completed");
    assert_has(&user.note("codex.2.arguments"), &["resume", "t1"]);
    assert_has(&user.note("codex.2.input"), &["Make it teal"]);
    assert_eq!((user.launches("codex"), &task["unread"], task["confirmed"].as_bool()), (2, &json!([]), Some(true)));
}

#[test]
fn an_interrupt_cuts_the_turn_short_and_keeps_its_work() {
    let user = with_codex("if [ $RUN = 1 ]; then echo x >first; await never; fi; echo x >second; finish");
    let id = user.submit(&["Paint it"]);
    user.reached("never");
    user.ok(&["task", "send", &id, "Stop, use a roller", "--interrupt"]);
    assert_eq!(user.ends(&id, "completed")["files"].each("path"), ["first", "second"]);
    assert_has(&user.note("codex.2.arguments"), &["resume", "t1"]);
    assert_has(&user.text(&["logs"]), &["you interrupted:\n    Stop, use a roller"]);
}

#[test]
fn a_stopped_task_goes_on_in_its_session_and_its_copy_whether_applied_or_not() {
    let user = with_codex("echo $RUN >>log; pwd >>\"$NOTES/folders\"; finish");
    user.commit_all();
    let first = user.runs(&["One", "--isolate"], "completed").id();
    let second = user.ok(&["task", "send", &first, "Two"]).id();
    assert_eq!((&second[4..], user.ends(&second, "completed")["unapplied"].as_bool()), ("-002", Some(true)));
    assert_has(&user.refused(&["task", "send", &first, "Late"], "wrong_state"), &[&second]);
    assert!(!user.has("log"));
    user.ok(&["task", "apply", &second]);
    assert_eq!(user.read("log"), "1\n2\n");

    user.write("log", "0\n1\n2\n");
    let third = user.ok(&["task", "handoff", &second, "Three"]).id();
    user.ends(&third, "completed");
    user.ok(&["task", "apply", &third]);
    assert_eq!(user.read("log"), "0\n1\n2\n3\n");
    for run in ["codex.2.arguments", "codex.3.arguments"] {
        assert_has(&user.note(run), &["resume", "t1"]);
    }
    let folders = user.note("folders");
    assert!(folders.lines().all(|folder| Some(folder) == folders.lines().next()), "{folders}");
    assert_eq!(user.ok(&["list", "--unapplied"]), json!([]));
}

#[test]
fn sessions_go_once_their_retention_is_over() {
    let user = with_codex("finish");
    let kept = user.runs(&["Kept"], "completed").id();
    assert_eq!(user.note("housekeeping"), "");
    user.configure("runs.session_retention", 1);
    let brief = user.runs(&["Brief"], "completed").id();
    eventually(|| user.text(&["logs", &brief, "--raw"]).contains("sessions deleted"));
    assert_eq!(user.note("housekeeping").lines().count(), 1);
    user.ok(&["task", "delete", &kept]);
    assert_eq!(user.note("housekeeping").lines().count(), 2);
}

#[test]
fn a_forgotten_marker_is_asked_for_once_and_the_checks_still_run() {
    let user = with_codex("touch made; if [ $RUN = 2 ]; then finish; else echo All of it is painted; fi");
    user.runs(&["Paint", "--check", "test -e made"], "completed");
    assert_has(&user.note("codex.2.input"), &["BID_FINAL_CALLBACK"]);
    let task = user.json(&["run", "Again", "--check", "test -e made"]).1;
    assert_eq!((user.launches("codex"), task["checks"][0]["passed"].as_bool()), (4, Some(true)), "{task:#}");
    assert_ne!(task["state"], "completed");
    assert_has(&user.text(&["status", &task.id()]), &["All of it is painted"]);
}

#[test]
fn the_whole_answer_and_denied_commands_are_shown() {
    let user = User::new();
    let denials = r#""permission_denials":[{"tool_name":"Bash","tool_input":{"command":"rm -rf build"}}]"#;
    user.agent(
        "claude",
        &format!("{{ printf 'It is slow for two reasons.\\\\n'; finish short; }} | result '{denials}'"),
    );
    assert_has(
        &user.text(&["run", "Why is it slow?", "--executor", "claude"]),
        &["two reasons", "Denied: ", "rm -rf build"],
    );
}

#[test]
fn what_is_edited_while_attached_counts_as_the_tasks_work() {
    let user = User::new();
    let interactive = r#"if [ "$1" = resume ]; then echo by hand >mine; exit; fi"#;
    user.agent("codex", &format!("{interactive}\nthread t1; echo x >theirs; finish | turn"));
    for flags in [&["--isolate"][..], &[]] {
        let id = user.runs(&[&["Work", "--executor", "codex"], flags].concat(), "completed").id();
        assert_eq!(user.ok(&["task", "attach", &id])["files"].each("path"), ["mine", "theirs"]);
        assert_eq!(user.note(&format!("codex.{}.arguments", user.launches("codex"))), "resume t1\n");
        if !flags.is_empty() {
            user.ok(&["task", "apply", &id]);
        }
        assert_eq!(user.read("mine"), "by hand\n");
        user.ok(&["task", "undo", &id]);
        assert!(!user.has("mine") && !user.has("theirs"));
    }
}

#[test]
fn a_message_reaches_the_loops_worker() {
    let (user, model) = model::start();
    user.agent("boss", "case $RUN in 1) echo '- a.txt: make it' ;; *) echo COMPLETE ;; esac");
    model.accept_all().script(Role::Worker, [Reply::Stall]);
    let id = user.submit(&["Write a.txt", "--manager", "boss"]);
    eventually(|| !model.asked(Role::Worker).is_empty());
    model.otherwise(|_| Reply::Stall);
    user.ok(&["task", "send", &id, "Write it in French", "--interrupt"]);
    eventually(|| model.asked(Role::Worker).len() == 2);
    assert_has(&model.asked(Role::Worker)[1].conversation(), &["Write it in French"]);
}

#[test]
fn a_follow_up_that_may_not_have_reached_the_session_is_said_again() {
    let user = with_codex("[ $RUN = 2 ] && kill -9 $$; finish");
    let id = user.runs(&["Paint it"], "completed").id();
    let next = user.ok(&["task", "send", &id, "Make it teal"]).id();
    user.ends(&next, "needs_recovery");
    user.ok(&["task", "recover", &next]);
    user.ends(&next, "completed");
    assert_has(&user.note("codex.3.input"), &["Make it teal"]);
}
