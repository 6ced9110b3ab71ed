//! A user with a throwaway home and a project, and the stand-ins that their tasks talk to.

mod agents;
pub mod chat;
mod flows;
pub mod http;
pub mod model;
pub mod postgres;
pub mod process;
#[cfg(target_os = "linux")]
pub mod providers;
mod spool;
#[cfg(target_os = "linux")]
pub mod stage;
pub mod tools;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BIDCTL: &str = env!("CARGO_BIN_EXE_bidctl");

pub struct User {
    pub root: PathBuf,
    pub project: PathBuf,
    /// `BID_HOME`.
    pub home: PathBuf,
    pub env: BTreeMap<String, String>,
    _folder: TempDir,
}

impl User {
    pub fn new() -> Self {
        // On macOS, checks may write anywhere in the usual temporary folder.
        Self::under(&if cfg!(target_os = "macos") { "/tmp".into() } else { std::env::temp_dir() })
    }

    pub fn under(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let [project, home, own, bin] = ["project", "bid", "home", "bin"].map(|name| root.join(name));
        [&project, &home, &own, &bin].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        // A bare PATH, so that no agent of the developer's can be found.
        let env = [
            ("PATH", format!("{}:/usr/bin:/bin", bin.display())),
            ("HOME", own.display().to_string()),
            ("BID_HOME", home.display().to_string()),
            ("LANG", "C.UTF-8".into()),
            // Nor the developer's desktop or model servers.
            ("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", root.display())),
            ("BID_SERVER_PORTS", String::new()),
        ];
        let user =
            Self { root, project, home, env: env.map(|(name, value)| (name.into(), value)).into(), _folder: folder };
        if cfg!(target_os = "macos") {
            user.program("osascript", "#!/bin/sh\nexit 1");
            user.configure("notifications.via", "osascript");
        }
        user
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    pub fn configure(&self, key: &str, value: impl ToString) {
        self.ok(&["config", "set", key, &value.to_string()]);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.other(BIDCTL);
        command.args(arguments);
        command
    }

    /// Another program, in the user's environment.
    pub fn other(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// Standard output and standard error, as a person would see them.
    pub fn text(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
    }

    pub fn json(&self, arguments: &[&str]) -> (i32, Value) {
        parse(&self.command(&[&["--json"], arguments].concat()).output().unwrap())
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Value {
        let (code, value) = self.json(arguments);
        assert_eq!(code, 0, "{arguments:?}: {value:#}");
        value
    }

    /// Asserts that the command is refused with `code` and a hint, and returns the message and the hint.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str], code: &str) -> String {
        let (exit, value) = self.json(arguments);
        assert_eq!((exit, &value["error"]["code"]), (if code == "usage" { 2 } else { 1 }, &code.into()), "{value:#}");
        assert_ne!(value["error"]["hint"].text(), "");
        format!("{} {}", value["error"]["message"].text(), value["error"]["hint"].text())
    }

    #[track_caller]
    pub fn submit(&self, arguments: &[&str]) -> String {
        self.ok(&[&["task", "submit"], arguments].concat()).id()
    }

    pub fn status(&self, id: &str) -> Value {
        self.ok(&["task", "status", id])
    }

    /// Waits for the task, and asserts its state and the exit code that goes with it. Its replay must not diverge.
    #[track_caller]
    pub fn ends(&self, id: &str, state: &str) -> Value {
        let (exit, task) = self.json(&["task", "wait", id, "--timeout", "120"]);
        assert_eq!(task["state"], state, "{task:#}\n{}", self.text(&["task", "logs", id]));
        let codes = [("completed", 0), ("needs_recovery", 3), ("input_required", 4), ("failed", 5), ("closed", 6)];
        assert!(codes.contains(&(state, exit)), "exit {exit}");
        let replayed = self.json(&["task", "replay", id]).1;
        assert_eq!(replayed["divergence"], Value::Null, "{}", self.text(&["task", "logs", id]));
        task
    }

    #[track_caller]
    pub fn runs(&self, arguments: &[&str], state: &str) -> Value {
        self.ends(&self.submit(arguments), state)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    /// Runs a shell command in the project.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.other("/bin/sh").args(["-ec", script]).output().unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat())
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Makes the project a repository, with all that it holds in one commit.
    pub fn commit_all(&self) {
        self.sh("git config --global user.name test; git config --global user.email test@localhost");
        self.sh("git init -q .; git add -A; git commit -q --allow-empty -m start");
    }

    /// Runs bidctl on a terminal with `keys` typed, and returns the screen. It needs `python3`.
    pub fn on_terminal(&self, arguments: &[&str], keys: &str) -> String {
        let mut terminal = self.other(self.root.join("bin/python3"));
        terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", BIDCTL]).args(arguments);
        let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keyboard = terminal.stdin.take().unwrap();
        std::io::Write::write_all(&mut keyboard, keys.as_bytes()).unwrap();
        String::from_utf8(terminal.wait_with_output().unwrap().stdout).unwrap()
    }

    /// Every path under `folder` with its mode, and its content or target.
    pub fn tree(&self, folder: &str) -> String {
        self.sh(&format!(
            r#"cd {folder}; find . -name .git -prune -o -print | sort | while IFS= read -r path; do
            ls -ld "$path" | cut -c1-10; echo "$path"; readlink "$path" || [ ! -f "$path" ] || cksum <"$path"; done"#
        ))
    }

    /// Whether any file that BID keeps holds `text`.
    pub fn has_stored(&self, text: &str) -> bool {
        let holds = |path: &PathBuf| fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text));
        files_under(&self.home).iter().any(holds)
    }

    pub fn runner_pid(&self) -> i32 {
        self.ok(&["runner", "start"])["pid"].as_i64().unwrap() as i32
    }

    pub fn kill_runner(&self) {
        process::kill(self.runner_pid());
    }
}

impl Drop for User {
    fn drop(&mut self) {
        // A test may end while it acts as a task, and a task's grant does not let it stop the Runner.
        self.env.remove("BID_TASK_ID");
        self.command(&["runner", "stop", "--cancel"]).current_dir("/").output().ok();
    }
}

#[track_caller]
pub fn parse(output: &Output) -> (i32, Value) {
    let value = serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"));
    (output.status.code().unwrap(), value)
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(below).collect()
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub trait Json {
    fn text(&self) -> &str;
    /// The text of `field` in each member of an array.
    fn each(&self, field: &str) -> Vec<&str>;
    fn id(&self) -> String;
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        self.as_str().unwrap_or_else(|| panic!("{self} is not text"))
    }

    fn each(&self, field: &str) -> Vec<&str> {
        self.as_array().unwrap().iter().map(|member| member[field].text()).collect()
    }

    fn id(&self) -> String {
        self["id"].text().into()
    }
}

/// Below the range that the system hands out, so that nothing takes it while its server restarts.
pub fn free_port() -> u16 {
    let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).find(is_free).unwrap()
}
