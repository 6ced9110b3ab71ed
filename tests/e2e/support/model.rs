//! A scripted model server that passes for llama.cpp.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::http::{self, Exchange};
use super::{Json, User};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Manager,
    Worker,
    Reviewer,
}

#[derive(Clone)]
pub enum Reply {
    Text(String),
    /// Stopped by the token limit.
    CutOff(String),
    /// All in the reasoning field, with no content.
    Reasoning(String),
    /// Reports this many prompt tokens.
    Counted(String, u64),
    Status(u16, &'static str),
    /// The connection closes halfway.
    Broken,
    /// The same, once this file exists.
    BreaksOn(std::path::PathBuf),
    /// Half a reply, and then silence.
    Stall,
    /// This text again and again, with a pause of so many milliseconds.
    Endless(&'static str, u64),
}

impl<T: Into<String>> From<T> for Reply {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// A user whose `local` executor is scripted.
pub fn start() -> (User, Model) {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    (user, model)
}

pub fn write(path: &str, content: &str) -> String {
    format!("WRITE {path}\n{content}END WRITE\n")
}

pub fn block(content: &str) -> String {
    format!("```\n{content}```")
}

/// A reply that replaces some lines.
pub fn lines(old: &str, new: &str) -> String {
    format!("Replace this:\n```\n{old}\n```\nWith this:\n```\n{new}\n```")
}

#[derive(Clone)]
pub struct Request {
    pub role: Role,
    pub body: Value,
    pub authorization: Option<String>,
}

impl Request {
    pub fn conversation(&self) -> String {
        self.body["messages"].each("content").join("\n")
    }

    pub fn last(&self) -> &str {
        self.body["messages"].each("content").pop().unwrap()
    }
}

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    script: HashMap<Role, VecDeque<Reply>>,
    otherwise: Option<Responder>,
    requests: Vec<Request>,
    hangups: usize,
    /// The roles of the requests that nothing was scripted for.
    unscripted: Vec<Role>,
    accepts: bool,

    plain: bool,
}

pub struct Model {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    /// Becomes the user's `local` executor. The test fails if it is asked more than was scripted, or less.
    pub fn serving(user: &mut User) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let url = http::serve(move |exchange| answer(&shared, exchange));
        user.set("BID_MODEL_ENDPOINT", format!("{url}/v1/chat/completions"));
        Self { url, state }
    }

    /// Has the Reviewer accept whatever it has no scripted reply for.
    pub fn accept_all(&self) -> &Self {
        self.state.lock().unwrap().accepts = true;
        self
    }

    /// Stops saying that it is llama.cpp.
    pub fn be_plain(&self) {
        self.state.lock().unwrap().plain = true;
    }

    pub fn script(&self, role: Role, replies: impl IntoIterator<Item = impl Into<Reply>>) -> &Self {
        self.state.lock().unwrap().script.entry(role).or_default().extend(replies.into_iter().map(Into::into));
        self
    }

    pub fn otherwise(&self, respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.lock().unwrap().otherwise = Some(Arc::new(respond));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn asked(&self, role: Role) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.role == role).collect()
    }

    /// How many endless or stalled replies the client has walked away from.
    pub fn hangups(&self) -> usize {
        self.state.lock().unwrap().hangups
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let state = self.state.lock().unwrap();
        let unused = Vec::from_iter(state.script.iter().flat_map(|(role, replies)| replies.iter().map(move |_| *role)));
        let unscripted = state.unscripted.clone();
        drop(state);
        assert!(
            unscripted.is_empty() && unused.is_empty(),
            "unscripted requests: {unscripted:?}; unused replies: {unused:?}"
        );
    }
}

fn role_of(body: &Value) -> Role {
    match body["messages"].each("content").join("\n") {
        text if text.contains("reply ACCEPT") => Role::Reviewer,
        text if text.contains("one item a line") || text.contains("# Project") => Role::Manager,
        _ => Role::Worker,
    }
}

fn answer(state: &Mutex<State>, mut exchange: Exchange) {
    let owner = if state.lock().unwrap().plain { "library" } else { "llamacpp" };
    match exchange.path.as_str() {
        "/v1/models" => return exchange.json(200, &json!({"data": [{"id": "scripted", "owned_by": owner}]})),
        "/slots" => return exchange.json(200, &json!([{"speculative": false}])),
        "/tokenize" => {
            let tokens = vec![0; exchange.body["content"].text().len() / 4];
            return exchange.json(200, &json!({"tokens": tokens}));
        }
        "/v1/chat/completions" => {}
        _ => return exchange.json(404, &json!({})),
    }
    let (body, authorization) = (exchange.body.clone(), exchange.headers.get("authorization").cloned());
    let request = Request { role: role_of(&body), body, authorization };
    let (scripted, otherwise) = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        (state.script.entry(request.role).or_default().pop_front(), state.otherwise.clone())
    };
    let reply = scripted.or_else(|| otherwise.map(|respond| respond(&request))).unwrap_or_else(|| {
        let mut state = state.lock().unwrap();
        if request.role == Role::Reviewer && state.accepts {
            return "ACCEPT".into();
        }
        state.unscripted.push(request.role);
        Reply::Status(400, "unscripted")
    });
    let delta = |field: &str, text: &str| json!({"choices": [{"delta": {field: text}}]});
    if let Reply::Status(status, message) = reply {
        return exchange.json(status, &json!({"error": {"message": message}}));
    }
    exchange.begin_events();
    let estimate = request.conversation().len() as u64 / 4;
    let (field, text, ending, prompt_tokens) = match reply {
        Reply::Text(text) => ("content", text, "stop", estimate),
        Reply::CutOff(text) => ("content", text, "length", estimate),
        Reply::Reasoning(text) => ("reasoning_content", text, "stop", estimate),
        Reply::Counted(text, tokens) => ("content", text, "stop", tokens),
        Reply::Broken | Reply::Status(..) => {
            exchange.event(&delta("content", "WRITE half"));
            return;
        }
        Reply::BreaksOn(file) => {
            exchange.event(&delta("content", "WRITE half"));
            return super::eventually(|| file.exists());
        }
        Reply::Stall => {
            exchange.event(&delta("content", "WRITE half"));
            exchange.wait_for_hangup();
            return state.lock().unwrap().hangups += 1;
        }
        Reply::Endless(text, pause) => {
            while exchange.event(&delta("content", text)) {
                std::thread::sleep(Duration::from_millis(pause));
            }
            return state.lock().unwrap().hangups += 1;
        }
    };
    for line in text.split_inclusive('\n') {
        exchange.event(&delta(field, line));
    }
    exchange.event(&json!({"choices": [{"delta": {}, "finish_reason": ending}]}));
    exchange.event(&json!({"choices": [], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 10}}));
    exchange.send("data: [DONE]\n\n");
}
