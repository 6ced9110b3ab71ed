//! Providers' own ways, each pinned by a stand-in that behaves as that provider's source or documentation says.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{self, Exchange};
use crate::support::model::{self, Reply, Role};
use crate::support::{Json, User, assert_has};

struct Stage {
    user: User,
    bodies: Arc<Mutex<Vec<Value>>>,
}

/// A provider that reviews a command's work. `answer` is also told how many requests came before.
fn reviewer(settings: &str, answer: impl Fn(Exchange, usize) + Send + Sync + 'static) -> Stage {
    let (user, bodies) = (User::new(), Arc::<Mutex<Vec<Value>>>::default());
    let seen = bodies.clone();
    let url = http::serve(move |exchange| {
        if exchange.body.is_null() {
            return exchange.json(404, &json!({}));
        }
        seen.lock().unwrap().push(exchange.body.clone());
        let earlier = seen.lock().unwrap().len() - 1;
        answer(exchange, earlier);
    });
    user.file(
        "bid/config.toml",
        format!("[executor.hosted]\nkind = 'model'\nmodel = 'm'\nendpoint = '{url}'\n{settings}"),
    );
    user.agent("mine", "case $BID_ROLE in worker) echo $RUN >a.txt ;; *) if [ -e a.txt ]; then echo COMPLETE; else echo '- a.txt: make it'; fi ;; esac");
    Stage { user, bodies }
}

impl Stage {
    fn ends(&self, state: &str) -> Value {
        self.user.runs(&["Make a.txt", "--executor", "mine", "--reviewer", "hosted", "--isolate"], state)
    }

    fn sent(&self, field: &str) -> Value {
        self.bodies.lock().unwrap().iter().map(|body| body.pointer(field).cloned()).collect()
    }
}

fn stream(mut exchange: Exchange, events: &[Value]) {
    exchange.begin_events();
    exchange.send(": ping\n\ndata:\n\n");
    events.iter().for_each(|event| _ = exchange.event(event));
}

fn chat(exchange: Exchange, delta: Value, ending: &str) {
    let usage = json!({"prompt_tokens": 900, "completion_tokens": 7});
    stream(exchange, &[json!({"choices": [{"delta": delta, "finish_reason": ending}], "usage": usage})]);
}

fn refuse(exchange: Exchange, status: u16, message: &str) {
    exchange.json(status, &json!({"error": {"message": message}}));
}

#[test]
fn a_reasoning_models_refusals_of_fields_are_learned_once() {
    let stage = reviewer("", |exchange, _| match (exchange.body.get("max_tokens"), exchange.body.get("temperature")) {
        (Some(_), _) => {
            refuse(exchange, 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        }
        (_, Some(_)) => refuse(exchange, 400, "Unsupported value: 'temperature' does not support 0 with this model."),
        _ => chat(exchange, json!({"content": "ACCEPT"}), "stop"),
    });
    stage.ends("completed");
    stage.ends("completed");
    assert_eq!(stage.sent("/max_completion_tokens"), json!([null, 4096, 4096, 4096]));
}

#[test]
fn thinking_is_turned_off_or_given_room_or_named() {
    let thinker = |settings, obeys: bool| {
        reviewer(settings, move |exchange, _| match exchange.body.get("reasoning_effort") {
            Some(_) if !obeys => refuse(exchange, 400, "reasoning_effort does not support 'none'"),
            None if exchange.body["max_tokens"] == 4096 => chat(exchange, json!({"reasoning": "Hmm"}), "length"),
            _ => chat(exchange, json!({"content": "ACCEPT"}), "stop"),
        })
    };
    let obedient = thinker("", true);
    assert_eq!(obedient.ends("completed")["usage"]["output_tokens"], 14, "the wasted reply counts");
    assert_eq!(obedient.sent("/reasoning_effort"), json!([null, "none"]));
    let stubborn = thinker("", false);
    stubborn.ends("completed");
    assert_eq!(stubborn.sent("/max_tokens"), json!([4096, 4096, 16_384]));
    let task = thinker("max_tokens = 4096", false).ends("needs_recovery");
    assert_eq!(task["reason"], "max_tokens_exhausted");
    assert_has(&format!("{} {}", task["summary"], task["hint"]), &["4096 tokens", "thinking", "`max_tokens`"]);
}

#[test]
fn content_may_come_in_parts_and_sampling_is_the_users() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "REWORK"}]}, {"type": "text", "text": "ACCEPT"}]);
    let stage = reviewer("temperature = 0.3\ntop_p = 0.9\nseed = 7", move |exchange, _| {
        chat(exchange, json!({"content": parts}), "stop")
    });
    stage.ends("completed");
    assert_eq!(
        ["/temperature", "/top_p", "/seed"].map(|field| stage.sent(field)),
        [json!([0.3]), json!([0.9]), json!([7])]
    );
    stage.user.refused(&["config", "set", "executor.hosted.top_p", "3"], "invalid_setting");
}

#[test]
fn refusals_spent_credit_and_overflow_each_say_what_they_are() {
    type Answer = fn(Exchange);
    let cases: [(&str, Answer, &str, &str); 9] = [
        ("", |it| chat(it, json!({"refusal": "I cannot help"}), "stop"), "model_refused", "I cannot help"),
        ("", |it| chat(it, json!({"content": "AC"}), "content_filter"), "model_refused", "content_filter"),
        (
            "api = 'anthropic'",
            |it| stream(it, &[json!({"delta": {"stop_reason": "refusal"}})]),
            "model_refused",
            "declined",
        ),
        (
            "api = 'gemini'",
            |it| stream(it, &[json!({"candidates": [{"finishReason": "SAFETY"}]})]),
            "model_refused",
            "SAFETY",
        ),
        ("", |it| refuse(it, 402, "Payment required"), "usage_limit", "out of credit"),
        ("", |it| it.json(429, &json!({"error": {"code": "insufficient_quota"}})), "usage_limit", "out of credit"),
        ("api = 'anthropic'", |it| refuse(it, 400, "Your credit balance is too low"), "usage_limit", "out of credit"),
        (
            "",
            |it| stream(it, &[json!({"error": "Cannot truncate prompt with n_keep (9) >= n_ctx (8)"})]),
            "context_exceeded",
            "n_keep",
        ),
        ("", |it| it.bytes(200, "text/event-stream", b"data: [DONE]\n\n"), "context_exceeded", "empty"),
    ];
    for (settings, answer, reason, words) in cases {
        let stage = reviewer(settings, move |exchange, _| answer(exchange));
        let task = stage.ends("needs_recovery");
        assert_eq!(task["reason"], reason, "{task:#}");
        assert_has(&format!("{} {}", task["summary"], task["hint"]), &[words]);
        assert!(reason == "context_exceeded" || stage.bodies.lock().unwrap().len() == 1, "{words} was tried again");
    }
}

#[test]
fn anthropics_cache_is_asked_for_and_priced() {
    let stage = reviewer("api = 'anthropic'\nprices = { input = 4, cached = 1, output = 0 }", |exchange, _| {
        let usage = json!({"input_tokens": 1e6 as u64, "cache_read_input_tokens": 2e6 as u64, "cache_creation_input_tokens": 4e6 as u64});
        stream(exchange, &[json!({"delta": {"text": "ACCEPT", "stop_reason": "end_turn"}, "usage": usage})]);
    });
    assert_eq!(stage.ends("completed")["usage"]["cost_usd"], 4.0 + 2.0 + 20.0);
    assert_eq!(stage.sent("/cache_control/type"), json!(["ephemeral"]));
}

#[test]
fn geminis_retry_delay_is_read_from_its_body() {
    let limited = |delay: &'static str| {
        reviewer("api = 'gemini'", move |exchange, earlier| {
            match earlier {
            0 => exchange.json(429, &json!({"error": {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]}})),
            _ => stream(exchange, &[json!({"candidates": [{"content": {"parts": [{"text": "ACCEPT"}]}, "finishReason": "STOP"}]})]),
        }
        })
    };
    limited("0.1s").ends("completed");
    // Too long to wait for, so it is not asked again at once.
    assert_eq!(limited("3600s").ends("needs_recovery")["reason"], "usage_limit");
}

#[test]
fn a_short_count_shows_that_the_prompt_was_truncated() {
    let (user, model) = model::start();
    model.be_plain();
    model.otherwise(|_| Reply::Counted("- a.txt: an invented plan".into(), 434));
    let task = user.runs(&[&format!("Build it. {}", "Many words. ".repeat(1000)), "--managed"], "needs_recovery");
    assert_eq!((task["reason"].text(), &task["files"]), ("context_exceeded", &json!([])));
}

#[test]
fn the_workers_deadline_ends_the_request_or_the_command_under_way() {
    for first in [Reply::Stall, "RUN sleep 600".into()] {
        let (user, model) = model::start();
        user.configure("loop.worker_timeout", 1);
        user.configure("loop.run_timeout", 600);
        model.script(Role::Worker, [first]).otherwise(|_| Reply::Stall);
        let id = user.submit(&["Write a.txt"]);
        crate::support::eventually(|| user.text(&["logs", &id, "--raw"]).contains("ran out of time"));
    }
}

#[test]
fn an_image_for_a_model_is_refused() {
    let (user, _model) = model::start();
    user.write("shed.png", "");
    assert_has(&user.refused(&["run", "Describe it", "--image", "shed.png"], "invalid_request"), &["agent"]);
}

#[test]
fn claude_gets_cloud_keys_only_where_that_cloud_is_switched_on() {
    let mut user = User::new();
    user.agent("claude", r#"finish | result '"is_error":false'"#);
    user.set("AWS_SECRET_ACCESS_KEY", "aws-secret");
    user.runs(&["Work", "--executor", "claude"], "completed");
    user.set("CLAUDE_CODE_USE_BEDROCK", 1);
    user.runs(&["Work", "--executor", "claude"], "completed");
    assert_eq!([1, 2].map(|run| user.note(&format!("claude.{run}.env")).contains("aws-secret")), [false, true]);
    assert!(!user.has_stored("aws-secret"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_real_claude_code_goes_to_bedrock_or_vertex() {
    let Some(mut stage) = crate::support::stage::stage() else { return };
    let (user, requests) = (&mut stage.user, Arc::<Mutex<String>>::default());
    let seen = requests.clone();
    let url = http::serve(move |exchange| {
        *seen.lock().unwrap() += &format!("{} {:?}\n", exchange.path, exchange.headers.get("authorization"));
        refuse(exchange, 403, "scripted");
    });
    let clouds: [(&str, &[_], &[_]); 2] = [
        (
            "BEDROCK",
            &[("AWS_REGION", "us-east-1"), ("AWS_ACCESS_KEY_ID", "DUMMYID"), ("AWS_SECRET_ACCESS_KEY", "dummy")],
            &["/model/", "Credential=DUMMYID"],
        ),
        (
            "VERTEX",
            &[
                ("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1"),
                ("CLOUD_ML_REGION", "us-east5"),
                ("ANTHROPIC_VERTEX_PROJECT_ID", "shed"),
            ],
            &["/projects/shed/"],
        ),
    ];
    for (cloud, variables, expected) in clouds {
        user.env.retain(|name, _| !name.starts_with("CLAUDE_CODE_USE_"));
        user.set(&format!("CLAUDE_CODE_USE_{cloud}"), 1);
        user.set(&format!("ANTHROPIC_{cloud}_BASE_URL"), &url);
        variables.iter().for_each(|(name, value)| user.set(name, value));
        assert_eq!(user.runs(&["Work", "--executor", "claude"], "needs_recovery")["reason"], "authentication_failed");
        assert_has(&requests.lock().unwrap(), expected);
    }
}
