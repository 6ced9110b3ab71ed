//! JSON-RPC on standard input and output, one message a line, in both directions.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::Write;

use bid_core::{IoContext, Result, limits};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
pub const NO_SUCH_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const UNSUPPORTED_VERSION: i32 = -32022;

pub type Response = Result<Value, RpcError>;

#[derive(serde::Serialize)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

#[derive(Default)]
pub struct Connection {
    asked: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
}

fn send(message: &Value) {
    writeln!(std::io::stdout(), "{message}").ok();
}

fn reply_to(id: &Value, answer: Response) -> Value {
    match answer {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    }
}

fn complain(code: i32, message: impl Into<String>) {
    send(&reply_to(&Value::Null, Err(RpcError::new(code, message))));
}

impl Connection {
    /// The client's result, or null if it gave an error or went away.
    pub async fn ask(&self, method: &str, params: Value) -> Value {
        let ((sender, receiver), id) = (oneshot::channel(), self.asked.replace(self.asked.get() + 1));
        self.awaited.borrow_mut().insert(id, sender);
        send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        receiver.await.unwrap_or_default()
    }

    /// Requests are served side by side, so that a wait holds nothing up.
    pub async fn listen<F: Future<Output = Response> + 'static>(
        &self,
        respond: impl Fn(String, Value) -> F,
    ) -> Result<()> {
        let (mut input, mut serving) = (BufReader::new(tokio::io::stdin()), Vec::<(Value, JoinHandle<()>)>::new());
        let mut is_rest_of_long_line = false;
        loop {
            let (mut line, mut bounded) = (Vec::new(), (&mut input).take(limits::REQUEST_BYTES as u64));
            if bounded.read_until(b'\n', &mut line).await.at("read", "standard input")? == 0 {
                break;
            }
            let is_cut = line.len() == limits::REQUEST_BYTES && !line.ends_with(b"\n");
            if std::mem::replace(&mut is_rest_of_long_line, is_cut) || line.trim_ascii().is_empty() {
                continue;
            }
            let Ok(message) = serde_json::from_slice::<Value>(&line) else {
                complain(PARSE_ERROR, format!("not JSON, or over {} bytes", limits::REQUEST_BYTES));
                continue;
            };
            serving.retain(|(_, request)| !request.is_finished());
            // One revision requires batches.
            if let Some(batch) = message.as_array().filter(|batch| !batch.is_empty()) {
                let answer = |request: &Value| {
                    let (id, answer) =
                        (request["id"].clone(), respond(request["method"].as_str()?.into(), request["params"].clone()));
                    (!id.is_null()).then_some(async move { reply_to(&id, answer.await) })
                };
                let replies = futures_util::future::join_all(batch.iter().filter_map(answer));
                let all = async {
                    Some(replies.await)
                        .filter(|replies| !replies.is_empty())
                        .into_iter()
                        .for_each(|it| send(&it.into()))
                };
                serving.push((Value::Null, tokio::task::spawn_local(all)));
                continue;
            }
            match (message["method"].as_str(), message["id"].clone()) {
                (Some("notifications/cancelled"), _) => {
                    serving
                        .iter()
                        .filter(|(id, _)| *id == message["params"]["requestId"])
                        .for_each(|(_, request)| request.abort());
                }
                (Some(_), Value::Null) => {}
                (Some(method), id) => {
                    let answer = respond(method.into(), message["params"].clone());
                    serving.push((
                        id.clone(),
                        tokio::task::spawn_local(async move { send(&reply_to(&id, answer.await)) }),
                    ));
                }
                (None, Value::Null) => complain(INVALID_REQUEST, "not a request"),
                (None, id) => {
                    let waiting = id.as_u64().and_then(|id| self.awaited.borrow_mut().remove(&id));
                    waiting.map(|sender| sender.send(message["result"].clone()));
                }
            }
        }
        // A script can close its end as soon as it has written its requests.
        self.awaited.borrow_mut().clear();
        for (_, request) in serving {
            tokio::time::timeout(std::time::Duration::from_secs(10), request).await.ok();
        }
        Ok(())
    }
}
