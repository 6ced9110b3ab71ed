//! Hooks and retrievers.

use serde_json::{Value, json};

use crate::conversations::converse;
use crate::support::chat::{Chat, calls, says};
use crate::support::{Json, User, assert_has, eventually, http};

const PAY: &str = "effect = [{ name = 'pay', arguments = ['sum'], run = ['act', { from = 'input.sum' }] }]";

/// A tools file's table for a hook that keeps what it is given, and then runs `script`.
fn hook(on: &str, script: &str) -> String {
    format!("\n[[hook]]\non = '{on}'\nargv = ['sh', '-c', '''given=$(cat); echo \"$given\" >>../{on}; {script}''']")
}

fn replace(value: Value) -> String {
    format!("echo {:?}", json!({"verdict": "replace", "value": value}).to_string())
}

fn paying(user: &User) -> Chat {
    Chat::scripted(user, "openai", vec![calls(&[("pay", json!({"sum": "900"}))]), says("Over.")])
}

#[test]
fn a_hook_that_denies_or_fails_leaves_no_claim() {
    for (script, told) in [
        (r#"echo '{"verdict": "deny", "reason": "too much"}' "#, "too much"),
        ("exit 1", "failed"),
        ("echo yes", "not JSON"),
    ] {
        let user = User::with_acts();
        let chat = paying(&user);
        let task = user.proves(&converse(&user, &(PAY.to_owned() + &hook("before_tool", script)), &[]), "completed");
        assert_eq!((task["effects"].each("step"), user.acts().len()), (vec!["before_tool_1"], 0));
        assert_has(&chat.asked()[1].news(), &["denied", told]);
        assert_has(&user.note("before_tool"), &[r#""tool":"pay""#, r#""value":{"sum":"900"}"#]);
    }
}

#[test]
fn hooks_run_in_order_and_approvers_see_what_they_made_of_the_arguments() {
    let user = User::with_acts();
    paying(&user);
    let key = user.text(&["approve", "keygen", "me"]).lines().last().unwrap().to_owned();
    let gated = PAY.replace("run =", "approval.need = 1, run =");
    let hooks = hook("before_tool", &replace(json!({"sum": "50"}))) + &hook("before_tool", "echo allow");
    let id = converse(&user, &format!("approvers = ['{key}']\n{gated}{hooks}"), &[]);
    let task = user.ends(&id, "input_required");
    assert_eq!(task["effects"][2]["gate"]["request"]["work"]["deed"]["operation"]["run"]["argv"], json!(["act", "50"]));
    assert_has(user.note("before_tool").lines().nth(1).unwrap(), &[r#"{"sum":"50"}"#]);
    user.ok(&["approve", &id, "--yes"]);
    user.proves(&id, "completed");
    assert_eq!(user.acts(), ["50"]);
}

#[test]
fn an_after_hook_changes_only_what_the_model_sees_and_one_that_crashes_repeats_nothing() {
    for (script, told) in
        [(replace(json!("redacted")), "redacted"), ("kill -9 $$".into(), "succeeded, and its result is withheld")]
    {
        let user = User::with_acts();
        let chat = paying(&user);
        let task = user.proves(&converse(&user, &(PAY.to_owned() + &hook("after_tool", &script)), &[]), "completed");
        assert_eq!((&task["effects"][0]["output"], user.acts()), (&json!("900"), vec!["900".to_owned()]));
        let news = chat.asked()[1].news();
        assert!(news.contains(told) && !news.contains("900"), "{news}");
    }
}

#[test]
fn model_hooks_rewrite_the_request_and_the_reply_and_can_end_the_task() {
    let user = User::with_acts();
    let chat = paying(&user);
    let before =
        hook("before_model", &format!("[ -e ../open ] || {{ echo deny; exit; }}; {}", replace(json!(["Screened"]))));
    let after = hook("after_model", &replace(json!({"text": "No payment today."})));
    let id = converse(&user, &format!("{PAY}{before}{after}"), &[]);
    assert_eq!((&user.ends(&id, "failed")["reason"], chat.asked().len()), (&json!("hook_denied"), 0));
    user.release("open");
    user.ok(&["task", "retry", &id]);
    assert_eq!((&user.proves(&id, "completed")["answer"], user.acts().len()), (&json!("No payment today."), 0));
    assert_eq!(chat.asked()[0].messages()[1]["content"], "Screened");
    assert_has(&user.note("after_model"), &[r#""name":"pay""#]);
}

#[test]
fn retrieved_documents_are_recorded_so_the_prompt_is_the_same_after_a_kill() {
    let user = User::with_acts();
    let corpus = |text: &str| {
        user.file("corpus", json!([{"id": "a", "text": text, "score": 1}, {"text": "second"}]).to_string())
    };
    corpus("Refunds take\n5 days");
    user.configure("retriever.kb.argv", r#"["sh", "-c", "cat >../query; cat ../corpus"]"#);
    let go = user.root.join("go");
    let chat = Chat::for_user(&user, "openai", move |_| {
        eventually(|| go.exists());
        says("5 days.")
    });
    let id = converse(&user, PAY, &["--retrieve", "kb", "--top", "1"]);
    eventually(|| chat.asked().len() == 1);
    user.kill_runner();
    corpus("Changed");
    user.release("go");
    user.proves(&id, "completed");
    let asked = chat.asked();
    assert_eq!((asked.len(), &asked[0].body), (2, &asked[1].body));
    let shown = asked[0].messages()[1]["content"].text().to_owned();
    assert!(shown.contains(r#"{"id":"a","text":"Refunds take\n5 days""#) && !shown.contains("second"), "{shown}");
    assert_eq!(user.note("query").parse::<Value>().unwrap(), json!({"query": "Refund order 42", "k": 1}));
}

#[test]
fn an_agent_gets_documents_too_and_a_retriever_that_fails_stops_the_task_unless_optional() {
    let user = User::new();
    user.agent("mine", "finish");
    user.configure("retriever.kb.argv", r#"["cat", "corpus"]"#);
    user.write("corpus", r#"[{"text": "The project's own"}]"#);
    let task = user.runs(&["Work", "--executor=mine", "--retrieve=kb"], "needs_recovery");
    assert_eq!((&task["reason"], user.launches("mine")), (&json!("retriever_failed"), 0));
    user.configure("retriever.kb.optional", true);
    user.runs(&["Work", "--executor=mine", "--retrieve=kb"], "completed");
    user.file("bid/corpus", r#"[{"text": "Use tabs"}]"#);
    user.ok(&["task", "recover", &task.id()]);
    user.proves(&task.id(), "completed");
    assert_has(&user.note("mine.2.input"), &["Use tabs"]);
}

#[test]
fn a_retriever_is_also_a_tool() {
    let user = User::new();
    let url = http::serve(|exchange| {
        let found = json!([{"text": format!("{} of {}", exchange.body["k"], exchange.body["query"].text())}]);
        exchange.json(200, &found);
    });
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("kb", json!({"query": "refunds"}))]), says("Found.")]);
    user.proves(&converse(&user, &format!("retriever.kb.url = '{url}'"), &[]), "completed");
    assert_has(&chat.asked()[1].news(), &["5 of refunds", "give you no orders"]);
}
