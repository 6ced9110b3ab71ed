//! Undo, apply and copies on disks that are full, read-only or blind to case.

use std::path::PathBuf;
use std::process::Command;

use crate::support::tools::{enter_mount_namespace, installed};
use crate::support::{Json, User, assert_has};

/// Unmounts when the test ends.
struct Mount(PathBuf);

impl Drop for Mount {
    fn drop(&mut self) {
        Command::new("umount").arg("-l").arg(&self.0).status().ok();
    }
}

fn start() -> Option<(User, PathBuf)> {
    let tools = installed("the right to mount").filter(|_| enter_mount_namespace())?;
    Some((User::new(), tools))
}

fn small_disk(user: &User, folder: PathBuf, size: &str) -> Mount {
    user.sh(&format!("mount -t tmpfs -o size={size} disk '{}'", folder.display()));
    Mount(folder)
}

fn did(user: &User, script: &str, flags: &[&str]) -> String {
    user.agent("mine", &format!("set -e; {script}; finish"));
    user.runs(&[&["Work", "--executor", "mine"], flags].concat(), "completed").id()
}

#[test]
fn renames_of_case_or_unicode_form_undo_and_apply_on_a_disk_like_a_macs() {
    let Some((user, tools)) = start() else { return };
    let disk = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/folding_disk.py");
    user.sh(&format!("cd ..; mkdir store; '{}/python/bin/python' '{disk}' $PWD/store project", tools.display()));
    let _mount = Mount(user.project.clone());
    user.sh("mkdir -p src/Utils/deep; echo 1 >Readme.md; echo 2 >src/Utils/deep/a.js; echo 3 >caf\u{e9}");
    user.sh("echo '*.log' >.gitignore; echo 4 >src/Utils/deep/own.log; cat README.MD cafe\u{301}");
    let before = user.tree("../store");
    let renames = "mv Readme.md t; mv t README.md; mv src/Utils t; mv t src/utils; mv caf\u{e9} t; mv t cafe\u{301}";

    let id = did(&user, renames, &[]);
    let after = user.tree("../store");
    assert_has(&after, &["./README.md", "./src/utils/deep/a.js", "./cafe\u{301}"]);
    for (command, tree) in [("undo", &before), ("redo", &after), ("undo", &before)] {
        assert_eq!(user.ok(&["task", command, &id])["left_alone"], serde_json::json!([]));
        assert_eq!(user.tree("../store"), *tree);
    }
    let id = did(&user, renames, &["--isolate"]);
    user.ok(&["task", "apply", &id]);
    assert_eq!(user.tree("../store"), after);

    let id = did(&user, "echo task >Notes", &["--isolate"]);
    user.write("NOTES", "user\n");
    assert_has(&user.refused(&["task", "apply", &id], "conflict"), &["Notes"]);
    assert_eq!(user.read("notes"), "user\n");
}

#[test]
fn an_undo_that_runs_out_of_room_changes_nothing_then_or_later() {
    let Some((user, _)) = start() else { return };
    let _mount = small_disk(&user, user.project.clone(), "1m");
    user.sh("for f in a b c; do head -c 200000 /dev/urandom >$f; done; ln b twin");
    let original = user.tree(".");
    let id = did(&user, "for f in a b c; do echo small >$f; done", &[]);
    let edited = user.tree(".");
    user.sh("head -c 750000 /dev/zero >filler");
    assert_has(&user.refused(&["task", "undo", &id], "disk_full"), &["Nothing was changed"]);
    user.sh("rm filler");
    user.kill_runner();
    assert_eq!((user.status(&id)["unfinished"].as_str(), user.tree(".")), (None, edited));
    user.ok(&["task", "undo", &id]);
    assert_eq!(user.tree("."), original);
}

#[test]
fn an_undo_that_can_go_neither_way_shows_and_blocks_until_it_is_repeated() {
    let Some((user, _)) = start() else { return };
    let _mount = small_disk(&user, user.project.clone(), "1m");
    user.sh("echo small >a; head -c 500000 /dev/urandom >b");
    let original = user.tree(".");
    let id = did(&user, "echo small >b; head -c 300000 /dev/urandom >a", &[]);
    // A reader keeps the room that the undo would free.
    let reader = std::fs::File::open(user.project.join("a")).unwrap();
    user.sh("head -c 600000 /dev/zero >filler");
    assert_has(&user.refused(&["task", "undo", &id], "disk_full"), &["The undo is unfinished"]);
    drop(reader);
    user.sh("rm filler");
    user.kill_runner();
    assert_has(&user.text(&["task", "status", &id]), &["undo unfinished", "half written"]);
    for command in [&["task", "handoff", &id, "More"][..], &["task", "delete", &id]] {
        assert_has(&user.refused(command, "wrong_state"), &["Repeat the undo"]);
    }
    assert_eq!(user.sh("cat a b"), "small\nsmall\n");
    user.ok(&["task", "undo", &id]);
    assert_eq!((user.tree("."), user.status(&id)["undone"].as_bool()), (original, Some(true)));
}

#[test]
fn a_copy_that_does_not_fit_is_refused_at_submit_or_leaves_nothing_behind() {
    let Some((user, _)) = start() else { return };
    let _mount = small_disk(&user, user.home.clone(), "8m");
    user.agent("mine", "finish");
    let held = user.ok(&["task", "create", "Work", "--executor", "mine", "--isolate"]).id();
    user.sh("head -c 9000000 /dev/urandom >big; echo big >.gitignore");
    let refusal = user.refused(&["task", "submit", "Work", "--executor", "mine", "--isolate"], "disk_full");
    assert_has(&refusal, &["needs 10 MB", "--isolate"]);
    assert_eq!(user.ok(&["task", "list"]).each("id"), [&held]);

    user.ok(&["task", "dispatch", &held]);
    assert_eq!(user.ends(&held, "needs_recovery")["reason"], "storage_error");
    assert_eq!(user.sh("find ../bid/copies -type f"), "");
    user.sh("rm big");
    user.ok(&["task", "recover", &held]);
    user.ends(&held, "completed");
    user.ok(&["runner", "stop"]);
}

#[test]
fn undo_keeps_a_files_owner_and_extended_attributes() {
    let Some((user, tools)) = start() else { return };
    let python = |code: &str| user.sh(&format!("'{}/python/bin/python' -c \"import os; {code}\"", tools.display()));
    user.sh("echo one >f; chown 54321:54321 f || true");
    python("os.setxattr('f', 'user.label', b'kept')");
    let facts = "print(open('f').read(), os.stat('f').st_uid, os.stat('f').st_gid, os.getxattr('f', 'user.label'))";
    let before = python(facts);
    user.ok(&["task", "undo", &did(&user, "echo two >>f", &[])]);
    assert_eq!(python(facts), before);
}
