//! Reading what agents print: markers, structured results and faults.

use crate::support::{Json, User, assert_has};

fn outcome(agent: &str, script: &str, state: &str) -> serde_json::Value {
    let user = User::new();
    user.agent(agent, script);
    user.runs(&["Work", "--executor", agent], state)
}

#[test]
fn a_command_gets_the_brief_and_its_input_is_closed() {
    let user = User::new();
    user.agent("mine", "pwd >where; finish 'all good' | sed s/BID_/AGENTBC_/");
    let task = user.runs(&["Write $(date) down", "--executor", "mine"], "completed");
    assert_has(&user.note("mine.1.input"), &["Write $(date) down", &task.id(), "BID_FINAL_CALLBACK"]);
    assert_eq!(user.read("where").trim(), user.project.to_str().unwrap());
    assert_eq!((task["summary"].text(), task["completion"].text()), ("all good", "declared"));
    assert_has(task["warnings"][0].text(), &["no real safe mode"]);
}

#[test]
fn a_zero_exit_is_never_enough() {
    let cases = [
        ("echo 'All done!'", "completion_marker_missing"),
        ("cat $NOTES/mine.1.input", "completion_marker_missing"),
        ("finish; finish", "completion_marker_duplicate"),
        ("BID_TASK_ID=2222-001; finish", "completion_marker_task_mismatch"),
        (r#"marker completed x '[{"id":1,"status":"pending"}]'"#, "completion_marker_steps_incomplete"),
        ("finish; exit 3", "executor_exit_nonzero"),
        ("marker failed 'cannot be done' '[]'", "executor_declared_failure"),
    ];
    let user = User::new();
    for (script, reason) in cases {
        user.agent("mine", script);
        assert_eq!(user.runs(&["Work", "--executor", "mine"], "failed")["reason"], reason, "{script}");
    }
    user.agent("mine", "marker cancelled 'not needed' '[]'");
    user.runs(&["Work", "--executor", "mine"], "closed");
}

#[test]
fn prose_about_a_rate_limit_is_no_transport_fault() {
    assert_eq!(outcome("mine", "echo 'HTTP 429 rate limit'", "failed")["reason"], "completion_marker_missing");
    outcome("hermes", "echo 'HTTP 429 is now handled'; finish", "completed");
}

#[test]
fn is_error_wins_over_a_subtype_of_success() {
    let script = r#"finish | result '"is_error":true,"api_error_status":429'"#;
    assert_eq!(outcome("claude", script, "needs_recovery")["reason"], "usage_limit");
}

#[test]
fn denied_permissions_are_reported_and_are_no_success() {
    let denial = r#""is_error":false,"permission_denials":[{"tool_name":"Bash","tool_input":{"command":"make"}}]"#;
    assert_has(
        outcome("claude", &format!("echo ok | result '{denial}'"), "failed")["summary"].text(),
        &["Bash", "make"],
    );
}

#[test]
fn only_the_end_of_a_codex_turn_decides() {
    let reconnecting = r#"thread t1; echo '{"type":"error","message":"Reconnecting... 429"}'"#;
    outcome("codex", &format!("{reconnecting}; finish | turn"), "completed");
    assert_eq!(outcome("codex", reconnecting, "needs_recovery")["reason"], "executor_error");
    let failed = r#"echo '{"type":"turn.failed","error":{"message":"stream disconnected"}}'; exit 1"#;
    assert_eq!(outcome("codex", failed, "needs_recovery")["reason"], "transport_fault");
}

#[test]
fn a_session_that_cannot_be_resumed_falls_back_once_to_a_new_one() {
    let user = User::new();
    let script = r#"case "$RUN $*" in
        1*) thread t1; exit 1 ;;
        *resume*) echo 'Error: no rollout found for thread id t1' >&2; exit 1 ;;
        *) thread t2; finish | turn ;; esac"#;
    user.agent("codex", script);
    let id = user.runs(&["Paint the shed", "--executor", "codex"], "needs_recovery").id();
    user.ok(&["task", "recover", &id]);
    assert_has(user.ends(&id, "completed")["warnings"][0].text(), &["could not be resumed"]);
    assert_has(&user.note("codex.3.input"), &["Paint the shed"]);
}

#[test]
fn a_usage_limit_is_waited_out_only_when_the_user_opts_in() {
    let user = User::new();
    let limit = r#"echo '{"type":"turn.failed","error":{"message":"You have hit your usage limit"}}'; exit 1"#;
    user.agent("codex", &format!("thread t1; [ $RUN = 3 ] || {{ {limit}; }}; finish | turn"));
    let first = user.runs(&["Work", "--executor", "codex"], "needs_recovery");
    assert_eq!(first["reason"], "usage_limit");
    user.ok(&["task", "close", &first.id()]);
    user.configure("runs.retry_after_usage_limit", true);
    user.configure("runs.usage_limit_wait", 1);
    user.runs(&["Work", "--executor", "codex"], "completed");
    assert_has(&user.note("codex.3.arguments"), &["resume t1"]);
}

#[test]
fn a_missing_program_needs_recovery() {
    let user = User::new();
    user.configure("executor.codex.argv", r#"["no-such-agent"]"#);
    let task = user.runs(&["Work", "--executor", "codex"], "needs_recovery");
    assert_eq!(task["reason"], "executor_unavailable");
    assert_has(task["summary"].text(), &["no-such-agent"]);
}

#[test]
fn with_no_retention_sessions_are_deleted_at_the_end_unless_they_are_to_be_kept() {
    let user = User::new();
    user.configure("runs.session_retention", 0);
    user.agent("codex", "thread t$RUN; finish | turn");
    user.runs(&["Work", "--executor", "codex"], "completed");
    user.configure("runs.keep_sessions", true);
    user.runs(&["Work", "--executor", "codex"], "completed");
    assert_eq!(user.note("housekeeping"), "delete --force t1\n");
}
