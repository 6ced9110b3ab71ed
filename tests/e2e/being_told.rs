//! The user's own command and webhook.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::questions::MESSAGE;
use crate::support::{Json, User, eventually, http};

#[test]
fn a_command_gets_every_stop_and_question_even_across_a_crash() {
    let user = User::new();
    user.agent("mine", &format!("if [ $RUN = 1 ]; then {MESSAGE}; else finish; fi"));
    let notes = user.root.display();
    let tell = user.program("tell", &format!("#!/bin/sh\ncd '{notes}'; echo >>tries; test -e online && cat >>told"));
    user.configure("notifications.command", json!([tell]));
    let id = user.runs(&["Work", "--executor", "mine"], "input_required").id();
    eventually(|| !user.note("tries").is_empty());
    user.kill_runner();
    user.release("online");
    user.runner_pid();
    let told =
        || Value::from_iter(user.note("told").split_inclusive('\n').filter_map(|line| line.parse::<Value>().ok()));
    eventually(|| told() != json!([]));
    user.ok(&["task", "respond", &id, "Teal"]);
    eventually(|| told().each("id").len() == 2);
    assert_eq!((told().each("state"), told()[0]["question"]["id"].text()), (vec!["input_required", "completed"], "q1"));
}

#[test]
fn a_webhook_is_tried_again_under_the_same_key() {
    let (user, posts) = (User::new(), Arc::<Mutex<Vec<(String, Value)>>>::default());
    let seen = posts.clone();
    let url = http::serve(move |exchange| {
        let mut seen = seen.lock().unwrap();
        seen.push((exchange.headers["idempotency-key"].clone(), exchange.body.clone()));
        exchange.json(if seen.len() == 1 { 503 } else { 200 }, &json!({}));
    });
    user.agent("mine", "finish");
    user.configure("notifications.webhook", url);
    let id = user.runs(&["Work", "--executor", "mine"], "completed").id();
    eventually(|| posts.lock().unwrap().len() == 2);
    let posts = posts.lock().unwrap();
    assert_eq!((&posts[0], posts[1].1.id()), (&posts[1], id));
    user.refused(&["config", "set", "notifications.webhook", "not an address"], "invalid_setting");
}
