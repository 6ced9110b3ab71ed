//! `demo`: a payment that outlives `kill -9`. It runs the commands that a user would, in a throwaway home.

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use bid_core::api::RunnerView;
use bid_core::{Code, Error, IoContext, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Serialize;

use crate::output::{self, Output};

const FLOW: &str = r#"name = "Pay for an order"

[[step]]
name = "charge"
run = ["sh", "-c", """
echo "charge $BID_IDEMPOTENCY_KEY" >>bank.log
until [ -e bank-replies ]; do sleep 0.05; done
echo receipt-1"""]
timeout = "2m"

[[step]]
name = "ship"
run = ["echo", "shipping against", { from = "steps.charge.output" }]
"#;

#[derive(Serialize)]
struct DemoReport {
    killed_pid: u32,
    new_pid: u32,
    completed: bool,
    charges: usize,
    verified: bool,
    forgery_refused: bool,
}

struct Demo<'a> {
    root: &'a Path,
    output: Output,
}

pub fn run(output: Output) -> Result<ExitCode> {
    let root = tempfile::Builder::new().prefix("bid-demo-").tempdir().at("create", std::env::temp_dir())?;
    let stage = Demo { root: root.path(), output };
    let played = stage.play();
    stage.bidctl(&["runner", "stop", "--cancel"])?;
    let findings = played?;
    let held = findings.completed && findings.charges == 1 && findings.verified && findings.forgery_refused;
    let moral = if held { "\nOne crash, one charge, and proof of it." } else { "\nThat should not have happened." };
    output.show(&findings, |_| moral.into()).map(|()| u8::from(!held).into())
}

impl Demo<'_> {
    fn play(&self) -> Result<DemoReport> {
        for folder in ["shop", "home"].map(|name| self.root.join(name)) {
            std::fs::create_dir(&folder).at("create", &folder)?;
        }
        self.write("home/config.toml", "notifications.via = 'off'")?;
        self.write("shop/pay.toml", FLOW)?;
        self.say("A flow charges a card, and then ships. The bank takes the money at once, and is slow to reply.")?;
        let id = self.shown(&["flow", "submit", "pay.toml"])?.1.trim().to_owned();
        let (charges, started) =
            (|| std::fs::read_to_string(self.root.join("shop/bank.log")).unwrap_or_default(), Instant::now());
        while charges().is_empty() {
            if started.elapsed() > Duration::from_secs(60) {
                return Err(Error::internal(self.bidctl(&["task", "logs", &id])?.1));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let killed_pid = self.runner()?;
        self.say(&format!(
            "\nThe bank has the money, and BID has not heard so.\n$ kill -9 {killed_pid}    # the Runner"
        ))?;
        kill(Pid::from_raw(killed_pid.cast_signed()), Signal::SIGKILL).map_err(Error::internal)?;
        self.write("shop/bank-replies", "")?;
        // A client that reaches the Runner as it dies is turned away.
        let new_pid = self.runner().or_else(|_| self.runner())?;
        self.say(&format!(
            "The next command starts a new Runner, {new_pid}, which takes up the payment and does not repeat it."
        ))?;
        let completed = self.shown(&["task", "wait", &id, "--timeout", "60"])?.0;
        self.say(&format!("\n$ cat bank.log\n{}", charges().trim_end()))?;

        let evidence = self.bidctl(&["audit", "evidence", &id])?.1;
        self.write("shop/evidence.json", &evidence)?;
        self.write("shop/forged.json", &evidence.replace("receipt-1", "receipt-2"))?;
        self.write("shop/bid.pub", &self.bidctl(&["audit", "key"])?.1)?;
        self.say(&format!("\n$ bidctl audit evidence {id} >evidence.json; bidctl audit key >bid.pub"))?;
        let verified = self.shown(&["audit", "verify", "evidence.json", "--key", "bid.pub"])?.0;
        self.say("\nAnd with one character of the receipt changed:")?;
        let forgery_refused = !self.shown(&["audit", "verify", "forged.json", "--key", "bid.pub"])?.0;
        Ok(DemoReport { killed_pid, new_pid, completed, charges: charges().lines().count(), verified, forgery_refused })
    }

    fn write(&self, name: &str, content: &str) -> Result<()> {
        std::fs::write(self.root.join(name), content).at("write", self.root.join(name))
    }

    fn say(&self, text: &str) -> Result<()> {
        if self.output.json { Ok(()) } else { output::print(&format!("{text}\n")) }
    }

    /// Whether it succeeded, and all that it printed.
    fn bidctl(&self, arguments: &[&str]) -> Result<(bool, String)> {
        let program = std::env::current_exe().map_err(Error::internal)?;
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(self.root.join("shop")).stdin(Stdio::null()).env_clear();
        command
            .env("BID_HOME", self.root.join("home"))
            .env("HOME", self.root)
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let ran = command.output().at("run", &program)?;
        Ok((ran.status.success(), String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned()))
    }

    fn shown(&self, arguments: &[&str]) -> Result<(bool, String)> {
        let ran = self.bidctl(arguments)?;
        self.say(&format!("\n$ bidctl {}\n{}", arguments.join(" "), ran.1.trim_end())).map(|()| ran)
    }

    fn runner(&self) -> Result<u32> {
        let said = self.bidctl(&["runner", "start", "--json"])?.1;
        let pid = serde_json::from_str::<RunnerView>(&said).ok().and_then(|runner| runner.pid);
        pid.ok_or_else(|| {
            Error::new(Code::RunnerUnreachable, said, "The demo needs to open a Unix socket, which a sandbox refuses.")
        })
    }
}
