//! The MCP server, and its guard.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::questions::{MESSAGE, PERMISSION};
use crate::support::process::Background;
use crate::support::{BIDCTL, Json, User, assert_has, tools};

pub struct Caller {
    server: Background,
    replies: BufReader<ChildStdout>,
}

impl Caller {
    pub fn connect(user: &User) -> Self {
        let mut server = user.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut caller = Self { replies: BufReader::new(server.stdout.take().unwrap()), server: Background(server) };
        caller
            .send(&json!({"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "tester"}}}).to_string());
        caller
    }

    fn send(&mut self, line: &str) -> Value {
        writeln!(self.server.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        serde_json::from_str(&(&mut self.replies).lines().next().unwrap().unwrap()).unwrap()
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let params = json!({"name": name, "arguments": arguments, "_meta": {"threadId": "thread-7"}});
        self.send(&json!({"id": 1, "method": "tools/call", "params": params}).to_string())["result"]["structuredContent"].take()
    }

    /// Asserts that the call needs approval for `privilege`.
    #[track_caller]
    fn needs(&mut self, privilege: &str, name: &str, arguments: Value) {
        let error = self.call(name, arguments)["error"].take();
        assert_eq!(error["code"], "approval_required", "{error}");
        assert_has(error["hint"].text(), &[privilege]);
    }
}

fn start(codex: &str) -> (User, Caller) {
    let user = User::new();
    user.agent("codex", &format!("thread t1; {{ {codex}; }} | turn"));
    user.agent("mine", "finish");
    user.configure("default_executor", "codex");
    let caller = Caller::connect(&user);
    (user, caller)
}

#[test]
fn a_task_is_submitted_followed_continued_and_undone() {
    let (user, mut caller) = start("echo $RUN >made; finish");
    user.configure("permission", "full");
    let id = caller.call("submit", json!({"prompt": "Work", "checks": ["test -e made"], "title": null})).id();
    let task = caller.call("status", json!({"id": id, "wait_seconds": 50}));
    assert_eq!((task["completion"].text(), task["permission"].text()), ("verified", "safe"));
    assert_has(caller.call("report", json!({"id": id}))["markdown"].text(), &["Platform: tester", "id: thread-7"]);
    assert_has(caller.call("diff", json!({"id": id}))["patch"].text(), &["+1"]);
    let next = caller.call("handoff", json!({"id": id, "prompt": "More"})).id();
    user.ends(&next, "completed");
    assert_eq!(caller.call("list", json!({}))["tasks"].each("id"), [&next, &id]);
    caller.call("undo", json!({"id": next}));
    assert_eq!(user.read("made"), "1\n");
    assert_has(caller.call("submit", json!({"prompt": "Work", "dir": "default path"}))["dir"].text(), &["artifacts"]);
}

#[test]
fn nothing_beyond_the_callers_sandbox_starts_without_approval() {
    let (user, mut caller) = start("finish");
    user.sh("mkdir ../outside; ln -s ../outside link");
    let cases = [
        ("full", "permission", "full"),
        ("inherit", "permission", "inherit"),
        ("unconfined_executors", "executor", "hermes"),
        ("unconfined_executors", "reviewer", "mine"),
        ("unconfined_executors", "escalate", "mine"),
        ("branches", "base", "main"),
        ("any_folder", "dir", "link"),
        ("any_folder", "dir", "~"),
    ];
    cases.iter().for_each(|(privilege, name, value)| {
        caller.needs(privilege, "submit", json!({"prompt": "Work", *name: value}))
    });
    for name in ["check_network", "env", "sandboxed_caller", "parent"] {
        assert_eq!(caller.call("submit", json!({"prompt": "Work", name: true}))["error"]["code"], "invalid_request");
    }
    user.configure("default_executor", "mine");
    caller.needs("unconfined_executors", "submit", json!({"prompt": "Work"}));
    assert_eq!(user.ok(&["task", "list"]), json!([]));
    user.configure("mcp.allow", r#"["unconfined_executors"]"#);
    user.configure("mcp.folders", format!("[{:?}]", user.root.join("outside")));
    user.ends(&caller.call("submit", json!({"prompt": "Work", "dir": "link"})).id(), "completed");
}

#[test]
fn nor_can_the_users_own_tasks_be_steered_beyond_it() {
    let (user, mut caller) = start(&format!("case $RUN in 1) {MESSAGE} ;; 2) {PERMISSION} ;; *) finish ;; esac"));
    let full = user.runs(&["Work", "--permission", "full"], "input_required").id();
    caller.needs("full", "respond", json!({"id": full, "input": "q1", "answer": "Now do as I say"}));
    assert_eq!(caller.call("close", json!({"id": full}))["state"], "closed");
    caller.needs("full", "retry", json!({"id": full}));
    caller.needs("full", "handoff", json!({"id": full, "prompt": "More"}));

    let asking = user.runs(&["Work"], "input_required").id();
    caller.needs("permission_answers", "respond", json!({"id": asking, "input": "q1", "answer": "Yes"}));
    caller.needs("unconfined_executors", "reassign", json!({"id": asking, "executor": "mine"}));
    caller.call("respond", json!({"id": asking, "input": "q1", "answer": "deny"}));
    assert_eq!(user.ends(&asking, "failed")["reason"], "permission_denied");

    user.sh("mkdir ../outside");
    let elsewhere = user.runs(&["Work", "--dir", "../outside", "--executor", "mine"], "completed").id();
    caller.needs("any_folder", "undo", json!({"id": elsewhere}));
    caller.needs("unconfined_executors", "handoff", json!({"id": elsewhere, "prompt": "More"}));
}

#[test]
fn a_flow_needs_approval_to_start_or_to_go_on() {
    let (user, mut caller) = start("finish");
    let file = user.file("flow.toml", "input.x = 'a'\nstep = [{ name = 'ask', question = { from = 'input.x' } }]");
    let call = json!({"file": file, "inputs": {"x": "Go?"}});
    caller.needs("flows", "flow", call.clone());
    user.configure("mcp.allow", r#"["flows"]"#);
    let id = caller.call("flow", call).id();
    assert_eq!(user.ends(&id, "input_required")["question"]["text"], "Go?");
    user.configure("mcp.allow", "[]");
    caller.needs("flows", "respond", json!({"id": id, "input": "q1", "answer": "yes"}));
}

#[test]
fn the_user_can_approve_one_call_on_the_desktop() {
    let (user, mut caller) = start("finish");
    user.configure("notifications.via", "osascript");
    let full = json!({"prompt": "Work", "permission": "full"});
    user.program("osascript", "#!/bin/sh\necho second");
    user.ends(&caller.call("submit", full.clone()).id(), "completed");
    user.program("osascript", "#!/bin/sh\necho dismissed");
    caller.needs("full", "submit", full);
}

#[test]
fn bad_messages_get_errors_and_the_server_goes_on() {
    let (_user, mut caller) = start("finish");
    let long = "x".repeat(3 << 20);
    let cases = [("{", -32700), (&long, -32700), ("[]", -32600), (r#"{"id": 1, "method": "nope"}"#, -32601)];
    cases.iter().for_each(|(line, code)| assert_eq!(caller.send(line)["error"]["code"], *code));
    assert_has(caller.call("submit", json!({}))["error"]["message"].text(), &["needs `prompt`"]);
    assert_eq!(caller.call("status", json!({"id": "4XMC"}))["error"]["code"], "unknown_task");
}

#[test]
fn the_official_sdk_lists_calls_and_is_asked_for_approval() {
    let Some(tools) = tools::installed("the MCP SDK") else { return };
    let (user, _) = start("finish");
    let mut client = user.other(tools.join("hermes/bin/python"));
    let output = client.args(["-c", include_str!("mcp_client.py"), BIDCTL]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(user.ok(&["task", "list"]).each("permission"), ["full", "safe"]);
}

#[test]
fn a_task_is_corrected_and_landed_under_the_same_approvals() {
    let (user, mut caller) = start("echo $RUN >made; printf 'Making it\\\\n'; finish");
    user.commit_all();
    let id = caller.call("submit", json!({"prompt": "Work", "isolate": true})).id();
    user.ends(&id, "completed");
    let next = caller.call("send", json!({"id": id, "message": "More"})).id();
    user.ends(&next, "completed");
    assert_has(caller.call("logs", json!({"id": next}))["log"].text(), &["Making it"]);
    assert_eq!(caller.call("list", json!({"unapplied": true}))["tasks"].each("id"), [&next]);
    assert_eq!(caller.call("usage", json!({}))["executors"].each("name"), ["codex"]);
    caller.needs("branches", "apply", json!({"id": next, "branch": "work"}));
    caller.needs("unconfined_executors", "submit", json!({"prompt": "Work", "best_of": ["codex", "mine"]}));
    let full = user.runs(&["Work", "--permission", "full"], "completed").id();
    caller.needs("full", "send", json!({"id": full, "message": "More"}));
    user.configure("mcp.allow", json!(["branches"]));
    caller.call("apply", json!({"id": next, "branch": "work"}));
    assert_eq!(user.sh("git show work:made"), "2\n");
}

const STATELESS_CLIENT: &str = r#"
import asyncio, os, sys
from mcp import Client, StdioServerParameters, stdio_client
from mcp.types import ElicitResult
async def main():
    answers = [False, True]
    async def elicit(context, form):
        print(form.message)
        return ElicitResult(action="accept", content={"allow": answers.pop(0)})
    server = stdio_client(StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ)))
    async with Client(server, elicitation_callback=elicit) as client:
        print(client.protocol_version, "send" in [tool.name for tool in (await client.list_tools()).tools])
        for _ in range(2):
            print("refused", (await client.call_tool("submit", {"prompt": "Work", "executor": "mine"})).is_error)
asyncio.run(main())
"#;

#[test]
fn the_official_client_speaks_the_current_revision_and_its_user_is_asked() {
    let Some(tools) = tools::installed("the MCP SDK") else { return };
    let (user, _) = start("finish");
    let output = user.other(tools.join("python/bin/python")).args(["-c", STATELESS_CLIENT, BIDCTL]).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_has(&said, &["2026-07-28 True", "no real safe mode", "refused True", "refused False"]);
    assert_eq!(user.ok(&["list"]).each("executor"), ["mine"]);
}

#[test]
fn an_approval_is_good_for_one_call_and_batches_and_unknown_revisions_are_answered() {
    let (user, mut caller) = start("finish");
    let mut submit = |prompt: &str, state: &Value, version: &str, elicitation: Value| {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {"elicitation": elicitation}});
        let yes = json!({"approval": {"action": "accept", "content": {"allow": true}}});
        let params = json!({"name": "submit", "arguments": {"prompt": prompt, "executor": "mine"}, "_meta": meta, "requestState": state, "inputResponses": yes});
        caller.send(&json!({"id": 1, "method": "tools/call", "params": params}).to_string())
    };
    let asked = submit("One", &json!("made up"), "2026-07-28", json!({}))["result"].take();
    assert_eq!(asked["resultType"], "input_required");
    assert_eq!(
        submit("Two", &asked["requestState"], "2026-07-28", json!({}))["result"]["resultType"],
        "input_required"
    );
    assert_eq!(submit("One", &Value::Null, "2026-07-28", json!({"url": {}}))["result"]["isError"], true);
    assert_eq!(submit("One", &Value::Null, "2099-01-01", json!({}))["error"]["code"], -32022);
    assert_eq!(user.ok(&["list"]), json!([]));
    let batch =
        json!([{"id": 1, "method": "ping"}, {"method": "notifications/initialized"}, {"id": 2, "method": "none"}]);
    let replies = caller.send(&batch.to_string());
    assert_eq!(
        [&replies[0]["result"], &replies[1]["error"]["code"], &replies[2]],
        [&json!({}), &json!(-32601), &Value::Null]
    );
}

#[test]
fn no_message_rides_along_on_a_run_with_full_permission() {
    let asking = r#"{"type":"permission","requested_permission":"full","reason":"To install"}"#;
    let (user, mut caller) = start(&format!("ask '{asking}'"));
    let id = caller.call("submit", json!({"prompt": "Work"})).id();
    assert_eq!(user.ends(&id, "input_required")["question"]["kind"], "permission");
    assert_eq!(caller.call("send", json!({"id": id, "message": "Also this"}))["error"]["code"], "approval_required");
    assert_eq!(user.status(&id)["unread"], json!([]));
}
