//! `task diff`, `undo` and `redo`.

use std::time::Duration;

use crate::support::{Json, User, assert_has, eventually, files_under};

fn did(user: &User, script: &str) -> String {
    user.agent("mine", &format!("set -e; {script}; finish"));
    user.runs(&["Work", "--executor", "mine"], "completed").id()
}

#[test]
fn undo_and_redo_are_exact_for_modes_links_swaps_and_odd_names() {
    let user = User::new();
    user.sh("mkdir folder empty; echo 1 >folder/in; echo 2 >file; echo 3 >tool; echo 4 >'-odd é*'; ln -s file link");
    let before = user.tree(".");
    let id = did(
        &user,
        "rm -r folder file link ./-odd*; rmdir empty; echo 5 >folder; mkdir -p file/deep; echo 6 >file/deep/in
        chmod 700 tool; ln -s /absent link; printf '\\0\\377' >'binary file'",
    );
    let after = user.tree(".");
    assert_has(&user.text(&["task", "undo", &id, "--dry-run"]), &["Would change", "tool"]);
    assert_eq!(user.tree("."), after);
    user.ok(&["task", "undo", &id]);
    assert_eq!((user.tree("."), user.status(&id)["undone"].as_bool()), (before, Some(true)));
    user.refused(&["task", "undo", &id], "wrong_state");
    user.ok(&["task", "redo", &id]);
    assert_eq!(user.tree("."), after);
}

#[test]
fn the_diff_is_a_patch_that_git_can_apply() {
    let user = User::new();
    user.sh("printf 'a\\r\\nb\\r\\n' >crlf; echo 1 >gone; printf x >'no newline'; echo 1 >tool; cp -R . ../twin");
    let id = did(
        &user,
        "printf 'a\\r\\nc\\r\\n' >crlf; rm gone; printf y >'no newline'; echo é >né; touch empty; chmod +x tool",
    );
    std::fs::write(user.root.join("patch"), user.command(&["task", "diff", &id]).output().unwrap().stdout).unwrap();
    user.sh("cd ../twin; git apply ../patch");
    assert_eq!(user.tree("../twin"), user.tree("."));
}

#[test]
fn later_edits_are_merged_and_a_conflict_changes_nothing() {
    let user = User::new();
    user.sh("seq 9 >a; echo old >b");
    let id = did(&user, "{ echo task; seq 2 9; } >a; echo x >made");
    user.sh("echo user >b; { echo mine; seq 2 9; } >a");
    assert_has(&user.refused(&["task", "undo", &id], "conflict"), &["merge: a"]);
    assert!(user.has("made"));
    user.sh("{ echo task; seq 2 8; echo user; } >a");
    user.ok(&["task", "undo", &id]);
    assert_eq!(user.sh("ls; cat a b"), "a\nb\n1\n2\n3\n4\n5\n6\n7\n8\nuser\nuser\n");
}

#[test]
fn files_that_the_store_lacks_are_never_deleted() {
    let user = User::new();
    user.configure("snapshots.max_file_mb", 1);
    user.write(".gitignore", "build/\n");
    let sparse = "dd if=/dev/null of=huge bs=1 seek=50000000000 2>/dev/null";
    let id = did(&user, &format!("mkdir build out; echo x >build/ignored; echo x >out/made; {sparse}"));
    user.write("out/data.jsonl", "the user's");
    assert_has(&user.text(&["task", "status", &id]), &["huge (too large to store"]);
    assert_eq!(user.ok(&["task", "undo", &id])["left_alone"], serde_json::json!(["huge"]));
    assert_eq!(
        ["build/ignored", "huge", "out/data.jsonl", "out/made"].map(|path| user.has(path)),
        [true, true, true, false]
    );
}

#[test]
fn a_crash_during_a_snapshot_leaves_every_repository_and_no_litter() {
    assert!((0..20).any(|_| survives_a_kill_after_submitting()), "no kill came before the first snapshot was done");
}

/// Returns whether the kill came while the task's first snapshot was under way.
fn survives_a_kill_after_submitting() -> bool {
    let user = User::new();
    user.sh("git init -q .; git init -q nested; mkdir module; echo 'gitdir: ../.git/modules/m' >module/.git; echo 1 >nested/a");
    (0..40).for_each(|number| user.write(&format!("data/{number}"), number.to_string().repeat(200_000)));
    let repositories = "find . -path '*/.git*' -type f | sort | xargs cksum";
    let before = user.sh(repositories);
    user.agent("mine", "echo 2 >nested/a; finish");
    let runner = user.runner_pid();
    let id = user.submit(&["Work", "--executor", "mine"]);
    crate::support::process::kill(runner);
    let journal = rusqlite::Connection::open(user.home.join("journal.db")).unwrap();
    let entries: u32 = journal.query_row("SELECT count(*) FROM entries", [], |row| row.get(0)).unwrap();
    drop(journal);
    assert_eq!(user.ends(&id, "completed")["files"].each("path"), ["nested/a"]);
    user.ok(&["task", "undo", &id]);
    assert_eq!((user.sh(repositories), user.read("nested/a")), (before, "1\n".into()));
    let stored: u64 = files_under(&user.home).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(stored < 40 << 20, "{stored} bytes for a project of 14 MB");
    entries == 1
}

#[test]
fn an_undo_that_a_crash_interrupts_is_finished_by_the_next_runner() {
    let user = User::new();
    user.sh("for n in $(seq 1000 2999); do echo old >$n; done");
    let before = user.sh("ls -A; cat *");
    let id = did(&user, "for n in *; do echo new >$n; done; echo x >made");
    let runner = user.runner_pid();
    let mut undo = user.command(&["task", "undo", &id]).stderr(std::process::Stdio::null()).spawn().unwrap();
    let deadline = std::time::Instant::now() + Duration::from_secs(60);
    while user.read("1000") != "old\n" {
        assert!(std::time::Instant::now() < deadline, "the undo never began");
    }
    crate::support::process::kill(runner);
    assert_eq!(user.read("2999"), "new\n", "the undo was over before the kill");
    undo.wait().unwrap();
    eventually(|| user.status(&id)["undone"] == true);
    assert_eq!(user.sh("ls -A; cat *"), before);
}

#[test]
fn undo_waits_for_a_task_that_is_working_in_the_folder() {
    let user = User::new();
    let id = did(&user, "echo x >made");
    user.agent("slow", "await go; test -e made && finish");
    let running = user.submit(&["Work", "--executor", "slow"]);
    user.reached("go");
    user.refused(&["task", "undo", &running], "wrong_state");
    let mut undo = user.command(&["task", "undo", &id]).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually(|| std::fs::read_to_string(user.home.join("runner.log")).unwrap().contains("waits for the folder"));
    assert!(user.has("made"));
    user.release("go");
    assert_eq!(user.ends(&running, "completed")["files_changed"], 0);
    assert!(undo.wait().unwrap().success() && !user.has("made"));
}

#[test]
fn old_snapshots_are_collected_under_the_budget_and_undo_then_says_so() {
    let user = User::new();
    user.configure("snapshots.budget_mb", 4);
    let ids: Vec<_> = (0..8).map(|_| did(&user, "head -c 1000000 /dev/urandom >data")).collect();
    let stored = || user.home.join("snapshots.db").metadata().unwrap().len();
    eventually(|| stored() < 5 << 20);
    user.ok(&["task", "undo", &ids[7]]);
    user.refused(&["task", "diff", &ids[1]], "snapshot_missing");
}
