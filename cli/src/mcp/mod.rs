//! `bidctl mcp`: the task commands over MCP, for agents whose sandboxes refuse the spool.

mod guard;
mod reading;
mod tools;
mod wire;

use std::cell::RefCell;
use std::rc::Rc;

use bid_core::Result;
use serde_json::{Value, json};

use crate::client::Client;
use wire::Connection;

/// Newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub struct McpSession {
    client: Client,
    peer: Connection,
    effects_only: bool,
    /// What the client said of itself when it connected.
    caller: RefCell<Value>,
}

pub async fn serve(client: Client, effects_only: bool) -> Result<()> {
    let session = Rc::new(McpSession { client, peer: Connection::default(), effects_only, caller: RefCell::default() });
    let respond = |method: String, params: Value| {
        let session = session.clone();
        async move { session.respond(&method, params).await }
    };
    tokio::task::LocalSet::new().run_until(session.peer.listen(respond)).await
}

impl McpSession {
    async fn respond(&self, method: &str, params: Value) -> wire::Response {
        match method {
            "initialize" => {
                let version =
                    VERSIONS.iter().find(|version| params["protocolVersion"] == **version).unwrap_or(&VERSIONS[0]);
                self.caller.replace(params);
                let info = json!({"name": "bid", "version": env!("CARGO_PKG_VERSION")});
                Ok(json!({"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}))
            }
            "ping" => Ok(json!({})),
            "tools/list" => Ok(json!({"tools": tools::list(self)})),
            "tools/call" => {
                let tool = params["name"]
                    .as_str()
                    .and_then(|name| name.parse().ok())
                    .filter(|tool| tools::is_offered(self, *tool));
                let tool =
                    tool.ok_or_else(|| (wire::INVALID_PARAMS, format!("there is no tool {}", params["name"])))?;
                let result = tools::call(self, tool, &params).await;
                let (is_error, value) = (result.is_err(), result.unwrap_or_else(|error| json!({"error": error})));
                Ok(
                    json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value, "isError": is_error}),
                )
            }
            _ => Err((wire::NO_SUCH_METHOD, format!("there is no method {method}"))),
        }
    }
}
