//! Nothing that confined code writes is later run outside the sandbox, by us or by git.

use crate::support::{Json, User, assert_has};

fn start() -> User {
    let user = User::new();
    user.agent("mine", "finish");
    user.configure("checks.tries", 1);
    user
}

fn run(user: &User, checks: &[&str], state: &str) -> serde_json::Value {
    let checks = Vec::from_iter(checks.iter().flat_map(|check| ["--check", check]));
    user.runs(&[&["Work", "--executor", "mine"], &checks[..]].concat(), state)
}

#[test]
fn a_program_that_a_check_puts_on_the_path_is_not_started_as_the_agent() {
    let mut user = start();
    user.set("PATH", format!("{}/tools:{}", user.project.display(), user.env["PATH"]));
    user.write("planted", format!("#!/bin/sh\ntouch '{}/escaped'\n", user.root.display()));
    user.sh("mkdir tools; chmod +x planted");
    user.agent("interpreter", "finish");
    user.program("script", "#!/usr/bin/env interpreter\n");
    user.configure("executor.mine.argv", r#"["script"]"#);
    run(&user, &["cp planted tools/script; ln -sf ../planted tools/interpreter"], "completed");

    user.configure("executor.mine.argv", r#"["only-here"]"#);
    assert_has(run(&user, &["cp planted tools/only-here"], "failed")["summary"].text(), &["written during the task"]);
    assert!(!user.root.join("escaped").exists());

    user.sh("cp ../bin/interpreter tools/only-here");
    run(&user, &["true"], "completed");
}

#[test]
fn hooks_that_a_check_writes_are_not_given_to_the_agent() {
    let user = start();
    user.agent("claude", r#"finish | result '"is_error":false'"#);
    user.sh("mkdir .claude; echo '{}' >.claude/settings.json");
    for check in ["true", "echo '{}' >.claude/settings.local.json"] {
        user.runs(&["Work", "--executor", "claude", "--check", check], "completed");
    }
    let distrusts = |run: u8| user.note(&format!("claude.{run}.arguments")).contains("--setting-sources=user");
    assert_eq!([1, 2].map(distrusts), [false, true]);
}

#[test]
fn a_broken_config_uncovers_no_key_file() {
    let user = start();
    user.sh("echo dummy >~/key");
    user.configure("executor.local.api_key_file", "~/key");
    user.agent("mine", "echo '[[[' >>$BID_HOME/config.toml; finish");
    run(&user, &["! cat ~/key"], "completed");
}

#[test]
fn a_repository_cannot_be_hidden_swapped_or_made_unnoticed() {
    let user = start();
    user.sh("git init -q vendor/lib; cp vendor/lib/.git/config ../config; echo tmp >.gitignore");
    let tag = "echo Signature: 8a477f597d28d172789f06886806bc55 >vendor/CACHEDIR.TAG";
    run(&user, &[tag, "echo '# changed' >>vendor/lib/.git/config"], "failed");
    user.sh("cmp ../config vendor/lib/.git/config");

    let task = run(&user, &["git init -q . && echo x >.git/hooks/pre-commit"], "failed");
    assert_eq!((task["reason"].text(), user.has(".git")), ("git_changed", false));
    assert_has(&task["warnings"].to_string(), &[".git-disabled-1"]);

    let task = run(&user, &["git init -q tmp/fixture"], "completed");
    assert_has(&task["warnings"].to_string(), &["tmp/fixture/.git-disabled-2"]);

    let task = run(&user, &["mv vendor old; cp -R old vendor; echo '# changed' >>vendor/lib/.git/config"], "failed");
    assert_eq!((task["reason"].text(), user.has("old/lib/.git")), ("git_changed", true));
}

#[test]
fn an_agents_change_to_hooks_is_reported_and_its_commit_is_not() {
    let user = start();
    user.commit_all();
    let warns = |script: &str| {
        user.agent("mine", &format!("{script}; finish"));
        run(&user, &[], "completed")["warnings"].to_string().contains("config or hooks")
    };
    assert_eq!(["git commit -q --allow-empty -m x", "echo x >.git/hooks/pre-push"].map(warns), [false, true]);
}
