//! `--isolate` and `task apply`.

use std::path::Path;

use crate::support::{Json, User, assert_has};

fn isolated(user: &User, name: &str, script: &str) -> String {
    user.agent(name, &format!("set -e; {script}; finish"));
    user.submit(&["Work", "--executor", name, "--isolate"])
}

#[test]
fn isolated_tasks_run_side_by_side_and_are_applied_in_turn() {
    let user = User::new();
    user.sh("git init -q .; seq 9 >a");
    let first = isolated(&user, "first", "await one; { echo first; seq 2 9; } >a");
    let second = isolated(&user, "second", "await two; { seq 8; echo second; } >a; echo x >new");
    ["one", "two"].iter().for_each(|name| user.reached(name));
    ["one", "two"].iter().for_each(|name| user.release(name));
    for id in [&first, &second] {
        assert_eq!(user.ends(id, "completed")["unapplied"], true);
    }
    assert_eq!(user.sh("ls; head -1 a"), "a\n1\n");
    [&first, &second].iter().for_each(|id| drop(user.ok(&["task", "apply", id])));
    assert_eq!(user.sh("cat a new; git rev-list --all"), "first\n2\n3\n4\n5\n6\n7\n8\nsecond\nx\n");
    user.refused(&["task", "apply", &first], "wrong_state");
    user.ok(&["task", "undo", &first]);
    assert_eq!(user.sh("head -1 a; tail -1 a"), "1\nsecond\n");
}

#[test]
fn a_conflict_is_named_and_nothing_changes() {
    let user = User::new();
    user.write("a", "old\n");
    let id = isolated(&user, "mine", "echo task >a; echo x >new");
    user.ends(&id, "completed");
    user.write("a", "user\n");
    assert_has(&user.refused(&["task", "apply", &id], "conflict"), &["merge: a"]);
    assert_eq!(user.sh("ls; cat a"), "a\nuser\n");
    assert_eq!(user.status(&id)["unapplied"], true);
}

#[test]
fn the_copy_starts_from_a_dirty_tree_and_unapplied_work_is_never_discarded() {
    let user = User::new();
    user.sh("git init -q .; echo old >tracked; echo .env >.gitignore; git add .");
    user.sh("git -c user.name=test -c user.email=test@localhost commit -qm start");
    user.sh("echo edited >tracked; echo untracked >extra; echo ignored >.env");
    let id = isolated(&user, "mine", "cat tracked extra .env >seen; git status --short >>seen; await never");
    user.reached("never");
    let copy = user.ok(&["task", "close", &id])["copy"].take();
    user.refused(&["task", "delete", &id], "wrong_state");
    user.ok(&["record", "clean"]);
    user.ok(&["task", "apply", &id]);
    assert_has(&user.read("seen"), &["edited\nuntracked\nignored\n M tracked\n"]);
    user.ok(&["record", "clean"]);
    assert!(!Path::new(copy.text()).exists());
}

#[test]
fn checks_run_in_the_copy() {
    let user = User::new();
    user.agent("mine", "echo x >made; finish");
    let task =
        user.runs(&["Work", "--executor", "mine", "--isolate", "--check", "cat made && touch checked"], "completed");
    assert_eq!((task["completion"].text(), user.sh("ls -A").as_str()), ("verified", ""));
}

#[test]
fn ignored_files_and_commits_keep_the_copy_alive() {
    let user = User::new();
    user.sh("git init -q .; echo dist >.gitignore; mkdir dist; echo old >dist/old");
    let commit = "git -c user.name=test -c user.email=test@localhost commit -q --allow-empty -m x";
    for (script, named) in [("echo x >dist/out", "dist/out"), (commit, ".git (commit ")] {
        let id = isolated(&user, "mine", script);
        let copy = user.ends(&id, "completed")["copy"].take();
        assert_has(&user.text(&["task", "apply", &id]), &["left alone", named]);
        user.ok(&["record", "clean"]);
        let refusal = user.refused(&["task", "delete", &id], "wrong_state");
        assert!(
            refusal.contains(named) && !refusal.contains("dist/old") && Path::new(copy.text()).exists(),
            "{refusal}"
        );
        user.ok(&["task", "delete", &id, "--discard-unapplied"]);
    }
}

#[test]
fn a_file_too_large_to_store_can_be_delivered_by_hand() {
    let user = User::new();
    user.configure("snapshots.max_file_mb", 1);
    let id = isolated(&user, "mine", "head -c 2000000 /dev/zero >big; echo x >small");
    let copy = user.ends(&id, "completed")["copy"].take();
    assert_has(&user.refused(&["task", "apply", &id], "conflict"), &["too large to store: big"]);
    user.sh(&format!("cp '{}/big' .", copy.text()));
    assert_eq!(user.ok(&["task", "apply", &id])["files"].each("path"), ["small"]);
}

#[test]
fn a_retry_after_apply_and_undo_starts_from_the_project_as_it_is() {
    let user = User::new();
    user.write("f", "old\n");
    let id = isolated(&user, "mine", "cat f >>seen; [ $RUN = 2 ]");
    user.ends(&id, "failed");
    ["apply", "undo"].iter().for_each(|command| drop(user.ok(&["task", command, &id])));
    user.write("f", "new\n");
    user.ok(&["task", "retry", &id]);
    user.ends(&id, "completed");
    user.ok(&["task", "apply", &id]);
    assert_eq!(user.read("seen"), "new\n");
}

#[test]
fn links_and_python_environments_lead_where_they_should() {
    let user = User::new();
    user.sh("mkdir -p .venv/lib src ../shared ../project2; echo shared >../shared/c; ln -s ../shared out; ln -s $PWD/src in");
    user.sh("touch .venv/pyvenv.cfg; printf '%s\\n' $PWD/src ${PWD}2 >.venv/lib/editable.pth");
    let id = isolated(&user, "mine", "cat out/c .venv/lib/editable.pth >$NOTES/seen; touch in/made");
    let task = user.ends(&id, "completed");
    assert_eq!(user.note("seen"), format!("shared\n{}/src\n{}2\n", task["copy"].text(), user.project.display()));
    assert_eq!((task["files"].each("path"), user.has("src/made")), (vec!["src/made"], false));
}
