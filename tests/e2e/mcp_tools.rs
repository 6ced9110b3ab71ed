//! MCP servers as a model's tools.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::json;

use crate::conversations::converse;
use crate::support::chat::{Chat, calls, says};
use crate::support::process::Background;
use crate::support::tools::installed;
use crate::support::{Json, User, assert_has, eventually};

/// The table of the scripted server, which also lists `extra`.
fn shop(user: &User, extra: &[&str]) -> String {
    let script = user.file("server.py", include_str!("mcp_server.py"));
    format!("[mcp.shop]\nargv = {}\n", json!([&["python3", &script], extra].concat()))
}

#[test]
fn an_error_reply_is_a_failure_and_a_server_that_acts_and_dies_halts_the_task() {
    let user = User::new();
    if !user.borrow("python3") {
        return;
    }
    let charge = |then: &str| calls(&[("charge", json!({"then": then}))]);
    let script = vec![charge("fail"), charge("refuse"), charge("ask"), charge("die"), says("Charged.")];
    let chat = Chat::scripted(&user, "openai", script);
    let id = converse(&user, &shop(&user, &[]), &[]);
    let task = user.ends(&id, "needs_recovery");
    assert_eq!(task["callable"], json!(["shop_peek", "charge"]));
    assert_eq!(task["effects"].each("state"), ["failed", "failed", "done", "unknown"]);
    let told = ["did fail", "no such card", "does not support elicitation"];
    assert_eq!(chat.asked().len(), told.len() + 1);
    chat.asked()[1..].iter().zip(told).for_each(|(asked, told)| assert_has(&asked.news(), &[told]));
    user.ok(&["task", "recover", &id, "--happened"]);
    user.proves(&id, "completed");
    assert_eq!(user.acts(), ["charge fail", "charge refuse", "charge ask", "charge die"]);
}

#[test]
fn a_tool_is_a_side_effect_unless_its_server_is_trusted_or_the_file_says_otherwise() {
    let user = User::new();
    if !user.borrow("python3") {
        return;
    }
    Chat::scripted(&user, "openai", vec![calls(&[("shop_peek", json!({}))]), says("Seen.")]);
    let cases = [
        ("", "side_effect"),
        ("trust_annotations = true", "read_only"),
        ("safety.'shop.peek' = 'idempotent'", "idempotent"),
    ];
    for (setting, safety) in cases {
        let task = user.ends(&converse(&user, &(shop(&user, &[]) + setting), &[]), "completed");
        assert_eq!(task["effects"].each("safety"), [safety]);
    }
}

#[test]
fn a_bad_list_of_tools_is_refused_at_submit_and_a_grant_keeps_a_server_from_starting() {
    let user = User::new();
    if !user.borrow("python3") {
        return;
    }
    let refused =
        |tools: String, code| user.refused(&["task", "submit", "Go", "--tools", &user.file("t.toml", tools)], code);
    let cases = [
        (r#"{"name": "charge", "inputSchema": {"type": "object"}}"#, "", "`charge`: that name is taken"),
        (r#"{"name": "a b", "inputSchema": {"type": "object"}}"#, "", "`a b`: a tool's name"),
        (r#"{"name": "a", "inputSchema": {"type": "array"}}"#, "", "`a`: its schema: at /type"),
        (r#"{"name": "a", "inputSchema": {"type": "object"}}"#, "safety.chrage = 'read_only'", "no tool `chrage`"),
    ];
    for (tool, setting, expected) in cases {
        assert_has(&refused(shop(&user, &[tool]) + setting, "invalid_flow"), &["[mcp.shop]", expected]);
    }
    assert_has(&refused("mcp.gone.argv = ['no-such-server']".into(), "tool_server_failed"), &["no-such-server"]);
    let (tools, grant) =
        (user.file("t.toml", "mcp.shop.argv = ['touch', 'ran']"), user.file("grant", user.text(&["grant"])));
    user.refused(&["task", "submit", "Go", "--tools", &tools, "--grant", &grant], "grant_exceeded");
    assert!(!user.has("ran"));
}

#[test]
fn a_published_server_supplies_a_tool() {
    let Some(tools) = installed("a published MCP server") else { return };
    let user = User::new();
    user.link(&tools.join("mcp-time/bin/mcp-server-time"), "mcp-server-time");
    let convert = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("convert_time", convert)]), says("Nine in the evening.")]);
    let task = user
        .proves(&converse(&user, "[mcp.time]\nargv = ['mcp-server-time']\nonly = ['convert_time']", &[]), "completed");
    assert_eq!(task["callable"], json!(["convert_time"]));
    assert_has(&chat.asked()[1].news(), &["T21:00:00+09:00"]);
}

#[test]
fn the_official_sdk_serves_a_tool_over_http() {
    let Some(tools) = installed("the MCP SDK") else { return };
    let (user, port) = (User::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let server = format!(
        "from mcp.server import MCPServer\nserver = MCPServer('sums')\n\
         @server.tool()\ndef add(a: int, b: int) -> int: return a + b\n\
         server.run('streamable-http', host='127.0.0.1', port={port})"
    );
    let mut python = user.other(tools.join("python/bin/python"));
    let _server = Background(python.args(["-c", &server]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    let chat = Chat::scripted(&user, "openai", vec![calls(&[("add", json!({"a": 4000, "b": 321}))]), says("Added.")]);
    user.ends(&converse(&user, &format!("mcp.sums.url = 'http://127.0.0.1:{port}/mcp'"), &[]), "completed");
    assert_has(&chat.asked()[1].news(), &["4321"]);
}
