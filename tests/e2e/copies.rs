//! What goes into an isolated task's copy, when, and what keeps it from being discarded.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::Value;

use crate::support::model::Role::Worker;
use crate::support::model::{Model, write};
use crate::support::{Json, User, assert_has};

fn isolated(user: &User, script: &str, flags: &[&str]) -> Value {
    user.agent("mine", &format!("set -e; {script}; finish"));
    user.runs(&[&["Work", "--executor", "mine", "--isolate"], flags].concat(), "completed")
}

#[test]
fn the_copy_is_of_the_project_as_it_was_at_submit() {
    let user = User::new();
    user.write("a", "at submit\n");
    user.agent("slow", "await go; finish");
    user.agent("mine", "cat a >$NOTES/seen; finish");
    user.configure("max_parallel", 1);
    user.submit(&["Work", "--executor", "slow", "--managed"]);
    let id = user.submit(&["Work", "--executor", "mine", "--isolate"]);
    user.write("a", "later\n");
    assert_eq!(user.status(&id)["waiting_on"]["kind"], "queue");
    user.release("go");
    user.ends(&id, "completed");
    assert_eq!(user.note("seen"), "at submit\n");
}

#[test]
fn a_task_that_waits_for_another_is_copied_after_it() {
    let user = User::new();
    user.agent("slow", "await go; echo x >made; finish");
    user.agent("mine", "test -e made && finish");
    let first = user.submit(&["Work", "--executor", "slow"]);
    let second = user.submit(&["Work", "--executor", "mine", "--isolate", "--after", &first]);
    user.release("go");
    user.ends(&second, "completed");
}

#[test]
fn variables_lead_into_the_copy_and_its_checks_cannot_read_the_original() {
    let mut user = User::new();
    user.sh("mkdir data; echo original >data/a; ln -s project ../alias");
    user.set("DATA", format!("{}/alias/data", user.root.display()));
    user.configure("pass_env", r#"["DATA"]"#);
    user.configure("checks.tries", 1);
    isolated(&user, "echo changed >$DATA/a", &["--check", "grep changed $DATA/a"]);
    assert_eq!(user.read("data/a"), "original\n");

    let check = format!("cat '{}/data/a'", user.project.display());
    user.agent("mine", "finish");
    let task = user.runs(&["Work", "--executor", "mine", "--isolate", "--check", &check], "failed");
    assert_has(task["hint"].text(), &["names the original project"]);
}

#[test]
fn a_models_example_can_load_the_copys_code() {
    let mut user = User::new();
    if !user.borrow("python3") {
        return;
    }
    let model = Model::serving(&mut user);
    model.accept_all();
    user.write("a.py", "def one():\n    return 2\n");
    model.script(
        Worker,
        [write("a.py", "import absent\ndef one():\n    return 1\n"), write("a.py", "def one():\n    return 1\n")],
    );
    let task = user.runs(&["Make one() in a.py return 1", "--isolate"], "completed");
    assert_eq!(
        std::fs::read_to_string(Path::new(task["copy"].text()).join("a.py")).unwrap(),
        "def one():\n    return 1\n"
    );
}

#[test]
fn git_in_the_copy_of_a_submodule_or_its_parent_leaves_the_originals_alone() {
    let user = User::new();
    user.commit_all();
    user.sh("git init -q ../lib; cd ../lib; echo 1 >a; git add a; git commit -qm 'in lib'");
    user.sh("git -c protocol.file.allow=always submodule add -q ../lib vendor; git commit -qm 'with lib'");
    let originals = "find . -type f | sort | xargs cksum";
    let before = user.sh(originals);
    let work = "test \"$(git log -1 --format=%s)\" = 'in lib'; echo 2 >a; git commit -qam changed; git reset -q --hard";
    let task = isolated(&user, &format!("cd vendor; {work}; cd ..; git status -s | grep -x ' M vendor'"), &[]);
    assert_has(&user.refused(&["task", "delete", &task.id()], "wrong_state"), &["not in the project"]);
    assert_eq!(isolated(&user, work, &["--dir", "vendor"])["files"].each("path"), ["a"]);
    assert_eq!(user.sh(originals), before);
}

#[test]
fn a_sparse_file_stays_sparse() {
    let user = User::new();
    user.sh("echo start >disk; echo end | dd of=disk bs=1 seek=900000000000 conv=notrunc 2>/dev/null");
    let task = isolated(&user, "head -c 5 disk >ends; tail -c 4 disk >>ends", &[]);
    let copy = Path::new(task["copy"].text());
    assert!(copy.join("disk").metadata().unwrap().blocks() < 10_000);
    assert_eq!(std::fs::read_to_string(copy.join("ends")).unwrap(), "startend\n");
}

#[test]
fn whatever_only_the_copy_holds_keeps_it_however_old_it_looks() {
    let user = User::new();
    user.sh("mkdir -p app/data/old app/node_modules; cd app; printf 'data\nnode_modules\n' >.gitignore");
    user.sh("cd app; echo 1 >data/old/kept; echo 1 >node_modules/m.js; echo 1 >../sibling");
    user.commit_all();
    let commit = "echo 2 >g; git add g; git commit -qm work; git checkout -q -";
    let cases = [
        (format!("git checkout -qb feature; {commit}; git gc -q"), "../.git (commit "),
        (format!("git checkout -q --detach; {commit}"), "../.git (commit "),
        ("echo 2 >data/new; touch -t 200001010000 data/new".into(), "data/new"),
        ("cp -p node_modules/m.js t; echo 2 >node_modules/m.js; touch -r t node_modules/m.js; rm t".into(), "m.js"),
        ("mv data/old data/moved".into(), "data/moved/kept"),
        ("echo 2 >../sibling".into(), "../sibling"),
    ];
    for (script, named) in cases {
        let id = isolated(&user, &script, &["--dir", "app"]).id();
        assert_has(&user.refused(&["task", "delete", &id], "wrong_state"), &[named]);
    }
}

#[test]
fn a_copy_with_nothing_of_its_own_goes_though_the_project_has_moved_on() {
    let user = User::new();
    user.sh("echo data >.gitignore; echo 1 >data; echo 1 >a");
    user.commit_all();
    let task = isolated(&user, "echo 2 >b; touch a; git add b; git gc -q; mkdir __pycache__; touch __pycache__/a", &[]);
    user.ok(&["task", "apply", &task.id()]);
    user.sh("echo 3 >data; echo 3 >a; echo 3 >b; git commit -qam later");

    let own_edit = Path::new(task["copy"].text()).join("b");
    std::fs::write(&own_edit, "by the user\n").unwrap();
    assert_has(&user.refused(&["task", "delete", &task.id()], "wrong_state"), &["yet: b "]);
    std::fs::write(&own_edit, "2\n").unwrap();
    user.ok(&["task", "delete", &task.id()]);
}
