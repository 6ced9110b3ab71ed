//! Shared state, from the command line, flows and MCP.

use serde_json::json;

use crate::mcp::Caller;
use crate::support::{Json, User, assert_has};

const RELEASE: &str = include_str!("../../docs/examples/release.toml");
const SHOP: &str = "variables = { paid = 'bool', shipped = 'bool' }
event.pay.set.paid = 'true'\nevent.ship = { when = 'paid', set.shipped = 'true' }";

fn start() -> User {
    let user = User::with_acts();
    user.ok(&["state", "create", "v1", &user.file("release.toml", RELEASE)]);
    user
}

fn emit(user: &User, event: &str) {
    user.ok(&["state", "emit", "v1", event]);
}

#[test]
fn a_registry_that_does_not_converge_is_refused_with_the_reason() {
    let user = User::new();
    let shop = user.file("shop.toml", SHOP);
    let (exit, findings) = user.json(&["state", "check", &shop]);
    let (paid, both) = (json!({"paid": true, "shipped": false}), json!({"paid": true, "shipped": true}));
    let expected = json!({"kind": "order", "state": {"paid": false, "shipped": false}, "events": ["pay", "ship"], "results": [both, paid]});
    assert_eq!((exit, &findings["counterexample"]), (1, &expected));
    let endless = "variables.a = 'bool'\nevent.e.set = {}\ninvariant.never = { holds = 'false', repair.a = 'not a' }";
    assert_has(
        &user.text(&["state", "check", &user.file("endless.toml", endless)]),
        &["Repairing never ends", "never"],
    );
    let vast = user.file("vast.toml", "[variables]\na = { max = 1023 }\nb = { max = 1024 }");
    assert_has(&user.refused(&["state", "check", &vast], "invalid_registry"), &["vast.toml line 3", "1048576"]);
    assert_eq!(user.ok(&["runner", "status"])["running"], false);
    assert_has(
        &user.refused(&["state", "create", "shop", &shop], "invalid_registry"),
        &["pay and ship do not commute"],
    );
    assert_eq!(user.ok(&["state", "show"]), json!([]));
}

#[test]
fn events_are_journalled_once_for_each_key() {
    let user = start();
    let keyed = ["state", "emit", "v1", "incident_opened", "--key", "INC-1"];
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| user.ok(&keyed)))));
    user.kill_runner();
    assert_eq!(user.ok(&keyed)["repeated"], true);
    let state = user.ok(&["state", "create", "v1", &user.file("again.toml", RELEASE.replace('\n', "\r\n"))]);
    assert_eq!(state["values"], json!({"tested": false, "opened": 1, "resolved": 0, "status": "frozen"}));
    assert_eq!(user.verify(user.text(&["audit", "checkpoint"])).1["size"], 2);
    user.refused(&["state", "emit", "v1", "tests_passed", "--key", "INC-1"], "key_conflict");
    user.refused(&["state", "emit", "v1", "nothing"], "invalid_request");
    user.refused(&["state", "emit", "v 2", "tests_passed"], "unknown_state");
    user.refused(&["state", "create", "v1", &user.file("other.toml", RELEASE.replace("63", "7"))], "conflict");
    assert_has(&user.text(&["state", "show", "v1"]), &["status = \"frozen\"", "incident_opened, key \"INC-1\""]);
    assert_eq!(user.json(&["doctor"]).1.to_string().matches("damaged").count(), 0);
}

#[test]
fn a_step_waits_for_its_condition_which_is_read_again_at_its_claim() {
    let user = start();
    user.agent("busy", "await free; finish");
    let busy = user.submit(&["Hold the folder", "--executor=busy"]);
    user.reached("free");
    let id = user.flow(
        r#"step = [{ name = "tested", emit = "v1.tests_passed" },
            { name = "deploy", run = ["act", "deploy"], wait_for = { state = "v1", holds = "status == ready" } }]"#,
    );
    crate::support::eventually(|| user.status(&id)["effects"].as_array().unwrap().len() == 2);
    emit(&user, "incident_opened");
    user.release("free");
    user.ends(&busy, "completed");
    user.waits_on(&id, "state");
    user.kill_runner();
    assert!(user.acts().is_empty());
    emit(&user, "incident_resolved");
    user.proves(&id, "completed");
    assert_eq!(user.acts(), ["deploy"]);
    assert_eq!(user.ok(&["state", "show", "v1"])["recent"][0]["event"]["by"], id);
}

#[test]
fn a_queued_flow_gives_up_its_place_when_its_condition_turns_false() {
    for (then, state) in [("sleep = '1h'", "pending"), ("question = 'Go on?'", "input_required")] {
        let user = start();
        emit(&user, "tests_passed");
        user.agent("busy", "await free; finish");
        user.agent("quick", "finish");
        let busy = user.submit(&["Hold the folder", "--executor=busy"]);
        user.reached("free");
        let id = user.flow(&format!(
            "step = [{{ name = 'deploy', run = ['act', 'a'], wait_for = {{ state = 'v1', holds = 'status == ready' }} }},
                {{ name = 'go', signal = 'go', after = [] }}, {{ name = 'then', {then} }}]"
        ));
        crate::support::eventually(|| user.status(&id)["waiting_on"]["behind"] == busy);
        emit(&user, "incident_opened");
        user.ok(&["signal", &id, "go"]);
        crate::support::eventually(|| user.status(&id)["effects"].as_array().unwrap().len() == 3);
        user.release("free");
        user.ends(&user.submit(&["Use the folder", "--executor=quick"]), "completed");
        assert_eq!((user.status(&id)["state"].text(), user.acts().len()), (state, 0));
    }
}

#[test]
fn a_gate_fails_its_step_at_once_and_an_event_can_be_an_undo() {
    let user = start();
    let flow = r#"step = [{ name = "freeze", emit = "v1.incident_opened", undo = { emit = "v1.incident_resolved" } },
        { name = "deploy", run = ["act", "deploy"], require = { state = "v1", holds = "status == ready" } }]"#;
    assert_has(
        user.proves(&user.flow(flow), "failed")["summary"].text(),
        &["`status == ready` in v1 is false", "Undone: freeze"],
    );
    assert_eq!((user.acts().len(), &user.ok(&["state", "show", "v1"])["values"]["resolved"]), (0, &json!(1)));
    for (from, to, code) in [
        ("== ready", "== redy", "invalid_flow"),
        ("\"v1\"", "\"v2\"", "unknown_state"),
        ("_resolved", "", "invalid_request"),
    ] {
        user.refused(&["flow", "submit", &user.file("wrong.toml", flow.replace(from, to))], code);
    }
    let weaker = user.file("weaker.toml", flow.replace("status == ready", "true"));
    assert_has(
        &user.text(&["flow", "check", &weaker, "--diff", "../flow.toml"]),
        &["WEAKENED: deploy no longer needs"],
    );
}

#[test]
fn agents_use_it_over_mcp_within_their_grants() {
    let mut user = User::new();
    let mut caller = Caller::connect(&user);
    assert_eq!(caller.call("state_check", json!({"registry": SHOP}))["ok"], false);
    assert_eq!(caller.call("state_create", json!({"state": "v1", "registry": RELEASE}))["revision"], 1);
    let grant = user.file("g", user.text(&["grant", "--effect=v1.tests_passed"]));
    user.set("BID_TASK_ID", user.ok(&["task", "create", "Later", "--grant", &grant]).id());
    let mut caller = Caller::connect(&user);
    let mut emit = |event| caller.call("state_emit", json!({"state": "v1", "event": event, "key": "k"}));
    assert_eq!(emit("incident_resolved")["error"]["code"], "grant_exceeded");
    assert_eq!([emit("tests_passed")["repeated"].clone(), emit("tests_passed")["repeated"].clone()], [false, true]);
    assert_eq!(caller.call("state_show", json!({}))["states"][0]["values"]["status"], "ready");
}
