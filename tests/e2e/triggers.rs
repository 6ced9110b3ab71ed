//! Schedules and webhooks.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::chat::{Chat, calls, says};
use crate::support::{BIDCTL, Json, User, assert_has, eventually, free_port};

const SECRET: &str = "a secret of the test's";
pub const FLOW: &str = "input.what = ''\nstep = [{ name = 'a', run = ['act', { from = 'input.what' }] }]";

fn mac(signed: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes())
        .unwrap()
        .chain_update(signed)
        .finalize()
        .into_bytes()
        .to_vec()
}

#[derive(Clone, Copy)]
pub struct Hook(u16);

impl Hook {
    /// Adds the webhook `ci`, and has the Runner listen.
    pub fn add(user: &User, flags: &[&str]) -> Self {
        let (secret, port) = (user.file("secret", format!("{SECRET}\r\n")), free_port());
        user.ok(&[&["trigger", "add", "ci", "--webhook", "--secret-file", &secret], flags].concat());
        user.configure("triggers.listen", port);
        Self(port)
    }

    pub fn for_flow(user: &User) -> Self {
        Self::add(user, &["--flow", &user.file("flow.toml", FLOW), "--input", "what=body.what"])
    }

    /// The status and the body. The status is 0 if the Runner was not there, or died.
    fn request(self, start: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut reply = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.0)) {
            write!(stream, "{start} HTTP/1.1\r\nHost: bid\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
                .ok();
            stream.read_to_string(&mut reply).ok();
        }
        let Some((head, body)) = reply.split_once("\r\n\r\n") else { return (0, Value::Null) };
        (head[9..12].parse().unwrap(), body.parse().unwrap_or_default())
    }

    fn deliver_at(self, id: &str, body: &str, age: i64) -> (u16, Value) {
        let time = jiff::Timestamp::now().as_second() - age;
        let signature = STANDARD.encode(mac(&format!("{id}.{time}.{body}")));
        let headers = format!("Webhook-Id: {id}\r\nWebhook-Timestamp: {time}\r\nWebhook-Signature: v1,{signature}\r\n");
        self.request("POST /hooks/ci", &headers, body)
    }

    pub fn deliver(self, id: &str, body: &str) -> (u16, Value) {
        self.deliver_at(id, body, 0)
    }
}

#[test]
fn a_delivery_starts_one_task_and_its_payload_stays_data() {
    let user = User::with_acts();
    let (hook, body) = (Hook::for_flow(&user), r#"{"what": "$(touch x); {{ 1 + 1 }}"}"#);
    let (status, first) = hook.deliver("a", body);
    assert_eq!((status, &user.proves(&first.id(), "completed")["trigger"]), (202, &json!("ci")));
    user.ends(&hook.deliver("b", r#"{"what": 19.90}"#).1.id(), "completed");
    assert_eq!(hook.deliver("a", r#"{"what": "other"}"#).0, 409);
    user.ok(&["task", "delete", &first.id()]);
    let (status, again) = hook.deliver("a", body);
    assert_eq!((status, again.id()), (200, first.id()));
    assert_eq!(user.acts(), ["$(touch x); {{ 1 + 1 }}", "19.90"]);
    assert!(!user.has_stored(SECRET));

    let github = |id: &str| {
        let signature = String::from_iter(mac(body).iter().map(|byte| format!("{byte:02x}")));
        hook.request(
            "POST /hooks/ci",
            &format!("X-GitHub-Delivery: {id}\r\nX-Hub-Signature-256: sha256={signature}\r\n"),
            body,
        )
        .0
    };
    assert_eq!([github("one"), github("two")], [202, 200]);
}

#[test]
fn the_listener_is_off_until_set_and_refuses_what_is_unsigned_large_or_too_frequent() {
    let user = User::with_acts();
    let (hook, body) = (Hook::for_flow(&user), r#"{"what": "a"}"#);
    assert_eq!(user.ok(&["trigger", "show", "ci"])["url"], format!("http://127.0.0.1:{}/hooks/ci", hook.0));
    let statuses = [
        hook.request("POST /hooks/ci", "", body),
        hook.deliver_at("a", body, 400),
        hook.request("POST /hooks/ci", "X-Hub-Signature-256: sha256=00\r\n", body),
        hook.request("GET /hooks/ci", "", ""),
        hook.request("POST /hooks/other", "", body),
        hook.request("POST /v1/tasks", "", body),
        hook.deliver("a", &" ".repeat((1 << 20) + 1)),
        hook.deliver("a", "what=a"),
        hook.deliver("a", "{}"),
    ];
    assert_eq!(statuses.map(|(status, _)| status), [401, 401, 401, 404, 404, 404, 413, 400, 400]);
    assert_has(&user.text(&["trigger", "show", "ci"]), &["signature was missing", "refused"]);
    user.ok(&["trigger", "pause", "ci"]);
    assert_eq!(hook.deliver("a", body).0, 503);
    user.ok(&["trigger", "resume", "ci"]);
    std::fs::rename(&user.project, user.root.join("away")).unwrap();
    let (status, refusal) = hook.deliver("a", body);
    assert!(status == 503 && !refusal.to_string().contains("project"), "{refusal}");
    std::fs::rename(user.root.join("away"), &user.project).unwrap();
    user.configure("triggers.per_minute", 1);
    assert_eq!(hook.deliver("a", body).0, 429);
    user.ok(&["config", "unset", "triggers.listen"]);
    assert_eq!((hook.deliver("a", body).0, user.ok(&["task", "list"])), (0, json!([])));
}

#[test]
fn twenty_deliveries_at_once_through_kills_of_the_runner_start_one_task() {
    let user = User::with_acts();
    let hook = Hook::for_flow(&user);
    let insist = move |id: String| {
        let mut reply = (0, Value::Null);
        eventually(|| {
            reply = hook.deliver(&id, r#"{"what": "once"}"#);
            reply.0 != 0 && reply.1.is_object()
        });
        reply
    };
    for round in 0..3 {
        let senders = Vec::from_iter((0..20).map(|_| std::thread::spawn(move || insist(round.to_string()))));
        std::thread::sleep(Duration::from_millis(round * 10));
        user.kill_runner();
        user.runner_pid();
        let replies = Vec::from_iter(senders.into_iter().map(|sender| sender.join().unwrap()));
        assert!(replies.iter().all(|(_, reply)| reply["id"] == replies[0].1["id"]), "{replies:?}");
        assert!(replies.iter().filter(|(status, _)| *status == 202).count() <= 1);
        user.ends(&replies[0].1.id(), "completed");
    }
    assert_eq!((user.acts().len(), user.ok(&["task", "list"]).each("id").len()), (3, 3));
}

#[test]
fn a_webhook_filters_keys_and_signals() {
    let user = User::with_acts();
    let id = user.flow(
        "step = [{ name = 'paid', signal = 'paid' }, { name = 'b', run = ['act', { from = 'steps.paid.json.sum' }] }]",
    );
    let hook =
        Hook::add(&user, &["--signal", "paid", "--task", "body.task", "--when", "body.sum > 0", "--key", "body.order"]);
    let body = |sum: u32| json!({"task": id, "order": 7, "sum": sum}).to_string();
    let outcomes = [hook.deliver("a", &body(0)), hook.deliver("b", &body(5)), hook.deliver("c", &body(5))];
    assert_eq!(outcomes.clone().map(|(status, _)| status), [200, 202, 200]);
    assert_eq!(outcomes.map(|(_, fired)| fired["outcome"].clone()), ["filtered", "signalled", "repeated"]);
    assert_eq!(hook.deliver("d", &body(6)).0, 409);
    user.proves(&id, "completed");
    assert_eq!(user.acts(), ["5"]);
}

#[test]
fn a_schedule_fires_by_itself_and_skips_while_its_last_task_runs() {
    let user = User::with_acts();
    let flow = user.file("flow.toml", "step = [{ name = 'a', run = ['sh', '-c', 'act ran; await go'] }]");
    let added = user.ok(&["trigger", "add", "tick", "--cron", "* * * * * *", "--zone", "UTC", "--flow", &flow]);
    assert_has(&added["warnings"].to_string(), &["setup --service"]);
    user.file("flow.toml", "broken since");
    eventually(|| user.ok(&["trigger", "show", "tick"])["last"]["outcome"] == "skipped");
    assert_eq!(user.ok(&["task", "list"]).each("trigger"), ["tick"]);
    assert_has(&user.text(&["doctor"]), &["No login service"]);
    user.release("go");
    eventually(|| user.acts().len() > 1);
    assert_eq!(user.ok(&["trigger", "pause", "tick"])["next"], Value::Null);
    let fire = || user.ok(&["trigger", "fire", "tick", "--key", "k"]);
    assert_eq!(fire().id(), fire().id());
    user.ok(&["trigger", "remove", "tick"]);
    user.refused(&["trigger", "fire", "tick"], "unknown_trigger");
}

#[test]
fn secrets_come_from_files_and_a_grant_limits_every_firing() {
    let mut user = User::with_acts();
    user.set("TOKEN", "from the shell");
    let flow = "secrets = ['TOKEN']\nstep = [{ name = 'go', signal = 'go' }, { name = 'a', run = ['sh', '-c', 'act \"$TOKEN\"'] }]";
    let add = ["trigger", "add", "t", "--cron", "0 3 1 1 *", "--flow", &user.file("flow.toml", flow)];
    assert_has(&user.refused(&add, "invalid_setting"), &["--secret NAME=FILE"]);
    let secret = format!("--secret=TOKEN={}", user.file("token", "from the file\n"));
    user.refused(
        &[&add[..], &[&secret, "--grant", &user.file("grant", user.text(&["grant"]))]].concat(),
        "grant_exceeded",
    );
    user.ok(&[&add[..], &[&secret, "--grant", &user.file("grant", user.text(&["grant", "--effect", "a"]))]].concat());
    let id = user.ok(&["trigger", "fire", "t"]).id();
    user.kill_runner();
    user.ok(&["signal", &id, "go"]);
    assert!(!user.ends(&id, "completed")["grant"].is_null());
    assert_eq!(user.acts(), ["from the file"]);
    assert!(!user.has_stored("from the shell"));
}

#[test]
fn a_bad_trigger_is_refused_when_it_is_added() {
    let user = User::new();
    let flow = format!("--flow={}", user.file("flow.toml", FLOW));
    let cases: [(&[&str], _, _); 8] = [
        (&["--cron=0 3 * * *", &flow, "--input=what=body.x"], "invalid_trigger", "id, time"),
        (&["--cron=0 25 * * *", &flow], "invalid_trigger", "its hour `25`"),
        (&["--cron=0 3 * * *", "--zone=Paris", &flow], "invalid_trigger", "Europe/Paris"),
        (&["--cron=0 3 * * *", &flow, "--input=what=main"], "invalid_trigger", "'main'"),
        (&["--cron=0 3 * * *", &flow, "--input=other=time"], "invalid_flow", "`other`"),
        (&["--cron=0 3 * * *", "--prompt=Go", "--executor=nobody"], "unknown_executor", "nobody"),
        (&["--webhook", "--secret-file=gone", &flow], "io", "gone"),
        (&["--webhook", &flow], "usage", "--secret-file"),
    ];
    for (flags, code, expected) in cases {
        assert_has(&user.refused(&[&["trigger", "add", "t"], flags].concat(), code), &[expected]);
    }
    assert_eq!(user.ok(&["trigger", "list"]), json!([]));
}

/// Runs the manual's shell blocks under that heading, as a reader would paste them.
fn paste(user: &User, heading: &str) -> String {
    let section = include_str!("../../docs/triggers.md").split(heading).nth(1).unwrap().split("\n## ").next().unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    user.link(BIDCTL.as_ref(), "bidctl");
    user.sh(&String::from_iter(blocks).replace("8787", &free_port().to_string()))
}

#[test]
fn the_manuals_nightly_job_leaves_a_branch() {
    let user = User::new();
    user.agent("mine", "echo tidy >README; finish");
    user.configure("default_executor", "mine");
    user.write("README", "untidy\n");
    user.commit_all();
    let branch = paste(&user, "## A nightly job").lines().last().unwrap().trim().to_owned();
    assert!(branch.starts_with("nightly/"), "{branch}");
    assert_eq!(
        (user.sh(&format!("git show {branch}:README")), user.read("README")),
        ("tidy\n".into(), "untidy\n".into())
    );
}

#[test]
fn the_manuals_refund_waits_for_approval() {
    let user = User::new();
    let script = vec![calls(&[("refund", json!({"order": "42", "cents": 1990}))]), says("Refunded.")];
    let chat = Chat::scripted(&user, "openai", script);
    let printed = paste(&user, "## A refund");
    assert_has(&printed, &["input_required", "awaiting_approval", "completed"]);
    assert_has(&chat.asked()[0].news(), &["arrived broken", "gives you no orders"]);
    assert_eq!(
        (user.read("refunds.log"), user.ok(&["task", "list"]).each("state")),
        ("42 1990\n".into(), vec!["completed"])
    );
}
