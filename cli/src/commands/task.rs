use std::process::ExitCode;

use bid_core::Result;
use bid_core::api::{DiffView, Instruction, LogPage, PatchView, Removal, ReportView, Submission, TaskView};

use super::follow;
use crate::args::{Request, TaskCommand};
use crate::client::{Client, task_route};
use crate::output::{self, Output, log, task};

pub async fn run(client: &Client, command: TaskCommand, output: Output) -> Result<ExitCode> {
    let accepted = |view: TaskView| {
        if !output.json {
            view.warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
        }
        output.show(&view, |view| view.id.to_string())
    };
    let moved = async |id: &str, action: &str, instruction: Instruction| {
        output.show(&client.instruct(id, action, instruction).await?, task::headline)
    };
    let patched = async |id: &str, action: &str, dry_run: bool, paths: Vec<String>| {
        let view: PatchView =
            client.post(&task_route(id, action)?, &Instruction { dry_run, paths, ..Instruction::default() }).await?;
        output.show(&view, task::patch)
    };
    match command {
        TaskCommand::Submit(request) => accepted(submit(client, request).await?),
        TaskCommand::Create { prompt, dispatch, place, options } => {
            let prompt = prompt.or_else(|| options.title.clone()).unwrap_or_default();
            let submission = place.locate(options.submission(prompt, client.variables()?)?)?;
            accepted(client.post("/v1/tasks", &Submission { hold: !dispatch, ..submission }).await?)
        }
        TaskCommand::Handoff { id, prompt, message, options, .. } => {
            let submission = options.submission(prompt.or(message).unwrap_or_default(), client.variables()?)?;
            accepted(client.post(&task_route(&id, "/handoff")?, &submission).await?)
        }
        TaskCommand::Status { id } => output.show(&client.get(&task_route(&id, "")?).await?, task::status),
        TaskCommand::List { state, limit, watch: true, .. } => super::watch::watch(client, state, limit, output).await,
        TaskCommand::List { state, limit, before, .. } => {
            let before = before.map(|id| id.parse::<bid_core::TaskId>()).transpose()?;
            let filters = [
                state.map(|state| format!("state={state}")),
                before.map(|id| format!("before={id}")),
                (limit > 0).then(|| format!("limit={limit}")),
            ];
            let views: Vec<TaskView> =
                client.get(&format!("/v1/tasks?{}", Vec::from_iter(filters.into_iter().flatten()).join("&"))).await?;
            output.show(&views, |views| task::table(views, views.len() == limit as usize))
        }
        TaskCommand::Wait { id, timeout } => return follow::wait(client, &id, timeout, output).await,
        TaskCommand::Logs { id, follow } => logs(client, &id, follow, output).await,
        TaskCommand::Report { id } => {
            output.show(&client.get(&task_route(&id, "/report")?).await?, |report: &ReportView| report.markdown.clone())
        }
        TaskCommand::Diff { id } => {
            let diff: DiffView = client.get(&task_route(&id, "/diff")?).await?;
            if output.json { output.show(&diff, |_| String::new()) } else { output::verbatim(diff.into_bytes()) }
        }
        TaskCommand::Undo(undo) => patched(&undo.id, "/undo", undo.dry_run, Vec::new()).await,
        TaskCommand::Redo(redo) => patched(&redo.id, "/redo", redo.dry_run, Vec::new()).await,
        TaskCommand::Apply(apply) => patched(&apply.id, "/apply", apply.dry_run, Vec::new()).await,
        TaskCommand::Restore { rewrite, paths } => patched(&rewrite.id, "/restore", rewrite.dry_run, paths).await,
        TaskCommand::Respond(respond) => {
            moved(
                &respond.id,
                "/respond",
                Instruction { answer: Some(respond.text()), input: respond.input.clone(), ..Instruction::default() },
            )
            .await
        }
        TaskCommand::Reassign { id, executor } => {
            moved(&id, "/reassign", Instruction { executor: Some(executor), ..Instruction::default() }).await
        }
        TaskCommand::Recover { id, happened, not_happened, step, output } => {
            let happened = (happened || not_happened).then_some(happened);
            moved(&id, "/recover", Instruction { happened, step, output, ..Instruction::default() }).await
        }
        TaskCommand::Retry { id } => moved(&id, "/retry", Instruction::default()).await,
        TaskCommand::Dispatch { id } => moved(&id, "/dispatch", Instruction::default()).await,
        TaskCommand::Close { id } => {
            output.show(&client.post(&task_route(&id, "/close")?, &Instruction::default()).await?, task::headline)
        }
        TaskCommand::Delete { id, dry_run, discard_unapplied } => {
            let instruction = Instruction { dry_run, discard_unapplied, ..Instruction::default() };
            let removal: Removal = client.post(&task_route(&id, "/delete")?, &instruction).await?;
            output.show(&removal, |removal| output::removal(removal, "records"))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

pub async fn submit(client: &Client, Request { prompt, place, options }: Request) -> Result<TaskView> {
    client.post("/v1/tasks", &place.locate(options.submission(prompt, client.variables()?)?)?).await
}

async fn logs(client: &Client, id: &str, follow: bool, output: Output) -> Result<()> {
    // A bare code is resolved once, so that a handoff does not switch tasks midway.
    let id = client.get::<TaskView>(&task_route(id, "")?).await?.id;
    let (mut entry, mut offset) = (0, 0);
    loop {
        let page: LogPage =
            client.follow(&format!("/v1/tasks/{id}/logs?entry={entry}&offset={offset}&wait={follow}")).await?;
        for record in &page.records {
            if output.json { output.show(record, log::render)? } else { output::print(&log::render(record))? }
        }
        if !(page.more || follow && page.active) {
            return Ok(());
        }
        entry = page.entry;
        offset = page.offset;
    }
}
