//! States whose variables other states dictate.

use serde_json::json;

use crate::support::{User, assert_has};

const INCIDENTS: &str = "variables = { opened = { max = 3 }, resolved = { max = 3 } }
event.open.set.opened = 'opened + 1'\nevent.resolve.set.resolved = 'resolved + 1'";
const GATE: &str = "variables = { frozen = 'bool', tested = 'bool', signed = 'bool' }
link.freeze = { from = ['incidents'], set.frozen = 'incidents.opened > incidents.resolved' }
event.test.set.tested = 'true'\nevent.sign.set.signed = 'true'";
const DEPLOY: &str = "variables = { allowed = 'bool', wanted = 'bool' }
link.allow = { from = ['gate'], set.allowed = 'gate.tested and gate.signed and not gate.frozen' }
event.want.set.wanted = 'true'";
const STATES: [(&str, &str); 3] = [("incidents", INCIDENTS), ("gate", GATE), ("deploy", DEPLOY)];

fn permutations<T: Copy>(items: &[T]) -> Vec<Vec<T>> {
    let starting_with = |first: usize| {
        let rest = permutations(&[&items[..first], &items[first + 1..]].concat());
        rest.into_iter().map(move |rest| [&[items[first]], &rest[..]].concat())
    };
    if items.is_empty() { vec![Vec::new()] } else { (0..items.len()).flat_map(starting_with).collect() }
}

#[test]
fn every_order_of_six_events_across_three_states_ends_the_same() {
    let user = User::new();
    user.runner_pid();
    let token = user.token();
    let ask = |line: String, body: serde_json::Value| {
        let (status, reply) =
            user.request(&token, &line, &if body.is_null() { String::new() } else { body.to_string() });
        assert_eq!(status, 200, "{reply}");
        reply
    };
    let events =
        [("incidents", "open"), ("incidents", "resolve"), ("gate", "test"), ("gate", "sign"), ("deploy", "want")];
    let orders = permutations(&[&events[..], &events[..1]].concat());
    // Two of the events are the same, so half of the orders are too.
    let orders = std::collections::BTreeSet::from_iter(orders);
    assert_eq!(orders.len(), 360);
    let mut was_allowed = 0;
    for (number, order) in orders.iter().enumerate() {
        for (name, registry) in STATES {
            let registry =
                registry.replace("incidents", &format!("incidents{number}")).replace("gate", &format!("gate{number}"));
            ask("POST /v1/states".into(), json!({"name": format!("{name}{number}"), "registry": registry}));
        }
        let values = |name: &str| ask(format!("GET /v1/states/{name}{number}"), json!(null))["values"].take();
        for (state, event) in order {
            ask(format!("POST /v1/states/{state}{number}/emit"), json!({"event": event}));
            was_allowed += usize::from(values("deploy")["allowed"] == true);
        }
        let wanted =
            [json!({"frozen": true, "tested": true, "signed": true}), json!({"allowed": false, "wanted": true})];
        assert_eq!([values("gate"), values("deploy")], wanted, "{order:?}");
    }
    assert!(was_allowed > 100);
}

#[test]
fn a_sources_event_wakes_a_flow_two_links_away_and_the_dossier_has_all_three() {
    let user = User::with_acts();
    let files = STATES.map(|(name, registry)| user.file(&format!("{name}.toml"), registry));
    assert_eq!(user.ok(&["state", "check", &files[0], &files[1], &files[2]])["deploy"]["ok"], true);
    assert_has(&user.refused(&["state", "check", &files[1]], "invalid_registry"), &["incidents"]);
    assert_has(&user.text(&["state", "create", "gate", &files[1]]), &["error", "incidents"]);
    STATES.iter().zip(&files).for_each(|((name, _), file)| drop(user.ok(&["state", "create", name, file])));
    for (state, event) in [("incidents", "open"), ("gate", "test"), ("gate", "sign")] {
        user.ok(&["state", "emit", state, event]);
    }
    let id = user.flow("step = [{ name = 'ship', run = ['act'], wait_for = { state = 'deploy', holds = 'allowed' } }]");
    user.waits_on(&id, "state");
    user.kill_runner();
    user.ok(&["state", "emit", "incidents", "resolve"]);
    user.ends(&id, "completed");
    let (exit, proven) = user.verify(user.text(&["audit", "evidence", &id, "--state", "deploy"]));
    assert_eq!((exit, &proven["states"][0]["values"]), (0, &json!({"allowed": true, "wanted": false})), "{proven}");
    assert_eq!(proven["states"].as_array().unwrap().len(), 3);

    let sale = format!("{GATE}\nevent.sell = {{ when = 'not frozen', set.signed = 'true' }}");
    let refusal = user.refused(&["state", "create", "shop", &user.file("shop.toml", sale)], "invalid_registry");
    assert_has(&refusal, &["sell and a change of its sources do not commute"]);
    let cycle = [("a", "b"), ("b", "a")].map(|(name, other)| {
        let link = format!("variables.x = 'bool'\nlink.l = {{ from = ['{other}'], set.x = 'not {other}.x' }}");
        user.file(&format!("{name}.toml"), link)
    });
    assert_has(&user.refused(&["state", "check", &cycle[0], &cycle[1]], "invalid_registry"), &["a reads b reads a"]);
}
