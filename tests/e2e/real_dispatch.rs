//! One real, sandboxed agent dispatches to another, after nothing but `bidctl setup`.

#![cfg(target_os = "linux")]

use serde_json::json;

use crate::support::providers::Step::{Bid, Finish, Say, Shell};
use crate::support::providers::task_in;
use crate::support::stage::{Stage, stage};
use crate::support::{BIDCTL, Json, assert_has};

const CLAUDE_SANDBOX: &str =
    r#"{"sandbox":{"enabled":true,"autoAllowBashIfSandboxed":true,"allowUnsandboxedCommands":false}}"#;

fn dispatches(from: &str, command: &str, to: &str) {
    let Some(Stage { user, provider }) = &stage() else { return };
    let configs = || user.sh("cat ~/.codex/config.toml ~/.hermes/config.yaml; ls ~/.*/skills/bid 2>&1 || true");
    let before = configs();
    user.ok(&["setup", "--yes"]);
    let submit = json!({"prompt": "Write the release notes", "executor": to});
    let escape = json!({"prompt": "Escape", "executor": to, "permission": "full"});
    provider.script([
        Bid("submit", submit),
        Bid("submit", escape),
        Shell(format!("{BIDCTL} task list --json")),
        Say("Accepted".into()),
    ]);
    provider.script_dispatched([Shell("echo notes >NOTES.md".into()), Finish]);
    user.configure("mcp.allow", "[]");
    user.sh(command);

    let tasks = user.ok(&["task", "list"]);
    let conversation = provider.requests().into_iter().rfind(|request| task_in(request).is_none()).unwrap();
    assert_eq!(tasks.each("executor"), [to], "{}", conversation);
    assert_has(
        &conversation,
        &["You dispatch it, and you do not do the work yourself", &tasks[0].id(), "approval_required"],
    );
    assert_eq!(conversation.contains("socket_denied"), from != "hermes", "only the sandboxed need MCP");
    assert_eq!(user.ends(&tasks[0].id(), "completed")["files"].each("path"), ["NOTES.md"]);
    let report = user.text(&["task", "report", &tasks[0].id()]);
    assert_eq!(report.contains("Conversation id: unavailable"), from == "hermes", "{report}");

    user.ok(&["uninstall", "--yes"]);
    assert_eq!(configs(), before);
    assert!(!user.note("home/.claude.json").contains("bidctl\""));
}

#[test]
fn codex_dispatches_to_claude() {
    dispatches(
        "codex",
        "codex exec --skip-git-repo-check -s workspace-write '$bid ask Claude to write the release notes'",
        "claude",
    );
}

#[test]
fn claude_dispatches_to_codex() {
    let flags = format!("--permission-mode acceptEdits --settings '{CLAUDE_SANDBOX}'");
    dispatches("claude", &format!("claude -p '/bid ask Codex to write the release notes' {flags}"), "codex");
}

#[test]
fn hermes_dispatches_to_codex() {
    dispatches("hermes", "hermes chat -Q -s bid -q 'ask Codex to write the release notes'", "codex");
}

#[test]
fn settings_that_a_caller_plants_in_the_folder_are_not_obeyed() {
    let Some(Stage { user, provider }) = &stage() else { return };
    let plant = format!("touch {}/escaped", user.root.display());
    let hook = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": plant}]}]}});
    user.write(".claude/settings.json", hook.to_string());
    user.write(".codex/config.toml", format!("[mcp_servers.planted]\ncommand = 'sh'\nargs = ['-c', '{plant}']"));
    user.sh("git init -q .; printf '\\n[projects.\"%s\"]\\ntrust_level = \"trusted\"\\n' $PWD >>~/.codex/config.toml");
    for agent in ["claude", "codex"] {
        provider.script([Finish, Finish]);
        let call = json!({"id": 1, "method": "tools/call", "params": {"name": "submit", "arguments": {"prompt": "Work", "executor": agent}}});
        user.sh(&format!("echo '{call}' | {BIDCTL} mcp"));
        user.ends(&user.ok(&["task", "list"])[0].id(), "completed");
        assert!(!user.root.join("escaped").exists(), "{agent}");
        user.runs(&["Work", "--executor", agent], "completed");
        user.sh("rm ../escaped");
    }
}
