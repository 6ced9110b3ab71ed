//! The real OpenCode and Gemini CLI, over the Agent Client Protocol, against a scripted API.

#![cfg(target_os = "linux")]

use serde_json::json;

use crate::support::providers::Step::{Fail, Finish, Shell, Write};
use crate::support::stage::{Stage, marker, stage};
use crate::support::{Json, assert_has};

fn edits_asks_to_run_and_goes_on_in_its_session(agent: &str, model: &str) {
    let Some(Stage { user, provider }) = stage() else { return };
    let write = Write(user.project.join("coat.txt"), "primer\n");
    provider.script([write, Shell("echo teal >>coat.txt".into()), Shell("touch unwanted".into()), Finish]);
    let task = user.runs(&["Paint the shed", "--executor", agent, "--model", model], "input_required");
    let id = task.id();
    assert_eq!((task["question"]["kind"].text(), user.read("coat.txt").as_str()), ("permission", "primer\n"));
    assert_has(&user.text(&["status", &id]), &["echo teal", "this one call"]);
    user.kill_runner();
    user.ok(&["task", "respond", &id, "approve"]);
    assert_has(user.ends(&id, "input_required")["question"]["text"].text(), &["touch unwanted"]);
    user.ok(&["task", "respond", &id, "deny", "--input", "q2"]);
    let task = user.ends(&id, "completed");
    assert_eq!((user.read("coat.txt").as_str(), task["files"].each("path")), ("primer\nteal\n", vec!["coat.txt"]));
    assert!(task["denied"] != json!([]) && task["usage"]["input_tokens"].as_u64() > Some(0), "{task:#}");
    assert_has(&provider.last_request(), &[model.trim_start_matches("mock/")]);

    provider.script([marker(&id.replace("-001", "-002"), "varnished", None)]);
    user.ends(&user.ok(&["task", "send", &id, "Now varnish it"]).id(), "completed");
    assert_has(&provider.last_request(), &["touch unwanted", "Now varnish it"]);
    let sessions = || {
        user.sh(if agent == "gemini" { "gemini --skip-trust --list-sessions 2>&1" } else { "opencode session list" })
    };
    let kept = sessions();
    user.ok(&["task", "delete", &id]);
    assert!(sessions().lines().count() < kept.lines().count(), "{kept}\n{}", sessions());
}

#[test]
fn opencode_edits_asks_to_run_and_goes_on_in_its_session() {
    edits_asks_to_run_and_goes_on_in_its_session("opencode", "mock/chosen");
}

#[test]
fn gemini_edits_asks_to_run_and_goes_on_in_its_session() {
    edits_asks_to_run_and_goes_on_in_its_session("gemini", "gemini-2.5-flash");
}

#[test]
fn any_agent_can_be_configured_and_recovers_from_a_fault() {
    let Some(Stage { user, provider }) = stage() else { return };
    std::fs::write(
        user.home.join("config.toml"),
        "[executor.any]\nkind = 'acp'\nargv = ['opencode', 'acp']\npass_env = ['OPENCODE_DISABLE_MODELS_FETCH']",
    )
    .unwrap();
    provider.script([Fail(401)]);
    let task = user.runs(&["Paint the shed", "--executor", "any"], "needs_recovery");
    assert_has(task["summary"].text(), &["scripted"]);
    assert_eq!(task["unconfined"], json!(["any"]));
    provider.script([Finish]);
    user.ok(&["task", "recover", &task.id()]);
    user.ends(&task.id(), "completed");
    assert_has(&user.text(&["setup", "--dry-run"]), &["gemini", "opencode"]);
}
