//! `task attach`: the agent's own interface, or a shell, in a stopped task's folder.

use bid_adapters::process::Invocation;
use bid_core::api::{AttachView, Instruction, TaskView};
use bid_core::config::Variables;
use bid_core::{Error, IoContext, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::{Client, task_route};
use crate::output::{self, Output, task};

pub async fn run(client: &Client, id: &str, output: Output) -> Result<()> {
    let AttachView { id, mut argv, cwd, env: given } =
        client.post(&task_route(id, "/attach")?, &Instruction::default()).await?;
    if argv.is_empty() {
        argv.push(std::env::var("SHELL").unwrap_or("sh".into()));
        output::note(&format!(
            "{id} has no agent session to open, so this is a shell in {}. Leave it with `exit`.",
            cwd.display()
        ));
    }
    // This is the user's own terminal, so it keeps the variables that a task never gets.
    let mut env = Variables::of_process();
    env.0.extend(given.0.into_iter().filter(|(name, _)| !matches!(name.as_str(), "TERM" | "COLORTERM")));
    env.set("PWD", cwd.to_string_lossy());
    let invocation = Invocation { argv, cwd, env, stdin: String::new() };
    // Ctrl-C is for the program, and we must outlive it to record its edits.
    let _interrupts = signal(SignalKind::interrupt()).map_err(Error::internal)?;
    let ran = invocation.command().and_then(|mut command| command.status()).at("start", &invocation.argv[0]);
    let view: TaskView = client.post(&format!("/v1/tasks/{id}/detach"), &Instruction::default()).await?;
    ran.and_then(|_| output.show(&view, task::status))
}
