//! What git ignores is never stored, undone or shown to a model. What it tracks always counts.

use crate::support::model::Role::Worker;
use crate::support::model::{Model, write};
use crate::support::{Json, User, assert_has};

#[test]
fn every_source_of_rules_holds_and_tracked_files_count() {
    let mut user = User::new();
    user.sh("mkdir -p app ~/.config/git; echo 1 >app/dep.lock");
    user.commit_all();
    user.sh("printf '*.lock\nabove.db\n' >.gitignore; echo local.db >.git/info/exclude; echo global.db >~/.config/git/ignore");
    user.project = user.project.join("app");
    let script = "for f in above local global; do echo $f-$((6 * 7)) >$f.db; done; echo 2 >dep.lock; echo 2 >new.lock
        git add -f new.lock; echo hidden >>../.git/info/exclude; echo 1 >hidden; finish";
    user.agent("mine", script);
    let task = user.runs(&["Work", "--executor", "mine"], "completed");
    assert_eq!(task["files"].each("path"), ["dep.lock", "hidden", "new.lock"]);
    user.ok(&["task", "undo", &task.id()]);
    assert_eq!(user.sh("ls; cat dep.lock"), "above.db\ndep.lock\nglobal.db\nlocal.db\n1\n");
    assert!(!user.has_stored("-42"));
}

#[test]
fn a_folder_that_its_repository_ignores_is_a_project_of_its_own() {
    let user = User::new();
    user.sh("git init -q .; echo '*' >.gitignore; mkdir code");
    user.agent("mine", "echo x >made; finish");
    for flags in [&["--isolate"][..], &[]] {
        let task = user.runs(&[&["Work", "--executor", "mine", "--dir", "code"], flags].concat(), "completed");
        assert_eq!(task["files"].each("path"), ["made"]);
    }
}

#[test]
fn a_model_gets_an_ignored_file_only_if_the_request_names_it() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.accept_all();
    user.sh("git init -q .; echo .env >.git/info/exclude; echo KEY=dummy-secret >.env; ln -s .env alias");
    model.script(Worker, ["READ .env\nREAD alias\nFIND KEY".into(), write("a.txt", "x\n")]);
    user.runs(&["Create a.txt with the KEY"], "completed");
    assert_has(model.asked(Worker)[1].last(), &["git ignores it"]);
    assert!(!user.has_stored("dummy-secret"));

    model.script(Worker, ["READ .env".into(), write("b.txt", "KEY\n")]);
    user.runs(&["List the names from .env in b.txt"], "completed");
    assert_has(&model.asked(Worker)[3].conversation(), &["dummy-secret"]);
}

#[test]
fn a_failed_snapshot_never_reads_as_no_change() {
    let user = User::new();
    user.sh("echo '*.log' >.gitignore");
    user.commit_all();
    user.agent("mine", "echo x >made; echo x >new.log; echo broken >.git/index; finish");
    let id = user.runs(&["Work", "--executor", "mine"], "needs_recovery").id();
    assert_has(&user.text(&["task", "status", &id]), &["Which files changed is not known", ".git/index"]);
    user.refused(&["task", "diff", &id], "io");
    user.sh("rm .git/index");
    user.ok(&["task", "recover", &id]);
    let task = user.ends(&id, "completed");
    assert_eq!((task["files"].each("path"), task["files_unknown"].as_bool()), (vec!["made"], Some(false)));

    user.sh("rm new.log");
    let id = user.runs(&["Work", "--executor", "mine"], "needs_recovery").id();
    assert_eq!(user.ok(&["task", "close", &id])["files_unknown"], true);
    for command in ["diff", "undo"] {
        assert_has(&user.refused(&["task", command, &id], "snapshot_missing"), &["is not known"]);
    }
}
