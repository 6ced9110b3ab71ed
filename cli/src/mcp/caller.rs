//! Who sent one request, and how their user can be asked, in whichever revision of the protocol they speak.

use std::cell::Cell;

use serde_json::{Value, json};

use super::{META, McpServer, VERSIONS};

pub struct Caller<'a> {
    pub server: &'a McpServer,
    pub params: &'a Value,
    pub name: Option<String>,
    pub is_stateless: bool,
    capabilities: Value,
    /// The result that asks a stateless client to put a question to its user, and then to repeat the call.
    pub question: Cell<Option<Value>>,
}

impl<'a> Caller<'a> {
    pub fn new(server: &'a McpServer, params: &'a Value) -> Self {
        let (meta, greeting) = (|name: &str| &params["_meta"][format!("{META}/{name}")], server.greeting.borrow());
        let is_stateless = meta("protocolVersion") == VERSIONS[0];
        let (info, capabilities) = match is_stateless {
            true => (meta("clientInfo"), meta("clientCapabilities")),
            false => (&greeting["clientInfo"], &greeting["capabilities"]),
        };
        let name = info["name"].as_str().map(str::to_owned);
        Self { server, params, name, is_stateless, capabilities: capabilities.clone(), question: Cell::default() }
    }

    /// Whether the user approves of `message`. `None` if this client cannot show them a form.
    pub async fn ask_user(&self, message: &str) -> Option<bool> {
        // A client that names no mode means forms.
        self.capabilities["elicitation"]
            .as_object()
            .filter(|modes| modes.contains_key("form") || !modes.contains_key("url"))?;
        let field = json!({"type": "boolean", "title": "Allow this once", "default": false});
        let schema = json!({"type": "object", "properties": {"allow": field}, "required": ["allow"]});
        let form = json!({"message": message, "requestedSchema": schema});
        let answer = match self.is_stateless {
            true => self.answer_to(form),
            false => self.server.peer.ask("elicitation/create", form).await,
        };
        Some(answer["action"] == "accept" && answer["content"]["allow"] == true)
    }

    /// The answer that came with this request. It counts once, and only for the very call that it was asked about.
    fn answer_to(&self, form: Value) -> Value {
        let subject = json!([form, self.params["name"], self.params["arguments"]]).to_string();
        let mut questions = self.server.questions.borrow_mut();
        if self.params["requestState"]
            .as_str()
            .and_then(|state| questions.remove(state))
            .is_some_and(|asked| asked == subject)
        {
            return self.params["inputResponses"]["approval"].clone();
        }
        let state = uuid::Uuid::new_v4().to_string();
        let request = json!({"method": "elicitation/create", "params": form});
        self.question.set(Some(json!({"inputRequests": {"approval": request}, "requestState": state})));
        questions.insert(state, subject);
        Value::Null
    }
}
