//! `view`: the viewer's address, and the link that lets a browser act.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use bid_core::Result;
use bid_core::api::{Actor, ViewerRequest, ViewerView};

use crate::args::current_project;
use crate::client::Client;
use crate::output::{self, Output};

pub fn actor(client: &Client) -> Result<Actor> {
    Ok(Actor { dir: current_project().ok(), env: client.variables()? })
}

/// Standard output has only the address that reads, which is what a script would pass on.
pub async fn run(client: &Client, request: ViewerRequest, open: bool, output: Output) -> Result<()> {
    let view: ViewerView = client.post("/v1/viewer", &request).await?;
    if open
        && !output.json
        && std::io::stdout().is_terminal()
        && let Some(url) = view.link.as_ref().or(view.url.as_ref())
    {
        let mut opener = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
        // Without a browser the printed address is enough.
        opener.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
    }
    output.show(&view, |view| view.url.clone().unwrap_or("The viewer is closed.".into()))?;
    if let (Some(link), false) = (&view.link, output.json) {
        output::note(&format!("That address only reads. This link works once, and lets the page act:\n{link}"));
    }
    Ok(())
}
