//! Starting the Runner on demand, and knowing whether one is alive.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use bid_core::config::environment::PROXIES;
use bid_core::config::{Config, Variables};
use bid_core::{Code, Error, Home, IoContext, Result, create_private_dir};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::client::Client;

/// All that the Runner inherits. Whoever starts it first must not decide what later tasks see.
const INHERITED: [&str; 6] = ["HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Long enough for a Runner that is stopping to end its model server.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub fn is_running(home: &Home) -> bool {
    File::open(home.lock()).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn wait_until_stopped(home: &Home) -> Result<()> {
    let deadline = Instant::now() + PATIENCE * 3;
    let stopping = std::fs::read(home.lock()).ok();
    // Waiting on the lock itself could mean waiting for the next Runner, which another client may start at once.
    while is_running(home) && std::fs::read(home.lock()).ok() == stopping {
        if Instant::now() > deadline {
            return Err(unreachable(home));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Several clients may be doing this at once. The lock lets one Runner through, and the rest wait for it.
pub async fn start(client: &Client) -> Result<UnixStream> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if !is_running(&client.home) {
            spawn(&client.home)
                .await
                .or_else(|error| if error.code == Code::RunnerAlreadyRunning { Ok(()) } else { Err(error) })?;
        }
        if let Some(stream) = client.connect()? {
            return Ok(stream);
        }
        if Instant::now() > deadline {
            return Err(unreachable(&client.home));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn spawn(home: &Home) -> Result<()> {
    create_private_dir(&home.data)?;
    let log = File::options().create(true).append(true).open(home.log()).at("open", home.log())?;
    let program = std::env::current_exe().map_err(Error::internal)?;
    let mut command = tokio::process::Command::new(&program);
    command.args(["runner", "serve", "--detach"]).current_dir("/").env_clear();
    command.envs(INHERITED.iter().chain(PROXIES).filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs(std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")));
    // A task from another Runner has no shell on this machine, so it gets the variables of this one.
    if let Some(config) = Config::load(&home.config).ok().filter(|config| config.store.url_file.is_some()) {
        command.envs(Variables::of_submitter(&config).0);
    }
    let located = [("BID_HOME", &home.data), ("BID_RUNNER_SPOOL", &home.spool), ("AGENTBC_RUNNER_SPOOL", &home.spool)];
    command.envs(located.into_iter().filter(|(name, _)| std::env::var_os(name).is_some_and(|value| !value.is_empty())));
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn().at("start", &program)?;
    let mut line = String::new();
    if let Some(stdout) = child.stdout.take() {
        BufReader::new(stdout).read_line(&mut line).await.at("hear from", &program)?;
    }
    serde_json::from_str(&line).unwrap_or_else(|_| {
        Err(Error::new(
            Code::RunnerUnreachable,
            "the Runner died while starting",
            format!("See {}.", home.log().display()),
        ))
    })
}

pub fn serve(home: Home, detach: bool) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    if !detach {
        return bid_runner::serve(home, || ());
    }
    nix::unistd::setsid().map_err(Error::internal)?;
    // The client that is listening may have gone.
    let tell = |start: Result<()>| drop(writeln!(std::io::stdout(), "{}", serde_json::json!(start)));
    bid_runner::serve(home, || tell(Ok(()))).inspect_err(|error| tell(Err(error.clone())))
}

pub fn unreachable(home: &Home) -> Error {
    let message = format!("a Runner is alive, but does not answer at {}", home.socket().display());
    Error::new(
        Code::RunnerUnreachable,
        message,
        format!("Its spool may have been moved or removed. {}", restart_hint(home)),
    )
}

pub fn unresponsive(home: &Home) -> Error {
    let pid = std::fs::read_to_string(home.lock()).unwrap_or_default();
    let hint = format!(
        "If it was suspended, `kill -CONT {pid}` continues it, and it may then still act on this request. `kill -9 {pid}` ends it safely."
    );
    Error::new(Code::RunnerUnresponsive, "the Runner is alive, but has stopped answering", hint)
}

pub fn restart_hint(home: &Home) -> String {
    let pid = std::fs::read_to_string(home.lock()).unwrap_or_default();
    format!("`kill {pid}` ends the Runner safely, and the next command starts one with a new spool and token.")
}
