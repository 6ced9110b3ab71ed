//! Durable steps around your own code. Run the program again after a crash, and a step that has finished gives its
//! recorded value in place of running. A side effect is never started twice.
//!
//! ```no_run
//! use bid_client::{Client, Safety};
//!
//! # fn charge(_: &str) -> std::io::Result<String> { Ok(String::new()) }
//! let run = Client::new().run("order-1017")?;
//! let receipt: String = run.step("charge", Safety::SideEffect, |key| charge(key))?;
//! run.finish(&receipt)?;
//! # Ok::<(), bid_client::Error>(())
//! ```
//!
//! It needs `bidctl`, and starts the Runner if that is not running. Every call blocks, so async code should make it on
//! a thread for blocking work.

mod connection;
mod error;

use std::fmt::Display;
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use connection::Connection;
pub use error::Error;

const BUSY_PAUSE: Duration = Duration::from_millis(100);
/// For a Runner that is out of reach. A result waits much longer, since it is the only record of what happened.
const PATIENCE: Duration = Duration::from_secs(5);
const RESULT_PATIENCE: Duration = Duration::from_secs(3600);

/// What may be done with a step if its program dies before handing in the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Safety {
    /// It changes nothing, and is run again.
    ReadOnly,
    /// Twice is the same as once, and it is run again.
    Idempotent,
    /// The run halts until somebody says whether it happened.
    SideEffect,
}

/// A way to a Runner.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    heartbeat: u16,
}

/// One piece of work, which is a task like any other to `bidctl`.
pub struct Run {
    client: Client,
    id: String,
}

#[derive(Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
enum Answer {
    Go { key: String },
    Done { value: Value },
    Failed { error: String },
    Busy,
    Unknown { step: String },
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl Client {
    /// Uses the `bidctl` on the `PATH`.
    pub fn new() -> Self {
        Self::with_command(|| Command::new("bidctl"))
    }

    /// Uses the `bidctl` that `command` gives, as with another path or another `BID_HOME`.
    pub fn with_command(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { connection: Arc::new(Connection::new(Box::new(command))), heartbeat: 30 }
    }

    /// Sets how many seconds of silence make a step's outcome unknown. The default is 30.
    pub fn heartbeat(self, seconds: NonZeroU16) -> Self {
        Self { heartbeat: seconds.get(), ..self }
    }

    /// Opens the run with this key, and makes it if there is none.
    pub fn run(&self, key: &str) -> Result<Run, Error> {
        let task = self.connection.post(&["runs"], &json!({"key": key}), PATIENCE)?;
        Ok(Run { client: self.clone(), id: serde_json::from_value(task["id"].clone())? })
    }
}

impl Run {
    /// Its id as a task.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Calls `work`, unless the step has been done. If another caller is doing it, this waits for that one's result.
    ///
    /// `work` gets a key that is the same in every try, for a service that takes an idempotency key. An error from it is
    /// recorded as the step's result, and says that nothing happened. If that is in doubt, panic: the outcome is then unknown.
    pub fn step<T, E>(&self, name: &str, safety: Safety, work: impl FnOnce(&str) -> Result<T, E>) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        E: Display,
    {
        self.step_with(name, safety, &(), work)
    }

    /// Like [`step`](Self::step), but the step is refused if it has been claimed with other `arguments`.
    pub fn step_with<T, E>(
        &self,
        name: &str,
        safety: Safety,
        arguments: &impl Serialize,
        work: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        E: Display,
    {
        let (token, arguments) = (uuid::Uuid::new_v4().to_string(), serde_json::to_value(arguments)?);
        let post = |action, body| {
            let patience = if action == "result" { RESULT_PATIENCE } else { PATIENCE };
            self.client.connection.post(&["runs", &self.id, "steps", name, action], &body, patience)
        };
        let claim =
            json!({"safety": safety, "arguments": arguments, "heartbeat": self.client.heartbeat, "token": token});
        let key = loop {
            match serde_json::from_value(post("claim", claim.clone())?)? {
                Answer::Go { key } => break key,
                Answer::Done { value } => return Ok(serde_json::from_value(value)?),
                Answer::Failed { error } => return Err(Error::Failed { step: name.into(), error }),
                Answer::Unknown { step } => return Err(Error::Unknown { run: self.id.clone(), step }),
                Answer::Busy => std::thread::sleep(BUSY_PAUSE),
            }
        };
        match self.while_beating(|| drop(post("heartbeat", json!({"token": token}))), || work(&key)) {
            Ok(value) => post("result", json!({"token": token, "value": serde_json::to_value(&value)?})).map(|_| value),
            Err(error) => {
                post("result", json!({"token": token, "error": error.to_string()}))?;
                Err(Error::Failed { step: name.into(), error: error.to_string() })
            }
        }
    }

    /// Completes the run, with `value` as its summary.
    pub fn finish(&self, value: &impl Serialize) -> Result<(), Error> {
        self.end(json!({"value": serde_json::to_value(value)?}))
    }

    /// Fails the run. After `bidctl task retry`, the steps that failed can be tried again.
    pub fn fail(&self, error: impl Display) -> Result<(), Error> {
        self.end(json!({"error": error.to_string()}))
    }

    fn end(&self, result: Value) -> Result<(), Error> {
        self.client.connection.post(&["runs", &self.id, "finish"], &result, PATIENCE).map(drop)
    }

    fn while_beating<T>(&self, beat: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
        let interval = Duration::from_secs(self.client.heartbeat.into()) / 4;
        std::thread::scope(|scope| {
            // The beats end when this is dropped, by a panic too.
            let (_working, is_working) = channel::<()>();
            scope.spawn(move || {
                while is_working.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    beat();
                }
            });
            work()
        })
    }
}
