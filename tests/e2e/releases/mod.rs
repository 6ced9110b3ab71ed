//! What was released keeps working. Each folder in tests/fixtures is a release's stored home, with calls that were
//! made on it and their replies. They are never edited.

mod record;

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::User;

/// These are for people, and may be reworded.
const WORDING: [&str; 9] =
    ["hint", "message", "markdown", "activity", "transition", "action", "lapse", "problem", "warnings"];

#[derive(Serialize, Deserialize)]
struct Recording {
    #[serde(flatten)]
    call: Call,
    status: i32,
    reply: Value,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Cli(Vec<String>),
    Route(String, Value),
    /// Its values differ from run to run, so only its fields' names are kept.
    Fields(Box<Call>),
    /// The flags that a command takes.
    Flags(Vec<String>),
}

impl Call {
    /// `$ROOT` stands for the user's own folder, in calls and in replies.
    fn make(&self, user: &User) -> (i32, Value) {
        let root = user.root.to_str().unwrap();
        let (status, reply) = match self {
            Self::Cli(words) => {
                let words = words.iter().map(|word| word.replace("$ROOT", root));
                let output = user.command(&["--json"]).args(words).output().unwrap();
                let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
                (output.status.code().unwrap(), lines.map(Result::unwrap).collect())
            }
            Self::Route(line, body) => {
                let body = if body.is_null() { String::new() } else { body.to_string().replace("$ROOT", root) };
                let (status, reply) = user.request(&user.token(), line, &body);
                (status.into(), reply)
            }
            Self::Fields(call) => {
                let (status, reply) = call.make(user);
                let object = std::iter::successors(Some(&reply), |value| value.get(0)).last().unwrap();
                (status, object.as_object().unwrap().keys().map(|name| (name.as_str(), true)).collect())
            }
            Self::Flags(words) => {
                let help = user.command(&[]).args(words).arg("--help").output().unwrap();
                let text = String::from_utf8(help.stdout).unwrap();
                let flag =
                    |line: &str| line.split_whitespace().take(2).find(|word| word.starts_with("--")).map(str::to_owned);
                (help.status.code().unwrap(), text.lines().filter_map(flag).map(|flag| (flag, true)).collect())
            }
        };
        (status, serde_json::from_str(&reply.to_string().replace(root, "$ROOT")).unwrap())
    }
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures")
}

/// A user who has just upgraded from that release.
fn heir(release: &Path) -> User {
    let user = User::new();
    user.sh(&format!("cp -R '{0}'/home/* \"$BID_HOME\"; cp -R '{0}'/proofs/* '{0}'/files/* .", release.display()));
    user.agent("mine", "echo made >made; finish");
    user.ok(&["runner", "start"]);
    user
}

/// Where `now` does not have what `then` had. Fields may be added.
fn breach(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(name, value)| match now.get(name) {
            None => Some(format!(".{name} is gone")),
            Some(_) if WORDING.contains(&name.as_str()) => None,
            Some(current) => breach(value, current).map(|below| format!(".{name}{below}")),
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).enumerate().find_map(|(at, (then, now))| Some(format!("[{at}]{}", breach(then, now)?)))
        }
        _ => (then != now).then(|| format!(" was {then}, and is {now}")),
    }
}

#[test]
fn every_released_home_opens_and_answers_as_it_did() {
    let releases = Vec::from_iter(fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!releases.is_empty());
    for release in releases {
        let user = heir(&release);
        for line in fs::read_to_string(release.join("calls.jsonl")).unwrap().lines() {
            let Recording { call, status, reply } = serde_json::from_str(line).unwrap();
            let now = call.make(&user);
            assert_eq!((now.0, breach(&reply, &now.1)), (status, None), "{release:?}: {call:?}");
        }
    }
}
