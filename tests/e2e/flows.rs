//! Flows: order, data, waits, loops and sagas.

use serde_json::json;

use crate::support::{Json, User, assert_has, eventually, http};

#[test]
fn the_example_checks_and_runs_and_is_never_overwritten() {
    let user = User::new();
    user.ok(&["flow", "init"]);
    user.refused(&["flow", "init"], "conflict");
    assert_has(
        &user.text(&["flow", "check", "flow.toml"]),
        &["side_effect", "halts until you say", "holds: every path"],
    );
    let task = user.ok(&["flow", "run", "flow.toml", "--input", "target=production"]);
    assert_eq!(task["effects"].each("output"), ["v1.4.0", "deploying v1.4.0 to production", "", "released"]);
    assert_has(&user.text(&["task", "logs", &task.id()]), &["act 1 is deploy", "deploying v1.4.0"]);
    assert_has(&user.text(&["task", "report", &task.id()]), &["## Effects", "on the word of the program"]);
    assert_eq!(user.ok(&["flow", "run", "flow.toml"])["steps"].each("state"), ["done", "done", "done", "skipped"]);
    user.refused(&["flow", "run", "flow.toml", "--input", "tagret=x"], "invalid_flow");
    user.refused(&["task", "handoff", &task.id(), "More"], "wrong_state");
}

#[test]
fn outputs_are_data_and_the_definition_is_frozen() {
    let user = User::with_acts();
    user.write("hostile", r#"{"name": "$(touch ran); {{ 1 + 1 }} ' \""}"#);
    let id = user.flow(
        r#"step = [
        { name = "read", run = ["sh", "-c", "await go; echo noise >&2; cat hostile"], safety = "read_only" },
        { name = "use", run = ["act", ["hi ", { from = "steps.read.json.name" }]] },
        { name = "keep", run = ["sh", "-c", "cat >kept; echo $N >>kept"], stdin = { from = "steps.use.output" }, env = { N = { from = "steps.use.code + 1" } } },
        ]"#,
    );
    user.reached("go");
    user.file("flow.toml", "");
    user.release("go");
    assert_eq!(user.proves(&id, "completed")["files"].each("path"), ["kept"]);
    assert_eq!(user.read("kept"), "hi $(touch ran); {{ 1 + 1 }} ' \"1\n");
    user.ok(&["task", "undo", &id]);
    assert!(!user.has("kept") && !user.has("ran"));
}

#[test]
fn branches_run_side_by_side_and_join_and_a_loop_is_bounded() {
    let user = User::with_acts();
    let source = r#"step = [
        { name = "left", run = ["await", "left"] },
        { name = "right", run = ["sh", "-c", "await right; exit 3"], after = [], may_fail = true },
        { name = "if-right", run = ["act", "never"], needs = ["right"] },
        { name = "join", run = ["act", "joined"], after = ["left", "if-right"], when = "steps.right.code == 3" },
        { name = "try", run = ["act", "try"] },
        { name = "count", run = ["grep", "-c", "try", "../acts"], repeat = { from = "try", until = "steps.count.json == 3", times = 3 } },
        ]"#;
    let id = user.flow(source);
    ["left", "right"].into_iter().for_each(|name| user.reached(name));
    ["left", "right"].into_iter().for_each(|name| user.release(name));
    let task = user.proves(&id, "completed");
    assert_eq!(task["steps"].each("state"), ["done", "failed", "skipped", "done", "done", "done"]);
    assert_eq!(user.acts(), ["joined", "try", "try", "try"]);
    assert_eq!(user.sh("sort -u ../keys").lines().count(), 4);
    assert_eq!(user.proves(&user.flow(source), "failed")["reason"], "loop_exhausted");
}

#[test]
fn a_waiting_flow_holds_nothing_and_a_signal_is_applied_once() {
    let user = User::with_acts();
    user.configure("max_parallel", 1);
    let id = user.flow(
        r#"step = [
        { name = "first", signal = "go" },
        { name = "use", run = ["act", { from = "steps.first.output" }] },
        { name = "second", signal = "go" },
        { name = "ask", question = "Which?", options = ["red", "blue"] },
        { name = "paint", run = ["act", { from = "steps.ask.output" }, { from = "steps.second.output" }] },
        { name = "past", until = 2001-01-01T00:00:00Z },
        { name = "nap", sleep = "1h" },
        ]"#,
    );
    user.waits_on(&id, "signal");
    user.refused(&["signal", &id, "og"], "invalid_request");
    (0..3).for_each(|_| drop(user.ok(&["signal", &id, "go", "one"])));
    user.refused(&["signal", &id, "go", "two"], "key_conflict");
    eventually(|| user.status(&id)["steps"][2]["state"] == "running");
    user.ends(&user.flow("step = [{ name = 'other', run = ['act', 'other'] }]"), "completed");
    user.kill_runner();
    user.ok(&["signal", &id, "go", "two", "--key", "2"]);
    user.ends(&id, "input_required");
    user.refused(&["task", "respond", &id, "green"], "invalid_answer");
    user.ok(&["task", "respond", &id, "2"]);
    let timer = user.waits_on(&id, "timer")["waiting_on"].take();
    user.kill_runner();
    assert_eq!(user.status(&id)["waiting_on"], timer);
    assert_eq!((user.acts(), user.supervisors()), (["one", "other", "blue two"].map(String::from).into(), vec![]));
    user.ok(&["task", "close", &id]);
    user.proves(&id, "closed");
}

#[test]
fn a_saga_undoes_in_reverse_and_a_retry_goes_on_from_an_undo_that_failed() {
    let user = User::with_acts();
    let id = user.flow(
        r#"step = [
        { name = "flight", run = ["sh", "-c", "sleep 0.2; act flight"], undo = ["sh", "-c", "test -e ../mended && act unflight"] },
        { name = "mail", run = ["act", "mail"] },
        { name = "hotel", run = ["act", "hotel"], undo = ["act", "cancel", { from = "steps.hotel.output" }] },
        { name = "car", run = ["sh", "-c", "test -e ../cars || { echo sold out >&2; exit 1; }"], undo = ["act", "never"] },
        ]"#,
    );
    let task = user.proves(&id, "failed");
    assert_has(&format!("{} {}", task["reason"], task["summary"]), &["undo_failed", "sold out", "Undone: hotel"]);
    user.release("mended");
    user.ok(&["task", "retry", &id]);
    assert_eq!(user.proves(&id, "failed")["steps"].each("state"), ["undone", "done", "undone", "failed"]);
    assert_eq!(user.acts(), ["flight", "mail", "hotel", "cancel hotel", "unflight"]);
    user.release("cars");
    user.ok(&["task", "retry", &id]);
    user.proves(&id, "completed");
    assert_eq!(user.acts()[5..], ["flight", "hotel"], "what was never undone is not done again");
}

#[test]
fn a_request_carries_its_key_and_its_secret_which_is_never_stored() {
    let mut user = User::new();
    let url = http::serve(|exchange| match exchange.path.as_str() {
        "/pay" if exchange.headers["authorization"] == "Bearer s3cret" => {
            let reply = json!({"key": exchange.headers["idempotency-key"], "cents": exchange.body["cents"]});
            exchange.json(200, &reply);
        }
        "/broken" => drop(exchange),
        path => {
            let status = path[1..].parse().unwrap_or(401);
            exchange.json(status, &json!({}));
        }
    });
    let source = format!(
        r#"secrets = ["TOKEN"]
        input.cents = 250
        step = [
        {{ name = "hold", signal = "go" }},
        {{ name = "pay", http = {{ url = "{url}/pay", secret_headers.Authorization = "TOKEN", json.cents = {{ from = "input.cents * 2" }} }} }},
        ]"#
    );
    user.refused(&["flow", "run", &user.file("flow.toml", &source)], "invalid_setting");
    user.set("TOKEN", "Bearer s3cret");
    let id = user.flow(&source);
    user.kill_runner();
    user.env.remove("TOKEN");
    user.ok(&["signal", &id, "go"]);
    assert_eq!(user.ends(&id, "needs_recovery")["reason"], "secret_lost");
    user.set("TOKEN", "Bearer s3cret");
    user.ok(&["task", "recover", &id]);
    let paid = user.proves(&id, "completed")["effects"][1].take();
    assert_eq!(paid["output"], json!({"key": paid["key"], "cents": 500}).to_string());
    assert!(!user.has_stored("s3cret"));
    for (path, state) in
        [("402", "failed"), ("503", "needs_recovery"), ("303", "needs_recovery"), ("broken", "needs_recovery")]
    {
        user.proves(
            &user.flow(&format!("step = [{{ name = 'pay', http = {{ url = '{url}/{path}', body = 'x' }} }}]")),
            state,
        );
    }
}

#[test]
fn an_agents_clipped_summary_never_feeds_an_effect() {
    let user = User::with_acts();
    user.agent("mine", &format!("finish {}", "long".repeat(2000)));
    let source = r#"step = [
        { name = "write", agent = { executor = "mine", prompt = "Notes" } },
        { name = "post", run = ["act", { from = "steps.write.output" }] },
        ]"#;
    assert_eq!(user.proves(&user.flow(source), "failed")["reason"], "expression_failed");
    assert_eq!((user.acts().len(), user.launches("mine")), (0, 1));
}

#[test]
fn an_agent_step_is_one_task_whose_summary_is_its_output_and_which_closes_with_the_flow() {
    let user = User::with_acts();
    user.configure("max_parallel", 1);
    user.agent("mine", "echo $RUN >notes; await go$RUN; finish wrote-it");
    let source = r#"step = [
        { name = "write", agent = { executor = "mine", prompt = ["Notes for ", { from = "task" }], checks = ["test -e notes"] } },
        { name = "post", run = ["act", { from = "steps.write.output" }] },
        ]"#;
    let id = user.flow(source);
    user.reached("go1");
    user.kill_runner();
    user.release("go1");
    assert_eq!(user.proves(&id, "completed")["files"].each("path"), ["notes"]);
    assert_eq!((user.acts(), user.launches("mine")), (vec!["wrote-it".into()], 1));
    assert_has(&user.note("mine.1.input"), &[&format!("Notes for {id}")]);

    let id = user.flow(source);
    user.reached("go2");
    let child = user.ok(&["task", "close", &id])["effects"][0]["task"].take();
    assert_eq!(user.status(child.text())["state"], "closed");
    user.release("go3");
    user.ok(&["task", "retry", &id]);
    user.proves(&id, "completed");
    user.refused(&["flow", "run", &user.file("flow.toml", source.replace("mine", "nobody"))], "unknown_executor");
}

#[test]
fn a_mistake_names_its_line() {
    let user = User::new();
    let cases = [
        ("name = 'b'\nrun = ['x']\nsafty = 'x'", "line 7: unknown field `safty`"),
        ("name = 'a'\nrun = ['x']", "line 4: `a`: that name is taken"),
        ("name = 'b'\nrun = ['x']\nafter = ['c']", "no step `c` above it"),
        ("name = 'b'\nrun = ['x']\nsleep = '1s'", "a step does one thing"),
        ("name = 'b'\nsleep = 'soon'", "line 6: expected a time"),
        ("name = 'b'\nrun = 'make all'", "line 6: "),
        ("name = 'b'\nrun = ['x']\nwhen = 'a && b'", "line 7: `a && b`"),
        ("name = 'b'\nrun = ['x', { from = 'steps.b.output' }]", "not a step that comes before it"),
        ("name = 'b'\nrun = ['sh', '-c', ['echo ', { from = 'steps.a.output' }]]", "would be run as code"),
        ("name = 'b'\napproval.need = 1", "number of `approvers`"),
    ];
    for (step, problem) in cases {
        let file = user.file(
            "f.toml",
            format!("\u{feff}[[step]]\nname = 'a'\nrun = ['x']\n[[step]]\n{step}").replace('\n', "\r\n"),
        );
        ["check", "run"]
            .into_iter()
            .for_each(|command| assert_has(&user.refused(&["flow", command, &file], "invalid_flow"), &[problem]));
    }
    user.refused(&["flow", "check", "/dev/zero"], "too_large");
    assert_eq!(user.ok(&["task", "list"]), json!([]));
}

#[test]
fn an_answer_must_fit_its_questions_schema() {
    let user = User::with_acts();
    let id = user.flow(
        "[[step]]\nname = 'size'\nquestion = 'How many?'\nschema = { type = 'integer', maximum = 9 }
        [[step]]\nname = 'use'\nrun = ['act', { from = 'steps.size.json + 1' }]",
    );
    assert_has(user.ends(&id, "input_required")["question"]["text"].text(), &["must satisfy", "maximum"]);
    for answer in ["many", "10"] {
        user.refused(&["task", "respond", &id, answer], "invalid_answer");
    }
    user.ok(&["task", "respond", &id, "3"]);
    user.proves(&id, "completed");
    assert_eq!(user.acts(), ["4"]);
}
