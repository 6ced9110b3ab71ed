//! Nobody waits for ever: not on themselves, and not on a process that has been suspended.

use nix::sys::signal::Signal;

use crate::support::{BIDCTL, User, assert_has, process};

#[test]
fn a_parent_applies_and_undoes_its_child() {
    let user = User::new();
    user.agent("child", "echo x >made; finish");
    let script = format!(
        "set -e; id=$({BIDCTL} task submit Work --executor child --isolate); {BIDCTL} task wait $id
        {BIDCTL} task apply $id; cp made seen; {BIDCTL} task undo $id; finish"
    );
    user.agent("parent", &script);
    user.runs(&["Work", "--executor", "parent"], "completed");
    assert_eq!((user.has("made"), user.read("seen")), (false, "x\n".into()));
}

#[test]
fn clients_give_up_on_a_suspended_runner() {
    let user = User::new();
    user.agent("mine", "await never");
    let (id, runner) = (user.submit(&["Work", "--executor", "mine"]), user.runner_pid());
    process::send(runner, Signal::SIGSTOP);
    let [waited, listed] =
        [&["task", "wait", &id, "--timeout", "1"][..], &["task", "list"]].map(|command| user.json(command));
    process::send(runner, Signal::SIGCONT);
    assert_eq!((waited.0, listed.0), (124, 1));
    assert_has(&listed.1.to_string(), &["runner_unresponsive", &format!("kill -CONT {runner}")]);
}

#[test]
fn a_task_with_a_suspended_supervisor_can_be_closed() {
    let user = User::new();
    user.agent("mine", "echo $$ >$NOTES/pid; await never");
    let id = user.submit(&["Work", "--executor", "mine"]);
    let agent = user.pid("pid");
    let [supervisor] = user.supervisors()[..] else { panic!("there is not exactly one supervisor") };
    process::send(supervisor, Signal::SIGSTOP);
    assert_eq!(user.ok(&["task", "close", &id])["state"], "closed");
    assert!(!process::is_alive(agent));
}
