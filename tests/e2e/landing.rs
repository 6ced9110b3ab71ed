//! From a task's work to a branch, and through conflicts.

use serde_json::json;

use crate::support::{Json, User, assert_has};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// A repository, and an agent that runs the line of its request that starts with `$`, or else `otherwise`.
fn repository(otherwise: &str) -> User {
    let user = User::new();
    let script = format!(
        r#"line=$(sed -n 's/^\$ //p' "$NOTES/$NAME.$RUN.input" | head -1)
        if grep -qs '^<<<<<<<' a.txt; then {otherwise}; else eval "$line"; fi; finish"#
    );
    user.agent("mine", &script);
    user.configure("default_executor", "mine");
    user.write("a.txt", LINES);
    user.write(".gitignore", "*.log\n");
    user.sh("git config --global init.defaultBranch main");
    user.commit_all();
    user
}

fn isolated(user: &User, command: &str, flags: &[&str]) -> String {
    user.runs(&[&[&format!("Change it\n$ {command}"), "--isolate"], flags].concat(), "completed").id()
}

#[test]
fn a_branch_is_one_commit_on_the_base_and_leaves_the_users_work_alone() {
    let user = repository("true");
    user.sh("sed -i.bak s/^1/dirty/ a.txt; rm a.txt.bak; echo x >staged; git add staged");
    user.sh("printf '#!/bin/sh\ntouch hooked' >.git/hooks/reference-transaction; chmod +x .git/hooks/*");
    let edit =
        "sed s/9/nine/ a.txt >b; mv b a.txt; echo x >'new file'; chmod +x 'new file'; ln -s a.txt link; echo x >x.log";
    let id = isolated(&user, edit, &[]);
    let base = user.sh("git rev-parse HEAD");
    let state = || user.tree(".") + &user.sh("cksum .git/index .git/HEAD");
    let before = state();
    let landed = user.ok(&["task", "apply", &id, "--branch", "fix/nine"]);
    assert_eq!(state(), before);
    assert_eq!(user.sh("git rev-parse fix/nine^@"), base);
    assert_eq!(user.sh("git show fix/nine:a.txt"), LINES.replace('9', "nine"));
    assert_has(&user.sh("git ls-tree fix/nine"), &["120000", "100755"]);
    assert_eq!(user.sh("git ls-tree --name-only fix/nine"), ".gitignore\na.txt\nlink\nnew file\n");
    assert_has(&user.sh("git log -1 --format='%an <%ae> %B' fix/nine"), &["test <test@localhost> Change it", &id]);
    assert_eq!(user.ok(&["task", "apply", &id, "--branch", "fix/nine"])["branch"], landed["branch"]);
    assert_eq!(user.status(&id)["unapplied"], false);
    user.refused(&["task", "apply", &id, "--branch", "main"], "conflict");
    user.refused(&["task", "apply", &id, "--branch=--force"], "invalid_request");

    let next = user.ok(&["task", "send", &id, "More\n$ echo x >more"]).id();
    user.ends(&next, "completed");
    user.ok(&["task", "apply", &next, "--branch", "fix/nine"]);
    assert_eq!(user.sh("git diff --name-only fix/nine^ fix/nine"), "more\n");
}

#[test]
fn a_pull_request_pushes_the_branch_and_calls_gh() {
    let user = repository("true");
    let id = isolated(&user, "echo x >new", &["--check", "test -e new"]);
    let open = ["task", "apply", &id, "--branch", "work", "--pr"];
    assert_has(&user.refused(&open, "git_failed"), &["remote"]);
    user.sh("git init -q --bare ../remote; git remote add origin ../remote");
    assert_eq!(user.sh("git branch --list work"), "");
    user.program("gh", "#!/bin/sh\necho not logged in >&2; exit 1");
    assert_has(&user.refused(&open, "git_failed"), &["not logged in", "repeat"]);
    user.program("gh", "#!/bin/sh\n{ echo \"$@\"; cat; } >../gh; echo http://127.0.0.1/pull/1");
    assert_eq!(user.ok(&open)["pull_request"], "http://127.0.0.1/pull/1");
    assert_has(&user.note("gh"), &["pr create --head=work --title=Change it", "--base=main", "Confirmed: "]);
    assert_eq!(user.sh("git -C ../remote show work:new"), "x\n");
}

#[test]
fn a_task_starts_from_the_named_base_and_applying_elsewhere_warns() {
    let user = repository("true");
    user.sh("git checkout -qb other; echo x >only-there; git add .; git commit -qm other; git checkout -q main; echo x >untracked");
    let id = user.runs(&["List\n$ ls >../ls; mv ../ls seen", "--base", "other"], "completed").id();
    assert_has(&user.ok(&["task", "apply", &id])["warnings"].to_string(), &["other", "main"]);
    assert_eq!(user.read("seen"), "a.txt\nonly-there\n");
    user.refused(&["task", "submit", "List", "--base", "nowhere"], "invalid_request");

    let failed = user.runs(&["Break\n$ touch broken", "--isolate", "--check", "! test -e broken"], "failed").id();
    assert_has(&user.text(&["task", "apply", &failed]), &["warning: This work failed its checks"]);
}

#[test]
fn a_conflict_is_settled_by_markers_by_keeping_or_by_the_executor() {
    let user = repository("printf 'both\\n' >a.txt");
    let edit = "echo theirs >a.txt; echo x >b.txt";
    let [marked, kept, rebased] = [(); 3].map(|()| isolated(&user, edit, &["--check", "cp a.txt \"$TMPDIR/seen\""]));
    user.write("a.txt", "ours\n");
    assert_has(&user.refused(&["task", "apply", &marked], "conflict"), &["--markers", "--keep", "task rebase"]);
    assert!(!user.has("b.txt"));

    assert_eq!(user.ok(&["task", "apply", &marked, "--markers"])["marked"], json!(["a.txt"]));
    assert_has(&user.read("a.txt"), &["<<<<<<<", "ours\n", "=======", "theirs\n", ">>>>>>>"]);
    user.ok(&["task", "undo", &marked]);
    assert_eq!((user.read("a.txt").as_str(), user.has("b.txt")), ("ours\n", false));

    user.ok(&["task", "apply", &kept, "--keep", "a.txt"]);
    assert_eq!((user.read("a.txt").as_str(), user.has("b.txt")), ("ours\n", true));

    let next = user.ok(&["task", "rebase", &rebased]).id();
    assert_eq!(user.ends(&next, "completed")["checks"][0]["passed"], true);
    assert_eq!(user.read("a.txt"), "ours\n");
    user.ok(&["task", "apply", &next]);
    assert_eq!(user.read("a.txt"), "both\n");
}

#[test]
fn a_rebase_that_leaves_markers_does_not_complete() {
    let user = repository("true");
    let id = isolated(&user, "echo theirs >a.txt", &[]);
    user.write("a.txt", "ours\n");
    let next = user.ok(&["task", "rebase", &id]).id();
    assert_eq!(user.ends(&next, "failed")["reason"], "conflict_unresolved");
}

#[test]
fn isolated_tasks_stack() {
    let user = repository("true");
    let below = user.submit(&["Below\n$ await go; echo x >below", "--isolate"]);
    let above = user.submit(&["Above\n$ cp below above", "--isolate", "--after", &below]);
    user.release("go");
    assert_eq!(user.ends(&above, "completed")["files"].each("path"), ["above"]);
    user.ok(&["task", "apply", &below, "--branch", "below"]);
    user.ok(&["task", "apply", &above, "--branch", "above"]);
    assert_eq!(user.sh("git rev-parse above^"), user.sh("git rev-parse below"));
    assert_has(&user.ok(&["task", "apply", &above])["warnings"].to_string(), &[&below]);
    assert!(user.has("below") && user.has("above"));
}

#[test]
fn nothing_is_called_confirmed_that_leans_on_files_which_will_not_land() {
    let user = repository("true");
    user.sh("git init -q --bare ../remote; git remote add origin ../remote; mkdir sub; touch sub/kept; git add .; git commit -qm sub");
    user.program("gh", "#!/bin/sh\ncat >../gh");
    let id = isolated(
        &user,
        "echo x >../fixed; echo x >note; echo x >../x.log",
        &["--dir", "sub", "--check", "test -e ../fixed"],
    );
    let task = user.status(&id);
    assert!(task["confirmed"] == false && task["evidence"].text().ends_with("leaves: fixed"), "{task:#}");

    user.write("helper", "uncommitted\n");
    let id = isolated(&user, "echo x >user", &["--check", "cat helper user"]);
    assert_has(&user.ok(&["task", "apply", &id, "--branch", "work", "--pr"])["warnings"].to_string(), &["helper"]);
    assert_has(&user.note("gh"), &["Not confirmed", "helper"]);
}

#[test]
fn confirmed_work_can_be_followed_up_and_a_base_branch_can_be_added_to() {
    let user = repository("true");
    user.sh("git branch topic");
    let id = isolated(&user, "echo x >fix", &["--base", "topic", "--check", "test -e fix", "--confirm"]);
    let next = user.ok(&["task", "send", &id, "More\n$ echo x >note"]).id();
    assert_eq!(user.ends(&next, "completed")["confirmed"], false);
    assert_eq!(user.ok(&["task", "apply", &next, "--branch", "topic"])["warnings"], json!([]));
    assert_eq!(user.sh("git diff --name-only main topic"), "fix\nnote\n");
}

#[test]
fn a_later_commit_keeps_the_work_that_was_applied_in_between() {
    let user = repository("true");
    let id = isolated(&user, "echo x >first", &[]);
    user.ok(&["task", "apply", &id, "--branch", "both"]);
    user.ok(&["task", "apply", &id]);
    for file in ["second", "third"] {
        let next = user.ok(&["task", "send", &id[..4], &format!("More\n$ echo x >{file}")]).id();
        user.ends(&next, "completed");
        let landed = user.ok(&["task", "apply", &next, "--branch", "both"]);
        assert_eq!(user.ok(&["task", "apply", &next, "--branch", "both"])["branch"], landed["branch"]);
        assert_eq!(user.sh("git diff --name-only both^ both"), format!("{file}\n"));
    }
}

#[test]
fn work_beneath_a_task_is_unapplied_again_after_an_undo_and_is_missed_after_a_delete() {
    let user = repository("true");
    let below = isolated(&user, "echo x >below", &[]);
    let above = isolated(&user, "cp below above", &["--after", &below]);
    for (verb, is_unapplied) in [("apply", false), ("undo", true), ("redo", false), ("undo", true)] {
        user.ok(&["task", verb, &above]);
        assert_eq!(
            (&user.status(&below)["unapplied"], user.has("below")),
            (&json!(is_unapplied), !is_unapplied),
            "{verb}"
        );
    }
    let other = isolated(&user, "cp below other", &["--after", &below]);
    user.ok(&["task", "delete", &below, "--discard-unapplied"]);
    assert_has(&user.ok(&["task", "apply", &other])["warnings"].to_string(), &[&below, "deleted"]);
}

#[test]
fn a_clean_rebase_does_not_finish_unfinished_work() {
    let user = repository("true");
    user.agent("mine", r#"echo x >half; marker failed stuck '[{"id":1,"status":"failed"}]'"#);
    let id = user.runs(&["Work", "--isolate"], "failed").id();
    user.ends(&user.ok(&["task", "rebase", &id]).id(), "failed");
}

#[test]
fn a_task_after_a_best_of_builds_on_the_winner() {
    let user = repository("true");
    user.agent("idle", "finish");
    let contest = user.submit(&["Make it\n$ echo x >won", "--best-of", "mine,idle", "--check", "test -e won"]);
    let id = isolated(&user, "cp won above", &["--after", &contest]);
    assert_eq!(user.status(&id)["stacked_on"], user.status(&contest)["winner"]);
}
