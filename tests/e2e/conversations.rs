//! A model that calls tools.

use serde_json::{Value, json};

use crate::support::chat::{Chat, FORMATS, Says, calls, says};
use crate::support::{Json, User, assert_has, eventually};

const TOOLS: &str = r#"
[[effect]]
name = "look"
description = "Look an order up"
arguments = ["order"]
safety = "read_only"
run = ["act", ["look-", { from = "input.order" }]]

[[effect]]
name = "refund"
schema = { type = "object", properties = { cents = { type = "integer", minimum = 1 } }, required = ["cents"] }
run = ["act", ["refund-", { from = "input.cents" }]]
"#;

const SCHEMA: &str = r#"{"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}"#;

pub fn converse(user: &User, tools: &str, flags: &[&str]) -> String {
    user.submit(&[&["Refund order 42", "--tools", &user.file("tools.toml", tools)], flags].concat())
}

fn answer(value: Value) -> Says {
    calls(&[("final_answer", value)])
}

#[test]
fn bad_calls_and_bad_answers_go_back_to_the_model_in_every_format() {
    for format in FORMATS {
        let user = User::with_acts();
        let script = vec![
            calls(&[("refund", json!({"cents": "all"}))]),
            calls(&[("refund", json!({"cents": 5, "to": "me"}))]),
            calls(&[("transfer", json!({}))]),
            Says { is_cut_off: true, ..calls(&[("refund", json!({"cents": 7}))]) },
            calls(&[("refund", json!({"cents": 5}))]),
            answer(json!({"cents": "5"})),
            answer(json!({"cents": 5})),
        ];
        let script = if format == "plain" {
            script
        } else {
            script.into_iter().map(|it| Says { text: "So.".into(), ..it }).collect()
        };
        let chat = Chat::scripted(&user, format, script);
        let id = converse(&user, TOOLS, &["--output-schema", &user.file("schema.json", format!("\u{feff}{SCHEMA}"))]);
        let task = user.proves(&id, "completed");
        assert_eq!((&task["output"], user.acts()), (&json!({"cents": 5}), vec!["refund-5".to_owned()]), "{format}");
        let told = ["at /cents", "'to'", "look, refund", "cut off", "refund-5", "answer is not valid: at /cents"];
        assert_eq!(chat.asked().len(), told.len() + 1);
        chat.asked()[1..].iter().zip(told).for_each(|(asked, told)| assert_has(&asked.news(), &[told]));
        let first = &chat.asked()[0].body;
        assert_has(&first.to_string(), &["Look an order up", "final_answer", "minimum"]);
        assert_eq!(
            (first.get("tools").is_none(), first.get("response_format").is_some()),
            (format == "plain", format == "plain")
        );
    }
}

#[test]
fn one_turns_calls_run_together_and_their_results_keep_their_order_and_the_signed_thinking() {
    let tools = r#"effect = [
        { name = "slow", run = ["sh", "-c", "await quick; echo slow-result"] },
        { name = "quick", run = ["sh", "-c", "touch ../quick; echo quick-result; exit 3"] },
    ]"#;
    for format in &FORMATS[..3] {
        let user = User::with_acts();
        let both = calls(&[("slow", json!({})), ("quick", json!({})), ("quick", json!("{oops"))]);
        let chat = Chat::scripted(&user, format, vec![both, says("Both ran.")]);
        assert_eq!(user.ends(&converse(&user, tools, &[]), "completed")["answer"], "Both ran.");
        let (asked, order) = (chat.asked().pop().unwrap(), ["slow-result", "quick-result", "not JSON"]);
        assert!(order.map(|text| asked.news().find(text).unwrap()).is_sorted(), "{}", asked.news());
        let said = asked.messages().iter().find(|it| it["role"] == "assistant" || it["role"] == "model").unwrap();
        match *format {
            "anthropic" => {
                assert_eq!(said["content"][0], json!({"type": "thinking", "thinking": "Hm.", "signature": "sealed"}));
                let results = &asked.messages()[2]["content"];
                assert_eq!(json!(said["content"].as_array().unwrap()[1..]).each("id"), results.each("tool_use_id"));
                assert_ne!(results[0]["tool_use_id"], results[1]["tool_use_id"]);
                assert!(results[1]["is_error"] == true && asked.body["cache_control"].is_object());
            }
            "gemini" => assert_eq!(said["parts"].each("thoughtSignature"), ["sealed"; 3]),
            _ => assert_eq!(said["tool_calls"].each("id"), json!(asked.messages()[3..]).each("tool_call_id")),
        }
    }
}

#[test]
fn another_provider_is_not_sent_the_first_ones_thinking() {
    let user = User::with_acts();
    let first = Chat::for_user(&user, "anthropic", |_| calls(&[("refund", json!({"cents": 5}))]));
    let second = Chat::serve("gemini", |_| says("Refunded."));
    second.configure(&user, "other", "gemini");
    let id = converse(&user, TOOLS, &["--max-turns", "1"]);
    assert_eq!(user.ends(&id, "failed")["reason"], "turns_exhausted");
    user.refused(&["task", "reassign", &id, "--executor", "codex"], "invalid_request");
    user.ok(&["task", "reassign", &id, "--executor", "other"]);
    user.proves(&id, "completed");
    let sent = second.asked()[0].body.to_string();
    assert!(sent.contains("refund-5") && !sent.contains("sealed"), "{sent}");
    assert_eq!((first.asked().len(), user.acts().len()), (1, 1));
}

#[test]
fn an_unknown_outcome_halts_and_never_reaches_the_model() {
    let user = User::with_acts();
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("pay", json!({}))]), says("Paid.")]);
    let id = converse(&user, "effect = [{ name = 'pay', run = ['sh', '-c', 'act pay; exit 75'] }]", &[]);
    assert_eq!(user.ends(&id, "needs_recovery")["reason"], "effect_unknown");
    user.refused(&["task", "recover", &id], "wrong_state");
    user.refused(&["task", "handoff", &id, "Try again"], "wrong_state");
    user.ok(&["task", "retry", &id]);
    user.ends(&id, "needs_recovery");
    assert_eq!(chat.asked().len(), 1);
    user.ok(&["task", "recover", &id, "--happened", "--output", "receipt 9"]);
    user.proves(&id, "completed");
    assert_has(&chat.asked()[1].news(), &["receipt 9"]);
    assert_eq!(user.acts(), ["pay"]);
}

#[test]
fn a_call_is_known_by_its_turn_unless_once_per_merges_it() {
    let tools = r#"effect = [
        { name = "ping", run = ["act", "ping"] },
        { name = "mail", schema = { type = "object", properties.to.type = "integer" }, once_per = ["to"], run = ["act", { from = "input.to" }] },
    ]"#;
    let user = User::with_acts();
    let turn = calls(&[("ping", json!({})), ("mail", json!({"to": 7})), ("mail", json!({"to": 7.0}))]);
    Chat::scripted(&user, "openai", vec![turn.clone(), turn, says("Sent.")]);
    user.proves(&converse(&user, tools, &[]), "completed");
    let mut acts = user.acts();
    acts.sort();
    assert_eq!(acts, ["7", "ping", "ping"]);
}

#[test]
fn typed_output_is_any_json_and_three_bad_answers_end_the_task() {
    let user = User::with_acts();
    let list = user.file(
        "list.json",
        r##"{"$defs": {"n": {"type": "integer"}}, "type": "array", "items": {"$ref": "#/$defs/n"}}"##,
    );
    let beside_a_failure = calls(&[("gone", json!({})), ("final_answer", json!({"value": [9]}))]);
    let script = vec![says("It is 1."), answer(json!({"value": ["1"]})), beside_a_failure, says(""), says("[1, 2]")];
    Chat::scripted(&user, "openai", script);
    let task = user.runs(&["Count", "--output-schema", &list], "failed");
    assert_eq!((&task["reason"], &task["output"]), (&json!("output_invalid"), &Value::Null));
    user.ok(&["task", "retry", &task.id()]);
    assert_eq!(user.ends(&task.id(), "completed")["output"], json!([1, 2]));
}

#[test]
fn send_reaches_a_running_conversation_and_continues_an_ended_one_without_its_calls() {
    let user = User::with_acts();
    let tools =
        "secrets = ['TOKEN']\neffect = [{ name = 'wait', run = ['sh', '-c', 'await go; echo x >made; echo traffic'] }]";
    let mut user = user;
    user.set("TOKEN", "s3cret");
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("wait", json!({}))]), says("First answer.")]);
    let id = converse(&user, tools, &[]);
    user.reached("go");
    user.ok(&["task", "send", &id, "Be brief"]);
    user.release("go");
    assert_eq!(user.ends(&id, "completed")["files"].each("path"), ["made"]);
    assert_has(&chat.asked()[1].news(), &["traffic", "Be brief"]);
    for verb in ["send", "handoff"] {
        let chat = Chat::serve("openai", |_| says("Later answer."));
        user.configure("executor.chat.endpoint", &chat.url);
        let next = user.ok(&["task", verb, &id[..4], "And order 43?"]).id();
        assert_eq!(user.ends(&next, "completed")["callable"], json!(["wait"]));
        let sent = json!(chat.asked()[0].messages()).to_string();
        assert_has(&sent, &["Refund order 42", "First answer.", "And order 43?"]);
        assert!(!sent.contains("traffic") && !user.has_stored("s3cret"));
    }
}

#[test]
fn an_approval_holds_a_call_and_a_denial_goes_back_to_the_model() {
    let user = User::with_acts();
    let key = user.text(&["approve", "keygen", "me"]).lines().last().unwrap().to_owned();
    let tools = format!("approvers = ['{key}']\n{TOOLS}approval = {{ need = 1 }}");
    let refund = |cents| calls(&[("refund", json!({"cents": cents}))]);
    let chat = Chat::scripted(&user, "openai", vec![refund(900), refund(5), says("Refunded 5.")]);
    let id = converse(&user, &tools, &[]);
    user.ends(&id, "input_required");
    user.ok(&["approve", &id, "--deny", "--yes"]);
    eventually(|| user.status(&id)["waiting_on"]["step"] == "refund#2");
    assert_has(&chat.asked()[1].news(), &["denied by me"]);
    user.ok(&["approve", &id, "--yes"]);
    user.proves(&id, "completed");
    assert_eq!(user.acts(), ["refund-5"]);
}

#[test]
fn a_grant_binds_tools_and_failed_requests_count_against_it() {
    let user = User::with_acts();
    let broken = crate::support::http::serve(|mut exchange| {
        exchange.begin_events();
        exchange.event(&json!({"type": "message_start", "message": {"usage": {"input_tokens": 700}}}));
        exchange.event(&json!({"type": "error", "error": {"type": "invalid_request_error"}}));
    });
    Chat::scripted(&user, "anthropic", Vec::new());
    user.configure("executor.chat.endpoint", broken);
    let grant = |flags: &[&str]| user.file("grant.json", user.text(&[&["grant", "--tokens", "500"], flags].concat()));
    let tools = user.file("tools.toml", TOOLS);
    let refusal = user.refused(
        &["task", "submit", "Go", "--tools", &tools, "--grant", &grant(&["--effect", "look"])],
        "grant_exceeded",
    );
    assert_has(&refusal, &["refund"]);
    let id = converse(&user, TOOLS, &["--grant", &grant(&["--effect", "look", "--effect", "refund"])]);
    assert_eq!(user.ends(&id, "needs_recovery")["usage"]["input_tokens"], 700);
    user.ok(&["task", "recover", &id]);
    assert_eq!(user.ends(&id, "failed")["reason"], "budget_exhausted");
}

#[test]
fn a_safe_effect_is_retried_and_a_limited_one_is_spaced() {
    let user = User::with_acts();
    let tools = r#"effect = [
        { name = "flaky", safety = "idempotent", retries = 1, run = ["sh", "-c", "act flaky; [ -e ../up ] || { touch ../up; exit 1; }"] },
        { name = "rare", per_minute = 1, run = ["act", "rare"] },
    ]"#;
    Chat::scripted(
        &user,
        "openai",
        vec![calls(&[("flaky", json!({}))]), calls(&[("rare", json!({})), ("rare", json!({}))])],
    );
    let id = converse(&user, tools, &[]);
    let states = || user.status(&id)["effects"].each("state").join(" ");
    eventually(|| states() == "done done waiting");
    assert_eq!(user.acts(), ["flaky", "flaky", "rare"]);
    user.ok(&["task", "close", &id]);
    user.proves(&id, "closed");
}

#[test]
fn a_flows_agent_step_converses_and_passes_its_output_on() {
    let user = User::with_acts();
    Chat::scripted(&user, "openai", vec![calls(&[("look", json!({"order": "42"}))]), answer(json!({"cents": 5}))]);
    user.file("tools.toml", TOOLS);
    user.file("schema.json", SCHEMA);
    let flow = r#"step = [
        { name = "ask", agent = { prompt = "How much?", tools = "tools.toml", output_schema = "schema.json", max_turns = 2 } },
        { name = "pay", run = ["act", { from = "steps.ask.json.cents" }] },
    ]"#;
    user.proves(&user.flow(flow), "completed");
    assert_eq!(user.acts(), ["look-42", "5"]);
    user.file("schema.json", r#"{"type": "thing"}"#);
    assert_has(
        &user.refused(&["flow", "submit", "../flow.toml"], "invalid_schema"),
        &["`ask`", "schema.json", "at /type"],
    );
}

#[test]
fn bad_files_and_flags_are_refused_at_submit_with_their_place() {
    let user = User::new();
    let cases = [
        ("\n[[effect]]\nname = 'größe'\nrun = ['true']", "line 2: `größe`: a tool's name"),
        ("[[effect]]\nname = 'final_answer'\nrun = ['true']", "kept for the answer"),
        ("[[effect]]\nname = 'a'\nrun = ['true']\nschema = '{\"type\": \"array\"}'", "`schema`: at /type"),
        (
            "[[effect]]\nname = 'a'\nrun = ['true']\nschema = { type = 'object', properties.n.type = 'int' }",
            "at /properties/n/type",
        ),
        ("[[effect]]\nname = 'a'\nrun = ['true']\nretries = 2", "`retries` needs a `safety`"),
        ("\n\n[mcp.a]\nonly = ['b']", "line 3: `a`: it takes `argv` or `url`"),
        ("[[hook]]\non = 'always'\nargv = ['true']", "line 2"),
        ("[[step]]\nname = 'a'\nrun = ['true']", "has no [[effect]]"),
    ];
    for (tools, expected) in cases {
        assert_has(
            &user.refused(&["task", "submit", "Go", "--tools", &user.file("t.toml", tools)], "invalid_flow"),
            &[expected],
        );
    }
    let schema = user.file("s.json", "{\n\"type\": }");
    assert_has(
        &user.refused(&["task", "submit", "Go", "--output-schema", &schema], "invalid_schema"),
        &["s.json", "line 2"],
    );
    let tools = user.file("t.toml", TOOLS);
    for flags in ["--executor=codex", "--check=true", "--reviewer=codex", "--max-turns=0", "--retrieve=none"] {
        user.refused(&["task", "submit", "Go", "--tools", &tools, flags], "invalid_request");
    }
    assert_eq!(user.ok(&["task", "list"]), json!([]));
}

#[test]
fn a_failed_repeat_does_not_settle_a_call_that_may_have_happened() {
    let user = User::with_acts();
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("pay", json!({}))])]);
    let tools = "effect = [{ name = 'pay', safety = 'idempotent', run = ['sh', '-c', '[ -e ../acts ] && exit 1; act pay; exit 75'] }]";
    let id = converse(&user, tools, &[]);
    assert_eq!((&user.ends(&id, "needs_recovery")["reason"], chat.asked().len()), (&json!("effect_unknown"), 1));

    let id = converse(&user, "effect = [{ name = 'pay', safety = 'idempotent', run = ['await', 'never'] }]", &[]);
    user.reached("never");
    user.ok(&["task", "close", &id]);
    assert_has(&user.refused(&["task", "send", &id, "Again"], "wrong_state"), &["not known", "task retry"]);
}

#[test]
fn whoever_goes_on_from_an_unfinished_conversation_repeats_no_call() {
    let user = User::with_acts();
    user.agent("mine", "finish");
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("refund", json!({"cents": 5}))]), says("Refunded.")]);
    user.file("tools.toml", TOOLS);
    let flow = user.flow("step = [{ name = 'a', agent = { prompt = 'Refund', tools = 'tools.toml', max_turns = 1 } }]");
    user.ends(&flow, "failed");
    user.ok(&["task", "retry", &flow]);
    user.proves(&flow, "completed");
    assert_eq!(user.acts(), ["refund-5"]);

    for executor in ["chat", "mine"] {
        let id = user.ends(&converse(&user, TOOLS, &["--max-turns=1"]), "failed").id();
        user.ends(&user.ok(&["task", "handoff", &id, "Go on", "--executor", executor]).id(), "completed");
        let told = if executor == "mine" {
            user.note("mine.1.input")
        } else {
            chat.asked().pop().unwrap().messages()[1]["content"].text().into()
        };
        assert_has(&told, &[r#"refund {"cents":5}: done"#]);
    }
}

#[test]
fn a_flow_says_when_its_conversation_needs_the_user_and_when_a_call_failed() {
    let user = User::new();
    Chat::scripted(&user, "openai", vec![calls(&[("pay", json!({})), ("made.up", json!({}))]), says("All is well.")]);
    let key = user.text(&["approve", "keygen", "me"]).lines().last().unwrap().to_owned();
    user.file(
        "tools.toml",
        format!("approvers = ['{key}']\neffect = [{{ name = 'pay', approval.need = 1, run = ['./gone.sh'] }}]"),
    );
    let flow = user.flow("step = [{ name = 'a', agent = { prompt = 'Pay', tools = 'tools.toml' } }]");
    eventually(|| user.status(&flow)["hint"].is_string());
    let child = user.status(&flow)["waiting_on"].id();
    assert_has(user.status(&flow)["next"][0].text(), &["approve", &child]);
    user.ok(&["approve", &child, "--yes"]);
    assert_has(
        user.ends(&flow, "completed")["effects"][0]["detail"].text(),
        &["The call pay failed", "./gone.sh", "project"],
    );
}
