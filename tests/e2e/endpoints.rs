//! Several endpoints for one model, and the native wire formats.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::model::Role::Worker;
use crate::support::model::{Model, Reply, start, write};
use crate::support::{Json, User, assert_has, eventually, http};

const TASK: [&str; 3] = ["Create a.txt", "--executor=pool", "--managed"];

fn answer(model: &Model) {
    model.otherwise(|request| {
        Reply::Counted(if request.role == Worker { write("a.txt", "a\n") } else { "ACCEPT".into() }, 1000)
    });
}

fn pool(settings: &str) -> (User, Model, Model) {
    let (mut user, first) = start();
    let second = Model::serving(&mut user);
    let (one, two) = (&first.url, &second.url);
    let endpoints = format!(
        "[{{ endpoint = '{one}', api_key_env = 'FIRST_KEY' }}, {{ endpoint = '{two}', model = 'spare', prices = {{ input = 2, output = 100 }} }}]"
    );
    user.file("bid/config.toml", format!("[executor.pool]\nkind = 'model'\nendpoints = {endpoints}\n{settings}"));
    user.set("FIRST_KEY", "hunter2");
    (user, first, second)
}

#[test]
fn a_failing_endpoint_is_passed_over_and_rested_and_keeps_its_key_to_itself() {
    let (user, first, second) = pool("");
    first.otherwise(|_| Reply::Status(503, "down"));
    answer(&second);
    let task = user.runs(&TASK, "completed");
    assert_eq!(
        (first.requests().len(), second.requests().len(), task["usage"]["cost_usd"].as_f64()),
        (1, 2, Some(0.006))
    );
    assert_eq!(first.requests()[0].authorization.as_deref(), Some("Bearer hunter2"));
    assert_eq!((&second.requests()[0].authorization, second.requests()[0].body["model"].text()), (&None, "spare"));
    assert_has(&user.text(&["task", "logs", &task.id()]), &["reply from endpoint 2"]);
    assert!(!user.has_stored("hunter2"));

    second.otherwise(|_| Reply::Status(401, "who"));
    assert_has(user.runs(&TASK, "needs_recovery")["summary"].text(), &["HTTP 503", "HTTP 401"]);
    assert_eq!((first.requests().len(), second.requests().len()), (6, 3));
}

#[test]
fn a_slow_endpoint_is_hedged_and_hung_up_on() {
    let (user, first, second) = pool("hedge_after = 0.2");
    first.otherwise(|_| Reply::Stall);
    answer(&second);
    user.runs(&TASK, "completed");
    eventually(|| first.hangups() == first.requests().len() && first.hangups() > 0);
    assert_eq!(second.requests().len(), 2);
}

#[test]
fn a_rate_limit_is_shared_by_all_tasks() {
    let (user, first, _) = pool("requests_per_minute = 120\nmax_parallel = 2");
    answer(&first);
    let began = Instant::now();
    [user.submit(&TASK), user.submit(&TASK)].iter().for_each(|id| drop(user.ends(id, "completed")));
    assert!(first.requests().len() == 4 && began.elapsed() >= Duration::from_millis(1500));
}

#[test]
fn mistakes_in_a_list_of_endpoints_are_named() {
    let user = User::new();
    for (table, problem) in [
        ("endpoints = [{}, { endpoint = 'x' }]", "endpoint 2: `endpoint` must start"),
        ("endpoints = [{}]\napi_key_env = 'K'", "its own address and key"),
        ("hedge_after = 1", "two or more"),
        ("api = 'gemini'", "needs `model`"),
        ("prices = { input = -1, output = 1 }", "`prices`"),
    ] {
        user.file("bid/config.toml", format!("[executor.local]\n{table}"));
        assert_has(&user.refused(&["task", "submit", "Work"], "invalid_config"), &["line 1", problem]);
    }
}

/// A hosted Manager gives each of `replies` in turn. Returns the task, and each request's path, headers and body.
fn manages(api: &str, replies: Vec<Vec<Value>>) -> (Value, Vec<Value>) {
    let ((mut user, worker), requests) = (start(), Arc::<Mutex<Vec<Value>>>::default());
    answer(&worker);
    let seen = requests.clone();
    let url = http::serve(move |mut exchange| {
        let mut seen = seen.lock().unwrap();
        seen.push(json!({"path": exchange.path, "headers": exchange.headers, "body": exchange.body}));
        exchange.begin_events();
        replies[seen.len() - 1].iter().for_each(|event| assert!(exchange.event(event)));
    });
    let prices = "prices = { input = 1e4, cached = 1e3, output = 1e5 }";
    user.file("bid/config.toml", format!("[executor.big]\nkind = 'model'\napi = '{api}'\nendpoint = '{url}'\nmodel = 'large'\napi_key_env = 'KEY'\n{prices}"));
    user.set("KEY", "dummy");
    let task = user.runs(&["Make a file", "--manager=big"], "completed");
    assert_eq!(user.read("a.txt"), "a\n");
    let counts = ["calls", "input_tokens", "cached_tokens", "output_tokens"].map(|name| task["spend"][0][name].clone());
    assert_eq!((task["spend"][0]["executor"].text(), json!(counts)), ("big", json!([3, 300, 150, 30])));
    // Anthropic charges a quarter more for the 60 tokens that it wrote to its cache.
    let cost = if api == "anthropic" { 4.8 } else { 4.65 };
    assert!((spend_of(&task) - cost).abs() < 1e-9, "{}", task["spend"]);
    (task, requests.lock().unwrap().clone())
}

fn spend_of(task: &Value) -> f64 {
    task["spend"][0]["cost_usd"].as_f64().unwrap()
}

const PLAN: &str = "- a.txt: make it";
const DECISION: &str = "# Done\nT1\n# Project\nCOMPLETE";

#[test]
fn a_manager_on_anthropics_api_directs_a_local_worker() {
    let reply = |text: &str, stop_reason: &str| {
        let usage = json!({"input_tokens": 30, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 50, "output_tokens": 1});
        vec![
            json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "- b.txt: no\n"}}),
            json!({"type": "ping"}),
            json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 10}}),
            json!({"type": "message_stop"}),
        ]
    };
    let overloaded = vec![json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})];
    let (task, requests) = manages(
        "anthropic",
        vec![overloaded, reply("\n", "max_tokens"), reply(PLAN, "end_turn"), reply(DECISION, "end_turn")],
    );
    let (headers, body) = (&requests[2]["headers"], &requests[2]["body"]);
    assert_eq!(
        [&requests[2]["path"], &headers["x-api-key"], &headers["anthropic-version"]],
        ["/v1/messages", "dummy", "2023-06-01"]
    );
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(body.as_object().unwrap().keys())),
        ["cache_control", "max_tokens", "messages", "model", "stream", "system"]
    );
    assert_eq!(body["messages"].each("role"), ["user", "assistant", "user"]);
    assert!(!body["messages"].each("content").contains(&"") && task["steps"].each("description") == ["a.txt: make it"]);
}

#[test]
fn a_manager_on_geminis_api_directs_a_local_worker() {
    let reply = |text: &str, reason: &str| {
        let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 50, "candidatesTokenCount": 6, "thoughtsTokenCount": 4});
        vec![
            json!({"candidates": [{"content": {"role": "model", "parts": [{"text": "- b.txt: no\n", "thought": true}]}}]}),
            json!({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": reason}], "usageMetadata": usage}),
        ]
    };
    let (task, requests) =
        manages("gemini", vec![reply("- c.txt: cut", "MAX_TOKENS"), reply(PLAN, "STOP"), reply(DECISION, "STOP")]);
    let (request, body) = (&requests[1], &requests[1]["body"]);
    assert_eq!(
        [&request["path"], &request["headers"]["x-goog-api-key"]],
        ["/v1beta/models/large:streamGenerateContent?alt=sse", "dummy"]
    );
    assert_eq!(body["contents"].each("role"), ["user", "model", "user"]);
    assert_has(body["systemInstruction"]["parts"][0]["text"].text(), &["software engineer"]);
    assert_eq!(task["steps"].each("description"), ["a.txt: make it"]);
}
