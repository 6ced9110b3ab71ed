//! `bidctl mcp`: the task commands over MCP, for agents whose sandboxes refuse the spool.

mod caller;
mod guard;
mod reading;
mod tools;
mod wire;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use bid_core::Result;
use serde_json::{Value, json};

use crate::client::Client;
use caller::Caller;
use wire::{Connection, RpcError};

/// Newest first. The first has no `initialize`: each request says who is asking.
const VERSIONS: [&str; 5] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const META: &str = "io.modelcontextprotocol";

pub struct McpServer {
    client: Client,
    peer: Connection,
    effects_only: bool,
    /// What a client of an older revision said of itself when it connected.
    greeting: RefCell<Value>,
    /// What the user has been asked to approve, by the state that their client is to send back.
    questions: RefCell<HashMap<String, String>>,
}

pub async fn serve(client: Client, effects_only: bool) -> Result<()> {
    let (peer, greeting, questions) = Default::default();
    let server = Rc::new(McpServer { client, peer, effects_only, greeting, questions });
    let respond = |method: String, params: Value| {
        let server = server.clone();
        async move { server.respond(&method, params).await }
    };
    tokio::task::LocalSet::new().run_until(server.peer.listen(respond)).await
}

impl McpServer {
    async fn respond(&self, method: &str, params: Value) -> wire::Response {
        let requested = &params["_meta"][format!("{META}/protocolVersion")];
        if !requested.is_null() && !VERSIONS.iter().any(|version| requested == version) {
            let data = json!({"supported": VERSIONS, "requested": requested});
            return Err(RpcError {
                data: Some(data),
                ..RpcError::new(wire::UNSUPPORTED_VERSION, "that protocol version is not supported")
            });
        }
        let (caller, info) = (Caller::new(self, &params), json!({"name": "bid", "version": env!("CARGO_PKG_VERSION")}));
        let mut result = match method {
            "initialize" => {
                let version =
                    VERSIONS[1..].iter().find(|version| params["protocolVersion"] == **version).unwrap_or(&VERSIONS[1]);
                self.greeting.replace(params.clone());
                return Ok(json!({"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}));
            }
            "server/discover" => json!({"supportedVersions": VERSIONS, "capabilities": {"tools": {}}}),
            "ping" => json!({}),
            "tools/list" => json!({"tools": tools::list(self)}),
            "tools/call" => self.call(&caller).await?,
            _ => return Err(RpcError::new(wire::NO_SUCH_METHOD, format!("there is no method {method}"))),
        };
        if caller.is_stateless || method == "server/discover" {
            result["resultType"] =
                json!(if result.get("inputRequests").is_some() { "input_required" } else { "complete" });
            result["_meta"] = json!({format!("{META}/serverInfo"): info});
            if method != "tools/call" {
                result["ttlMs"] = json!(0);
                result["cacheScope"] = json!("private");
            }
        }
        Ok(result)
    }

    async fn call(&self, caller: &Caller<'_>) -> wire::Response {
        let name = &caller.params["name"];
        let tool = name.as_str().and_then(|name| name.parse().ok()).filter(|tool| tools::is_offered(self, *tool));
        let tool = tool.ok_or_else(|| RpcError::new(wire::INVALID_PARAMS, format!("there is no tool {name}")))?;
        let result = tools::call(caller, tool).await;
        if let Some(question) = caller.question.take() {
            return Ok(question);
        }
        let (is_error, value) = (result.is_err(), result.unwrap_or_else(|error| json!({"error": error})));
        Ok(
            json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value, "isError": is_error}),
        )
    }
}
