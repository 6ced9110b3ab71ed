//! Notifications through `notify-rust`, in a process of their own. The library takes the desktop from its process's
//! variables, and each task names its own. On macOS it also wants the main thread.

use std::process::Stdio;
use std::time::Duration;

use bid_core::config::Variables;
use bid_core::text;
use notify_rust::Notification;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::{Dialog, Notice, Response};

/// The hidden subcommand that calls [`serve`].
pub const HELPER: &str = "notify";
const PATIENCE: Duration = Duration::from_secs(10);

/// The helper's one line of input. With buttons, the notice stays until it is answered or that input ends.
#[derive(Serialize, Deserialize)]
struct Order {
    title: String,
    body: String,
    buttons: Vec<String>,
    timeout: Duration,
}

pub(super) async fn notify(env: &Variables, notice: &Notice) -> bool {
    run(env, notice, &[], Duration::ZERO, std::future::pending()).await.is_some()
}

pub(super) async fn ask(env: &Variables, dialog: &Dialog, moot: impl Future<Output = ()>) -> Option<Response> {
    run(env, &dialog.notice, &dialog.buttons, dialog.timeout, moot).await
}

async fn run(
    env: &Variables,
    notice: &Notice,
    buttons: &[String],
    timeout: Duration,
    moot: impl Future<Output = ()>,
) -> Option<Response> {
    let buttons = buttons.iter().map(|label| text::harmless(label)).collect();
    let order = Order { title: text::harmless(&notice.title), body: text::harmless(&notice.body), buttons, timeout };
    // On Linux this still leads to the program after an upgrade has replaced its file.
    let own = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().ok()? };
    let mut command = tokio::process::Command::new(own);
    command.arg(HELPER).env_clear().envs(&env.0).current_dir("/").kill_on_drop(true);
    let mut helper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let mut input = helper.stdin.take()?;
    input.write_all(format!("{}\n", serde_json::json!(order)).as_bytes()).await.ok()?;
    let mut output = std::pin::pin!(tokio::time::timeout(timeout + PATIENCE, helper.wait_with_output()));
    tokio::select! {
        output = &mut output => serde_json::from_slice(&output.ok()?.ok()?.stdout).ok(),
        () = moot => {
            drop(input);
            tokio::time::timeout(PATIENCE, output).await.ok();
            None
        }
    }
}

/// Shows what standard input orders, and says what came of it. `None` if there is no desktop.
pub fn serve() -> Option<Response> {
    let order: Order = serde_json::from_str(&std::io::stdin().lines().next()?.ok()?).ok()?;
    let mut notification = Notification::new();
    notification.appname("BID").summary(&order.title).body(&order.body);
    show(notification, &order)
}

/// The library cannot wait for a click here without an application's event loop, so dialogs go to `osascript`.
#[cfg(target_os = "macos")]
fn show(notification: Notification, _: &Order) -> Option<Response> {
    // A plain program has no identity of its own to post under, and the library's search for one can open a chooser.
    notify_rust::set_application("com.apple.Terminal").ok()?;
    notification.show().ok().map(|_| Response::NotShown)
}

#[cfg(not(target_os = "macos"))]
fn show(mut notification: Notification, order: &Order) -> Option<Response> {
    use notify_rust::{NotificationResponse, Timeout, Urgency};
    use tokio::io::AsyncReadExt;

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().ok()?;
    let capabilities = notify_rust::get_capabilities().ok()?;
    let can = |capability: &str| capabilities.iter().any(|offered| offered == capability);
    if can("body-markup") {
        notification.body(&order.body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    }
    if order.buttons.is_empty() || !can("actions") {
        return runtime.block_on(notification.show_async()).ok().map(|_| Response::NotShown);
    }
    let keys = ["first", "second"];
    for (key, label) in keys.iter().zip(&order.buttons) {
        notification.action(key, label);
    }
    let response = runtime.block_on(async {
        let shown = notification.urgency(Urgency::Critical).timeout(Timeout::Never).show_async().await.ok()?;
        let (mut response, mut input) = (Response::NotShown, tokio::io::stdin());
        let answered = shown.wait_for_action_async(|answer| {
            let is_pressed = |key: &&str| matches!(answer, NotificationResponse::Action(pressed) if pressed == key);
            response = keys.iter().position(is_pressed).map_or(Response::Dismissed, Response::Button);
        });
        let is_late = tokio::select! {
            answered = tokio::time::timeout(order.timeout, answered) => answered.is_err(),
            _ = input.read_u8() => false,
        };
        shown.close_async().await;
        Some(if is_late { Response::Dismissed } else { response })
    });
    // The read of standard input may still be waiting.
    runtime.shutdown_background();
    response
}
