//! What reaches an executor: variables, keys, permission modes and frozen settings.

use crate::support::{Json, User, assert_has};

#[test]
fn the_submitters_path_finds_the_agents_interpreter() {
    let user = User::new();
    user.command(&["runner", "start"]).env("PATH", "/usr/bin:/bin").output().unwrap();
    user.agent("real", "finish");
    user.agent("mine", "");
    user.program("mine", "#!/usr/bin/env real");
    user.runs(&["Work", "--executor", "mine"], "completed");
}

#[test]
fn nothing_of_the_shell_that_started_the_runner_reaches_a_task() {
    let mut user = User::new();
    let host = [("CLAUDECODE", "1"), ("ANTHROPIC_API_KEY", "dummy-of-the-host"), ("HERMES_YOLO_MODE", "1")];
    user.command(&["runner", "start"]).envs(host).output().unwrap();
    user.agent("claude", r#"finish | result '"is_error":false'"#);
    user.configure("executor.claude.pass_env", r#"["WANTED"]"#);
    for name in ["WANTED", "UNLISTED", "CLAUDECODE", "OPENAI_API_KEY"] {
        user.set(name, "dummy-of-the-submitter");
    }
    user.runs(&["Work", "--executor", "claude"], "completed");
    let seen = user.note("claude.1.env");
    assert_eq!(
        seen.lines().filter(|line| line.contains("dummy")).collect::<Vec<_>>(),
        ["WANTED=dummy-of-the-submitter"]
    );
    assert!(!seen.contains("YOLO") && !user.has_stored("dummy-of"));
}

#[test]
fn a_key_lost_in_a_restart_is_sent_again_by_recover() {
    let mut user = User::new();
    user.agent("slow", "await go; finish");
    user.agent("codex", "thread t1; finish | turn");
    user.set("OPENAI_API_KEY", "dummy-key");
    let [_, id] = ["slow", "codex"].map(|name| user.submit(&["Work", "--executor", name]));
    user.kill_runner();
    user.release("go");
    assert_eq!(user.ends(&id, "needs_recovery")["reason"], "secret_lost");
    user.ok(&["task", "recover", &id]);
    user.ends(&id, "completed");
    assert_has(&user.note("codex.1.env"), &["OPENAI_API_KEY=dummy-key"]);
}

#[test]
fn a_key_file_is_read_at_launch() {
    let user = User::new();
    user.agent("mine", "finish");
    user.sh("printf 'dummy-filed-key\\r\\n' >~/key");
    user.configure("executor.mine.api_key_env", "MY_KEY");
    user.configure("executor.mine.api_key_file", "~/key");
    user.runs(&["Work", "--executor", "mine"], "completed");
    assert_has(&user.note("mine.1.env"), &["MY_KEY=dummy-filed-key\n"]);
    assert!(!user.has_stored("dummy-filed-key"));
}

#[test]
fn settings_are_frozen_at_submit() {
    let user = User::new();
    user.agent("claude", r#"finish | result '"is_error":false,"total_cost_usd":0.25,"usage":{"input_tokens":7}'"#);
    user.configure("executor.claude.model", "first");
    user.configure("executor.claude.budget_usd", 2);
    let id = user.ok(&["task", "create", "Work", "--executor", "claude"]).id();
    user.configure("executor.claude.model", "second");
    user.ok(&["task", "dispatch", &id]);
    let task = user.ends(&id, "completed");
    assert_has(&user.note("claude.1.arguments"), &["--model=first", "--max-budget-usd=2", "acceptEdits"]);
    assert_eq!((task["usage"]["cost_usd"].as_f64(), task["usage"]["input_tokens"].as_u64()), (Some(0.25), Some(7)));
}

#[test]
fn each_permission_mode_has_its_own_flags() {
    let user = User::new();
    user.agent("codex", "finish | turn");
    for mode in ["safe", "full", "inherit"] {
        user.runs(&["Work", "--executor", "codex", "--permission", mode], "completed");
    }
    let flags = |run: u8| {
        ["workspace-write", "dangerously"].map(|flag| user.note(&format!("codex.{run}.arguments")).contains(flag))
    };
    assert_eq!([1, 2, 3].map(flags), [[true, false], [false, true], [false, false]]);
}
