//! Logs, live figures, lists, totals and diffs.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use serde_json::json;

use crate::support::model::{self, Reply, Role};
use crate::support::process::Background;
use crate::support::{Json, User, assert_has, eventually};

#[test]
fn logs_read_as_prose_and_figures_are_live_and_survive_a_close() {
    let user = User::new();
    let said = r#"{"type":"assistant","message":{"id":"m1","usage":{"input_tokens":700,"output_tokens":7},"content":[
        {"type":"text","text":"I will run the tests."},{"type":"tool_use","name":"Bash","input":{"command":"make test"}}]}}"#;
    user.agent("claude", &format!("echo '{}'; await never", said.replace('\n', "")));
    let id = user.submit(&["Work", "--executor", "claude"]);
    eventually(|| user.status(&id)["usage"]["input_tokens"] == 700);
    let task = user.status(&id);
    assert_has(task["activity"].text(), &["make test"]);
    assert!(user.status(&id)["seconds"].as_f64() > task["seconds"].as_f64());
    let prose = user.text(&["logs"]);
    assert_has(&prose, &["I will run the tests.", "$ make test"]);
    assert!(!prose.contains("tool_use") && user.text(&["logs", "--raw"]).contains("tool_use"));
    user.ok(&["task", "close", &id]);
    let closed = user.status(&id);
    assert!(closed["usage"]["input_tokens"] == 700 && closed["seconds"].as_f64() >= task["seconds"].as_f64());
}

#[test]
fn a_models_text_arrives_before_its_reply_ends_and_a_reader_that_never_reads_delays_nothing() {
    let (user, model) = model::start();
    model.otherwise(|_| Reply::Stall);
    let mut run = user.command(&["run", "Write a.txt", "--stream"]);
    let mut run = Background(run.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    let mut text = [0; 10];
    run.0.stderr.take().unwrap().read_exact(&mut text).unwrap();
    assert_eq!(&text, b"WRITE half");
    let id = user.ok(&["list"])[0].id();
    let _idle = user.send(&user.token(), &format!("GET /v1/tasks/{id}/events"), "");
    let mut logs = Background(user.command(&["logs", "--stream", "--json"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(logs.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == r#"{"event":"delta","text":"WRITE half"}"#));
    assert_eq!(user.ok(&["task", "close", &id])["state"], "closed");
}

#[test]
fn a_broken_reply_restarts_the_stream_and_entries_resume_by_number() {
    let (user, model) = model::start();
    let id = user.ok(&["task", "create", "Write a.txt"]).id();
    model.script(Role::Worker, [Reply::BreaksOn(user.root.join("seen"))]).otherwise(|_| Reply::Stall);
    let events = user.send(&user.token(), &format!("GET /v1/tasks/{id}/events"), "");
    let mut lines = BufReader::new(events).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "id: 1"));
    user.ok(&["task", "dispatch", &id]);
    assert!(lines.any(|line| line == "event: delta"));
    user.release("seen");
    assert!(lines.any(|line| line == "event: restart"));
    user.ok(&["task", "close", &id]);
    let mut rest = String::new();
    let resuming = format!("{}\r\nLast-Event-ID: 2", user.token());
    user.send(&resuming, &format!("GET /v1/tasks/{id}/events"), "").read_to_string(&mut rest).unwrap();
    let numbers = Vec::from_iter(rest.lines().filter_map(|line| line.strip_prefix("id: ")?.parse::<u64>().ok()));
    assert_eq!(numbers, Vec::from_iter(3..=user.status(&id)["revision"].as_u64().unwrap()));
}

#[test]
fn lists_filter_and_search_and_usage_totals() {
    let user = User::new();
    let priced = r#""total_cost_usd":0.25,"usage":{"input_tokens":100,"output_tokens":10}"#;
    user.agent("claude", &format!("touch made; finish | result '{priced}'"));
    user.agent("mine", "finish");
    user.sh("mkdir ../other sub");
    user.commit_all();
    let long = format!("{} then the Überschrift & more", "Words first. ".repeat(30));
    let paid = user.runs(&[&long, "--executor", "claude", "--isolate", "--dir", "sub"], "completed").id();
    let free = user.runs(&["Tidy \"up\"", "--executor", "mine", "--dir", "../other"], "completed").id();
    let cases: [(&[&str], &[&str]); 9] = [
        (&["--dir", "."], &[&paid]),
        (&["--project", "../other"], &[&free]),
        (&["--unapplied"], &[&paid]),
        (&["--min-cost", "0.2"], &[&paid]),
        (&["--min-cost", "0.3"], &[]),
        (&["--search", "überschrift WORDS"], &[&paid]),
        (&["--search", "\"up\"", "--executor", "mine"], &[&free]),
        (&["--since", "1h"], &[&free, &paid]),
        (&["--since", "2999-01-01"], &[]),
    ];
    for (flags, expected) in cases {
        assert_eq!(user.ok(&[&["list"], flags].concat()).each("id"), expected, "{flags:?}");
    }
    assert_has(&user.text(&["status"]), &["PROJECT", "AGE", "other", "$0.25", "unapplied"]);
    user.refused(&["list", "--since", "lately"], "usage");
    user.refused(&["status", "--dir", "."], "unknown_task");

    user.ok(&["task", "delete", &paid, "--discard-unapplied"]);
    assert_eq!(user.ok(&["list", "--search", "überschrift"]), json!([]));
    let usage = user.ok(&["usage"]);
    assert_eq!((&usage["cost_usd"], &usage["input_tokens"]), (&json!(0.25), &json!(100)));
    assert_has(&user.text(&["usage"]), &["claude", "$0.25"]);
}

#[test]
fn a_diff_has_colour_and_counts_and_stays_harmless() {
    let user = User::new();
    user.write("a b.txt", "-- old\nkept\n");
    user.agent("mine", r"printf 'kept\n++ \033]0;title\007\nmore\n' >'a b.txt'; finish");
    let id = user.runs(&["Work", "--executor", "mine"], "completed").id();
    assert_eq!(user.text(&["task", "diff", &id, "--stat"]), " a b.txt |    3 ++-\n 1 file changed, +2 -1\n");
    let coloured = user.text(&["task", "diff", &id, "--color", "always"]);
    assert_has(&coloured, &["\x1b[31m--- old\x1b[0m", "\x1b[32m+more\x1b[0m"]);
    assert!(!coloured.contains("\x1b]") && !user.text(&["task", "diff", &id]).contains("\x1b["));
}
