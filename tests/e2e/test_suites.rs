//! What ordinary test suites need of the sandbox, and what a user is told when a check cannot have it.

use crate::support::model::Role::Worker;
use crate::support::model::{Model, write};
use crate::support::{BIDCTL, Json, User, assert_has};

fn start() -> User {
    let user = User::new();
    user.agent("mine", "finish");
    user.configure("checks.tries", 1);
    user
}

fn check(user: &User, command: &str, state: &str) -> serde_json::Value {
    user.runs(&["Work", "--executor", "mine", "--check", command], state)
}

#[cfg(target_os = "linux")]
#[test]
fn a_check_has_its_own_ports_sockets_and_terminals() {
    let user = start();
    if !user.borrow("python3") {
        return;
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = r#"
import multiprocessing, os, pty, socket, sys, tempfile

def talk(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    client = socket.socket(family)
    client.settimeout(30)
    client.connect(server.getsockname())
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"

if __name__ == "__main__":
    talk(socket.AF_INET, ("localhost", int(sys.argv[1])))
    for name in tempfile.mktemp(), "\0abstract", "relative.sock":
        talk(socket.AF_UNIX, name)
    os.remove("relative.sock")
    with multiprocessing.get_context("forkserver").Manager() as manager:
        assert manager.list([1])[0] == 1
    assert pty.spawn(["sh", "-c", "test -t 0 && echo x >/dev/tty"]) == 0
"#;
    user.write("suite.py", script);
    check(&user, &format!("python3 suite.py {}", taken.local_addr().unwrap().port()), "completed");
}

#[test]
fn a_checks_exit_and_its_signal_are_reported_as_they_were() {
    let user = start();
    for (command, said) in [("exit 7", "exited with 7"), ("kill -SEGV $$", "killed by signal 11")] {
        assert_has(check(&user, command, "failed")["summary"].text(), &[said]);
    }
}

#[test]
fn tools_get_caches_of_their_own_and_still_read_the_users() {
    let user = start();
    user.sh("mkdir -p ~/.cache/browsers ~/.cache/uv; echo x >~/.cache/browsers/one");
    let writes =
        "for c in $XDG_CACHE_HOME/new $UV_CACHE_DIR $GOCACHE $npm_config_cache; do mkdir -p $c; echo >>$c/runs; done";
    user.agent("mine", "touch done; finish");
    let kept = "test ! -e done || test $(wc -l <$GOCACHE/runs) = 2";
    let task = check(&user, &format!("set -e; {writes}; cat $XDG_CACHE_HOME/browsers/one; {kept}"), "completed");
    assert_eq!(user.sh("cd; find . -type f"), "./.cache/browsers/one\n");
    assert!(!user.home.join(format!("runs/{}/caches", task.id())).exists());

    user.configure("sandbox.writable", r#"["~/.cache/uv"]"#);
    check(&user, "touch $UV_CACHE_DIR/real", "completed");
    user.sh("test -e ~/.cache/uv/real");
}

#[test]
fn pass_env_reaches_checks_and_is_not_stored() {
    let mut user = start();
    user.set("DATABASE_URL", "postgres://dummy-password");
    assert_has(check(&user, "test -n \"$DATABASE_URL\"", "failed")["hint"].text(), &["`pass_env`"]);
    user.configure("pass_env", r#"["DATABASE_URL"]"#);
    check(&user, "test -n \"$DATABASE_URL\"", "completed");
    assert!(!user.has_stored("dummy-password"));
}

#[test]
fn runs_and_new_files_get_the_submitters_umask_and_default_signals() {
    let mut user = start();
    user.sh(&format!("umask 077; trap '' INT HUP QUIT TERM; '{BIDCTL}' runner start"));
    user.agent("mine", "umask >agent; finish");
    let interrupted = "for s in INT HUP QUIT; do sh -c \"ulimit -c 0; kill -$s \\$\\$\" && exit 1; done; umask >check";
    user.write("interrupted.sh", interrupted);
    user.sh(&format!("umask 002; '{BIDCTL}' run Work --executor mine --check 'sh interrupted.sh'"));
    assert_eq!(user.sh("cat agent check"), "0002\n0002\n");

    let model = Model::serving(&mut user);
    model.accept_all();
    model.script(Worker, [write("new/a.txt", "x\n")]);
    user.sh(&format!("umask 007; '{BIDCTL}' run 'Create new/a.txt'"));
    assert_eq!(user.sh("ls -ld new new/a.txt | cut -c1-10"), "drwxrwx---\n-rw-rw----\n");
}

#[test]
fn a_failure_that_the_sandbox_may_have_caused_names_the_setting() {
    let user = start();
    assert_has(check(&user, "touch ~/x", "failed")["hint"].text(), &["sandbox", "`sandbox.writable`"]);
    user.agent("mine", "echo x >made; finish");
    assert!(check(&user, "test ! -e made", "failed")["hint"].is_null());
}

#[test]
fn a_check_that_cannot_start_stops_the_task_before_any_agent_is_paid() {
    let user = start();
    for flags in [&[][..], &["--loop"]] {
        let task = user.runs(&[&["Work", "--executor", "mine", "--check", "pytset -q"], flags].concat(), "failed");
        assert_eq!((task["reason"].text(), user.launches("mine")), ("check_cannot_start", 0));
        assert_has(task["hint"].text(), &["command -v pytset &&"]);
    }
    user.agent("mine", "printf '#!/bin/sh\n' >../bin/pytset; chmod +x ../bin/pytset; cp ../bin/pytset new.sh; finish");
    assert_eq!(check(&user, "command -v pytset && pytset -q && ./new.sh", "completed")["completion"], "verified");
}
