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

pub type Response = Result<Value, (i32, String)>;

#[derive(Default)]
pub struct Connection {
    asked: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    writeln!(std::io::stdout(), "{message}").ok();
}

fn reply(id: &Value, answer: Response) {
    send(match answer {
        Ok(result) => json!({"id": id, "result": result}),
        Err((code, message)) => json!({"id": id, "error": {"code": code, "message": message}}),
    });
}

impl Connection {
    /// The client's result, or null if it gave an error or went away.
    pub async fn ask(&self, method: &str, params: Value) -> Value {
        let ((sender, receiver), id) = (oneshot::channel(), self.asked.replace(self.asked.get() + 1));
        self.awaited.borrow_mut().insert(id, sender);
        send(json!({"id": id, "method": method, "params": params}));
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
                reply(&Value::Null, Err((PARSE_ERROR, format!("not JSON, or over {} bytes", limits::REQUEST_BYTES))));
                continue;
            };
            serving.retain(|(_, request)| !request.is_finished());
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
                    serving.push((id.clone(), tokio::task::spawn_local(async move { reply(&id, answer.await) })));
                }
                (None, Value::Null) => reply(&Value::Null, Err((INVALID_REQUEST, "not a request".into()))),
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
