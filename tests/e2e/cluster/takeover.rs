//! Losing a Runner, or the database.

use nix::sys::signal::Signal;

use super::{runners, runners_at};
use crate::support::postgres::Database;
use crate::support::{Json, assert_has, eventually, process};

const ANYWHERE: [&str; 2] = ["--managed", "--anywhere"];

#[test]
fn a_lost_runners_claim_is_unknown_until_that_runner_hands_in_its_result() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners(&database, ["a", "b"]);
    let flow = "step = [{ name = 'pay', run = ['sh', '-c', 'await go; act receipt'] },
        { name = 'ship', run = ['act', { from = 'steps.pay.output' }, 'shipped'] }]";
    let id = a.flow_with(flow, &ANYWHERE);
    a.reached("go");
    let frozen = a.runner_pid();
    process::send(frozen, Signal::SIGSTOP);
    let halted = b.comes_to(&id, "needs_recovery");
    a.release("go");
    process::send(frozen, Signal::SIGCONT);
    assert_eq!((halted["reason"].text(), halted["runner"].text()), ("effect_unknown", "b"));
    b.comes_to(&id, "completed");
    assert_eq!((a.acts(), b.acts()), (vec!["receipt".into()], vec!["receipt shipped".into()]));
    assert_eq!(a.proven(&id)["effects"].each("by"), ["program", "program"]);
}

#[test]
fn a_reconcilers_no_counts_only_once_the_lost_step_must_be_over() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners(&database, ["a", "b"]);
    b.release("go");
    let flow = "step = [{ name = 'pay', run = ['sh', '-c', 'await go && act pay'], timeout = '8s', reconcile = ['sh', '-c', 'act ask; exit 10'] }]";
    let id = a.flow_with(flow, &ANYWHERE);
    a.reached("go");
    a.kill_runner();
    b.proves(&id, "completed");
    assert!(a.supervisors().is_empty());
    assert_eq!((a.acts().len(), b.acts()), (0, ["ask", "ask", "pay"].map(String::from).into()));
}

#[test]
fn an_agent_is_never_launched_again_by_a_takeover_and_is_stopped_where_it_was() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners_at(database.port, ["a", "b"]);
    a.agent(
        "coder",
        r#"if [ $RUN = 1 ]; then echo one >>file; ask '{"type":"message","question":"Go on?"}'; exit; fi
        echo $$ >$NOTES/pid; echo lost >>file; await never"#,
    );
    b.agent("coder", "echo two >>file; finish");
    b.runner_pid();
    a.write("file", "zero\n");
    let id = a.submit(&["Edit", "--executor", "coder", "--isolate", "--anywhere"]);
    a.ends(&id, "input_required");
    a.ok(&["task", "respond", &id, "yes"]);
    a.reached("never");
    a.kill_runner();
    assert_eq!(b.comes_to(&id, "needs_recovery")["runner"], "b");
    assert_eq!(b.launches("coder"), 0);
    a.runner_pid();
    eventually(|| !process::is_alive(a.pid("pid")));
    a.ok(&["task", "recover", &id]);
    a.proves(&id, "completed");
    a.ok(&["task", "apply", &id]);
    assert_eq!(a.read("file"), "zero\none\ntwo\n");
}

#[test]
fn without_the_database_nothing_starts_and_no_result_is_lost() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners(&database, ["a", "b"]);
    a.agent("coder", "await agent; echo new >file; finish");
    let flow =
        "step = [{ name = 'one', run = ['sh', '-c', 'await go; act one'] }, { name = 'two', run = ['act', 'two'] }]";
    let (id, edit) = (a.flow_with(flow, &ANYWHERE), a.submit(&["Edit", "--executor", "coder"]));
    ["go", "agent"].into_iter().for_each(|name| a.reached(name));
    let waiter = a.command(&["task", "wait", &id]).stdout(std::process::Stdio::null()).spawn().unwrap();
    database.crash();
    ["go", "agent"].into_iter().for_each(|name| a.release(name));
    eventually(|| a.supervisors().is_empty());
    assert_has(&b.refused(&["flow", "submit", &b.file("f.toml", flow)], "store_unavailable"), &["127.0.0.1"]);
    // Longer than a lease, which is no Runner's fault.
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(a.acts(), ["one"]);
    database.resume();
    assert!(waiter.wait_with_output().unwrap().status.success());
    assert_eq!(b.proves(&edit, "completed")["files"].each("path"), ["file"]);
    assert_eq!((a.acts(), b.acts().len(), a.launches("coder")), (vec!["one".into(), "two".into()], 0, 1));
    assert_eq!(b.ok(&["list"]).each("id").len(), 2);
}
