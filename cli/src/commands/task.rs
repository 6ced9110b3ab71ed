//! `bidctl task …`: each subcommand's way to its route.

use std::process::ExitCode;

use bid_core::Result;
use bid_core::api::{Instruction, PatchView, Removal, ReportView, Submission, TaskView};
use bid_core::outcome::State;
use bid_core::replay::ReplayRequest;

use super::several::for_each;
use super::submit::{accepted, submit};
use super::{attach, changes, follow, list, logs};
use crate::args::{TaskCommand, text_or_stdin};
use crate::client::{Client, task_route};
use crate::output::{self, Output, task};

pub async fn run(client: &Client, command: TaskCommand, output: Output) -> Result<ExitCode> {
    let moved = async |id: &str, action: &str, instruction: Instruction| {
        output.show(&client.instruct(id, action, instruction).await?, task::headline)
    };
    let patched = async |id: &str, action: &str, instruction: Instruction| {
        output.show::<PatchView>(&client.post(&task_route(id, action)?, &instruction).await?, task::patch)
    };
    match command {
        TaskCommand::Submit(request) => submit(client, request, output).await,
        TaskCommand::Create { prompt, dispatch, place, options } => {
            let prompt = prompt.or_else(|| options.title.clone()).unwrap_or_default();
            let submission = place.locate(options.submission(prompt, client.variables()?)?)?;
            accepted(&client.post("/v1/tasks", &Submission { hold: !dispatch, ..submission }).await?, output)
        }
        TaskCommand::Handoff { id, prompt, message, options, .. } => {
            let mut submission = options.submission(prompt.or(message).unwrap_or_default(), client.variables()?)?;
            submission.env.inherit(client.task(&id).await?.secrets);
            accepted(&client.post(&task_route(&id, "/handoff")?, &submission).await?, output)
        }
        TaskCommand::Send { id, message, interrupt } => {
            let instruction =
                Instruction { message: Some(text_or_stdin(message)?), interrupt, ..Instruction::default() };
            let view = client.instruct(&id, "/send", instruction).await?;
            match view.state {
                _ if output.json || view.unread.is_empty() => {}
                State::Running if interrupt => {}
                State::Running => {
                    output::note("It gets the message at its next turn. --interrupt would have cut this one short.")
                }
                state => output::note(&format!("It is {state}, and gets the message once it goes on.")),
            }
            accepted(&view, output)
        }
        TaskCommand::Rebase { id } => accepted(&client.instruct(&id, "/rebase", Instruction::default()).await?, output),
        TaskCommand::Attach { id } => attach::run(client, &id, output).await,
        TaskCommand::Status { id } => output.show(&client.task(&id).await?, task::status),
        TaskCommand::List(flags) => list::list(client, flags, output).await,
        TaskCommand::Wait { ids, timeout } => return follow::wait(client, &ids, timeout, output).await,
        TaskCommand::Logs(flags) => logs::run(client, flags, output).await,
        TaskCommand::Report { id } => {
            output.show(&client.get(&task_route(&id, "/report")?).await?, |report: &ReportView| report.markdown.clone())
        }
        TaskCommand::Replay { task, until, live_checks } => {
            return super::replay::run(client, &task, ReplayRequest { until, live_checks }, output).await;
        }
        TaskCommand::Graph { id } => super::replay::graph(client, &id, output).await,
        TaskCommand::Diff { id, stat, colour } => changes::diff(client, &id, stat, colour, output).await,
        TaskCommand::Undo { id, settle } => patched(&id, "/undo", changes::instruction(settle)).await,
        TaskCommand::Redo { id, settle } => patched(&id, "/redo", changes::instruction(settle)).await,
        TaskCommand::Apply(apply) => return changes::apply(client, apply, output).await,
        TaskCommand::Restore { id, dry_run, paths } => {
            patched(&id, "/restore", Instruction { dry_run, paths, ..Instruction::default() }).await
        }
        TaskCommand::Respond(respond) => {
            let (answer, input) = (Some(respond.text()), respond.input);
            moved(&respond.id, "/respond", Instruction { answer, input, ..Instruction::default() }).await
        }
        TaskCommand::Reassign { id, executor } => {
            moved(&id, "/reassign", Instruction { executor: Some(executor), ..Instruction::default() }).await
        }
        TaskCommand::Recover { ids, happened, not_happened, step, output: printed } => {
            let happened = (happened || not_happened).then_some(happened);
            let word =
                || Instruction { happened, step: step.clone(), output: printed.clone(), ..Instruction::default() };
            return for_each(&ids, output, async |id| client.instruct(id, "/recover", word()).await, task::headline)
                .await;
        }
        TaskCommand::Retry { id } => moved(&id, "/retry", Instruction::default()).await,
        TaskCommand::Dispatch { id } => moved(&id, "/dispatch", Instruction::default()).await,
        TaskCommand::Close { ids } => {
            let close =
                async |id: &str| client.post::<TaskView>(&task_route(id, "/close")?, &Instruction::default()).await;
            return for_each(&ids, output, close, task::headline).await;
        }
        TaskCommand::Delete { id, dry_run, discard_unapplied } => {
            let instruction = Instruction { dry_run, discard_unapplied, ..Instruction::default() };
            let removal: Removal = client.post(&task_route(&id, "/delete")?, &instruction).await?;
            output.show(&removal, |removal| output::removal(removal, "records"))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
