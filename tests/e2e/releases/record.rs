//! Making the fixture of a new release: `BID_RELEASE=NAME cargo test record_a_release -- --ignored`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Call, Recording, fixtures, heir};
use crate::support::chat::{Chat, calls};
use crate::support::{Json, User, parse};

const SAGA: &str =
    "step = [{ name = 'book', run = ['echo', 'booked'], undo = ['true'] }, { name = 'pay', run = ['false'] }]";
const WAITER: &str = "step = [{ name = 'wait', signal = 'go' }, { name = 'nap', sleep = '1ms' }]";

const VOTE: &str =
    "step = [{ name = 'v', vote = { prompt = 'Go?', voters = ['yes', 'mute'], options = ['yes', 'no'] } },
    { name = 'q', question = 'How many?', schema.type = 'integer' }]";
const LINKED: &str =
    "variables.shut = 'bool'\nlink.l = { from = ['release'], set.shut = 'release.opened > release.resolved' }";

/// Stores a task of every kind. Gives their ids by the names that the calls use.
fn live(user: &User, release: &Path) -> Vec<(&'static str, String)> {
    user.agent("mine", "echo $RUN >>made; finish");
    user.agent("asker", r#"ask '{"type":"message","question":"Which?"}'"#);
    user.agent("mute", "true");
    let approver =
        user.text(&["approve", "keygen", "first", "--out", &release.join("files/first.key").to_string_lossy()]);
    let approver = approver.lines().last().unwrap();
    let gated = format!("approvers = ['{approver}']\nstep = [{{ name = 'gate', approval = {{ need = 1 }} }}]");
    let proof = |name: &str, arguments: &[&str]| {
        fs::write(release.join("proofs").join(name), user.command(arguments).output().unwrap().stdout).unwrap();
        release.join("proofs").join(name).display().to_string()
    };
    let grant = proof("grant", &["grant", "--executor", "mine", "--tokens", "1000"]);
    let verified = ["Work", "--executor", "mine", "--check", "test -e made", "--key", "k", "--grant", &grant];
    let first = user.runs(&verified, "completed").id();
    let undone = user.ends(&user.ok(&["task", "handoff", &first, "More"]).id(), "completed").id();
    user.ok(&["task", "undo", &undone]);
    let checkpoint = proof("checkpoint", &["audit", "checkpoint"]);
    let on_mock = |arguments: &[&str]| {
        let mut command = user.command(&[arguments, &["--dir", "planned", "--json"]].concat());
        parse(&command.env("BID_BACKEND", "mock").output().unwrap()).1
    };
    let planned = on_mock(&["init", "Create a.txt and b.txt"]).id();
    assert_eq!(on_mock(&["resume"])["state"], "completed");
    let deleted = user.runs(&["Work", "--executor", "mine"], "completed").id();
    user.ok(&["task", "delete", &deleted]);
    user.ok(&["state", "create", "release", &release.join("files/release.toml").to_string_lossy()]);
    user.ok(&["state", "emit", "release", "incident_opened", "--key", "k"]);
    user.ok(&["state", "create", "gate", &user.file("gate.toml", LINKED)]);
    let (revoked, root) = (proof("revoked", &["grant", "--for", "gone"]), proof("root", &["grant"]));
    user.ok(&["grant", "revoke", &revoked, "--reason", "leaked"]);
    user.ok(&["grant", "ladder", "trust", "--from", &root, "--rung", &grant, "--rung", &root, "--promote-after=2"]);
    user.ok(&["trigger", "add", "yearly", "--cron", "0 3 1 1 *", "--managed", "--flow", &user.file("t.toml", WAITER)]);
    user.ok(&["trigger", "pause", "yearly"]);
    let post = |route: &str, body: &str| user.request(&user.token(), &format!("POST /v1/runs{route}"), body).1;
    let run = post("", r#"{"key": "order"}"#).id();
    post(&format!("/{run}/steps/pay/claim"), r#"{"token": "t"}"#);
    post(&format!("/{run}/steps/pay/result"), r#"{"token": "t", "value": 7}"#);
    Chat::serve("openai", |asked| match asked.news().contains("noted") {
        true => calls(&[("final_answer", json!({"vote": "yes"}))]),
        false => calls(&[("note", json!({}))]),
    })
    .configure(user, "talker", "openai");
    user.agent("yes", "finish yes");
    let tools = user.file("tools.toml", "effect = [{ name = 'note', run = ['echo', 'noted'] }]");
    let schema = user.file("schema.json", r#"{"type": "object", "properties": {"vote": {"type": "string"}}}"#);
    let conversation = ["Note it", "--executor=talker", "--tools", &tools, "--output-schema", &schema];
    let climber =
        ["Work", "--executor=mine", "--ladder=trust", "--managed", "--check=test -e made", "--on-behalf-of=ops"];
    let mut tasks = vec![
        ("FIRST", first),
        ("UNDONE", undone),
        ("PLANNED", planned),
        ("DELETED", deleted),
        ("ISOLATED", user.runs(&["Work", "--executor", "mine", "--isolate"], "completed").id()),
        ("FAILED", user.runs(&["Work", "--executor", "mute"], "failed").id()),
        ("ASKING", user.runs(&["Work", "--executor", "asker"], "input_required").id()),
        ("HELD", user.ok(&["task", "create", "Work", "--executor", "mine"]).id()),
        ("SAGA", user.ends(&user.flow(SAGA), "failed").id()),
        ("GATED", user.ends(&user.flow(&gated), "input_required").id()),
        ("WAITER", user.waits_on(&user.flow(WAITER), "signal").id()),
    ];
    tasks.extend([
        ("CLIENT", run),
        ("TALKED", user.runs(&conversation, "completed").id()),
        ("CLIMBER", user.runs(&climber, "completed").id()),
        ("VOTED", user.ends(&user.flow(VOTE), "input_required").id()),
        ("CONTEST", user.runs(&["Work", "--best-of", "mine,yes"], "completed").id()),
    ]);
    let saga = &tasks[8].1;
    proof("disclosure", &["audit", "prove", saga, "--step", "book", "--disclose"]);
    proof("dossier", &["audit", "evidence", "--state", "gate", "--grant", &root, "--since", &checkpoint]);
    proof("key", &["audit", "key"]);
    proof("evidence", &["audit", "evidence", saga]);
    proof("inclusion", &["audit", "prove", saga]);
    proof("consistency", &["audit", "consistency", &checkpoint]);
    user.ok(&["runner", "stop"]);
    user.sh(&format!("cd \"$BID_HOME\"; cp journal.db snapshots.db audit.key '{}'/home", release.display()));
    // A Runner that started here now would add to what was stored.
    fs::remove_file(user.home.join("journal.db")).unwrap();
    tasks
}

/// A line that begins with `~` has values that vary. Reading comes first, since the rest changes the home.
const CALLS: &str = r#"task list
task list --state failed --limit 1
task status DELETED
task status nonsense
task logs SAGA
task logs ASKING
task diff FIRST
task diff PLANNED
task diff ISOLATED
task report FAILED
task wait FIRST
task wait FAILED
task wait ASKING
task close FIRST
task delete FIRST --dry-run
task bogus
state show release
state check release.toml
flow check deploy.toml
grant show grant
approve request GATED
audit key
audit checkpoint
audit prove PLANNED
audit consistency checkpoint
audit verify evidence --key key
audit verify inclusion --key key
audit verify consistency --key key
audit verify checkpoint --key key
audit verify grant --key key
audit verify disclosure --key key
audit verify dossier --key key --since checkpoint
grant show revoked
grant show trust
state show gate
task status TALKED
task status CONTEST
task replay evidence
~task graph SAGA
~trigger show yearly
~runner list
~usage
record clean --dry-run
config path
~config show
~runner status
~audit evidence PLANNED
GET /v1/board?limit=2
GET /v1/tasks?limit=1&before=SAGA
GET /v1/tasks/SAGA
GET /v1/tasks/DELETED
GET /v1/tasks/FAILED/logs
GET /v1/tasks/UNDONE/diff
GET /v1/tasks/PLANNED/states
GET /v1/tasks/FIRST/verdict
GET /v1/tasks/UNDONE/verdict
GET /v1/tasks/PLANNED/verdict
GET /v1/tasks/SAGA/verdict
GET /v1/tasks/TALKED/verdict
GET /v1/tasks/CLIMBER/verdict
GET /v1/tasks/CONTEST/verdict
GET /v1/tasks/FIRST/proof?entry=1
GET /v1/audit/checkpoint
GET /v1/states
GET /v1/nowhere
~GET /v1/runner
~GET /v1/changes
~GET /v1/tasks/FIRST/report
POST /v1/tasks {"prompt":"Other","executor":"mine","managed":true,"key":"k"}
POST /v1/tasks {"promt":"Work"}
POST /v1/states/release/emit {"event":"incident_opened","key":"k"}
state emit release incident_resolved
POST /v1/runs/CLIENT/steps/pay/claim {}
~POST /v1/runs/CLIENT/finish {}
GET /v1/tasks/CLIENT/verdict
~task respond VOTED 3
~task wait VOTED
GET /v1/tasks/VOTED/verdict
~POST /v1/tasks {"prompt":"Work","executor":"mine","dir":"$ROOT/project","hold":true}
~POST /v1/tasks/HELD/close
~POST /v1/tasks/WAITER/signal {"signal":{"name":"go"}}
~task wait WAITER
~approve GATED --key first.key
~task wait GATED
GET /v1/tasks/GATED/verdict
~run Work --executor mine
~task submit Work --executor mine --managed
task delete FAILED"#;

fn call(line: &str) -> Call {
    match Vec::from_iter(line.splitn(3, ' '))[..] {
        _ if line.starts_with('~') => Call::Fields(Box::new(call(&line[1..]))),
        ["GET" | "POST", _] => Call::Route(line.into(), Value::Null),
        ["POST", route, body] => Call::Route(format!("POST {route}"), serde_json::from_str(body).unwrap()),
        _ => Call::Cli(line.split(' ').map(str::to_owned).collect()),
    }
}

fn commands(user: &User, words: Vec<String>) -> Vec<Call> {
    let help = user.sh(&format!("'{}' {} --help", crate::support::BIDCTL, words.join(" ")));
    let is_heading = |line: &str| line.ends_with(':') && !line.starts_with(' ');
    let sections = help.split("\n\n").filter(|section| section.lines().next().is_some_and(is_heading));
    // The top level lists its commands in groups.
    let lists = sections.filter(|it| it.starts_with("Commands:") || words.is_empty() && !it.starts_with("Options:"));
    let listed = lists.flat_map(|list| list.lines().skip(1)).filter_map(|line| line.split_whitespace().next());
    let below =
        listed.filter(|name| *name != "help").flat_map(|name| commands(user, [&words[..], &[name.into()]].concat()));
    below.chain([Call::Flags(words.clone())]).collect()
}

#[test]
#[ignore = "it writes a fixture"]
fn record_a_release() {
    let release = fixtures().join(std::env::var("BID_RELEASE").unwrap());
    fs::create_dir(&release).unwrap();
    let (user, folder) = (User::new(), release.display());
    user.sh(&format!("cd '{folder}'; mkdir home proofs files; cp ../../../docs/examples/* files"));
    let calls = live(&user, &release).iter().fold(CALLS.to_owned(), |calls, (name, id)| calls.replace(name, id));
    let user = heir(&release);
    let record = |call: Call| {
        let (status, reply) = call.make(&user);
        format!("{}\n", json!(Recording { call, status, reply }))
    };
    let lines: String = calls.lines().map(call).chain(commands(&user, Vec::new())).map(record).collect();
    fs::write(release.join("calls.jsonl"), lines).unwrap();
}
