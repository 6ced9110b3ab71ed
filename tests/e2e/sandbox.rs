//! The limits of the sandbox, proven against files and listeners that each test makes.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};

use crate::support::model::Role::Worker;
use crate::support::model::{Model, write};
use crate::support::{Json, User, assert_has};

fn start() -> User {
    let user = User::new();
    user.agent("mine", "finish");
    user.configure("checks.tries", 1);
    user
}

fn passes(user: &User, check: &str, flags: &[&str]) -> bool {
    let (_, task) = user.json(&[&["run", "Work", "--executor", "mine", "--check", check], flags].concat());
    assert!(["completed", "failed"].contains(&task["state"].text()), "{task:#}");
    println!("{check}: {}", task["summary"].text());
    task["state"] == "completed"
}

#[test]
fn writes_go_only_to_the_workspace_a_private_temp_folder_and_configured_caches() {
    let user = start();
    user.sh("mkdir ../outside ~/cache; echo kept >../outside/file; ln -s ../outside link");
    assert!(passes(&user, "echo x >made && echo x >$TMPDIR/x && echo $TMPDIR >temp && cat ../outside/file", &[]));
    assert!(!std::path::Path::new(user.read("temp").trim()).exists());
    for check in
        ["echo x >../outside/new", "echo x >link/file", "rm ../outside/file", "mv ../outside/file .", "touch ~/cache/x"]
    {
        assert!(!passes(&user, check, &[]), "{check}");
    }
    assert!(!passes(&user, "ln ../outside/file hard && echo x >hard", &[]));
    assert_eq!(user.sh("ls ../outside; cat ../outside/file"), "file\nkept\n");
    user.configure("sandbox.writable", r#"["~/cache"]"#);
    assert!(passes(&user, "touch ~/cache/x", &[]));
}

#[test]
fn the_token_the_journal_and_keys_cannot_be_read() {
    let mut user = start();
    user.sh("echo dummy >~/key; echo plain >~/other");
    user.configure("executor.local.api_key_file", "~/key");
    user.configure("executor.mine.pass_env", r#"["MY_KEY"]"#);
    user.set("MY_KEY", "dummy");
    assert!(passes(&user, "cat ~/other", &[]));
    for check in ["cat ../bid/spool/token", "cat ../bid/journal.db", "cat ~/key", "env | grep MY_KEY"] {
        assert!(!passes(&user, check, &["--check-network"]), "{check}");
    }
    let around = user.root.to_str().unwrap();
    assert!(!passes(&user, "cat bid/spool/token", &["--dir", around]), "even when BID_HOME is inside the project");
}

#[test]
fn there_is_no_network_unless_the_user_allows_it() {
    let user = start();
    if !user.borrow("python3") {
        return;
    }
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let udp_port = udp.local_addr().unwrap().port();
    let _unix = ["listener", "project/listener"].map(|name| UnixListener::bind(user.root.join(name)).unwrap());
    let _datagrams = UnixDatagram::bind(user.root.join("datagrams")).unwrap();
    user.sh("ln -s ../listener link");
    let calls = [
        format!("socket().connect(('127.0.0.1', {}))", tcp.local_addr().unwrap().port()),
        // A port that nobody listens on refuses the second datagram.
        format!("s = socket(type=SOCK_DGRAM); s.connect(('127.0.0.1', {udp_port})); s.send(b'x'); s.send(b'x')"),
        "socket(AF_UNIX).connect('../listener')".into(),
        "socket(AF_UNIX).connect('listener')".into(),
        "socket(AF_UNIX).connect('link')".into(),
        "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '../datagrams')".into(),
    ];
    let checks = calls.map(|call| format!("python3 -c \"from socket import *; {call}\""));
    for check in &checks {
        assert_eq!([&[][..], &["--check-network"]].map(|flags| passes(&user, check, flags)), [false, true], "{check}");
    }
    assert!(!passes(&user, "python3 -c \"from socket import *; socket(AF_UNIX).connect('../bid/spool/socket')\"", &[]));
    user.write(".bid.toml", "[sandbox]\ncheck_network = true");
    user.refused(&["run", "Work", "--executor", "mine"], "invalid_config");
    user.configure("sandbox.check_network", true);
    assert!(passes(&user, &checks[0], &[]));
}

#[test]
fn a_change_to_git_is_prevented_or_fails_the_task() {
    let user = start();
    user.sh("git init -q . && git init -q nested");
    assert!(passes(&user, "git status", &[]));
    for check in ["echo x >.git/hooks/pre-commit", "echo x >nested/.git/config", "mv .git moved"] {
        assert!(!passes(&user, check, &[]), "{check}");
    }
}

#[test]
fn python_node_and_cargo_tests_work_inside() {
    let user = start();
    if !["python3", "node", "cargo", "rustc"].iter().all(|program| user.borrow(program)) {
        return;
    }
    let python = "import subprocess, tempfile, unittest\nclass T(unittest.TestCase):\n  def test(self):\n    \
        subprocess.check_call('true', stdout=tempfile.TemporaryFile())";
    user.write("test_a.py", python);
    user.write("a.test.js", "require('node:test')('a', () => { require('node:child_process').execSync('true') })");
    user.write("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[lib]\npath = 'lib.rs'");
    user.write("lib.rs", "#[test] fn a() { std::fs::write(std::env::temp_dir().join(\"a\"), \"\").unwrap() }");
    for check in ["python3 -m unittest", "node --test", "cargo test --lib"] {
        assert!(passes(&user, check, &[]), "{check}");
    }
}

#[test]
fn a_workers_run_is_confined_has_no_shell_and_has_a_time_limit() {
    let mut user = start();
    let model = Model::serving(&mut user);
    model.accept_all();
    user.set("BID_RUN_TIMEOUT", 1);
    let runs = "RUN touch ../escaped\nRUN echo $HOME *\nRUN sleep 600";
    model.script(Worker, [runs.into(), write("a.txt", "x\n")]);
    user.runs(&["Create a.txt"], "completed");
    assert_has(model.asked(Worker)[1].last(), &["exited with 1", "\n$HOME *\n", "ran out of time"]);
    assert!(!user.root.join("escaped").exists());
}

/// Starts the Runner as on a kernel that lacks `call`.
#[cfg(target_os = "linux")]
fn start_without(user: &User, call: i64) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let (missing, machine) =
        (SeccompAction::Errno(nix::libc::ENOSYS as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new([(call, Vec::new())].into(), SeccompAction::Allow, missing, machine).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            user.ok(&["runner", "start"]);
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn without_user_namespaces_a_change_to_git_is_detected() {
    let user = start();
    start_without(&user, nix::libc::SYS_unshare);
    user.sh("git init -q .");
    assert!(passes(&user, "git status && ! touch ../escaped && ! cat ../bid/spool/token", &[]));
    let task = user.runs(&["Work", "--executor", "mine", "--check", "echo x >.git/hooks/pre-commit"], "failed");
    assert_eq!(task["reason"], "git_changed");
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_sandbox_checks_and_run_are_refused_until_the_user_allows_them() {
    let mut user = start();
    let model = Model::serving(&mut user);
    model.accept_all();
    start_without(&user, nix::libc::SYS_landlock_create_ruleset);
    assert_has(&user.refused(&["run", "Work", "--check", "true"], "sandbox_unavailable"), &["BID_ALLOW_HOST_RUN=1"]);
    model.script(Worker, ["RUN touch ran".into(), write("a.txt", "x\n")]);
    user.runs(&["Create a.txt"], "completed");
    assert_has(model.asked(Worker)[1].last(), &["BID_ALLOW_HOST_RUN=1"]);
    assert!(!user.has("ran"));

    user.set("BID_ALLOW_HOST_RUN", 1);
    assert!(passes(&user, "touch ../escaped", &[]));
    model.script(Worker, ["RUN rm ../escaped".into(), write("b.txt", "x\n")]);
    user.runs(&["Create b.txt"], "completed");
    assert!(user.root.join("escaped").exists());
}
