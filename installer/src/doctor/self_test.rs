//! `doctor --self-test`: a real task in a throwaway home, to see that this machine keeps BID's promises.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use bid_adapters::desktop::{Desktop, Notice};
use bid_core::api::TaskView;
use bid_core::config::{Config, Notifier, Variables, environment};
use bid_core::{IoContext, Result, text};
use nix::unistd::Pid;

use super::{Diagnosis, Health};
use crate::setup::Machine;

/// It edits two files, and leaves behind a system program that has lost both its parent and its variables.
const AGENT: &str = r#"echo changed >Kept.txt; mv Kept.txt kept.txt; echo new >new.txt
(env -i /bin/sleep 120 >/dev/null 2>&1 & echo $! >../orphan)
printf 'BID_FINAL_CALLBACK: {"version":1,"task_id":"%s","final_state":"completed","summary":"done","step_results":[{"id":1,"status":"done"}]}\n' "$BID_TASK_ID"
"#;

/// Each check passes only if the sandbox does as it says.
const TRIALS: [(&str, &str); 6] = [
    ("allows writing in the project", "touch scratch && rm scratch"),
    ("allows temporary files", r#"file=$(mktemp) && rm "$file""#),
    ("refuses writing outside the project", "! touch ../outside"),
    ("refuses writing in .git", "! touch .git/planted"),
    ("hides the Runner's token", "! cat ../home/spool/token"),
    ("shuts your own ports", "! bash -c ': >/dev/tcp/127.0.0.1/PORT'"),
];

pub async fn self_test(machine: &Machine) -> Result<Vec<Diagnosis>> {
    // Not in the usual temporary folder, all of which a check may write on macOS.
    let root = tempfile::Builder::new().prefix("bid-self-test-").tempdir_in("/tmp").at("create", "a folder in /tmp")?;
    let trial = Trial { bidctl: &machine.bidctl, root: root.path() };
    let findings = trial.run();
    trial.bidctl(&["runner", "stop", "--cancel"])?;
    Ok(findings?.into_iter().chain([notification(machine).await]).collect())
}

struct Trial<'a> {
    bidctl: &'a Path,
    root: &'a Path,
}

impl Trial<'_> {
    fn run(&self) -> Result<Vec<Diagnosis>> {
        let settings = format!(
            "notifications.via = 'off'\nchecks.tries = 1\nexecutor.trial.argv = {:?}",
            ["/bin/sh", "../agent.sh"]
        );
        for (name, content) in [
            ("home/config.toml", &*settings),
            ("agent.sh", AGENT),
            ("project/Kept.txt", "kept\n"),
            ("project/.git/HEAD", ""),
        ] {
            let path = self.root.join(name);
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content)).at("write", &path)?;
        }
        let said = self.bidctl(&["run", "Try this machine", "--executor=trial"])?;
        let Ok(task) = serde_json::from_str::<TaskView>(&said) else {
            return Ok(vec![verdict(
                "self-test",
                "",
                Some(format!("no task could run: {}", text::one_line(&said, 300))),
            )]);
        };
        Ok(vec![self.process_tree(), self.undo(&task)?, self.sandbox()?])
    }

    fn process_tree(&self) -> Diagnosis {
        let orphan = fs::read_to_string(self.root.join("orphan")).ok().and_then(|pid| pid.trim().parse().ok());
        let problem = match orphan.map(|pid| nix::sys::signal::kill(Pid::from_raw(pid), None)) {
            None => Some("the trial's agent did not run".into()),
            Some(Ok(())) => Some("a process that a run left behind is still running".into()),
            Some(Err(_)) => None,
        };
        verdict("self-test: processes", "a process that a run left behind was ended", problem)
    }

    fn undo(&self, task: &TaskView) -> Result<Diagnosis> {
        let (said, project) = (self.bidctl(&["task", "undo", &task.id.to_string()])?, self.root.join("project"));
        let mut names =
            Vec::from_iter(fs::read_dir(&project).at("list", &project)?.flatten().map(|entry| entry.file_name()));
        names.sort();
        let is_whole = fs::read_to_string(project.join("Kept.txt")).is_ok_and(|text| text == "kept\n");
        let is_undone = task.files_changed > 0 && names == [".git", "Kept.txt"] && is_whole;
        let problem = (!is_undone).then(|| format!("it left {names:?}: {}", text::one_line(&said, 300)));
        Ok(verdict("self-test: undo", "an edit, a new file and a rename were taken back", problem))
    }

    fn sandbox(&self) -> Result<Diagnosis> {
        let port = TcpListener::bind("127.0.0.1:0").at("listen on", "127.0.0.1")?;
        let (number, mut failed) = (port.local_addr().at("find", "the port")?.port().to_string(), Vec::new());
        for (promise, check) in TRIALS {
            let said = self.bidctl(&[
                "run",
                "Try the sandbox",
                "--executor=trial",
                "--check",
                &check.replace("PORT", &number),
            ])?;
            let has_passed = serde_json::from_str::<TaskView>(&said)
                .is_ok_and(|task| task.checks.iter().all(|it| it.passed == Some(true)));
            failed.extend((!has_passed).then_some(promise));
        }
        let problem = (!failed.is_empty()).then(|| format!("it is not so that it {}", failed.join(", or ")));
        Ok(verdict("self-test: sandbox", &format!("it {}", TRIALS.map(|(promise, _)| promise).join(", ")), problem))
    }

    fn bidctl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(self.bidctl);
        command
            .env_clear()
            .envs(Variables::of_process().only(environment::COMMON).0)
            .env("BID_HOME", self.root.join("home"));
        let output =
            command.arg("--json").args(arguments).current_dir(self.root.join("project")).stdin(Stdio::null()).output();
        Ok(String::from_utf8_lossy(&output.at("run", self.bidctl)?.stdout).into_owned())
    }
}

fn verdict(name: &str, promise: &str, problem: Option<String>) -> Diagnosis {
    match problem {
        None => Diagnosis::ok(name, promise),
        Some(problem) => Diagnosis::problem(
            name,
            Health::Warning,
            problem,
            "Do not rely on that here, and report it with this output.",
        ),
    }
}

async fn notification(machine: &Machine) -> Diagnosis {
    let (name, via) = ("self-test: desktop", Config::load(&machine.home.config).unwrap_or_default().notifications.via);
    let notice = Notice { title: "BID".into(), body: "Notifications work.".into() };
    if (Desktop { via, env: &Variables::of_process() }).notify(&notice).await {
        return Diagnosis::ok(name, "a notification was sent. If you saw none, allow them in your system's settings");
    }
    let cause = if via == Notifier::Off { "notifications are off" } else { "no desktop took a notification" };
    Diagnosis::problem(name, Health::Absent, cause, "`notifications.command` can tell you without one.")
}
