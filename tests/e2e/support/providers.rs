//! A scripted stand-in for the APIs that the real agents call.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::http::{self, Exchange};

#[derive(Clone)]
pub enum Step {
    Say(String),
    /// A call to the agent's shell tool.
    Shell(String),
    /// A call to an ACP agent's tool for writing a file.
    Write(PathBuf, &'static str),
    /// A call to one of BID's MCP tools.
    Bid(&'static str, Value),
    Effect(Value),
    /// The marker that completes whichever task the request is about.
    Finish,
    /// This answers every request until the script is replaced.
    Fail(u16),
}

impl Step {
    fn as_tool(&self, shell: &str) -> (String, String) {
        match self {
            Self::Shell(command) if shell == "bash" => {
                (shell.into(), json!({"command": command, "description": "A command"}).to_string())
            }
            Self::Shell(command) => (shell.into(), json!({"command": command}).to_string()),
            Self::Write(path, content) if shell == "bash" => {
                ("write".into(), json!({"filePath": path, "content": content}).to_string())
            }
            Self::Write(path, content) => {
                ("write_file".into(), json!({"file_path": path, "content": content}).to_string())
            }
            Self::Effect(call) => ("mcp__bid_effects__effect".into(), call.to_string()),
            Self::Bid(tool, arguments) => (format!("mcp__bid__{tool}"), arguments.to_string()),
            _ => unreachable!(),
        }
    }
}

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    /// For an agent that was dispatched, while `script` plays the one that dispatched it.
    dispatched: VecDeque<Step>,
    /// For agents that run at the same time, by the route that each calls.
    by_route: HashMap<&'static str, VecDeque<Step>>,
    requests: Vec<Value>,
}

pub struct Provider {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Provider {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { url: http::serve(move |exchange| answer(&shared, exchange)), state }
    }

    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().script = steps.into_iter().collect();
    }

    pub fn script_dispatched(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().dispatched = steps.into_iter().collect();
    }

    pub fn script_for(&self, agent: &str, steps: impl IntoIterator<Item = Step>) {
        let route = match agent {
            "codex" => "responses",
            "claude" => "messages",
            _ => "completions",
        };
        self.state.lock().unwrap().by_route.insert(route, steps.into_iter().collect());
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.iter().map(Value::to_string).collect()
    }

    /// The newest request of the agent's main conversation.
    pub fn last_request(&self) -> String {
        self.requests().pop().unwrap()
    }
}

/// The task whose brief a request holds.
pub fn task_in(request: &str) -> Option<String> {
    request.split("# Task ").skip(1).filter_map(|rest| rest.get(..8)).find(|id| id.ends_with("-001")).map(str::to_owned)
}

fn answer(state: &Mutex<State>, mut exchange: Exchange) {
    let route = exchange.path.split('?').next().unwrap().rsplit('/').next().unwrap().to_owned();
    let format = match route.as_str() {
        "responses" => responses,
        "messages" => messages,
        "completions" => chat,
        gemini if gemini.ends_with(":streamGenerateContent") => generate,
        _ => return exchange.json(404, &json!({"error": {"message": "not found"}})),
    };
    // Titles, summaries and probes come without tools, and take no step.
    let main = route == "responses" || exchange.body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    if let Some((model, _)) = route.split_once(':') {
        exchange.body["model"] = model.into();
        exchange.body["stream"] = true.into();
    }
    let state = &mut *state.lock().unwrap();
    state.requests.extend(main.then(|| exchange.body.clone()));
    if let Some(&Step::Fail(status)) = state.script.front() {
        let kind = if status == 429 { "rate_limit_error" } else { "authentication_error" };
        return exchange.json(status, &json!({"type": "error", "error": {"type": kind, "message": "scripted"}}));
    }
    let task = task_in(&exchange.body.to_string());
    let script = match state.by_route.get_mut(route.as_str()) {
        Some(own) => own,
        None if task.is_some() && !state.dispatched.is_empty() => &mut state.dispatched,
        None => &mut state.script,
    };
    let step = match main.then(|| script.pop_front()).flatten() {
        Some(Step::Finish) => super::stage::marker(&task.unwrap(), "finished", None),
        step => step.unwrap_or(Step::Say("aside".into())),
    };
    if exchange.body["stream"] != true {
        let message = json!({"role": "assistant", "content": "aside"});
        let whole = json!({"type": "message", "role": "assistant", "content": [{"type": "text", "text": "aside"}],
            "usage": {"input_tokens": 0, "output_tokens": 0}, "choices": [{"message": message, "finish_reason": "stop"}]});
        return exchange.json(200, &whole);
    }
    exchange.begin_events();
    for event in format(&step, &format!("n{}", fastrand::u64(..)), &exchange.body) {
        exchange.event(&event);
    }
    if route == "completions" {
        exchange.send("data: [DONE]\n\n");
    }
}

fn responses(step: &Step, id: &str, _: &Value) -> Vec<Value> {
    let item = match step {
        Step::Say(text) => {
            json!({"type": "message", "role": "assistant", "id": id, "content": [{"type": "output_text", "text": text}]})
        }
        Step::Shell(command) => json!({"type": "function_call", "id": id, "call_id": id, "name": "exec_command",
            "arguments": json!({"cmd": command}).to_string()}),
        Step::Effect(call) => json!({"type": "function_call", "id": id, "call_id": id, "namespace": "mcp__bid_effects",
            "name": "effect", "arguments": call.to_string()}),
        Step::Bid(tool, arguments) => json!({"type": "function_call", "id": id, "call_id": id, "namespace": "mcp__bid",
            "name": tool, "arguments": arguments.to_string()}),
        _ => unreachable!(),
    };
    let usage = json!({"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn messages(step: &Step, id: &str, request: &Value) -> Vec<Value> {
    let model = &request["model"];
    let (block, delta, ending) = match step {
        Step::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        call => {
            let (name, input) = call.as_tool("Bash");
            let delta = json!({"type": "input_json_delta", "partial_json": input});
            (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), delta, "tool_use")
        }
    };
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": [],
        "usage": {"input_tokens": 1000, "output_tokens": 0}});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "usage": {"output_tokens": 50}, "delta": {"stop_reason": ending}}),
        json!({"type": "message_stop"}),
    ]
}

fn generate(step: &Step, _: &str, _: &Value) -> Vec<Value> {
    let part = match step {
        Step::Say(text) => json!({"text": text}),
        call => {
            let (name, arguments) = call.as_tool("run_shell_command");
            json!({"functionCall": {"name": name, "args": arguments.parse::<Value>().unwrap()}})
        }
    };
    let usage = json!({"promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050});
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage}),
    ]
}

fn chat(step: &Step, id: &str, request: &Value) -> Vec<Value> {
    let model = &request["model"];
    let shell = if request["tools"].to_string().contains(r#""name":"bash""#) { "bash" } else { "terminal" };
    let (delta, ending) = match step {
        Step::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        call => {
            let (name, arguments) = call.as_tool(shell);
            let call =
                json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let chunk = |choices: Value, usage: Value| json!({"id": id, "object": "chat.completion.chunk", "model": model, "choices": choices, "usage": usage});
    vec![
        chunk(json!([{"index": 0, "delta": delta}]), Value::Null),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": ending}]), Value::Null),
        chunk(json!([]), json!({"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050})),
    ]
}
