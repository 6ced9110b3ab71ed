//! Model servers that are slow, broken, strict or started by the Runner.

use std::net::TcpListener;

use crate::support::model::Role::Worker;
use crate::support::model::{Model, Reply, write};
use crate::support::{Json, User, assert_has, eventually, process};

const REQUEST: &str = "Create a.txt";

/// A model that gives `replies`, and from then on does the task.
fn start(replies: impl IntoIterator<Item = Reply>) -> (User, Model) {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.script(Worker, replies).otherwise(|request| match request.role {
        Worker => write("a.txt", "x\n").into(),
        _ => "ACCEPT".into(),
    });
    (user, model)
}

#[test]
fn a_server_that_is_down_needs_recovery_with_a_hint() {
    let (mut user, model) = start([]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    user.set("BID_MODEL_ENDPOINT", format!("http://{closed}"));
    let task = user.runs(&[REQUEST], "needs_recovery");
    assert_eq!(task["reason"], "model_unreachable");
    assert_has(task["hint"].text(), &["model pull"]);
    user.set("BID_MODEL_ENDPOINT", &model.url);
    user.ok(&["task", "reassign", &task.id(), "--executor", "local"]);
    user.ends(&task.id(), "completed");
}

#[test]
fn passing_faults_are_retried_a_bounded_number_of_times() {
    let busy = Reply::Status(503, "busy");
    let (user, model) = start([Reply::Broken, Reply::Status(429, "slow down"), busy.clone(), busy]);
    let task = user.runs(&[REQUEST], "needs_recovery");
    assert_eq!((task["reason"].text(), model.requests().len()), ("model_server_failed", 4));
    user.ok(&["task", "recover", &task.id()]);
    user.ends(&task.id(), "completed");
}

#[test]
fn the_key_comes_from_the_named_variable_and_a_refusal_is_not_retried() {
    let (mut user, model) = start([Reply::Status(401, "bad key")]);
    user.configure("executor.local.api_key_env", "MY_KEY");
    assert_has(&user.refused(&["run", REQUEST], "invalid_setting"), &["MY_KEY"]);
    user.set("MY_KEY", "dummy-model-key");
    assert_eq!(user.runs(&[REQUEST], "needs_recovery")["reason"], "authentication_failed");
    let keys: Vec<_> = model.requests().into_iter().map(|request| request.authorization.unwrap()).collect();
    assert_eq!(keys, ["Bearer dummy-model-key"]);
    assert!(!user.has_stored("dummy-model-key"));
}

#[test]
fn a_stalled_stream_meets_the_idle_deadline_and_a_trickle_the_total_one() {
    let (mut user, model) = start([Reply::Stall, Reply::Endless("x", 100)]);
    user.configure("executor.local.idle_timeout", 1);
    assert_has(user.runs(&[REQUEST], "needs_recovery")["summary"].text(), &["silent for 1 s"]);
    user.ok(&["config", "unset", "executor.local.idle_timeout"]);
    user.set("BID_REQUEST_TIMEOUT", 2);
    assert_has(user.runs(&[REQUEST], "needs_recovery")["summary"].text(), &["within 2 s"]);
    eventually(|| model.hangups() == 2);
}

#[test]
fn closing_a_task_closes_its_connection() {
    let (user, model) = start([Reply::Stall]);
    let id = user.submit(&[REQUEST]);
    eventually(|| model.requests().len() == 1);
    assert_eq!(user.ok(&["task", "close", &id])["state"], "closed");
    eventually(|| model.hangups() == 1);
}

#[test]
fn a_prompt_that_the_server_silently_truncated_is_an_error() {
    let (user, _model) = start([Reply::Counted(write("a.txt", "x\n"), 2050)]);
    let long = format!("1. a.txt: one\n2. b.txt: two\n\n{}", "some background ".repeat(2000));
    assert_eq!(user.runs(&[&long], "needs_recovery")["reason"], "context_exceeded");
    assert!(!user.has("a.txt"));
}

#[test]
fn a_prompt_that_cannot_fit_is_never_sent() {
    let (user, model) = start([]);
    user.configure("executor.local.context_tokens", 1024);
    assert_eq!(user.runs(&[&"some background ".repeat(2000)], "needs_recovery")["reason"], "context_exceeded");
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn a_grammar_that_constrains_only_the_reasoning_is_dropped() {
    let (user, model) = start([Reply::Reasoning(write("a.txt", "thought\n"))]);
    user.runs(&[REQUEST], "completed");
    let requests = model.requests();
    assert_eq!(requests[0].body["chat_template_kwargs"]["enable_thinking"], false);
    assert_eq!([0, 1].map(|at| requests[at].body["grammar"].is_string()), [true, false]);
    assert_eq!(user.read("a.txt"), "x\n");
}

#[test]
fn a_reply_that_ignores_the_grammar_is_still_validated() {
    let (user, model) = start(["I would be glad to!".into()]);
    user.runs(&[REQUEST], "completed");
    assert_has(model.asked(Worker)[1].last(), &["not in the form asked for"]);
}

#[test]
fn an_unknown_server_gets_only_standard_fields() {
    let (user, model) = start([]);
    model.be_plain();
    user.runs(&[REQUEST], "completed");
    let mut fields: Vec<_> = model.requests()[0].body.as_object().unwrap().keys().cloned().collect();
    fields.sort();
    assert_eq!(fields, ["max_tokens", "messages", "model", "stream", "stream_options", "temperature"]);
}

/// Plays llama-server by passing its port on to the scripted model.
const RELAY: &str = r#"#!/usr/bin/env python3
import http.server, os, sys, urllib.error, urllib.request
print(os.getpid(), file=open("NOTES/server", "w"), flush=True)
print(file=open("NOTES/server.launches", "a"), flush=True)
class Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        reply = urllib.request.urlopen("MODEL" + ("/v1/chat/completions" if body else "/v1/models"), body).read()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply)
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Relay).serve_forever()
"#;

fn with_gguf() -> (User, Model) {
    let (mut user, model) = start([]);
    user.env.remove("BID_MODEL_ENDPOINT");
    user.sh("touch ../model.gguf");
    user.configure("executor.local.gguf", user.root.join("model.gguf").display());
    user.program("llama-server", &RELAY.replace("NOTES", user.root.to_str().unwrap()).replace("MODEL", &model.url));
    (user, model)
}

#[test]
fn the_runner_starts_llama_server_shares_it_and_stops_it_when_idle() {
    let (user, model) = with_gguf();
    if !user.borrow("python3") {
        return;
    }
    user.configure("executor.local.server_idle", 3);
    model.script(Worker, [write("b.txt", "x\n")]);
    let ids = [user.submit(&[REQUEST]), user.submit(&["Create b.txt", "--managed"])];
    ids.iter().for_each(|id| drop(user.ends(id, "completed")));
    assert_eq!(user.launches("server"), 1);
    eventually(|| !process::is_alive(user.pid("server")));
}

#[test]
fn llama_server_does_not_outlive_a_killed_runner() {
    let (user, _model) = with_gguf();
    if !user.borrow("python3") {
        return;
    }
    user.runs(&[REQUEST], "completed");
    assert!(process::is_alive(user.pid("server")));
    user.kill_runner();
    eventually(|| !process::is_alive(user.pid("server")));
}

#[test]
fn a_llama_server_that_dies_is_reported_with_its_output() {
    let (user, _model) = with_gguf();
    user.program("llama-server", "#!/bin/sh\necho 'invalid magic' >&2; exit 1");
    let task = user.runs(&[REQUEST], "needs_recovery");
    assert_eq!(task["reason"], "model_server_failed");
    assert_has(task["summary"].text(), &["invalid magic"]);
}
