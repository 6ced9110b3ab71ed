//! The freedesktop notification service. It is called directly, because each task names its own bus, and a
//! dialog must be withdrawn while it is being waited on.

use std::collections::HashMap;
use std::time::Duration;

use bid_core::config::Variables;
use bid_core::text;
use futures_util::StreamExt;
use zbus::zvariant::Value;
use zbus::{Proxy, connection};

use super::{Dialog, Notice, Response};

const SERVICE: &str = "org.freedesktop.Notifications";
const PATIENCE: Duration = Duration::from_secs(10);
const BUTTONS: [&str; 2] = ["first", "second"];
const CRITICAL: u8 = 2;

struct Service {
    proxy: Proxy<'static>,
    capabilities: Vec<String>,
}

impl Service {
    async fn find(env: &Variables) -> Option<Self> {
        // Codex hides both variables from its MCP servers.
        let usual =
            env.get("XDG_RUNTIME_DIR").map_or_else(|| format!("/run/user/{}", nix::unistd::getuid()), str::to_owned);
        let address = env.get("DBUS_SESSION_BUS_ADDRESS").map_or(format!("unix:path={usual}/bus"), str::to_owned);
        let connect = async {
            let connection = connection::Builder::address(address.as_str())?.method_timeout(PATIENCE).build().await?;
            let proxy = Proxy::new(&connection, SERVICE, "/org/freedesktop/Notifications", SERVICE).await?;
            zbus::Result::Ok(Self { capabilities: proxy.call("GetCapabilities", &()).await?, proxy })
        };
        tokio::time::timeout(PATIENCE, connect).await.ok()?.ok()
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|offered| offered == capability)
    }

    /// With buttons it stays until it is answered or withdrawn.
    async fn show(&self, notice: &Notice, buttons: &[String]) -> Option<u32> {
        let mut body = text::harmless(&notice.body);
        if self.can("body-markup") {
            body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        }
        let actions: Vec<_> =
            BUTTONS.iter().zip(buttons).flat_map(|(key, label)| [key.to_string(), text::harmless(label)]).collect();
        let hints: HashMap<_, _> = buttons.first().map(|_| ("urgency", Value::U8(CRITICAL))).into_iter().collect();
        let expiry = if buttons.is_empty() { -1 } else { 0 };
        self.proxy
            .call("Notify", &("BID", 0u32, "", text::harmless(&notice.title), body, actions, hints, expiry))
            .await
            .ok()
    }
}

pub async fn notify(env: &Variables, notice: &Notice) {
    if let Some(service) = Service::find(env).await {
        service.show(notice, &[]).await;
    }
}

pub async fn ask(env: &Variables, dialog: &Dialog, moot: impl Future<Output = ()>) -> Option<Response> {
    let service = Service::find(env).await?;
    if !service.can("actions") {
        service.show(&dialog.notice, &[]).await;
        return None;
    }
    let mut signals = service.proxy.receive_all_signals().await.ok()?;
    let id = service.show(&dialog.notice, &dialog.buttons).await?;
    let answer = async {
        loop {
            let signal = signals.next().await?;
            let (header, body) = (signal.header(), signal.body());
            match (header.member()?.as_str(), body.deserialize::<(u32, String)>(), body.deserialize::<(u32, u32)>()) {
                ("ActionInvoked", Ok((about, key)), _) if about == id => {
                    return Some(
                        BUTTONS.iter().position(|button| *button == key).map_or(Response::Dismissed, Response::Button),
                    );
                }
                ("NotificationClosed", _, Ok((about, _))) if about == id => return Some(Response::Dismissed),
                _ => {}
            }
        }
    };
    let response = tokio::select! {
        response = tokio::time::timeout(dialog.timeout, answer) => response.unwrap_or(Some(Response::Dismissed)),
        () = moot => None,
    };
    service.proxy.call_method("CloseNotification", &id).await.ok();
    response
}
