//! A real llama-server with a tiny model. It cannot do tasks, so only a grammar can make its replies well formed.

use serde_json::Value;

use crate::support::{Json, User, tools};

#[test]
fn the_runner_launches_it_streams_from_it_and_holds_it_to_the_grammar() {
    let Some(tools) = tools::installed("llama.cpp and a model") else { return };
    let user = User::new();
    user.configure("executor.local.gguf", tools.join("bid/models/smollm2-135m.gguf").display());
    user.configure("executor.local.llama_server", tools.join("llama/bin/llama-server").display());
    user.configure("executor.local.context_tokens", 2048);
    user.configure("executor.local.max_tokens", 40);
    user.agent("writer", "echo hello >a.txt");
    user.agent("planner", "if [ $RUN = 1 ]; then echo '- a.txt: say hello'; else echo COMPLETE; fi");
    let first_reply = |arguments: &[&str]| {
        let (id, mut reply) = (user.submit(arguments), None);
        crate::support::eventually(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            let log = user.text(&["task", "logs", &id, "--json"]);
            let mut events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
            reply = events.find(|event| event["step"] == "answered" || event["type"] == "stopped");
            reply.is_some()
        });
        user.json(&["task", "close", &id]);
        let reply = reply.unwrap();
        assert!(reply["usage"]["input_tokens"].as_u64() > Some(20), "{reply:#}");
        assert!(reply["usage"]["output_tokens"].as_u64() > Some(0), "{reply:#}");
        reply["text"].text().trim_start().to_owned()
    };
    let starts = |reply: String, openings: &[&str]| assert!(openings.iter().any(|it| reply.starts_with(it)), "{reply}");
    starts(first_reply(&["Build a game", "--managed"]), &["- "]);
    starts(first_reply(&["Create hello.txt saying hello", "--managed"]), &["Kind: ", "RUN "]);
    starts(first_reply(&["Greet", "--worker", "writer", "--manager", "planner"]), &["ACCEPT", "REWORK\nReason: "]);
    assert_eq!(std::fs::read_dir(user.home.join("servers")).unwrap().count(), 1);
}
