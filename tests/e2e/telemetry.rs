//! Spans over OTLP.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::model::Role::Worker;
use crate::support::model::{start, write};
use crate::support::{Json, eventually, http};

#[test]
fn a_flow_and_its_task_are_one_trace_with_no_text_in_it() {
    let ((mut user, model), spans) = (start(), Arc::<Mutex<Vec<Value>>>::default());
    model.accept_all();
    let collected = spans.clone();
    let collector = http::serve(move |exchange| {
        let resource = &exchange.body["resourceSpans"][0];
        assert_eq!((&*exchange.path, &*exchange.headers["team"]), ("/v1/traces", "a"));
        assert!(resource["resource"].to_string().contains(r#"{"stringValue":"bid"}"#), "{resource}");
        collected.lock().unwrap().extend(resource["scopeSpans"][0]["spans"].as_array().unwrap().clone());
        exchange.json(200, &serde_json::json!({}));
    });
    user.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector);
    user.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    user.set("OTEL_EXPORTER_OTLP_HEADERS", "team=a");
    model.script(Worker, [write("a.txt", "private\n")]);
    let flow = "step = [{ name = 'make', agent.prompt = 'Create a.txt, a private matter' }, { name = 'ship', run = ['false'] }]";
    user.ends(&user.flow(flow), "failed");
    eventually(|| spans.lock().unwrap().len() >= 8);

    let spans = spans.lock().unwrap();
    let parent = |span: &Value| {
        spans.iter().find(|other| other["spanId"] == span["parentSpanId"]).map_or("", |parent| parent["name"].text())
    };
    let mut tree = Vec::from_iter(spans.iter().map(|span| format!("{} > {}", parent(span), span["name"].text())));
    tree.sort();
    let expected = [
        " > task",
        "reviewer > chat smollm3-3b",
        "task > effect make",
        "task > effect ship",
        "task > reviewer",
        "task > task",
        "task > worker",
        "worker > chat smollm3-3b",
    ];
    assert_eq!(tree, expected);
    assert!(spans.iter().all(|span| span["traceId"] == spans[0]["traceId"] && !span.to_string().contains("private")));
    for call in spans.iter().filter(|span| span["name"].text().starts_with("chat")) {
        assert!(call["kind"] == 3 && call["attributes"].to_string().contains("gen_ai.provider.name"), "{call}");
    }
    assert_eq!(spans.iter().filter(|span| span["status"]["code"] == 2).count(), 2);
}

#[test]
fn spans_go_as_protobuf_unless_json_is_asked_for() {
    let (mut user, kind) = (crate::support::User::new(), Arc::<Mutex<String>>::default());
    let seen = kind.clone();
    let collector = http::serve(move |exchange| *seen.lock().unwrap() = exchange.headers["content-type"].clone());
    user.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector);
    user.ends(&user.flow("step = [{ name = 'a', run = ['true'] }]"), "completed");
    eventually(|| *kind.lock().unwrap() == "application/x-protobuf");
}
