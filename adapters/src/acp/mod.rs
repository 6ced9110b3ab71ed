//! The client's side of the Agent Client Protocol, for one turn of one session.
//!
//! `bidctl` runs itself as a helper under the supervisor. It starts the agent and prints a [`Report`] a line, so to the
//! rest of BID an ACP agent is one more program that streams JSON.

mod permission;
mod updates;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, EnvVariable, InitializeRequest, LoadSessionRequest, McpServer, McpServerStdio, NewSessionRequest,
    PromptRequest, RequestPermissionRequest, SessionId, SessionNotification, SetSessionConfigOptionRequest, StopReason,
    TextContent,
};
use agent_client_protocol::{Agent, Client, Error as AcpError, ErrorCode, Lines};
use bid_core::config::environment;
use bid_core::run::{Access, Fault, FaultKind};
use bid_core::usage::Usage;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::agent::{EFFECTS_SERVER, Happening, api_fault, fault};
use permission::Gate;
use updates::Updates;

/// The hidden subcommand that calls [`converse`].
pub const HELPER: &str = "acp";

/// What the helper is told on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub message: String,
    pub access: Access,
    pub session: Option<String>,
    pub model: Option<String>,
    /// The `bidctl` that serves the task's effects.
    pub effects: Option<PathBuf>,
    /// The pipe on which the user's answers come.
    pub answers: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "acp", rename_all = "snake_case")]
pub enum Report {
    /// Only of an agent that can load it again.
    Session {
        id: String,
    },
    Happened {
        happening: Happening,
    },
    Asks {
        number: u32,
        call: String,
    },
    Denied {
        call: String,
    },
    Ended {
        message: String,
        usage: Usage,
        fault: Option<Fault>,
    },
}

impl Report {
    fn print(&self) {
        writeln!(io::stdout(), "{}", serde_json::json!(self)).ok();
    }
}

fn lock(updates: &Mutex<Updates>) -> MutexGuard<'_, Updates> {
    updates.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the agent `argv` for one turn. How that went is in the last report.
pub async fn converse(turn: Turn, argv: &[String]) -> io::Result<()> {
    let mut command = tokio::process::Command::new(&argv[0]);
    let mut agent = command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (input, output) = agent.stdin.take().zip(agent.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let outgoing = futures_util::sink::unfold(input, async |mut input, line: String| {
        input.write_all(format!("{line}\n").as_bytes()).await.map(|()| input)
    });
    let incoming = futures_util::stream::unfold(BufReader::new(output).lines(), async |mut lines| {
        lines.next_line().await.transpose().map(|line| (line, lines))
    });
    let (folder, updates) = (std::env::current_dir()?, Arc::<Mutex<Updates>>::default());
    let mut gate = Gate::open(turn.access, folder.clone(), &turn.answers)?;
    let [told, asked] = [updates.clone(), updates.clone()];
    let ending = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                lock(&told).read(notification.update);
                Ok(())
            },
            agent_client_protocol::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let call = lock(&asked).complete(request.tool_call);
                responder.respond(gate.decide(&call, &request.options).await)
            },
            agent_client_protocol::on_receive_request!(),
        )
        .connect_with(Lines::new(outgoing, incoming), async |agent| take_turn(&agent, &turn, folder, &updates).await)
        .await;
    let (usage, fault) = ending.unwrap_or_else(|error| (Usage::default(), Some(fault_of(&error))));
    let message = lock(&updates).end_message();
    Report::Ended { message, usage, fault }.print();
    // Its input has closed, and it may still be saving the session.
    tokio::time::timeout(std::time::Duration::from_secs(3), agent.wait()).await.ok();
    Ok(())
}

async fn take_turn(
    agent: &ConnectionTo<Agent>,
    turn: &Turn,
    folder: PathBuf,
    updates: &Mutex<Updates>,
) -> Result<(Usage, Option<Fault>), AcpError> {
    let greeting = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
    let servers = Vec::from_iter(turn.effects.clone().map(effects_server));
    let session = match &turn.session {
        Some(id) => {
            let load = LoadSessionRequest::new(id.clone(), folder).mcp_servers(servers);
            if let Err(error) = agent.send_request(load).block_task().await {
                return Ok((Usage::default(), Some(fault(FaultKind::SessionUnknown, &error.message))));
            }
            SessionId::from(id.clone())
        }
        None => agent.send_request(NewSessionRequest::new(folder).mcp_servers(servers)).block_task().await?.session_id,
    };
    if greeting.agent_capabilities.load_session {
        Report::Session { id: session.to_string() }.print();
    }
    if let Some(model) = &turn.model {
        let choice = SetSessionConfigOptionRequest::new(session.clone(), "model", model.as_str());
        if let Err(error) = agent.send_request(choice).block_task().await {
            let detail = format!("it would not take the model {model}: {}", error.message);
            return Ok((Usage::default(), Some(fault(FaultKind::Other, &detail))));
        }
    }
    lock(updates).begin();
    let prompt = PromptRequest::new(session, vec![ContentBlock::Text(TextContent::new(turn.message.clone()))]);
    let reply = agent.send_request(prompt).block_task().await?;
    let usage = reply.usage.map(|usage| Usage {
        input_tokens: usage.input_tokens.max(usage.total_tokens.saturating_sub(usage.output_tokens)),
        cached_tokens: usage.cached_read_tokens.unwrap_or(0),
        output_tokens: usage.output_tokens,
        ..Usage::default()
    });
    let fault = match reply.stop_reason {
        StopReason::EndTurn => None,
        StopReason::MaxTokens | StopReason::MaxTurnRequests => Some(fault(FaultKind::Budget, "its limit for one turn")),
        StopReason::Refusal => Some(fault(FaultKind::Other, "its model refused")),
        _ => Some(fault(FaultKind::Other, "it cancelled its turn")),
    };
    Ok((usage.unwrap_or_default(), fault))
}

fn effects_server(bidctl: PathBuf) -> McpServer {
    let names = environment::WHEREABOUTS.iter().chain(&[environment::TASK_ID, "XDG_DATA_HOME", "HOME"]);
    let variables = names.filter_map(|name| Some(EnvVariable::new(*name, std::env::var(name).ok()?)));
    let arguments = EFFECTS_SERVER.map(str::to_owned).into();
    McpServer::Stdio(McpServerStdio::new("bid_effects", bidctl).args(arguments).env(variables.collect()))
}

fn fault_of(error: &AcpError) -> Fault {
    let detail = format!("{} {}", error.message, error.data.as_ref().map(ToString::to_string).unwrap_or_default());
    match error.code {
        ErrorCode::AUTH_REQUIRED => fault(FaultKind::Authentication, &detail),
        // Gemini CLI gives its provider's HTTP status as the code.
        code => api_fault(u64::try_from(i32::from(code)).ok(), &detail),
    }
}
