//! One request to an MCP server. It runs as a program of its own, so that a call is supervised like any other effect.

use std::collections::HashMap;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use bid_core::flow::{McpCall, McpServer, UNKNOWN};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::http;

/// The hidden subcommand that calls [`serve`].
pub const HELPER: &str = "mcp-request";

const FAILED: u8 = 1;
/// For a server to start and answer its first request, which may include downloading it.
const PATIENCE: Duration = Duration::from_secs(60);
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    List(McpServer),
    Call(McpCall),
}

/// With no handler of ours, the client declines whatever a server asks of the user.
struct Connection {
    client: RunningService<RoleClient, ()>,
    child: Option<Child>,
}

/// Prints the list of tools as JSON, or a tool's result as text, and gives the exit code that says whether it took effect.
pub async fn serve(request: Request) -> u8 {
    let (Request::List(server) | Request::Call(McpCall { server, .. })) = &request;
    let connection = match within_patience(connect(server)).await {
        Ok(connection) => connection,
        Err(problem) => return say(FAILED, format!("the server did not start: {problem}")),
    };
    let code = match request {
        Request::List(_) => {
            let listing = async { connection.client.list_all_tools().await.map_err(|error| error.to_string()) };
            match within_patience(listing).await {
                Ok(tools) => print(0, &json!(tools).to_string()),
                Err(problem) => say(FAILED, problem),
            }
        }
        Request::Call(call) => call_tool(&connection, call).await,
    };
    connection.close().await;
    code
}

async fn within_patience<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(format!("no answer in {} s", PATIENCE.as_secs())))
}

async fn call_tool(connection: &Connection, McpCall { tool, arguments, .. }: McpCall) -> u8 {
    let call = CallToolRequestParams::new(tool).with_arguments(arguments.as_object().cloned().unwrap_or_default());
    match connection.client.call_tool(call).await {
        Ok(result) if result.is_error == Some(true) => {
            print(say(FAILED, "the tool reports an error".into()), &text_of(&json!(result)))
        }
        Ok(result) => print(0, &text_of(&json!(result))),
        // The client makes up an error reply of its own when an HTTP session ends under a call.
        Err(ServiceError::McpError(error))
            if !["Session expired", "streamable HTTP"].iter().any(|ours| error.message.starts_with(ours)) =>
        {
            say(FAILED, format!("the server refused: {}", error.message))
        }
        Err(error) => say(UNKNOWN as u8, format!("the call was sent, and then: {error}")),
    }
}

fn text_of(result: &Value) -> String {
    let part = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()).or(part["uri"].as_str())
    {
        Some(text) => text.to_owned(),
        None => format!("({} is left out)", part["type"].as_str().unwrap_or("content")),
    };
    let parts = Vec::from_iter(result["content"].as_array().into_iter().flatten().map(part));
    match result.get("structuredContent") {
        Some(structured) if parts.is_empty() => structured.to_string(),
        _ => parts.join("\n"),
    }
}

/// The handshake that most servers know comes first, since some of those end on a method that they do not know.
async fn connect(server: &McpServer) -> Result<Connection, String> {
    let current = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    match open(server, ClientLifecycleMode::Initialize).await {
        Ok(connection) => Ok(connection),
        Err(problem) => open(server, current).await.map_err(|_| problem),
    }
}

async fn open(server: &McpServer, lifecycle: ClientLifecycleMode) -> Result<Connection, String> {
    if let Some(url) = &server.url {
        // A redirect would carry secret headers to wherever it points.
        let http = http::builder(url).redirect(Policy::none()).build().map_err(|error| http::cause(&error))?;
        // A call must never be sent again on our own account.
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers(server)?)
            .reinit_on_expired_session(false);
        let client = ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(http, config), lifecycle).await;
        return Ok(Connection { client: client.map_err(|error| error.to_string())?, child: None });
    }
    let (program, arguments) = server.argv.split_first().ok_or("it has no program")?;
    let mut command = Command::new(program);
    command.args(arguments).envs(&server.env).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| format!("{program}: {error}"))?;
    let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
    let client = ().serve_with_lifecycle(pipes, lifecycle).await.map_err(|error| error.to_string())?;
    Ok(Connection { client, child: Some(child) })
}

fn headers(server: &McpServer) -> Result<HashMap<HeaderName, HeaderValue>, String> {
    let secret = |(header, name): (&String, &String)| (header.clone(), std::env::var(name).unwrap_or_default());
    let header = |(name, value): (String, String)| {
        name.parse().ok().zip(value.parse().ok()).ok_or(format!("the header {name} is not valid"))
    };
    server.headers.clone().into_iter().chain(server.secret_headers.iter().map(secret)).map(header).collect()
}

impl Connection {
    async fn close(self) {
        let closing = async {
            self.client.cancel().await.ok();
            if let Some(mut child) = self.child {
                child.wait().await.ok();
            }
        };
        tokio::time::timeout(TIME_TO_EXIT, closing).await.ok();
    }
}

fn print(code: u8, text: &str) -> u8 {
    writeln!(std::io::stdout(), "{text}").ok();
    code
}

fn say(code: u8, words: String) -> u8 {
    writeln!(std::io::stderr(), "{words}").ok();
    code
}
