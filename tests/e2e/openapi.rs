//! The OpenAPI description: that it is the one the routes give, and that a real Runner keeps to it.

use std::collections::BTreeSet;

use boon::{Compiler, Schemas};
use serde_json::{Value, json};

use crate::support::model::Role::Worker;
use crate::support::model::{start, write};
use crate::support::{Json, User};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json");

#[test]
fn the_description_is_current() {
    let wanted = format!("{:#}\n", bid_runner::openapi());
    if std::env::var_os("BID_WRITE_DOCS").is_some() {
        std::fs::write(FILE, &wanted).unwrap();
    }
    assert!(std::fs::read_to_string(FILE).unwrap() == wanted, "run the tests with BID_WRITE_DOCS=1");
}

/// A client that knows only the description, and holds each request and reply to it.
struct Tour<'a> {
    user: &'a User,
    description: Value,
    unvisited: BTreeSet<String>,
}

impl Tour<'_> {
    fn require(&self, pointer: &str, value: &Value) {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.add_resource("bid:description", self.description.clone()).unwrap();
        let place = format!("bid:description#{pointer}/content/application~1json/schema");
        let schema = compiler.compile(&place, &mut schemas).unwrap();
        schemas.validate(value, schema).unwrap_or_else(|error| panic!("{error:#}\n{value:#}"));
    }

    /// `line` is a method and a route, with any query. `names` fill in the route.
    #[track_caller]
    fn ask(&mut self, line: &str, names: &[&str], body: Value) -> (u16, Value) {
        let operation = line.split('?').next().unwrap();
        let (method, path) = operation.split_once(' ').unwrap();
        let escaped = path.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
        let (pointer, mut names) = (format!("/paths/{escaped}/{}", method.to_lowercase()), names.iter());
        let filled = line.split('/').map(|part| if part.starts_with('{') { names.next().unwrap() } else { part });
        let mut text = String::new();
        if body != json!({}) {
            self.require(&format!("{pointer}/requestBody"), &body);
            text = body.to_string();
        }
        let (status, reply) = self.user.request(&self.user.token(), &Vec::from_iter(filled).join("/"), &text);
        match status {
            200 => self.require(&format!("{pointer}/responses/200"), &reply),
            _ => self.require("/components/responses/refusal", &reply),
        }
        self.unvisited.remove(operation);
        (status, reply)
    }

    #[track_caller]
    fn ok(&mut self, line: &str, names: &[&str], body: Value) -> Value {
        let (status, reply) = self.ask(line, names, body);
        assert_eq!(status, 200, "{line}: {reply}");
        reply
    }
}

#[test]
fn a_runner_answers_every_route_as_described() {
    let (user, model) = start();
    model.accept_all().script(Worker, [write("a.txt", "a\n")]);
    user.add_acts();
    user.runner_pid();
    let description: Value = serde_json::from_str(&std::fs::read_to_string(FILE).unwrap()).unwrap();
    let routes = description["paths"].as_object().unwrap().iter();
    let methods = |(path, item): (&String, &Value)| {
        Vec::from_iter(item.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())))
    };
    let mut tour = Tour { user: &user, unvisited: routes.flat_map(methods).collect(), description };
    let (none, env) = (json!({}), &user.env);

    let grant = tour.ok("POST /v1/grants", &[], json!({"holder": "ci", "limits": {"tokens": 1_000_000}}));
    let work = json!({"prompt": "Create a.txt", "dir": user.project, "isolate": true, "checks": ["test -e a.txt"], "grant": grant, "env": env});
    let task = tour.ok("POST /v1/tasks", &[], work).id();
    user.ends(&task, "completed");
    let source =
        "step = [{ name = 'a', run = ['act'] }, { name = 'w', signal = 'go' }, { name = 'q', question = 'Go on?' }]";
    let flow =
        tour.ok("POST /v1/tasks", &[], json!({"prompt": source, "flow": true, "managed": true, "env": env})).id();
    user.waits_on(&flow, "signal");
    for read in ["", "/logs", "/diff", "/states", "/verdict", "/evidence", "/proof", "/report", "/graph"] {
        for id in [&task, &flow] {
            tour.ok(&format!("GET /v1/tasks/{{id}}{read}"), &[id], none.clone());
        }
    }
    tour.ok("GET /v1/tasks/{id}/disclosure?step=a", &[&flow], none.clone());
    tour.ok("POST /v1/tasks/{id}/signal", &[&flow], json!({"signal": {"name": "go", "key": "k", "data": ""}}));
    tour.ok("POST /v1/tasks/{id}/respond", &[&flow], json!({"answer": "yes"}));
    for action in ["replay", "attach", "detach", "apply", "undo", "redo"] {
        tour.ok(&format!("POST /v1/tasks/{{id}}/{action}"), &[&task], none.clone());
    }
    tour.ok("POST /v1/tasks/{id}/delete", &[&task], json!({"dry_run": true}));

    let registry = "variables.on = 'bool'\nevent.start.set.on = 'true'";
    tour.ok("POST /v1/states", &[], json!({"name": "s", "registry": registry}));
    tour.ok("POST /v1/states/{name}/emit", &["s"], json!({"event": "start"}));
    tour.ok("POST /v1/audit/dossier", &[], json!({"task": task, "states": ["s"], "grant": grant}));
    let checkpoint = tour.ok("GET /v1/audit/checkpoint", &[], none.clone());
    tour.ok("POST /v1/audit/consistency", &[], checkpoint);
    tour.ok("POST /v1/ladders", &[], json!({"name": "s", "from": grant, "rungs": [grant, grant], "promote_after": 1}));
    tour.ok("POST /v1/ladders/{name}/flag", &["s"], json!({"reason": "doubt"}));
    tour.ok("POST /v1/grants/revoke", &[], json!({"grant": grant}));
    tour.ok("POST /v1/grants/show", &[], grant);
    let trigger = user.file("t.toml", "step = [{ name = 'a', run = ['act'] }]");
    user.ok(&["trigger", "add", "s", "--cron", "0 3 1 1 *", "--flow", &trigger]);
    for action in ["pause", "resume", "fire"] {
        tour.ok(&format!("POST /v1/triggers/{{name}}/{action}"), &["s"], none.clone());
    }
    for kind in ["states", "ladders", "triggers"] {
        tour.ok(&format!("GET /v1/{kind}/{{name}}"), &["s"], none.clone());
    }
    for read in ["tasks?limit=5", "board", "usage", "changes", "states", "triggers", "runner", "runners"] {
        tour.ok(&format!("GET /v1/{read}"), &[], none.clone());
    }
    tour.ok("POST /v1/triggers/{name}/remove", &["s"], none.clone());

    let run = tour.ok("POST /v1/runs", &[], json!({"key": "k"})).id();
    for action in ["claim", "heartbeat", "result", "claim"] {
        tour.ok(&format!("POST /v1/runs/{{id}}/steps/{{name}}/{action}"), &[&run, "pay"], json!({"token": "t"}));
    }
    tour.ok("POST /v1/runs/{id}/finish", &[&run], none.clone());
    tour.ok("POST /v1/runner/reach", &[], json!({"env": env}));
    tour.ok("POST /v1/viewer", &[], json!({"stop": true}));
    tour.ok("POST /v1/records/clean", &[], none.clone());

    // The rest reply with what has been seen above. Here they are refused, and not for want of a route.
    tour.unvisited.remove("POST /v1/runner/stop");
    for operation in tour.unvisited.clone() {
        let (status, reply) = tour.ask(&operation, &["ZZZZ"], none.clone());
        assert!(status >= 400 && reply["error"]["code"] != "unknown_route", "{operation}: {reply}");
    }
    tour.ok("POST /v1/runner/stop", &[], none);
}
