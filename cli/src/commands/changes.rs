//! `task diff`, and the commands that write a task's changes or take them back.

use std::process::ExitCode;

use bid_adapters::forge::{Forge, PullRequest};
use bid_core::api::{DiffView, Instruction, PatchView, TaskView};
use bid_core::config::Variables;
use bid_core::{Code, Error, Result, text};

use super::several::for_each;
use crate::args::{Apply, Colour, Settle};
use crate::client::{Client, task_route};
use crate::output::{self, Output, diff, task};

pub async fn diff(client: &Client, id: &str, stat: bool, colour: Colour, output: Output) -> Result<()> {
    let view: DiffView = client.get(&task_route(id, "/diff")?).await?;
    let is_coloured = match colour {
        Colour::Auto => console::colors_enabled(),
        Colour::Always => true,
        Colour::Never => false,
    };
    match (output.json, stat) {
        (true, _) => output.show(&view, |_| String::new()),
        (false, true) => output::styled(&diff::stat(&view.patch, is_coloured)),
        (false, false) if is_coloured => output::styled(&diff::coloured(&view.patch)),
        (false, false) => output::verbatim(view.into_bytes()),
    }
}

pub fn instruction(Settle { dry_run, markers, keep }: Settle) -> Instruction {
    Instruction { dry_run, markers, keep, ..Instruction::default() }
}

pub async fn apply(client: &Client, Apply { ids, settle, branch, pr }: Apply, output: Output) -> Result<ExitCode> {
    if ids.len() > 1 && branch.is_some() {
        return Err(Error::new(
            Code::Usage,
            "a branch takes the work of one task",
            "Apply each with a --branch of its own.",
        ));
    }
    let env = if branch.is_some() { client.variables()? } else { Variables::default() };
    let instruction = Instruction { env, branch, ..instruction(settle) };
    let render = |view: &PatchView| match ids.len() {
        1 => task::patch(view),
        _ => format!("{}: {}", view.id, task::patch(view)),
    };
    for_each(&ids, output, async |id| apply_one(client, id, &instruction, pr).await, render).await
}

/// The push is made here and not in the Runner, so that it has the user's own credentials and terminal.
pub async fn apply_one(client: &Client, id: &str, instruction: &Instruction, opens_pr: bool) -> Result<PatchView> {
    if !opens_pr {
        return client.post(&task_route(id, "/apply")?, instruction).await;
    }
    let project = client.task(id).await?.project;
    let forge = Forge::find(&project, Variables::of_process().outside_first(&project))?;
    let mut view: PatchView = client.post(&task_route(id, "/apply")?, instruction).await?;
    if let Some(branch) = &view.branch {
        let task = client.task(&view.id.to_string()).await?;
        let first = client.task(&task.id.code.first().to_string()).await?;
        let beneath = branch_beneath(client, &task).await?;
        let own_base = task.base.as_ref().and_then(|base| base.branch.clone()).filter(|name| *name != branch.name);
        let request = PullRequest {
            branches: beneath.iter().chain([&branch.name]).cloned().collect(),
            head: branch.name.clone(),
            base: beneath.or(own_base),
            title: first.title,
            body: description(&task, &view.warnings),
        };
        view.pull_request = Some(forge.publish(&request)?);
    }
    Ok(view)
}

/// The branch of the work that this is stacked on.
async fn branch_beneath(client: &Client, task: &TaskView) -> Result<Option<String>> {
    let Some(below) = task.stacked_on else { return Ok(None) };
    Ok(client.task(&below.to_string()).await?.branch.map(|branch| branch.name))
}

fn description(task: &TaskView, warnings: &[String]) -> String {
    let verdict = match &task.evidence {
        _ if !warnings.is_empty() => format!("Not confirmed. {}", warnings.join(" ")),
        Some(evidence) if task.confirmed => format!("Confirmed: {evidence}."),
        evidence => format!("Not confirmed: {}.", evidence.as_deref().unwrap_or("nothing tested the work")),
    };
    format!("{}\n\n{verdict}\n", text::clip(task.summary.as_deref().unwrap_or_default(), 4000))
}
