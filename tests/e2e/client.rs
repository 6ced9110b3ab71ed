//! The `bid-client` crate, and the runs that a program drives.

use std::num::NonZeroU16;
use std::process::{Command, Stdio};

use bid_client::{Client, Error, Safety};
use serde_json::json;

use crate::support::{BIDCTL, Json, User, process};

fn client(user: &User) -> Client {
    let env = user.env.clone();
    Client::with_command(move || {
        let mut command = Command::new(BIDCTL);
        command.env_clear().envs(&env);
        command
    })
}

fn act(user: &User, name: &str) -> Result<String, String> {
    Ok(user.sh(&format!("act {name}")).trim().into())
}

#[test]
fn racing_clients_run_each_step_once_and_share_its_value() {
    let user = User::with_acts();
    let order = || {
        let run = client(&user).run("order-1")?;
        let receipt: String = run.step("charge", Safety::SideEffect, |_| act(&user, "receipt"))?;
        run.step_with("ship", Safety::SideEffect, &receipt, |_| act(&user, "parcel"))?;
        run.finish(&receipt).map(|()| (run.id().to_owned(), receipt))
    };
    let ends = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(order)).map(|it| it.join().unwrap().unwrap()));
    user.kill_runner();
    assert_eq!(ends, [(); 4].map(|()| order().unwrap()));
    assert_eq!(user.acts(), ["receipt", "parcel"]);
    assert_eq!(user.proves(&ends[0].0, "completed")["summary"], "receipt");
    let other = client(&user).run("order-1").unwrap().step_with("ship", Safety::SideEffect, &7, |_| act(&user, "no"));
    assert!(matches!(other, Err(Error::Refused { code, .. }) if code == "key_conflict"));
}

#[test]
#[ignore = "it is the program that another test kills"]
fn program_that_hangs_in_its_closure() {
    let run = Client::with_command(|| Command::new(BIDCTL)).heartbeat(NonZeroU16::MIN).run("order").unwrap();
    let charge = || Command::new("sh").args(["-c", "act charge; await go"]).status().map(|status| status.success());
    run.step("charge", Safety::SideEffect, |_| charge()).unwrap();
}

#[test]
fn a_program_that_is_killed_in_its_closure_halts_the_run() {
    let user = User::with_acts();
    let mut program = user.other(std::env::current_exe().unwrap());
    program.args(["--ignored", "program_that_hangs_in_its_closure"]).stdout(Stdio::null());
    let mut program = program.spawn().unwrap();
    user.reached("go");
    process::kill(program.id() as i32);
    program.wait().ok();
    user.release("go");
    let run = client(&user).run("order").unwrap();
    let charge = || run.step("charge", Safety::SideEffect, |_| act(&user, "charge"));
    assert!(matches!(charge(), Err(Error::Unknown { step, .. }) if step == "charge"));
    assert!(matches!(run.step("ship", Safety::ReadOnly, |_| act(&user, "ship")), Err(Error::Unknown { .. })));
    assert_eq!(user.proves(run.id(), "needs_recovery")["reason"], "effect_unknown");
    user.ok(&["task", "recover", run.id(), "--happened", "--output", "receipt"]);
    assert_eq!((charge().unwrap(), user.acts()), ("receipt".into(), vec!["charge".into()]));
    run.finish(&()).unwrap();
    user.proves(run.id(), "completed");
}

#[test]
fn a_step_outlasts_its_heartbeat_and_a_restart_and_only_a_safe_one_is_repeated() {
    let user = User::with_acts();
    let run = client(&user).heartbeat(NonZeroU16::new(2).unwrap()).run("k").unwrap();
    let slow = |_: &str| {
        user.kill_runner();
        std::thread::sleep(std::time::Duration::from_secs(3));
        act(&user, "slow")
    };
    assert_eq!(run.step("slow", Safety::SideEffect, slow).unwrap(), "slow");
    let dies =
        || run.step("read", Safety::Idempotent, |_| -> Result<String, String> { panic!("{:?}", act(&user, "read")) });
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(dies)).is_err());
    assert_eq!(run.step("read", Safety::Idempotent, |_| act(&user, "read")).unwrap(), "read");

    let declined = || run.step("pay", Safety::SideEffect, |_| act(&user, "pay").and(Err::<(), _>("declined".into())));
    assert!(
        [declined(), declined()].iter().all(|it| matches!(it, Err(Error::Failed { error, .. }) if error == "declined"))
    );
    run.fail("no money").unwrap();
    user.proves(run.id(), "failed");
    user.ok(&["task", "retry", run.id()]);
    assert_eq!(run.step("pay", Safety::SideEffect, |_| act(&user, "pay")).unwrap(), "pay");
    assert_eq!(user.acts(), ["slow", "read", "read", "pay", "pay"]);
    user.proven(run.id());
}

#[test]
fn a_late_result_settles_a_lapsed_claim_and_a_strangers_does_not() {
    let user = User::new();
    user.runner_pid();
    let post = |route: &str, body: serde_json::Value| {
        user.request(&user.token(), &format!("POST /v1/runs{route}"), &body.to_string())
    };
    let id = post("", json!({"key": "k"})).1.id();
    let [claim, result] = ["claim", "result"].map(|action| format!("/{id}/steps/pay/{action}"));
    let token = post(&claim, json!({"heartbeat": 2})).1["token"].take();
    let [other_claim, other_result] = [&claim, &result].map(|route| route.replace("pay", "ship"));
    post(&other_claim, json!({"heartbeat": 4, "token": "t"}));
    user.ends(&id, "needs_recovery");
    assert_eq!(post(&other_claim, json!({})).1["answer"], "unknown");
    post(&other_result, json!({"token": "t"}));
    assert_eq!(post(&claim, json!({})).1, json!({"answer": "unknown", "step": "pay"}));
    assert_eq!(post(&result, json!({"token": "another", "value": 1})).0, 409);
    assert_eq!(post(&result, json!({"token": token, "value": 2})).0, 200);
    assert_eq!(post(&claim, json!({})).1, json!({"answer": "done", "value": 2}));
    let [claim, result] = [&claim, &result].map(|route| route.replace("pay", "mail"));
    post(&claim, json!({"token": "t"}));
    post(&result, json!({"token": "t", "unknown": true}));
    user.ends(&id, "needs_recovery");
    post(&result, json!({"token": "t", "value": 3}));
    assert_eq!(post(&claim, json!({})).1["value"], 3);
    assert_eq!(post(&format!("/{id}/finish"), json!({})).1["state"], "completed");
    user.proven(&id);
}
