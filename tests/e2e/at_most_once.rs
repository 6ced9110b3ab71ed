//! Losing or removing BID's own records never makes anything happen twice.

use std::fs;

use crate::support::{Json, User, assert_has, eventually, process};

#[test]
fn a_step_whose_run_folder_is_lost_is_unknown() {
    let user = User::with_acts();
    let id = user.flow("step = [{ name = 'pay', run = ['sh', '-c', 'act pay; await go'] }]");
    user.reached("go");
    fs::remove_dir_all(user.home.join("runs")).unwrap();
    user.release("go");
    assert_eq!(user.proves(&id, "needs_recovery")["reason"], "effect_unknown");
    assert_eq!(user.acts(), ["pay"]);
}

#[test]
fn an_agent_whose_run_folder_is_lost_with_the_runner_is_ended_and_not_launched_again() {
    let user = User::new();
    user.agent("mine", "echo $$ >$NOTES/pid; await never");
    let id = user.submit(&["Work", "--executor", "mine"]);
    let agent = user.pid("pid");
    user.kill_runner();
    fs::remove_dir_all(user.home.join("runs")).unwrap();
    assert_eq!(user.ends(&id, "needs_recovery")["reason"], "supervisor_lost");
    eventually(|| !process::is_alive(agent));
    assert_eq!(user.launches("mine"), 1);
}

#[test]
fn a_key_stays_used_after_its_task_is_deleted() {
    let user = User::with_acts();
    let file = user.file("pay.toml", "step = [{ name = 'pay', run = ['act', 'pay'] }]");
    let pay = ["flow", "run", &file, "--key", "order-1"];
    let id = user.ok(&pay).id();
    user.ok(&["task", "delete", &id]);
    assert_has(&user.refused(&pay, "key_conflict"), &[&id, "deleted"]);
    assert_eq!(user.acts(), ["pay"]);
}
