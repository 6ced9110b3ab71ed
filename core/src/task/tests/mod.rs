//! Building a task from its events, to test decisions without a Runner.

mod agent;
mod flow;
mod lookahead;
mod moves;
mod placement;
mod team;

use serde_json::{Value, json};

use crate::config::{Config, Executor, Variables};
use crate::grant::{Chain, Limits, Party};
use crate::journal::Entry;
use crate::task::{Action, Event, Task, decide};
use crate::{Digest, TaskCode};

fn executor(name: &str) -> Executor {
    Config::default().executor(name, &Variables::default()).unwrap()
}

/// A new task for Codex, with `fields` of its spec replaced.
fn submitted(fields: Value) -> Task {
    let mut spec = json!({
        "prompt": "Work", "checks": [], "steps": [], "locked_steps": [], "dir": "/project", "managed": false,
        "team": {"solo": executor("codex")}, "permission": "safe", "settings": {}, "env": {}, "desktop": {},
        "sandboxed_caller": false, "fingerprint": Digest::of(""), "held": false, "checklist": false, "dispatcher": {},
        "grant": Chain::root("user", Party::Name("user".into()), Limits::default()), "images": [], "input_files": [],
    });
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Task::new(TaskCode::nth(0).first(), serde_json::from_value(spec).unwrap(), jiff::Timestamp::UNIX_EPOCH)
}

fn started() -> Value {
    json!({"type": "started", "base": Digest::of("")})
}

fn apply(task: &mut Task, event: Event) {
    task.apply(Entry { number: task.revision + 1, at: task.updated, event });
}

fn record(task: &mut Task, mut event: Value) {
    if event.get("step").is_some() {
        event["type"] = "loop".into();
    }
    apply(task, serde_json::from_value(event).unwrap());
}

fn next(task: &Task) -> Action {
    decide(task, task.updated)
}
