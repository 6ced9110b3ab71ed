//! Which Runner gets a task, and commanding it from the others.

use std::fs;

use serde_json::json;

use super::{runners, runners_at};
use crate::support::postgres::Database;
use crate::support::{Json, assert_has, eventually};

const ACT: &str = "step = [{ name = 'a', run = ['act', 'a'] }]";

#[test]
fn a_task_stays_on_its_runner_and_any_other_can_see_and_command_it() {
    let Some(database) = Database::start() else { return };
    let [a, mut b] = runners(&database, ["a", "b"]);
    b.set("OPENAI_API_KEY", "a-key-of-b");
    a.write("file", "old\n");
    a.agent(
        "editor",
        r#"echo "said $RUN"; echo $RUN >file
        if [ $RUN = 1 ]; then ask '{"type":"message","question":"Go on?"}'; else finish; fi"#,
    );
    let id = a.submit(&["Edit", "--executor", "editor", "--isolate"]);
    assert_eq!(b.ends(&id, "input_required")["runner"], "a");
    b.ok(&["task", "respond", &id, "yes"]);
    b.proves(&id, "completed");
    assert_has(&b.text(&["list"]), &[&id, "editor@a"]);
    assert_has(&b.text(&["logs", &id]), &["said 1", "said 2"]);
    assert_has(&b.text(&["task", "diff", &id]), &["-old", "+2"]);
    assert_has(&b.refused(&["task", "attach", &id], "wrong_state"), &["Run this command on a"]);
    let next = b.ok(&["task", "send", &id, "Again"]).id();
    b.ends(&next, "completed");
    assert_has(&a.note("editor.3.env"), &[&format!("HOME={}", a.env["HOME"])]);
    b.ok(&["task", "apply", &next]);
    assert_eq!((a.read("file"), b.has("file")), ("3\n".into(), false));

    let waiting = a.flow("step = [{ name = 'w', signal = 'go' }, { name = 'a', run = ['act', 'a'] }]");
    let unwanted = a.flow("step = [{ name = 'w', signal = 'go' }]");
    a.ok(&["runner", "stop"]);
    assert_eq!(
        b.waits_on(&waiting, "runner")["waiting_on"],
        json!({"kind": "runner", "name": "a", "is_down": true, "needs": []})
    );
    assert_has(&b.refused(&["task", "undo", &next], "runner_down"), &["runner start"]);
    b.ok(&["signal", &waiting, "go"]);
    b.ok(&["task", "close", &unwanted]);
    assert_eq!(b.member("a")["state"], "down");
    a.runner_pid();
    b.ends(&waiting, "completed");
    b.ends(&unwanted, "closed");
    assert_eq!((a.acts().len(), b.acts().len()), (1, 0));
    b.ok(&["task", "undo", &next]);
    assert_eq!(a.read("file"), "old\n");
    b.ok(&["task", "delete", &next, "--discard-unapplied"]);
    a.refused(&["task", "status", &id], "unknown_task");
    assert!(!a.home.join("runs").join(&id).exists());
    assert!(!fs::read_to_string(database.folder().join("log")).unwrap().contains("a-key-of-b"));
}

#[test]
fn an_isolated_task_takes_its_files_along_and_its_result_is_applied_at_home() {
    let Some(database) = Database::start() else { return };
    let [laptop, gpu] = runners_at(database.port, ["laptop", "gpu"]);
    gpu.agent(
        "big",
        "await go$RUN; cat src/a.txt dirty >seen; ls -A >listing; echo $RUN >>src/a.txt; rm -f old; finish",
    );
    gpu.runner_pid();
    for (path, content) in
        [("src/a.txt", "a\n"), ("old", "old\n"), (".gitignore", "secret\n"), ("secret", "ignored-content")]
    {
        laptop.write(path, content);
    }
    laptop.commit_all();
    laptop.write("dirty", "uncommitted\n");
    laptop.refused(&["task", "submit", "Edit", "--executor", "big"], "unknown_executor");
    let id = laptop.submit(&["Edit", "--executor", "big", "--isolate", "--anywhere", "--check", "grep -q 1 src/a.txt"]);
    // The other machine has no such folder.
    fs::rename(&laptop.project, laptop.root.join("away")).unwrap();
    gpu.reached("go1");
    gpu.release("go1");
    assert_eq!(gpu.ends(&id, "completed")["confirmed"], true);
    fs::rename(laptop.root.join("away"), &laptop.project).unwrap();
    assert_has(&gpu.note("big.1.env"), &[&format!("HOME={}", gpu.env["HOME"])]);
    assert_has(&laptop.text(&["task", "diff", &id]), &["+uncommitted", "+1", "-old"]);
    assert!(laptop.status(&id)["copy"].text().starts_with(laptop.home.to_str().unwrap()));

    gpu.release("go2");
    let next = laptop.ok(&["task", "send", &id, "Again"]).id();
    laptop.proves(&next, "completed");
    gpu.ok(&["runner", "stop"]);
    laptop.write("src/b.txt", "meanwhile\n");
    assert_eq!(laptop.ok(&["task", "apply", &next])["left_alone"], json!([]));
    assert_eq!((laptop.read("src/a.txt"), laptop.has("old")), ("a\n1\n2\n".into(), false));
    assert!(!laptop.read("listing").contains("secret"));
    assert_eq!(database.sql("SELECT count(*) FROM objects WHERE bytes = 'ignored-content'"), "0");
    laptop.ok(&["task", "undo", &next]);
    assert_eq!(laptop.sh("git status --short"), "?? dirty\n?? src/b.txt\n");
    laptop.ok(&["task", "delete", &next, "--discard-unapplied"]);
    assert_eq!(database.sql("SELECT count(*) FROM objects"), "0");
    gpu.runner_pid();
    gpu.ok(&["record", "clean"]);
    assert_eq!(fs::read_dir(gpu.home.join("copies")).unwrap().count(), 0);
}

#[test]
fn a_runner_takes_only_what_it_has_the_secrets_for_and_a_managed_folder_comes_home() {
    let Some(database) = Database::start() else { return };
    let [a, b, c] = runners(&database, ["a", "b", "c"]);
    let flow = "secrets = ['TOKEN']\nstep = [{ name = 'a', run = ['sh', '-c', 'echo $TOKEN | wc -c >out; act a'] }]";
    let [id, unwanted] = [0, 1].map(|_| a.flow_with(flow, &["--managed", "--anywhere"]));
    assert_eq!(b.waits_on(&id, "runner")["waiting_on"]["needs"], json!(["the secret TOKEN"]));
    assert_eq!(b.ok(&["task", "close", &unwanted])["state"], "closed");
    c.configure("runner.secrets.TOKEN", c.file("token", "the-token-of-c"));
    a.proves(&id, "completed");
    eventually(|| a.status(&id)["runner"] == "a");
    assert_eq!(fs::read_to_string(format!("{}/out", a.status(&id)["dir"].text())).unwrap().trim(), "15");
    assert!(a.status(&id)["dir"].text().starts_with(a.home.to_str().unwrap()));
    b.ok(&["task", "retry", &unwanted]);
    b.ends(&unwanted, "completed");
    assert_eq!([&a, &b, &c].map(|user| user.acts().len()), [0, 0, 2]);
    assert_eq!(database.entries_with("the-token-of-c"), 0);
    eventually(|| a.member("c")["secrets"] == json!(["TOKEN"]));

    a.ends(&a.flow_with(ACT, &["--on", "b"]), "completed");
    assert_eq!([&a, &b, &c].map(|user| user.acts().len()), [0, 1, 2]);
    a.refused(&["flow", "submit", &a.file("f.toml", ACT), "--on", "nobody"], "unknown_runner");
}

#[test]
fn work_spreads_to_free_slots_and_a_drained_runner_hands_on_what_can_move() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners_at(database.port, ["a", "b"]);
    for user in [&a, &b] {
        user.configure("max_parallel", 1);
        user.runner_pid();
    }
    let asleep = a.flow_with(
        "step = [{ name = 'w', signal = 'go' }, { name = 'a', run = ['act', 'woken'] }]",
        &["--managed", "--anywhere"],
    );
    let slow = "step = [{ name = 'a', run = ['await', 'slow'] }]";
    let ids = [&a, &b].map(|runner| {
        let id = a.flow_with(slow, &["--managed", "--anywhere"]);
        runner.reached("slow");
        id
    });
    let third = a.flow_with(ACT, &["--managed", "--anywhere"]);
    a.waits_on(&third, "runner");
    assert_eq!(a.ok(&["runner", "list"])["queued"], 1);

    assert_eq!(b.ok(&["runner", "drain", "a"])["runners"][0]["state"], "draining");
    a.release("slow");
    assert_eq!(a.ends(&ids[0], "completed")["runner"], "a");
    a.ends(&a.flow("step = [{ name = 'a', run = ['act', 'pinned'] }]"), "completed");
    eventually(|| a.member("a")["waiting"] == 0);
    a.ok(&["signal", &asleep, "go"]);
    b.release("slow");
    [&third, &asleep].into_iter().for_each(|id| drop(a.ends(id, "completed")));
    assert_eq!((a.acts(), b.acts().len()), (vec!["pinned".into()], 2));
    a.ok(&["runner", "drain", "--undo"]);
    assert_eq!(a.ends(&a.flow_with(ACT, &["--managed", "--anywhere"]), "completed")["runner"], "a");
    a.refused(&["runner", "drain", "nobody"], "unknown_runner");
}

#[test]
fn a_shared_folder_is_worked_in_by_one_runner_at_a_time() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners(&database, ["a", "b"]);
    a.write("inner/file", "");
    let first = a.flow("step = [{ name = 'a', run = ['sh', '-c', 'await go; echo first >log'] }]");
    a.reached("go");
    // For all that is known, a task of another machine's own has another folder at that path.
    b.ends(&b.flow_with(ACT, &["--dir", a.project.to_str().unwrap()]), "completed");
    let second =
        a.flow_with("step = [{ name = 'a', run = ['cp', '../log', 'seen'] }]", &["--dir", "inner", "--on", "b"]);
    eventually(|| b.status(&second)["waiting_on"]["behind"] == first.as_str());
    a.release("go");
    assert_eq!(a.ends(&second, "completed")["files"].each("path"), ["seen"]);
    assert_eq!(a.read("inner/seen"), "first\n");
    a.ok(&["task", "undo", &second]);
    assert!(!a.has("inner/seen"));
}
