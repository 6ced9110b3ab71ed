//! The supervisor: process trees, time limits and floods of output.

use std::time::Duration;

use crate::support::{Json, User, assert_has, files_under, process};

const RUN: [&str; 3] = ["Work", "--executor", "mine"];

/// One ordinary child, and one that has left the session and dropped its environment.
const CHILDREN: &str = "sleep 600 & echo $! >$NOTES/plain
    perl -MPOSIX -e 'setsid; %ENV = () if $^O eq q(linux); print qq($$\\n); close STDOUT; exec qw(/bin/sleep 600)' >$NOTES/loose &
    until [ -s $NOTES/loose ]; do sleep 0.02; done";

fn survivors(user: &User) -> usize {
    ["plain", "loose"].iter().filter(|name| process::is_alive(user.pid(name))).count()
}

#[test]
fn children_are_gone_after_a_normal_exit() {
    let user = User::new();
    user.agent("mine", &format!("{CHILDREN}; finish"));
    user.runs(&RUN, "completed");
    assert_eq!(survivors(&user), 0);
}

#[test]
fn close_ends_the_whole_tree_first_and_keeps_the_work() {
    let user = User::new();
    user.agent("mine", &format!("echo x >made; {CHILDREN}; await never"));
    let id = user.submit(&RUN);
    user.reached("never");
    assert_eq!(survivors(&user), 2);
    assert_has(&user.text(&["task", "diff", &id]), &["+x"]);
    let task = user.ok(&["task", "close", &id]);
    assert_eq!((survivors(&user), task["state"].text()), (0, "closed"));
    assert_eq!(task["files"].each("path"), ["made"]);
    assert!(user.has("made"));
}

#[test]
fn a_time_limit_ends_a_tree_that_ignores_requests() {
    let user = User::new();
    user.agent("mine", &format!("trap '' TERM; {CHILDREN}; await never"));
    user.configure("executor.mine.timeout", 2);
    assert_eq!(user.runs(&RUN, "needs_recovery")["reason"], "executor_timeout");
    assert_eq!(survivors(&user), 0);
}

#[test]
fn an_agent_that_stays_up_after_its_result_is_ended_and_the_result_kept() {
    let user = User::new();
    user.agent("codex", "echo $$ >$NOTES/agent; thread t1; finish | turn; exec sleep 3600");
    user.runs(&["Work", "--executor", "codex"], "completed");
    assert!(!process::is_alive(user.pid("agent")));
}

#[test]
fn an_agent_that_goes_quiet_needs_recovery_and_keeps_its_session() {
    let user = User::new();
    user.agent("codex", "thread t1; [ $RUN = 2 ] || await never; finish | turn");
    user.configure("executor.codex.idle_timeout", 2);
    let task = user.runs(&["Work", "--executor", "codex"], "needs_recovery");
    assert_eq!(task["reason"], "executor_silent");
    user.ok(&["task", "recover", &task.id()]);
    user.ends(&task.id(), "completed");
    assert_has(&user.note("codex.2.arguments"), &["resume t1"]);
}

#[test]
fn a_lost_supervisor_needs_recovery_frees_its_slot_and_nothing_is_relaunched() {
    let user = User::new();
    user.agent("mine", "echo $$ >$NOTES/agent; echo $PPID >$NOTES/supervisor; echo x >made; await go; finish");
    user.agent("other", "finish");
    let id = user.submit(&RUN);
    user.reached("go");
    user.kill_runner();
    process::kill(user.pid("supervisor"));
    let task = user.ends(&id, "needs_recovery");
    assert_eq!((task["reason"].text(), task["files"].each("path")), ("supervisor_lost", vec!["made"]));
    assert!(!process::is_alive(user.pid("agent")), "two executors never work on one task");
    user.kill_runner();
    user.runs(&["Work", "--executor", "other"], "completed");
    assert_eq!(user.launches("mine"), 1);
    user.release("go");
    user.ok(&["task", "recover", &id]);
    user.ends(&id, "completed");
    assert_has(&user.note("mine.2.input"), &["interrupted"]);
}

#[test]
fn a_flood_is_bounded_on_disk_and_in_memory_and_the_marker_is_still_found() {
    let user = User::new();
    let flood = "echo the start; head -c 80000000 /dev/zero | tr '\\0' x | fold -w 100000; echo";
    user.agent("mine", &format!("echo $PPID >$NOTES/supervisor; {flood}; await go; finish; echo the end"));
    user.configure("runs.log_mb", 1);
    let id = user.submit(&RUN);
    user.reached("go");
    assert!(process::resident_megabytes(user.pid("supervisor")) < 40);
    user.release("go");
    user.ends(&id, "completed");
    let stored: u64 = files_under(&user.home.join("runs")).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(stored < 3 << 19, "{stored}");
    assert_has(&user.text(&["task", "logs", &id]), &["the start", "bytes left out", "the end"]);
}

#[test]
fn logs_can_be_followed_while_the_agent_runs() {
    use std::io::BufRead;
    let user = User::new();
    user.agent("mine", "await one; echo first words; await two; finish");
    let id = user.submit(&RUN);
    let mut follower = user.command(&["task", "logs", &id, "-f"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    user.release("one");
    assert!(lines.any(|line| line == "first words"));
    user.release("two");
    assert_has(&lines.collect::<String>(), &["completed"]);
    assert!(follower.wait().unwrap().success());
}

/// The runtime retires an idle thread after ten seconds, and a parent-death signal would follow that thread.
#[test]
fn a_child_survives_on_an_idle_runner() {
    let user = User::new();
    user.agent("mine", "await go; finish");
    let id = user.submit(&RUN);
    user.reached("go");
    std::thread::sleep(Duration::from_secs(12));
    user.release("go");
    user.ends(&id, "completed");
}

/// On waking, the wall clock has jumped and the monotonic one has not.
#[cfg(target_os = "linux")]
#[test]
fn a_jump_of_the_clock_is_not_counted_against_a_run() {
    let Some(tools) = crate::support::tools::installed("libfaketime") else { return };
    let user = User::new();
    user.agent("mine", "echo $PPID >$NOTES/supervisor; await go; echo awake; sleep 1.5; finish");
    user.configure("executor.mine.timeout", 600);
    user.configure("executor.mine.idle_timeout", 600);
    // The Runner starts supervisors from its own path, with no environment, so a wrapper takes that path.
    let (library, clock) = (tools.join("libfaketime.so"), user.root.join("clock"));
    let fake = format!(
        "LD_PRELOAD={library:?} FAKETIME_TIMESTAMP_FILE={clock:?} FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1"
    );
    user.program("wrapper", &format!("#!/bin/sh\n{fake} exec '{}' \"$@\"", crate::support::BIDCTL));
    user.sh(&format!("echo +0 >../clock; cp '{}' ../bin/bidctl", crate::support::BIDCTL));
    let mut runner = std::process::Command::new("sh");
    runner.args(["-c", &format!("{fake} exec bidctl runner serve 2>/dev/null")]).env_clear().envs(&user.env);
    let mut runner = runner.spawn().unwrap();
    crate::support::eventually(|| user.home.join("spool/socket").exists());
    user.sh("mv ../bin/wrapper ../bin/bidctl");
    let id = user.submit(&RUN);
    user.reached("go");
    assert_has(&user.sh(&format!("cat /proc/{}/maps", user.pid("supervisor"))), &["faketime"]);
    user.sh("echo +8h >../clock");
    user.release("go");
    let task = user.ends(&id, "completed");
    let [created, updated] = ["created_at", "updated_at"].map(|at| task[at].text().parse::<jiff::Timestamp>().unwrap());
    assert_eq!(updated.duration_since(created).as_hours(), 8);
    user.ok(&["runner", "stop"]);
    runner.wait().unwrap();
}

#[test]
fn an_orphan_with_no_variables_is_ended_even_after_its_supervisor_is_lost() {
    let user = User::new();
    user.agent("mine", "(env -i /bin/sleep 600 >/dev/null 2>&1 & echo $! >\"$NOTES/orphan\"); echo $PPID >\"$NOTES/supervisor\"; await never");
    let (id, orphan) = (user.submit(&["Work", "--executor", "mine"]), user.pid("orphan"));
    crate::support::process::kill(user.pid("supervisor"));
    assert_eq!(user.ends(&id, "needs_recovery")["reason"], "supervisor_lost");
    assert!(!crate::support::process::is_alive(orphan));
}

#[test]
fn a_script_that_was_saved_on_windows_is_named_with_its_fault() {
    let user = User::new();
    let script = user.program("saved", "#!/bin/sh\r\ntrue\r\n");
    user.configure("executor.mine.argv", format!("[{script:?}]"));
    let task = user.runs(&["Work", "--executor", "mine"], "needs_recovery");
    assert_has(task["summary"].text(), &["the interpreter of", "bin/saved", "#! line"]);
}
