//! A model with tools as the loop's Worker.

use serde_json::json;

use crate::support::chat::{Chat, Says, calls, says};
use crate::support::{Json, User, assert_has};

const CODE: &str = "def double(n):\n    return n + 2\n\n\ndef half(n):\n    return n / 2\n";

/// The Worker follows `script`. Every other question gets "No", and a review is accepted.
fn start(script: Vec<Says>) -> (User, Chat) {
    let user = User::new();
    user.write("sums.py", CODE);
    user.write("notes.txt", "kept\n");
    let chat = Chat::for_user(&user, "openai", move |asked| match asked.body.get("tools") {
        Some(_) => script[asked.turn].clone(),
        None if asked.news().contains("ACCEPT") => says("ACCEPT"),
        None => says("No"),
    });
    user.configure("executor.chat.worker_style", "tools");
    (user, chat)
}

fn edit(path: &str, old: &str, new: &str) -> Says {
    calls(&[("edit", json!({"path": path, "old": old, "new": new}))])
}

fn told(chat: &Chat) -> Vec<String> {
    chat.asked().iter().filter(|asked| asked.body.get("tools").is_some()).skip(1).map(|asked| asked.news()).collect()
}

#[test]
fn it_reads_finds_edits_and_runs_and_a_failed_check_sends_it_back() {
    let (user, chat) = start(vec![
        calls(&[("find", json!({"text": "double"})), ("read", json!({"path": "sums.py"}))]),
        edit("sums.py", "n + 2", "n * 3"),
        says("Fixed."),
        edit("sums.py", "n * 3", "n * 2"),
        calls(&[("run", json!({"argv": ["grep", "-c", "return", "sums.py"]}))]),
        says("Fixed now."),
    ]);
    let task = user.runs(
        &[
            "Fix double in sums.py",
            "--check",
            "grep -q 'n . 2' sums.py && ! grep -q + sums.py && grep -q '[*] 2' sums.py",
        ],
        "completed",
    );
    assert_eq!((&task["confirmed"], user.read("sums.py")), (&json!(true), CODE.replace("n + 2", "n * 2")));
    let expected = [
        &["sums.py:1", "return n + 2"][..],
        &["was changed"],
        &["exited with 1"],
        &["was changed"],
        &["exited with 0", "2"],
    ];
    assert_eq!(told(&chat).len(), expected.len());
    told(&chat).iter().zip(expected).for_each(|(news, parts)| assert_has(news, parts));
    assert_eq!(task["spend"].each("role"), ["worker", "reviewer"]);
    user.ok(&["task", "undo", &task.id()]);
    assert_eq!(user.read("sums.py"), CODE);
}

#[test]
fn the_guards_the_protected_paths_and_the_sandbox_hold() {
    let (user, chat) = start(vec![
        edit("sums.py", "n + 2", "(n *"),
        edit("sums.py", "def half(n):\n    return n / 2\n", ""),
        edit("notes.txt", "kept", "lost"),
        edit("../outside", "", "x"),
        calls(&[("run", json!({"argv": ["touch", "../outside"]}))]),
        edit("sums.py", "n + 2", "n * 2"),
        says("Fixed."),
    ]);
    user.configure("loop.repeat_action_limit", 9);
    let task = user.runs(&["Fix double in sums.py", "--protect", "notes.txt"], "completed");
    assert_eq!(task["files"].each("path"), ["sums.py"]);
    let expected = [
        "syntax error",
        "remove or rename half",
        "must not be changed",
        "not a relative path",
        "exited with",
        "was changed",
    ];
    assert_eq!(told(&chat).len(), expected.len());
    told(&chat).iter().zip(expected).for_each(|(news, part)| assert_has(news, &[part]));
    assert!(!user.root.join("outside").exists() && user.read("sums.py").contains("def half"));
}

#[test]
fn a_question_gets_an_answer_and_the_probe_names_a_style() {
    let (user, _) = start(vec![says("It adds two."), says("Hm."), says("Hm."), says("Hm.")]);
    assert_eq!(user.runs(&["What does double in sums.py do?"], "completed")["answer"], "It adds two.");
    assert_has(&user.text(&["model", "probe", "--executor=chat", "--samples=1"]), &["style `pipeline` suits it"]);
    let read = |path: &str| calls(&[("read", json!({"path": path}))]);
    let (user, _) = start(vec![read("job.toml"), edit("job.toml", "30", "45"), says(""), read("limits.toml")]);
    assert_eq!(user.ok(&["model", "probe", "--executor=chat", "--samples=1"])[8]["worker_style"], "tools");
}
