//! Unknown outcomes, and the effects that agents call.

use serde_json::json;

use crate::support::{Json, User, assert_has, process};

/// Kills the Runner and the supervisor, once the step has got to `await NAME`.
fn lose_run(user: &User, name: &str) {
    user.reached(name);
    user.kill_runner();
    user.supervisors().into_iter().for_each(process::kill);
    user.runner_pid();
}

fn payment(settings: &str) -> String {
    format!(
        r#"step = [
        {{ name = "pay", run = ["sh", "-c", "act pay; test -e ../awaiting-bank || await bank"], {settings} }},
        {{ name = "ship", run = ["act", "ship", {{ from = "steps.pay.output" }}] }},
        ]"#
    )
}

#[test]
fn a_side_effect_with_no_outcome_halts_until_the_user_says() {
    for (word, acts) in [
        (&["--happened", "--output", "r-7"][..], &["pay", "ship r-7"][..]),
        (&["--not-happened"], &["pay", "pay", "ship pay"]),
    ] {
        let user = User::with_acts();
        let id = user.flow(&payment(""));
        lose_run(&user, "bank");
        let task = user.proves(&id, "needs_recovery");
        assert_eq!((task["reason"].text(), task["effects"][0]["state"].text()), ("effect_unknown", "unknown"));
        assert_has(&user.refused(&["task", "recover", &id], "wrong_state"), &["--happened"]);
        user.ok(&["task", "close", &id]);
        user.ok(&["task", "retry", &id]);
        user.ends(&id, "needs_recovery");
        user.ok(&[&["task", "recover", &id], word].concat());
        user.proves(&id, "completed");
        assert_eq!(user.acts(), acts);
        assert_eq!(user.sh("sort -u ../keys").lines().count(), 2, "a step keeps its key");
    }
}

#[test]
fn a_safe_step_is_run_again_and_a_reconciler_is_believed_only_when_it_knows() {
    let cases = [
        ("safety = 'idempotent'", "completed", &["pay", "pay", "ship pay"][..]),
        (
            "reconcile = ['sh', '-c', 'grep -q $BID_IDEMPOTENCY_KEY ../keys && echo found']",
            "completed",
            &["pay", "ship found"],
        ),
        ("reconcile = ['sh', '-c', 'exit 10']", "completed", &["pay", "pay", "ship pay"]),
        ("reconcile = ['false']", "needs_recovery", &["pay"]),
    ];
    for (settings, state, acts) in cases {
        let user = User::with_acts();
        let id = user.flow(&payment(settings));
        lose_run(&user, "bank");
        user.proves(&id, state);
        assert_eq!(user.acts(), acts, "{settings}");
    }
}

#[test]
fn a_time_out_or_a_close_is_unknown_too_and_a_saga_stops_there() {
    let user = User::with_acts();
    let source = r#"step = [
        { name = "book", run = ["act", "book"], undo = ["act", "unbook"] },
        { name = "pay", run = ["await", "bank"], timeout = "1h" },
        ]"#;
    let id = user.flow(source);
    user.reached("bank");
    assert_eq!(user.ok(&["task", "close", &id])["effects"].each("state"), ["done", "unknown"]);
    assert_has(
        user.proves(&user.flow(&source.replace("1h", "1s")), "needs_recovery")["summary"].text(),
        &["ran out of time"],
    );
    assert_eq!((user.acts(), user.supervisors()), (vec!["book".into(); 2], vec![]));
}

pub const EFFECTS: &str = r#"
    [[effect]]
    name = "mail"
    description = "Send the notes"
    arguments = ["to", "text"]
    once_per = ["to"]
    run = ["act", { from = "input.to" }, { from = "input.text" }]
"#;

#[test]
fn an_agents_effect_fires_once_through_reworks_and_retries_and_never_for_a_reviewer() {
    let user = User::with_acts();
    user.agent("worker", r#""$BIDCTL" effect mail to=ann text=try$RUN >made; "$BIDCTL" effect mail to=bob text=hi; echo $RUN >>made; echo Done"#);
    user.agent(
        "judge",
        r#"bidctl effect mail to=eve text=no; [ $RUN = 1 ] && printf 'REWORK\nReason: again' || echo ACCEPT"#,
    );
    user.agent("boss", "echo COMPLETE");
    user.link(crate::support::BIDCTL.as_ref(), "bidctl");
    let (effects, steps) = (user.file("e.toml", EFFECTS), user.file("s.yaml", "steps: [{id: 1, description: Mail}]"));
    let team = ["--worker", "worker", "--reviewer", "judge", "--manager", "boss"];
    let id = user.submit(&[&["Mail", "--effects", &effects, "--steps", &steps], &team[..]].concat());
    assert_eq!(user.proves(&id, "completed")["effects"].each("step"), ["mail", "mail#2"]);
    assert_eq!((user.acts(), user.read("made")), (["ann try1", "bob hi"].map(String::from).into(), "ann\n2\n".into()));
    assert_has(&user.note("worker.1.input"), &["- mail(to, text): Send the notes"]);
    assert_has(&user.text(&["task", "logs", &id]), &["from an earlier call", "only the agent that is doing its work"]);
    user.refused(&["run", "Mail", "--effects", &effects], "invalid_request");
    user.refused(&["effect", "mail"], "invalid_request");
}

#[test]
fn an_agent_can_call_over_mcp_even_when_the_runner_has_died() {
    let user = User::with_acts();
    let call = json!({"id": 1, "method": "tools/call", "params": {"name": "effect", "arguments": {"name": "mail", "arguments": {"to": "ann", "text": 7}}}});
    user.agent("mine", &format!(r#"await go; echo '{call}' | "$BIDCTL" mcp --effects >../reply; finish"#));
    let id = user.submit(&["Mail", "--executor", "mine", "--effects", &user.file("e.toml", EFFECTS)]);
    user.reached("go");
    user.kill_runner();
    user.release("go");
    // No command of ours has started a Runner, so the one that the agent started has outlived it.
    crate::support::eventually(|| user.home.join("records").join(id.replace('-', "/")).join("report.md").exists());
    user.proves(&id, "completed");
    assert_has(&user.note("reply"), &[r#""output":"ann""#]);
    assert_eq!(user.acts(), ["ann 7"]);
}

#[cfg(target_os = "linux")]
#[test]
fn real_sandboxed_agents_call_effects() {
    use crate::support::providers::Step::{Effect, Finish};
    use crate::support::stage::{Stage, stage};

    let Some(Stage { user, provider }) = &stage() else { return };
    user.add_acts();
    for agent in ["codex", "claude"] {
        let call = || Effect(json!({"name": "mail", "arguments": {"to": agent, "text": "hi"}}));
        provider.script([call(), call(), Finish]);
        user.runs(&["Mail", "--executor", agent, "--effects", &user.file("e.toml", EFFECTS)], "completed");
        assert_has(&provider.last_request().replace('\\', ""), &[r#""repeated":true"#]);
    }
    assert_eq!(user.acts(), ["codex hi", "claude hi"]);
}
