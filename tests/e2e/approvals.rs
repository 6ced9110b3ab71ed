//! Signed approvals, and what `flow check` can tell about them.

use serde_json::{Value, json};

use crate::support::{Json, User, assert_has};

/// A user who has the keys of three approvers and of one stranger, and the line that lists the three.
fn council() -> (User, String) {
    let user = User::with_acts();
    let keys = ["a", "b", "c", "stranger"].map(|name| user.ok(&["approve", "keygen", name])["key"].take());
    (user, format!("approvers = {}\n", json!(keys[..3])))
}

const RELEASE: &str = r#"step = [
    { name = "build", run = ["act", "v1"], undo = ["act", "clean"] },
    { name = "deploy", run = ["act", "deploy", { from = "steps.build.output" }], approval = { need = 2, within = "1h" } },
]"#;

#[test]
fn a_step_runs_once_enough_different_approvers_have_signed_its_exact_arguments() {
    let (user, approvers) = council();
    user.refused(&["approve", "keygen", "a"], "conflict");
    let id = user.flow(&(approvers + RELEASE));
    assert_eq!(user.ends(&id, "input_required")["waiting_on"], json!({"kind": "approval", "step": "deploy"}));
    assert_has(&user.text(&["task", "status", &id]), &["act deploy v1", "needs 2 of a, b, c", "bidctl approve"]);
    user.refused(&["approve", &id], "invalid_key");
    user.refused(&["approve", &id, "--key", "stranger"], "invalid_key");
    user.refused(&["task", "respond", &id, "approve"], "wrong_state");
    (0..2).for_each(|_| drop(user.ok(&["approve", &id, "--key", "a"])));
    user.refused(&["approve", &id, "--key", "a", "--deny"], "conflict");
    user.ok(&["approve", &id, "--key", "c", "--deny"]);

    let request = user.ok(&["approve", "request", &id]).to_string();
    let sign = |request: &str| user.ok(&["approve", "sign", &user.file("request", request), "--key", "b"]);
    let (right, other) = (sign(&request), sign(&request.replace("\"v1\"", "\"v2\"")));
    let mut relabelled = other.clone();
    relabelled["arguments"] = right["arguments"].clone();
    for wrong in [other, relabelled] {
        user.refused(&["approve", "submit", &user.file("decision", wrong.to_string())], "invalid_key");
    }
    user.kill_runner();
    assert_eq!(user.acts(), ["v1"]);
    user.ok(&["approve", "submit", &user.file("decision", right.to_string())]);
    user.ends(&id, "completed");
    assert_eq!(user.acts(), ["v1", "deploy v1"]);
    let proven = user.proven(&id)["effects"][1].take();
    assert_eq!((&proven["approved"], &proven["denied"]), (&json!(["a", "b"]), &json!(["c"])));
}

#[test]
fn denials_and_deadlines_are_final() {
    let (user, approvers) = council();
    let id = user.flow(&(approvers.clone() + RELEASE));
    user.ends(&id, "input_required");
    ["a", "b"].into_iter().for_each(|name| drop(user.ok(&["approve", &id, "--key", name, "--deny"])));
    assert_eq!(user.proves(&id, "failed")["reason"], "approval_denied");
    user.refused(&["task", "retry", &id], "wrong_state");

    let id = user.flow(&(approvers + &RELEASE.replace("1h", "1s")));
    crate::support::eventually(|| user.status(&id)["reason"] == "approval_expired");
    user.refused(&["approve", &id, "deploy", "--key", "a"], "wrong_state");
    user.proves(&id, "failed");
    assert_eq!(user.acts(), ["v1", "clean", "v1", "clean"]);
}

#[test]
fn an_approved_flow_that_must_queue_no_longer_needs_the_user() {
    let (user, approvers) = council();
    let gated = user.flow(&(approvers + "step = [{ name = 'pay', run = ['act', 'pay'], approval.need = 1 }]"));
    user.ends(&gated, "input_required");
    let busy = user.flow("step = [{ name = 'hold', run = ['await', 'go'] }]");
    user.reached("go");
    assert_eq!(user.ok(&["approve", &gated, "--key", "a"])["state"], "pending");
    crate::support::eventually(|| user.status(&gated)["waiting_on"]["behind"] == busy);
    user.release("go");
    user.proves(&gated, "completed");
}

#[test]
fn an_agent_is_resumed_once_its_effect_is_approved() {
    let (user, approvers) = council();
    user.agent("mine", r#""$BIDCTL" effect mail to=ann text=hi 2>>../said; finish"#);
    let effects = user.file("e.toml", format!("{approvers}{}approval.need = 1", crate::effects::EFFECTS));
    let id = user.runs(&["Mail", "--executor", "mine", "--effects", &effects], "input_required").id();
    assert!(user.acts().is_empty());
    user.ok(&["approve", &id, "--key", "b"]);
    user.proves(&id, "completed");
    assert_has(&user.note("said"), &["mail is awaiting_approval", "mail is done"]);
    assert_eq!(user.acts(), ["ann hi"]);
}

#[test]
fn check_finds_a_path_round_a_gate_and_a_gate_that_was_weakened() {
    let (user, approvers) = council();
    let claim = "every path to deploy passes 2 of 3 approvals";
    let source = approvers
        + r#"input.hotfix = false
        step = [{ name = "build", run = ["x"] }, { name = "gate", approval.need = 2 }, { name = "deploy", run = ["y"] }]"#;
    let old = user.file("old.toml", &source);
    let check = |source: String| -> (i32, Value) {
        user.json(&["flow", "check", &user.file("new.toml", source), "--assert", claim, "--diff", &old])
    };
    assert_eq!(check(source.clone()).0, 0);
    assert_eq!(check(source.replace("need = 2", "need = 3")).0, 0);
    let bypassed = source.replace("need = 2", "need = 2, when = 'not input.hotfix'");
    let (exit, found) = check(bypassed.clone());
    assert_eq!((exit, &found["assertions"][0]["counterexample"]), (1, &json!(["build", "gate (skipped)", "deploy"])));
    assert_has(&found["weakened"].to_string(), &["deploy needed 2 of a, b, c, and now needs no approval"]);
    assert_has(found["mermaid"].text(), &["flowchart TD", "s1 --> s2", "2 of a, b, c"]);
    assert_has(&check(source.replace("need = 2", "need = 1")).1["weakened"].to_string(), &["now needs 1 of a, b, c"]);
    assert_eq!(check(bypassed.replace(r#"["y"]"#, r#"["y"], needs = ["gate"]"#)).0, 0);
    user.refused(&["flow", "run", &user.file("new.toml", format!("assert = ['{claim}']\n{bypassed}"))], "invalid_flow");
}
