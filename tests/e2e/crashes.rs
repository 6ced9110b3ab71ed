//! `kill -9` of the Runner.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;

use crate::support::model::{Model, Reply, Request, Role, write};
use crate::support::{Json, User, eventually};

const FILES: [&str; 6] = ["a.txt", "b.txt", "c.txt", "d.txt", "e.txt", "f.txt"];

/// Plans six items, runs a side effect in each, and has the third reworked once. It keeps no state.
fn play(request: &Request) -> Reply {
    let text = request.conversation();
    match request.role {
        Role::Manager if text.contains("[ ] T") => "# Done\nT1 T2 T3 T4\n# Project\nCONTINUE".into(),
        Role::Manager if text.contains("[-] T") => "COMPLETE".into(),
        Role::Manager => FILES.map(|name| format!("- {name}: make it\n")).concat().into(),
        Role::Reviewer if text.contains("+wrong") => "REWORK\nReason: try again".into(),
        Role::Reviewer => "ACCEPT".into(),
        Role::Worker => {
            let name = FILES.iter().find(|name| text.contains(&format!("{name}: make it"))).unwrap();
            let content = if *name == "c.txt" && !text.contains("try again") { "wrong" } else { "right" };
            let effect = format!("RUN sh -c 'echo {name} {content} >>../effects/log'\nDone");
            (write(name, &format!("{content}\n")) + &effect).into()
        }
    }
}

#[test]
fn killed_at_any_point_the_loop_repeats_no_finished_call_and_no_side_effect() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.otherwise(play);
    user.sh("mkdir ../effects");
    user.configure("sandbox.writable", format!("[{:?}]", user.root.join("effects")));
    let id = user.submit(&["Build the thing"]);
    let (mut random, mut finished) = (fastrand::Rng::with_seed(7), Vec::new());
    while let task = user.status(&id)
        && task["state"] != "completed"
    {
        assert!(["pending", "running"].contains(&task["state"].text()), "{}", user.text(&["task", "logs", &id]));
        eventually(|| user.status(&id)["revision"] != task["revision"]);
        std::thread::sleep(Duration::from_micros(random.u64(..8000)));
        user.kill_runner();
        let journal = rusqlite::Connection::open(user.home.join("journal.db")).unwrap();
        let sql = "SELECT count(*) FROM entries WHERE CAST(body AS TEXT) ->> 'kind' = 'answered'";
        finished.push((journal.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap(), model.requests().len()));
    }
    assert!(finished.len() > 1, "it was killed on the way");
    assert_eq!(user.sh("cat *.txt"), "right\n".repeat(6));
    let effects = user.note("effects/log");
    assert_eq!((effects.lines().count(), effects.lines().collect::<HashSet<_>>().len()), (7, 7), "{effects}");

    let requests: Vec<Value> = model.requests().into_iter().map(|request| request.body).collect();
    let mut distinct = requests.clone();
    distinct.dedup();
    for (answered, made) in finished {
        assert!(requests[made..].iter().all(|later| !distinct[..answered as usize].contains(later)));
    }
    assert_eq!(
        user.status(&id)["spend"].as_array().unwrap().iter().flat_map(|by| by["calls"].as_u64()).sum::<u64>(),
        17
    );
}

#[test]
fn a_run_outlives_the_runner_and_is_adopted_with_its_logs() {
    let user = User::new();
    user.agent("mine", "echo before; await go; echo after; echo x >made; finish");
    let id = user.submit(&["Work", "--executor", "mine"]);
    user.reached("go");
    user.kill_runner();
    assert_eq!(user.status(&id)["state"], "running");
    user.release("go");
    assert_eq!(user.ends(&id, "completed")["files"].each("path"), ["made"]);
    assert!(user.text(&["task", "logs", &id]).contains("before\nafter\n"));
    assert_eq!(user.launches("mine"), 1);
}

#[test]
fn a_run_that_ends_while_no_runner_is_up_keeps_its_result() {
    let user = User::new();
    user.agent("mine", "await go; finish");
    let id = user.submit(&["Work", "--executor", "mine"]);
    user.reached("go");
    user.ok(&["runner", "stop"]);
    user.release("go");
    eventually(|| user.home.join("runs").join(&id).join("1/result.json").exists());
    user.ends(&id, "completed");
    assert_eq!(user.launches("mine"), 1);
}

#[test]
fn a_waiting_client_outlasts_the_crash() {
    let user = User::new();
    user.agent("mine", "await go; finish");
    let client =
        user.command(&["run", "Work", "--executor", "mine", "--json"]).stdout(std::process::Stdio::piped()).spawn();
    user.reached("go");
    // The answer to its submission may still be on the way.
    std::thread::sleep(Duration::from_millis(300));
    user.kill_runner();
    user.release("go");
    assert_eq!(crate::support::parse(&client.unwrap().wait_with_output().unwrap()).1["state"], "completed");
}

#[test]
fn a_question_that_the_runner_died_on_is_put_to_the_next_one() {
    let user = User::new();
    user.ok(&["runner", "start"]);
    user.kill_runner();
    let socket = user.home.join("spool/socket");
    std::fs::remove_file(&socket).unwrap();
    let dying = std::os::unix::net::UnixListener::bind(socket).unwrap();
    let asked = std::thread::spawn(move || dying.accept().map(drop));
    assert_eq!(user.ok(&["task", "list"]), Value::Array(Vec::new()));
    asked.join().unwrap().unwrap();
}
