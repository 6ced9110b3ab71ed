//! A model that calls tools, in each wire format. Its reply depends only on the request, so it can be asked again.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::User;
use super::http::{self, Exchange};

/// `plain` is a llama.cpp whose model has no tool calls.
pub const FORMATS: [&str; 4] = ["openai", "anthropic", "gemini", "plain"];

#[derive(Clone, Default)]
pub struct Says {
    pub text: String,
    pub calls: Vec<(String, String)>,
    pub is_cut_off: bool,
}

pub fn says(text: &str) -> Says {
    Says { text: text.into(), ..Says::default() }
}

pub fn calls(calls: &[(&str, Value)]) -> Says {
    let written = |arguments: &Value| arguments.as_str().map_or(arguments.to_string(), str::to_owned);
    Says {
        calls: calls.iter().map(|(name, arguments)| ((*name).into(), written(arguments))).collect(),
        ..Says::default()
    }
}

#[derive(Clone)]
pub struct Asked {
    pub body: Value,
    /// How many replies the conversation already has.
    pub turn: usize,
}

impl Asked {
    pub fn messages(&self) -> &[Value] {
        self.body.get("messages").unwrap_or(&self.body["contents"]).as_array().unwrap()
    }

    /// All that follows the model's last reply, as JSON.
    pub fn news(&self) -> String {
        let start = self.messages().iter().rposition(is_reply).map_or(0, |position| position + 1);
        json!(self.messages()[start..]).to_string()
    }
}

fn is_reply(message: &Value) -> bool {
    message["role"] == "assistant" || message["role"] == "model"
}

pub struct Chat {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Chat {
    pub fn serve(format: &'static str, reply: impl Fn(&Asked) -> Says + Send + Sync + 'static) -> Self {
        let asked = Arc::<Mutex<Vec<Asked>>>::default();
        let shared = asked.clone();
        let url = http::serve(move |mut exchange: Exchange| {
            match exchange.path.as_str() {
                "/v1/models" if format == "plain" => {
                    return exchange.json(200, &json!({"data": [{"owned_by": "llamacpp"}]}));
                }
                "/props" => return exchange.json(200, &json!({"chat_template_caps": {"supports_tool_calls": false}})),
                _ if exchange.body.is_null() => return exchange.json(404, &json!({})),
                _ => {}
            }
            let mut request = Asked { body: exchange.body.clone(), turn: 0 };
            request.turn = request.messages().iter().filter(|message| is_reply(message)).count();
            shared.lock().unwrap().push(request.clone());
            let says = reply(&request);
            exchange.begin_events();
            for event in events(format, &says) {
                exchange.event(&event);
            }
        });
        Self { url, asked }
    }

    /// Becomes the user's default executor, `chat`.
    pub fn for_user(user: &User, format: &'static str, reply: impl Fn(&Asked) -> Says + Send + Sync + 'static) -> Self {
        let chat = Self::serve(format, reply);
        chat.configure(user, "chat", format);
        user.configure("default_executor", "chat");
        chat
    }

    pub fn scripted(user: &User, format: &'static str, script: Vec<Says>) -> Self {
        Self::for_user(user, format, move |asked| script[asked.turn].clone())
    }

    pub fn configure(&self, user: &User, name: &str, format: &str) {
        let (api, config) = (format.replace("plain", "openai"), user.home.join("config.toml"));
        let earlier = std::fs::read_to_string(&config).unwrap_or_default();
        let table = format!("[executor.{name}]\nkind = 'model'\nmodel = 'm'\napi = '{api}'\nendpoint = '{}'", self.url);
        std::fs::write(config, format!("{earlier}\n{table}\n")).unwrap();
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }
}

/// Every call has the same id, and its arguments come in two pieces.
fn events(format: &str, says: &Says) -> Vec<Value> {
    let halves = |text: &str| <[&str; 2]>::from(text.split_at(text.len() / 2)).map(str::to_owned);
    let mut events = Vec::new();
    match format {
        "anthropic" => {
            events.push(json!({"type": "message_start", "message": {"usage": {"input_tokens": 900}}}));
            let mut block = |start: Value, deltas: Vec<Value>| {
                events.push(json!({"type": "content_block_start", "content_block": start}));
                events.extend(deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "delta": delta})));
            };
            block(
                json!({"type": "thinking", "thinking": ""}),
                vec![json!({"thinking": "Hm."}), json!({"signature": "sealed"})],
            );
            block(json!({"type": "text", "text": ""}), vec![json!({"text": says.text})]);
            for (name, arguments) in &says.calls {
                let pieces = halves(arguments).map(|piece| json!({"partial_json": piece}));
                block(json!({"type": "tool_use", "id": "same", "name": name, "input": {}}), pieces.into());
            }
            let ending = if says.is_cut_off {
                "max_tokens"
            } else if says.calls.is_empty() {
                "end_turn"
            } else {
                "tool_use"
            };
            events.push(
                json!({"type": "message_delta", "delta": {"stop_reason": ending}, "usage": {"output_tokens": 10}}),
            );
        }
        "gemini" => {
            let call = |(name, arguments): &(String, String)| {
                let arguments = arguments.parse::<Value>().unwrap_or(arguments.as_str().into());
                json!({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "sealed"})
            };
            let parts = Vec::from_iter([json!({"text": says.text})].into_iter().chain(says.calls.iter().map(call)));
            let ending = if says.is_cut_off { "MAX_TOKENS" } else { "STOP" };
            events.push(json!({"candidates": [{"content": {"parts": parts}, "finishReason": ending}]}));
        }
        _ => {
            let mut delta = |delta: Value| events.push(json!({"choices": [{"delta": delta}]}));
            match (format, says.calls.first()) {
                ("plain", Some((name, arguments))) => {
                    delta(json!({"content": format!(r#"{{"tool": "{name}", "arguments": {arguments}}}"#)}))
                }
                ("plain", None) => delta(json!({"content": json!({"answer": says.text}).to_string()})),
                _ => {
                    delta(json!({"content": says.text}));
                    for (index, (name, arguments)) in says.calls.iter().enumerate() {
                        let [first, second] = halves(arguments);
                        delta(
                            json!({"tool_calls": [{"index": index, "id": "same", "function": {"name": name, "arguments": first}}]}),
                        );
                        delta(json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}));
                    }
                }
            }
            events.push(
                json!({"choices": [{"delta": {}, "finish_reason": if says.is_cut_off { "length" } else { "stop" }}]}),
            );
        }
    }
    events
}
