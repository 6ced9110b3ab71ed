//! A real Ollama with a tiny model, which only a constraint can make answer in form.

#![cfg(target_os = "linux")]

use std::process::Stdio;

use serde_json::Value;

use crate::support::process::Background;
use crate::support::{Json, User, assert_has, eventually, tools};

#[test]
fn setup_finds_it_replies_are_constrained_and_a_long_prompt_is_never_truncated() {
    let Some(tools) = tools::installed("Ollama and a model").filter(|_| tools::enter_loopback_namespace()) else {
        return;
    };
    let mut user = User::new();
    user.link(&tools.join("ollama/bin/ollama"), "ollama");
    user.set("BID_SERVER_PORTS", 11434);
    // Its own default, which would not hold the prompts below.
    let mut serve = user.other(tools.join("ollama/bin/ollama"));
    let _server = Background(
        serve
            .arg("serve")
            .env("OLLAMA_CONTEXT_LENGTH", "256")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually(|| std::net::TcpStream::connect("127.0.0.1:11434").is_ok());
    user.file("Modelfile", format!("FROM {}", tools.join("bid/models/smollm2-135m.gguf").display()));
    user.sh("ollama create tiny -f ../Modelfile");
    user.ok(&["setup", "--yes"]);
    assert_has(&user.text(&["doctor"]), &["11434", "a context of 8192 tokens and grammars"]);

    user.configure("executor.local.max_tokens", 40);
    user.configure("executor.local.context_tokens", 2048);
    user.agent("writer", "echo hello >a.txt");
    user.agent("planner", "if [ $RUN = 1 ]; then echo '- a.txt: say hello'; else echo COMPLETE; fi");
    let first_word = |arguments: &[&str]| {
        let (id, mut word) = (user.submit(arguments), None);
        eventually(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            let log = user.text(&["logs", &id, "--json"]);
            let mut events = log.lines().map(|line| line.parse::<Value>().unwrap()["event"].take());
            word = events.find(|event| event["step"] == "answered" || event["type"] == "stopped");
            word.is_some()
        });
        user.json(&["task", "close", &id]);
        word.unwrap()
    };
    let in_form = |arguments: &[&str], openings: &[&str]| {
        let reply = first_word(arguments);
        assert!(
            openings.iter().any(|opening| reply["text"].as_str().is_some_and(|text| text.starts_with(opening))),
            "{reply:#}"
        );
        reply["usage"]["input_tokens"].as_u64().unwrap()
    };
    assert!(in_form(&[&format!("Build a game. {}", "It has many levels. ".repeat(100)), "--managed"], &["- "]) > 500);
    in_form(&["Create hello.txt saying hello", "--managed"], &["Kind: ", "RUN "]);
    in_form(&["Greet", "--worker", "writer", "--manager", "planner"], &["ACCEPT", "REWORK\nReason: "]);

    // A digit is a token, so this is short in bytes and still does not fit.
    let stop = first_word(&[&format!("Build a game with seed {}", "1234567890".repeat(300)), "--managed"]);
    assert!(stop["ending"] == "overflow" || stop["outcome"]["reason"].text() == "context_exceeded", "{stop:#}");
}
