//! Dialogs on macOS, and notifications there for those who choose it. The scripts are constants, and all text reaches them as arguments.

use std::process::Stdio;
use std::time::Duration;

use bid_core::config::Variables;
use bid_core::text;

use super::{Dialog, Notice, Response};
use crate::process::Invocation;

const NOTIFY: &str = "on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run";

const ASK: &str = r#"on run argv
set {heading, body, firstLabel, secondLabel, limit, preset} to argv
try
if preset is "first" then
set reply to display dialog body with title heading buttons {firstLabel, secondLabel} default button 1 cancel button 1 giving up after (limit as integer)
else
set reply to display dialog body with title heading buttons {firstLabel, secondLabel} giving up after (limit as integer)
end if
on error number -128
return "dismissed"
end try
if gave up of reply then return "dismissed"
considering case
if button returned of reply is secondLabel then return "second"
end considering
return "first"
end run"#;

const PATIENCE: Duration = Duration::from_secs(10);

async fn run(env: &Variables, script: &str, words: &[&str], timeout: Duration) -> Option<String> {
    let words = words.iter().map(|word| text::harmless(word));
    let argv = ["osascript", "-e", script, "--"].map(str::to_owned).into_iter().chain(words).collect();
    let invocation = Invocation { argv, cwd: "/".into(), env: env.clone(), stdin: String::new() };
    let mut command = tokio::process::Command::from(invocation.command().ok()?);
    let output = tokio::time::timeout(timeout + PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output());
    let output = output.await.ok()?.ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub async fn notify(env: &Variables, notice: &Notice) -> bool {
    run(env, NOTIFY, &[&notice.title, &notice.body], Duration::ZERO).await.is_some()
}

pub async fn ask(env: &Variables, dialog: &Dialog, moot: impl Future<Output = ()>) -> Option<Response> {
    let Dialog { notice, buttons: [first, second], timeout, .. } = dialog;
    let (seconds, preset) =
        (timeout.as_secs().max(1).to_string(), if dialog.first_is_default { "first" } else { "none" });
    let words = [&notice.title, &notice.body, first, second, &seconds, preset];
    let said = tokio::select! {
        said = run(env, ASK, &words, *timeout) => said?,
        () = moot => return None,
    };
    Some(["first", "second"].iter().position(|button| *button == said).map_or(Response::Dismissed, Response::Button))
}
