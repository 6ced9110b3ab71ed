//! Handing off, reassigning, retrying, ordering and deleting tasks, and their steps.

use serde_json::json;

use crate::support::{Json, User, assert_has};

#[test]
fn a_handoff_is_the_next_iteration_and_knows_the_last() {
    let user = User::new();
    user.agent("first", "echo x >draft.md; finish 'wrote a draft'");
    user.agent("second", "await go; finish");
    let first = user.runs(&["Draft it", "--executor", "first"], "completed").id();
    let code = &first[..4];
    let second = user.ok(&["task", "handoff", code, "Polish it", "--executor", "second"]).id();
    assert_eq!((&second, &user.status(code).id()), (&format!("{code}-002"), &second));
    user.reached("go");
    assert_has(&user.note("second.1.input"), &["Polish it", &first, "wrote a draft", "draft.md"]);
    user.refused(&["task", "handoff", code, "Too soon"], "wrong_state");
    assert_has(&user.refused(&["task", "handoff", &first, "A fork"], "wrong_state"), &[&second]);
    user.refused(&["task", "close", &first], "wrong_state");
    user.refused(&["task", "reassign", code, "--executor", "first"], "wrong_state");
    user.refused(&["task", "delete", code], "wrong_state");
    user.release("go");
    user.ends(code, "completed");
}

#[test]
fn a_failed_task_can_be_retried_or_reassigned() {
    let user = User::new();
    user.agent("weak", "exit 1");
    user.agent("strong", "finish");
    let id = user.runs(&["Work", "--executor", "weak"], "failed").id();
    user.refused(&["task", "recover", &id], "wrong_state");
    user.ok(&["task", "retry", &id]);
    user.ends(&id, "failed");
    user.ok(&["task", "reassign", &id, "--executor", "strong"]);
    assert_eq!(user.ends(&id, "completed")["executor"], "strong");
    assert_eq!(user.launches("weak"), 2);
    user.refused(&["task", "retry", &id], "wrong_state");
}

#[test]
fn after_waits_for_a_completion() {
    let user = User::new();
    user.agent("slow", "await go; finish");
    user.agent("quick", "finish");
    let after = |id: &str| user.submit(&["Then", "--executor", "quick", "--managed", "--after", id]);
    let [good, bad] = [0, 1].map(|_| user.submit(&["First", "--executor", "slow", "--managed"]));
    let (follows, stranded) = (after(&good), after(&bad));
    crate::support::eventually(|| user.status(&follows)["waiting_on"] == json!({"kind": "task", "id": good}));
    user.ok(&["task", "close", &bad]);
    assert_eq!(user.ends(&stranded, "failed")["reason"], "dependency_not_completed");
    user.kill_runner();
    user.release("go");
    user.ends(&follows, "completed");
    assert_eq!(user.launches("quick"), 1);
}

#[test]
fn delete_drops_every_word_of_a_chain_and_keeps_its_work() {
    let user = User::new();
    user.agent("mine", "echo x >made; echo confidential reply; finish");
    let id = user.runs(&["A confidential request", "--executor", "mine"], "completed").id();
    let next = user.ok(&["task", "handoff", &id, "More"]).id();
    user.ends(&next, "completed");
    assert_eq!(user.ok(&["task", "delete", &id, "--dry-run"])["tasks"], json!([id, next]));
    assert!(user.has_stored("confidential"));
    user.ok(&["task", "delete", &id]);
    user.refused(&["task", "status", &id], "unknown_task");
    assert!(!user.has_stored("confidential") && user.has("made"));
}

#[test]
fn agentbcs_create_flags_and_steps_files_carry_over() {
    let user = User::new();
    user.agent("codex", r#"marker completed ok '[{"id":1,"status":"done"},{"id":2,"status":"done"}]' | turn"#);
    user.write(
        "steps.yaml",
        "\u{feff}steps:\r\n  - id: 1\r\n    description: \"Read: all\"\r\n  - id: 2\r\n    action: Write\r\n",
    );
    user.sh("touch shot.png data.csv");
    let flags = "task create --title Survey --assignee codex --steps steps.yaml --dispatch --source-platform hermes \
        --session-id abc --image shot.png --input-file data.csv --customer-path";
    let id = user.ok(&[flags.split_whitespace().collect(), vec!["default path"]].concat()).id();
    let task = user.ends(&id, "completed");
    assert_eq!(
        (task["steps"].each("description"), task["steps"].each("state")),
        (vec!["Read: all", "Write"], vec!["done"; 2])
    );
    assert_has(&user.note("codex.1.input"), &["1. Read: all", "data.csv"]);
    assert_has(&user.note("codex.1.arguments"), &["--image=", "shot.png"]);
    assert_has(&user.text(&["task", "report", &id]), &["Platform: hermes", "Conversation id: abc"]);
    user.write("steps.yaml", "steps:\n  - id: 1\n    description: [");
    assert_has(&user.refused(&["run", "x", "--steps", "steps.yaml"], "invalid_steps"), &["line"]);
}

#[test]
fn steps_finished_before_a_failure_stay_finished_in_the_handoff() {
    let user = User::new();
    user.agent("mine", r#"marker failed stuck '[{"id":1,"status":"done"},{"id":2,"status":"failed"}]'"#);
    user.write("steps.json", r#"{"steps": [{"id": 1, "description": "Dig"}, {"id": 2, "description": "Plant"}]}"#);
    let id = user.runs(&["Garden", "--executor", "mine", "--steps", "steps.json"], "failed").id();
    user.agent("mine", r#"marker failed stuck '[{"id":1,"status":"pending"}]'"#);
    let next = user.ok(&["task", "handoff", &id, "Go on"]).id();
    assert_eq!(user.ends(&next, "failed")["reason"], "completion_marker_locked_step_invalid");
    assert_has(&user.note("mine.2.input"), &["Dig (already done"]);
}

#[test]
fn a_retry_waits_for_the_iteration_that_continues_its_dependency() {
    let user = User::new();
    user.agent("mine", "[ $RUN != 1 ] && finish");
    let first = user.runs(&["First", "--executor", "mine"], "failed").id();
    let second = user.runs(&["Then", "--executor", "mine", "--after", &first], "failed").id();
    user.ok(&["task", "handoff", &first, "Once more"]);
    user.ok(&["task", "retry", &second]);
    user.ends(&second, "completed");
}

#[test]
fn a_handoff_after_an_undo_says_so() {
    let user = User::new();
    user.agent("mine", "echo x >made; finish");
    let id = user.runs(&["Work", "--executor", "mine"], "completed").id();
    user.ok(&["task", "undo", &id]);
    user.ends(&user.ok(&["task", "handoff", &id, "Differently"]).id(), "completed");
    assert_has(&user.note("mine.2.input"), &["has undone", "changed: none"]);
}
