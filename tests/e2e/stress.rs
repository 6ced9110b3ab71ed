//! Crowds, stalled clients and upgrades. Nothing may be lost, and nothing stuck.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{BIDCTL, Json, User, parse};

/// Starts them all before it waits for any.
fn crowd(user: &User, size: usize, arguments: impl Fn(usize) -> String) -> Vec<Value> {
    let start =
        |number| user.command(&["--json"]).args(arguments(number).split(' ')).stdout(Stdio::piped()).spawn().unwrap();
    let replies = Vec::from_iter((0..size).map(start)).into_iter().map(|client| client.wait_with_output().unwrap());
    replies.inspect(|reply| assert!(reply.status.success(), "{reply:?}")).map(|reply| parse(&reply).1).collect()
}

#[test]
fn twenty_clients_that_race_to_start_the_runner_get_the_same_one() {
    let user = User::new();
    for _ in 0..2 {
        let replies = crowd(&user, 20, |_| "runner start".into());
        assert!(replies.iter().all(|reply| reply["pid"] == user.runner_pid()), "{replies:?}");
        user.kill_runner();
    }
}

#[test]
fn a_hundred_clients_at_once_each_get_their_task_done_once() {
    let user = User::new();
    user.agent("mine", "finish");
    let replies = crowd(&user, 100, |number| format!("run Work --executor mine --managed --key {}", number / 2));
    let ids = BTreeSet::from_iter(replies.iter().map(Json::id));
    assert!(replies.chunks(2).all(|pair| pair[0].id() == pair[1].id()));
    assert_eq!((ids.len(), user.launches("mine")), (50, 50));
    user.kill_runner();
    assert_eq!(user.ok(&["task", "list", "--state", "completed"]).each("id").len(), 50);
    assert_eq!(user.note("bid/records/index.md").lines().filter(|row| row.starts_with("| Task")).count(), 1);
    ids.iter().take(3).for_each(|id| assert_eq!(user.proven(id)["state"], "completed"));
}

#[test]
fn clients_that_stop_reading_or_writing_hold_nobody_up() {
    let user = User::new();
    user.agent("mine", "seq 500000; await go; seq 500000 >made; finish");
    let id = user.submit(&["Work", "--executor", "mine"]);
    user.reached("go");
    let mut follower = user.command(&["task", "logs", &id, "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut stalled = vec![UnixStream::connect(user.home.join("spool/socket")).unwrap()];
    stalled[0].write_all(b"POST /v1/tasks HTTP/1.1\r\nHost").unwrap();
    user.release("go");
    user.ends(&id, "completed");
    for _ in 0..4 {
        let mut reader = user.send(&user.token(), &format!("GET /v1/tasks/{id}/diff"), "");
        reader.read_exact(&mut [0; 10]).unwrap();
        stalled.push(reader);
    }
    user.ok(&["task", "undo", &id]);
    assert!(!user.has("made"));
    assert_eq!(user.ok(&["runner", "stop"])["running"], false);
    user.ok(&["runner", "start"]);
    let log = std::io::read_to_string(follower.stdout.take().unwrap()).unwrap();
    assert!(follower.wait().unwrap().success() && log.contains("\n500000\n"));
}

#[test]
fn an_upgrade_keeps_running_queued_and_waiting_tasks() {
    let user = User::with_acts();
    user.agent("mine", "await go; finish");
    let install = format!("cp '{BIDCTL}' ../bin/new; mv ../bin/new ../bin/bidctl");
    user.sh(&format!("{install}; bidctl runner start; {install}"));
    // The old Runner launches this one, though its own program is gone.
    let [running, queued] = [0, 1].map(|_| user.submit(&["Work", "--executor", "mine", "--check", "true"]));
    let flow = user.flow("step = [{ name = 'wait', signal = 'go' }, { name = 'pay', run = ['act', 'pay'] }]");
    user.reached("go");
    let old = user.runner_pid();
    user.sh("bidctl runner stop; bidctl runner start");
    assert_ne!(user.runner_pid(), old);
    user.release("go");
    user.ok(&["signal", &flow, "go"]);
    [running, queued].iter().for_each(|id| assert_eq!(user.proves(id, "completed")["completion"], "verified"));
    user.proves(&flow, "completed");
    assert_eq!((user.launches("mine"), user.acts()), (2, vec!["pay".into()]));
}
