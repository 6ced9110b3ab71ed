//! No hint leads to a refused command, in any state.

use std::collections::BTreeSet;

use crate::questions::{MESSAGE, PERMISSION};
use crate::support::{Json, User, eventually};

/// Puts a new task into some state, and returns its id.
type Situation = fn(&User) -> String;

fn stopped(user: &User, script: &str, flags: &[&str]) -> String {
    user.agent("mine", script);
    user.json(&[&["run", "Work", "--executor", "mine"], flags].concat()).1.id()
}

fn then(user: &User, id: String, verb: &str) -> String {
    user.ok(&["task", verb, &id]);
    id
}

fn running(user: &User, flags: &[&str]) -> String {
    user.agent("mine", "touch made; [ $RUN = 1 ] && await never; finish");
    let id = user.submit(&[&["Work", "--executor", "mine"], flags].concat());
    user.reached("never");
    id
}

fn flow(user: &User, step: &str) -> String {
    let [key, _] = ["lead", "other"].map(|name| user.ok(&["approve", "keygen", name])["key"].take());
    let id = user.flow(&format!("approvers = [{key}]\n[[step]]\nname = 'a'\n{step}"));
    eventually(|| user.status(&id)["state"] != "running" && user.status(&id)["waiting_on"]["kind"] != "queue");
    id
}

const WORKS: &str = "touch made; finish";
const CRASHES: &str = "touch made; kill -9 $$";

const SITUATIONS: &[Situation] = &[
    |user| user.ok(&["task", "create", "Work"]).id(),
    |user| running(user, &[]),
    |user| then(user, running(user, &[]), "close"),
    |user| then(user, running(user, &["--isolate"]), "close"),
    |user| stopped(user, WORKS, &[]),
    |user| then(user, stopped(user, WORKS, &[]), "undo"),
    |user| stopped(user, WORKS, &["--isolate"]),
    |user| {
        user.commit_all();
        stopped(user, WORKS, &["--isolate"])
    },
    |user| then(user, stopped(user, WORKS, &["--isolate"]), "apply"),
    |user| then(user, stopped(user, WORKS, &["--isolate"]), "rebase"),
    |user| stopped(user, WORKS, &["--check", "false"]),
    |user| then(user, stopped(user, WORKS, &["--check", "false"]), "undo"),
    |user| stopped(user, WORKS, &["--check", "false", "--isolate"]),
    |user| then(user, stopped(user, WORKS, &["--check", "false", "--isolate"]), "apply"),
    |user| stopped(user, WORKS, &["--check", "no-such-program"]),
    |user| stopped(user, CRASHES, &[]),
    |user| stopped(user, CRASHES, &["--isolate"]),
    |user| then(user, stopped(user, CRASHES, &[]), "undo"),
    |user| stopped(user, MESSAGE, &[]),
    |user| {
        user.agent("codex", &format!("thread t; {PERMISSION} | turn"));
        user.runs(&["Work", "--executor", "codex"], "input_required").id()
    },
    |user| {
        user.agent("mine", WORKS);
        user.json(&["run", "Work", "--best-of", "mine,mine", "--reviewer", "mine"]).1["parent"].text().into()
    },
    |user| {
        user.agent("mine", WORKS);
        user.json(&["run", "Work", "--best-of", "mine,mine", "--check", "false"]).1.id()
    },
    |user| flow(user, "run = ['true']"),
    |user| flow(user, "run = ['false']"),
    |user| flow(user, "run = ['sh', '-c', 'kill -9 $$']"),
    |user| flow(user, "signal = 'go'"),
    |user| flow(user, "run = ['true']\napproval.need = 1"),
];

fn words(step: &str) -> Vec<&str> {
    let fill = |word| match word {
        "ANSWER" => "approve",
        "KEY" => "lead",
        "CMD" => "true",
        word => word,
    };
    let bounded = step.starts_with("task wait").then_some("--timeout=0");
    step.split(' ').map(|word| word.trim_matches(['"', '\''])).map(fill).chain(bounded).collect()
}

/// Follows each hint of these situations in a home of its own, and returns the states that it met.
fn follow_hints(situations: &[Situation]) -> BTreeSet<String> {
    let mut states = BTreeSet::new();
    for situation in situations {
        for position in 0.. {
            let user = User::new();
            let task = user.status(&situation(&user));
            states.insert(task["state"].text().to_owned());
            let next = task["next"].as_array().unwrap();
            assert!(!next.is_empty() || task["flow"] == true || task["state"] == "closed", "{task:#}");
            let Some(step) = next.get(position) else { break };
            let output = user.command(&words(step.text())).output().unwrap();
            assert!(![1, 2].contains(&output.status.code().unwrap()), "{step} of {task:#}: {output:?}");
            if position + 1 == next.len() {
                break;
            }
        }
    }
    states
}

#[test]
fn every_next_step_is_accepted_in_every_state() {
    assert_eq!(follow_hints(SITUATIONS).len(), 7);
}
