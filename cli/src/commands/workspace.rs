//! `init`, `resume`, `status` and `vc`: one planned task, found by its folder.

use std::path::PathBuf;
use std::process::ExitCode;

use bid_core::api::{Instruction, PatchView, StateView, Submission, TaskView, WorkspaceQuery};
use bid_core::{Code, IoContext, Result};

use super::follow;
use crate::args::{Options, VcCommand, Workspace};
use crate::client::Client;
use crate::output::{Output, task};

async fn find(client: &Client, dir: PathBuf) -> Result<TaskView> {
    client.post("/v1/workspace", &WorkspaceQuery { dir }).await
}

pub async fn init(
    client: &Client,
    prompt: String,
    place: &Workspace,
    options: Options,
    output: Output,
) -> Result<ExitCode> {
    let (submission, dir) = (options.submission(prompt, client.variables()?)?, place.folder()?);
    std::fs::create_dir_all(&dir).at("create", &dir)?;
    let submission = Submission { dir: Some(dir), checklist: true, r#loop: true, ..submission };
    follow::stay_with(client, client.post("/v1/tasks", &submission).await?, output).await
}

pub async fn resume(client: &Client, place: &Workspace, output: Output) -> Result<ExitCode> {
    let route = format!("/v1/tasks/{}/resume", find(client, place.folder()?).await?.id);
    let view = client.post(&route, &Instruction { env: client.variables()?, ..Instruction::default() }).await?;
    follow::stay_with(client, view, output).await
}

pub async fn status(client: &Client, place: &Workspace, output: Output) -> Result<()> {
    match find(client, place.folder()?).await {
        // A program that asks for JSON is given that task or the error, and never something of another shape.
        Err(error) if error.code == Code::UnknownTask && !place.is_named() && !output.json => {
            super::list::overview(client).await
        }
        planned => output.show(&planned?, task::status),
    }
}

pub async fn vc(client: &Client, command: VcCommand, output: Output) -> Result<()> {
    let (VcCommand::Log(place) | VcCommand::Rollback { place, .. }) = &command;
    let task = format!("/v1/tasks/{}", find(client, place.folder()?).await?.id);
    match command {
        VcCommand::Log(_) => {
            let states: Vec<StateView> = client.get(&format!("{task}/states")).await?;
            output.show(&states, |states| task::states(states))
        }
        VcCommand::Rollback { state, dry_run, .. } => {
            let instruction = Instruction { to: Some(state), dry_run, ..Instruction::default() };
            output.show::<PatchView>(&client.post(&format!("{task}/rollback"), &instruction).await?, task::patch)
        }
    }
}
