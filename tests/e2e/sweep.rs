//! Real processes are killed before and after every journal write, and at random.

#![cfg(debug_assertions)]

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::chat::{Chat, Says, calls, says};
use crate::support::model::{Model, Role, write};
use crate::support::process::Background;
use crate::support::{Json, User, eventually, files_under};
use crate::triggers::Hook;

const FLOW: &str = r#"step = [
    { name = "a", run = ["once"] },
    { name = "b", run = ["once"], after = [], reconcile = ["sh", "-c", "grep -qx b log && exit 0 || exit 10"] },
    { name = "nap", sleep = "10ms", after = ["a", "b"] },
    { name = "c", agent = { executor = "plain", prompt = "Work" } },
    { name = "count", emit = "tally.up" },
    { name = "d", run = ["once"], wait_for = { state = "tally", holds = "n > 0" } },
]"#;

const SAGA: &str = r#"step = [{ name = "a", run = ["once"], undo = ["once"] }, { name = "b", run = ["false"] }]"#;

struct Job {
    arguments: &'static [&'static str],
    ends: &'static str,
    /// What `log` holds at the end, sorted. `run` is a launch, which the user can ask for again by recovering.
    log: &'static [&'static str],
}

const JOBS: [Job; 5] = [
    Job { arguments: &["flow", "submit", "../flow.toml"], ends: "completed", log: &["a", "b", "d", "run"] },
    Job {
        arguments: &["task", "submit", "Work", "--executor=payer", "--effects=../effects.toml", "--check=true"],
        ends: "completed",
        log: &["pay", "run"],
    },
    Job { arguments: &["task", "submit", "Create a.txt"], ends: "completed", log: &["run"] },
    Job {
        arguments: &["task", "submit", "Pay", "--executor=chat", "--tools=../tools.toml"],
        ends: "completed",
        log: &["pay", "tip"],
    },
    Job { arguments: &["flow", "submit", "../saga.toml"], ends: "failed", log: &["a", "a.undo"] },
];

fn stage() -> User {
    let mut user = User::new();
    Model::serving(&mut user).otherwise(|request| match request.role {
        Role::Worker => (write("a.txt", "a\n") + "RUN sh -c 'echo run >>log'\nDone").into(),
        _ => "ACCEPT".into(),
    });
    user.program("once", "#!/bin/sh\nsleep 0.01; echo $BID_STEP >>log; sleep 0.01");
    user.agent("plain", "echo run >>log; finish");
    user.agent("payer", r#"echo run >>log; "$BIDCTL" effect pay || "$BIDCTL" effect pay; finish"#);
    // Each reply is numbered, and the number of the newest for each turn is noted.
    let (root, replies) = (user.root.clone(), AtomicU32::new(0));
    let chat = Chat::serve("openai", move |asked| {
        let text = format!("reply {}.", replies.fetch_add(1, Ordering::Relaxed));
        std::fs::write(root.join(format!("turn-{}", asked.turn)), &text).unwrap();
        Says { text, ..if asked.turn == 0 { calls(&[("pay", json!({})), ("tip", json!({}))]) } else { says("") } }
    });
    chat.configure(&user, "chat", "openai");
    user.file("tools.toml", "effect = [{ name = 'pay', run = ['once'] }, { name = 'tip', run = ['once'] }]");
    user.ok(&[
        "state",
        "create",
        "tally",
        &user.file("tally.toml", "variables.n.max = 9999\nevent.up.set.n = 'n + 1'"),
    ]);
    user.ok(&["runner", "stop"]);
    user.file("flow.toml", FLOW);
    user.file("saga.toml", SAGA);
    user.file("effects.toml", "effect = [{ name = 'pay', run = ['once'] }]");
    user
}

/// A command that meets a dying Runner is given again.
fn ask(user: &User, arguments: &[&str]) -> Value {
    let is_answer = |reply: &Value| reply["error"]["code"] != "runner_unreachable";
    (0..10).map(|_| user.json(arguments).1).find(is_answer).unwrap()
}

fn submit(user: &User, job: &Job, folder: &str) -> String {
    std::fs::create_dir_all(user.root.join(folder)).unwrap();
    ask(user, &[job.arguments, &["--key", folder, "--dir", &format!("../{folder}")]].concat()).id()
}

fn log(user: &User, folder: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(user.note(&format!("{folder}/log")).lines().map(str::to_owned));
    lines.sort();
    lines
}

pub fn crashing_runner(user: &User, point: u32) -> Background {
    let mut serve = user.command(&["runner", "serve"]);
    let runner = Background(serve.env("BID_CRASH_AT", point.to_string()).stderr(Stdio::null()).spawn().unwrap());
    eventually(|| user.home.join("spool/socket").exists());
    runner
}

fn has_report(user: &User, id: &str) -> bool {
    user.home.join("records").join(id.replace('-', "/")).join("report.md").exists()
}

/// Gives the number of crash points, or the first log that is wrong. `meddle` runs while no Runner does.
fn sweep(job: &Job, meddle: impl Fn(&User)) -> Result<u32, Vec<String>> {
    let user = stage();
    for point in 1.. {
        let mut runner = crashing_runner(&user, point);
        let folder = format!("at-{point}");
        let id = submit(&user, job, &folder);
        let mut crashed = false;
        eventually(|| {
            crashed = runner.0.try_wait().unwrap().is_some();
            crashed || has_report(&user, &id)
        });
        meddle(&user);
        user.proves(&id, job.ends);
        if log(&user, &folder) != job.log {
            return Err(log(&user, &folder));
        }
        if job.log.contains(&"tip") {
            // Had a recorded turn been asked again, the newest reply would not be the recorded one.
            let logs = user.text(&["task", "logs", &id]);
            assert_eq!(logs.matches(" reply, ").count(), 2, "{logs}");
            crate::support::assert_has(&logs, &[&user.note("turn-0"), &user.note("turn-1")]);
        }
        let flows = if job.log.contains(&"d") { point } else { 0 };
        assert_eq!(user.ok(&["state", "show", "tally"])["values"]["n"], flows);
        user.ok(&["runner", "stop"]);
        if !crashed {
            return Ok(point - 1);
        }
    }
    unreachable!()
}

fn survives_every_crash(job: &Job) {
    let points = sweep(job, |_| ()).unwrap();
    println!("{points} crash points");
    assert!(points >= 12, "{points}");
}

#[test]
fn a_flow_survives_a_crash_at_every_write() {
    survives_every_crash(&JOBS[0]);
}

#[test]
fn an_agent_task_survives_a_crash_at_every_write() {
    survives_every_crash(&JOBS[1]);
}

#[test]
fn a_loop_task_survives_a_crash_at_every_write() {
    survives_every_crash(&JOBS[2]);
}

#[test]
fn a_saga_survives_a_crash_at_every_write() {
    survives_every_crash(&JOBS[4]);
}

#[test]
fn a_conversation_survives_a_crash_at_every_write() {
    survives_every_crash(&JOBS[3]);
}

/// Has `act` meet a Runner that dies at each of its writes in turn. Gives the number of those.
fn crash_at_each_write(user: &User, act: impl Fn(u32, &mut dyn FnMut() -> bool)) -> u32 {
    for point in 1.. {
        user.ok(&["runner", "stop"]);
        let mut runner = crashing_runner(user, point);
        let mut crashed = false;
        act(point, &mut || {
            crashed |= runner.0.try_wait().unwrap().is_some();
            crashed
        });
        if !crashed {
            return point - 1;
        }
    }
    unreachable!()
}

#[test]
fn a_delivery_survives_a_crash_at_every_write() {
    let user = User::with_acts();
    let hook = Hook::for_flow(&user);
    let points = crash_at_each_write(&user, |point, has_crashed| {
        let deliver = || hook.deliver(&point.to_string(), &format!(r#"{{"what": {point}}}"#));
        let mut first = (0, Value::Null);
        eventually(|| {
            first = deliver();
            first.0 != 0 || has_crashed()
        });
        eventually(|| has_crashed() || has_report(&user, &first.1.id()));
        user.runner_pid();
        let (status, again) = deliver();
        assert_ne!(status, 0, "{}", user.text(&["trigger", "list"]));
        assert!(first.0 == 0 || (first.0, status, first.1.id()) == (202, 200, again.id()), "{first:?} {again}");
        user.proves(&again.id(), "completed");
        assert_eq!(user.acts(), Vec::from_iter((1..=point).map(|it| it.to_string())));
    });
    assert!(points >= 10, "{points}");
}

#[test]
fn a_schedule_survives_a_crash_at_each_of_a_firings_writes() {
    let user = User::with_acts();
    let flow = user.file("flow.toml", crate::triggers::FLOW);
    user.ok(&[
        "trigger",
        "add",
        "t",
        "--cron=* * * * * *",
        "--missed=all",
        "--overlap=queue",
        "--flow",
        &flow,
        "--input=what=time",
    ]);
    user.ok(&["runner", "stop"]);
    for point in (1..=6).chain((1..=6).rev()) {
        let mut runner = user.command(&["runner", "serve"]);
        assert!(!runner.env("BID_CRASH_AT", point.to_string()).stderr(Stdio::null()).status().unwrap().success());
    }
    let restarted = jiff::Timestamp::now().to_string();
    user.runner_pid();
    eventually(|| user.acts().last().is_some_and(|last| *last > restarted));
    user.ok(&["trigger", "pause", "t"]);
    for id in user.ok(&["task", "list"]).each("id") {
        // A task that was at one write for three of the deaths has been set aside as their cause.
        if user.json(&["task", "wait", id, "--timeout", "120"]).1["reason"] == "runner_crashed" {
            user.ok(&["task", "recover", id]);
        }
        user.ends(id, "completed");
    }
    let mut seconds =
        Vec::from_iter(user.acts().iter().map(|time| time.parse::<jiff::Timestamp>().unwrap().as_second()));
    seconds.sort();
    assert!(seconds.len() > 1 && seconds.windows(2).all(|pair| pair[1] == pair[0] + 1), "{seconds:?}");
}

#[test]
fn the_sweep_fails_when_the_claim_is_removed() {
    let forget = |user: &User| {
        eventually(|| user.supervisors().is_empty());
        let claims = files_under(&user.home.join("runs"))
            .into_iter()
            .filter(|file| file.ends_with("started") || file.ends_with("result.json"));
        for claim in claims {
            std::fs::remove_file(claim.with_file_name("control")).ok();
            std::fs::write(claim.with_file_name("claimed"), "").unwrap();
            std::fs::remove_file(claim).unwrap();
        }
    };
    assert_eq!(sweep(&JOBS[4], forget).unwrap_err(), ["a", "a", "a.undo"]);
}

/// Does what a user would for a task that needs them: looks in the log, and says truly what happened.
fn operate(user: &User, task: &Value) {
    let folder = task["dir"].text().rsplit('/').next().unwrap();
    let unknown =
        task["effects"].as_array().unwrap().iter().find(|act| act["state"] == "unknown").map(|act| act["step"].text());
    let word = unknown.map(|step| {
        let happened = log(user, folder).iter().any(|line| line == step);
        ["--step", step, if happened { "--happened" } else { "--not-happened" }]
    });
    ask(user, &Vec::from_iter(["task", "recover", task["id"].text()].into_iter().chain(word.into_iter().flatten())));
}

/// `BID_SWEEP_KILLS` and `BID_SWEEP_SEED` make it a longer or another run.
#[test]
fn random_kills_of_the_runner_and_supervisors_repeat_nothing_and_lose_nothing() {
    let setting = |name: &str, usual: u64| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (user, mut random) = (stage(), fastrand::Rng::with_seed(setting("BID_SWEEP_SEED", 1)));
    let (mut accepted, mut kills, mut halts) = (BTreeMap::<String, (&Job, String)>::new(), [0, 0], 0);
    let first = user.file("first", user.text(&["audit", "checkpoint"]));
    let mut live = || {
        let mut tasks = ask(&user, &["task", "list", "--state", "needs_recovery"]).as_array().unwrap().clone();
        tasks.iter().for_each(|task| operate(&user, task));
        halts += tasks.len();
        for state in ["pending", "running", "needs_recovery", "pending"] {
            tasks.extend(ask(&user, &["task", "list", "--state", state]).as_array().unwrap().clone());
        }
        tasks.len()
    };
    while kills[0] + kills[1] < setting("BID_SWEEP_KILLS", 30) {
        if live() < 4 {
            let (job, folder) = (&JOBS[random.usize(..4)], format!("job-{}", accepted.len()));
            accepted.insert(submit(&user, job, &folder), (job, folder));
        }
        std::thread::sleep(Duration::from_millis(random.u64(..40)));
        let supervisor = if random.u8(..3) > 0 { random.choice(user.supervisors()) } else { None };
        let victim = supervisor.unwrap_or_else(|| ask(&user, &["runner", "start"])["pid"].as_i64().unwrap() as i32);
        kills[usize::from(supervisor.is_some())] += u64::from(kill(Pid::from_raw(victim), Signal::SIGKILL).is_ok());
    }
    for (id, (job, folder)) in &accepted {
        eventually(|| {
            live();
            match ask(&user, &["task", "status", id])["state"].text() {
                // Its supervisor was killed three times running, before the step could start.
                "failed" => ask(&user, &["task", "retry", id]).is_null(),
                state => state == "completed",
            }
        });
        let tasks = [id.as_str()].into_iter().map(str::to_owned).chain(
            user.status(id)["effects"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|act| act["task"].as_str().map(str::to_owned))
                .collect::<Vec<_>>(),
        );
        let claims: usize = tasks
            .map(|task| user.text(&["task", "logs", &task, "--json"]).matches(r#""type":"run_claimed""#).count())
            .sum();
        let (launches, effects): (Vec<_>, Vec<_>) = log(&user, folder).into_iter().partition(|line| line == "run");
        assert!(launches.len() <= claims, "{id}");
        assert_eq!(effects, job.log.strip_suffix(&["run"]).unwrap_or(job.log), "{}", user.text(&["task", "logs", id]));
        user.proven(id);
    }
    assert_eq!(user.verify(user.text(&["audit", "consistency", &first])).0, 0);
    println!(
        "{} kills of the Runner, {} of supervisors, {} tasks, {halts} recoveries",
        kills[0],
        kills[1],
        accepted.len()
    );
}
