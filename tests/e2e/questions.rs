//! Questions, and their answers.

use crate::support::{Json, User, assert_has, eventually};

pub const CHOICE: &str = r#"ask '{"type":"choice","reason":"Which store?","options":[{"label":"SQLite","description":"small"},{"label":"Postgres","description":"large"}]}'"#;
pub const MESSAGE: &str = r#"ask '{"type":"message","question":"What name?"}'"#;
pub const PERMISSION: &str = r#"ask '{"type":"permission","requested_permission":"full","reason":"to install it"}'"#;

/// A Codex that says each of `turns` and then finishes. Like the real one, it refuses some flags on a resume.
fn asking(turns: &[&str]) -> (User, String) {
    let user = User::new();
    let cases: String = (1..).zip(turns).map(|(run, turn)| format!("{run}) {turn} ;; ")).collect();
    let strict = r#"case "$*" in *resume*--sandbox* | *resume*--cd* | *resume*" -s "*) exit 2 ;; esac"#;
    user.agent("codex", &format!("{strict}; thread t1; case $RUN in {cases} *) finish ;; esac | turn"));
    let id = user.runs(&["Work", "--executor", "codex"], "input_required").id();
    (user, id)
}

#[test]
fn a_question_survives_a_crash_and_its_answer_resumes_the_session_in_the_same_mode() {
    let (user, id) = asking(&[CHOICE]);
    user.kill_runner();
    assert_has(&user.text(&["task", "status", &id]), &["Which store?", "2. Postgres: large", "task respond"]);
    assert_has(&user.refused(&["task", "respond", &id, "MySQL"], "invalid_answer"), &["SQLite"]);
    user.ok(&["task", "respond", &id, "2"]);
    let task = user.ends(&id, "completed");
    assert_has(&user.note("codex.2.arguments"), &["resume t1", "workspace-write"]);
    assert_has(&user.note("codex.2.input"), &["answered: Postgres"]);
    assert_eq!(task["usage"]["input_tokens"], 200, "Codex reports running totals");
    user.refused(&["task", "respond", &id, "1"], "wrong_state");
}

#[test]
fn an_answer_to_an_older_question_never_lands_on_a_newer_one() {
    let (user, id) = asking(&[MESSAGE, PERMISSION]);
    user.ok(&["task", "respond", &id, "yes"]);
    user.ends(&id, "input_required");
    user.refused(&["task", "respond", &id, "yes"], "stale_input");
    user.refused(&["task", "respond", &id, "yes", "--input", "q1"], "stale_input");
    user.ok(&["task", "respond", &id, "--input", "q2", "--approve"]);
    user.ends(&id, "completed");
}

#[test]
fn a_permission_is_good_for_one_run() {
    let (user, id) = asking(&[PERMISSION, MESSAGE]);
    user.ok(&["task", "respond", &id, "approve"]);
    user.ends(&id, "input_required");
    user.ok(&["task", "respond", &id, "Ada", "--input", "q2"]);
    user.ends(&id, "completed");
    let full = [1, 2, 3].map(|run| user.note(&format!("codex.{run}.arguments")).contains("dangerously"));
    assert_eq!(full, [false, true, false]);
}

#[test]
fn a_denied_or_expired_permission_grants_nothing() {
    let (user, id) = asking(&[PERMISSION, PERMISSION]);
    user.ok(&["task", "respond", &id, "deny"]);
    assert_eq!(user.ends(&id, "failed")["reason"], "permission_denied");
    user.configure("runs.permission_timeout", 1);
    let id = user.submit(&["Work", "--executor", "codex"]);
    eventually(|| user.status(&id)["reason"] == "permission_expired");
    user.refused(&["task", "respond", &id, "approve"], "wrong_state");
    assert_eq!(user.launches("codex"), 2);
}

#[test]
fn a_waiting_task_gives_up_its_folder_and_claims_nothing_done_meanwhile() {
    let (user, id) = asking(&[MESSAGE]);
    user.agent("other", "echo x >theirs; finish");
    user.runs(&["Work", "--executor", "other"], "completed");
    user.ok(&["task", "respond", &id, "Ada"]);
    assert_eq!(user.ends(&id, "completed")["files_changed"], 0);
}

#[test]
fn an_exhausted_budget_asks_for_more() {
    let user = User::new();
    let spent = r#"echo '{"type":"result","subtype":"error_max_budget_usd","is_error":true,"errors":["Reached $10"]}'"#;
    user.agent("claude", &format!(r#"[ $RUN = 2 ] || {{ {spent}; exit 1; }}; finish | result '"is_error":false'"#));
    let task = user.runs(&["Work", "--executor", "claude"], "input_required");
    assert_eq!(task["question"]["kind"], "budget");
    user.ok(&["task", "respond", &task.id(), "approve"]);
    user.ends(&task.id(), "completed");
    assert!(!user.note("claude.2.arguments").contains("dangerously"));
}

#[test]
fn run_asks_in_the_terminal() {
    let user = User::new();
    if !user.borrow("python3") {
        return;
    }
    user.agent("mine", &format!("if [ $RUN = 1 ]; then {CHOICE}; else finish; fi"));
    let screen = user.on_terminal(&["run", "Work", "--executor", "mine"], "neither\nsqlite\n");
    assert_has(&screen, &["Which store?", "does not answer q1", "completed"]);
    assert_has(&user.note("mine.2.input"), &["# Task", "answered: SQLite"]);
}
