//! `approve`: making keys, and signing decisions here or on another machine.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use bid_core::api::{Instruction, TaskView};
use bid_core::flow::{ApprovalDecision, ApprovalRequest, StepRunState, StepRunView};
use bid_core::keys::PrivateKey;
use bid_core::{Code, Error, Home, Result};
use jiff::Timestamp;
use serde_json::json;

use super::install::confirm;
use crate::args::flow::{Approve, ApproveCommand, Signing};
use crate::args::read_printed;
use crate::client::{Client, task_route};
use crate::output::{self, Output};

pub async fn run(client: &Client, Approve { command, id, step, signing }: Approve, output: Output) -> Result<()> {
    let as_json = Output { json: true };
    match command {
        None => {
            let request = waiting(client, &id.unwrap_or_default(), step).await?;
            submit(client, sign(&client.home, &request, &signing, output)?, output).await
        }
        Some(ApproveCommand::Keygen { name, out }) => {
            let file = std::path::absolute(out.unwrap_or_else(|| key_file(&client.home, name.as_ref())))
                .map_err(Error::internal)?;
            if file.exists() {
                return Err(Error::new(
                    Code::Conflict,
                    format!("{} exists already", file.display()),
                    "A key is never replaced.",
                ));
            }
            let key = PrivateKey::create(&file, &name)?.public;
            if !output.json {
                output::note(&format!("The private key is in {}", file.display()));
            }
            output.show(&json!({"key": key, "file": file}), |_| key.to_string())
        }
        Some(ApproveCommand::Request { id, step }) => {
            as_json.show(&waiting(client, &id, step).await?, |_| String::new())
        }
        Some(ApproveCommand::Sign { request, signing }) => as_json
            .show(&sign(&client.home, &read_printed(&request, "approve request")?, &signing, output)?, |_| {
                String::new()
            }),
        Some(ApproveCommand::Submit { decision }) => {
            submit(client, read_printed(&decision, "approve sign")?, output).await
        }
    }
}

async fn waiting(client: &Client, id: &str, step: Option<String>) -> Result<ApprovalRequest> {
    let task: TaskView = client.get(&task_route(id, "")?).await?;
    let is_meant = |step_run: &StepRunView| {
        step.as_ref().map_or(step_run.state == StepRunState::AwaitingApproval, |step| *step == step_run.step)
    };
    let mut requests =
        Vec::from_iter(task.effects.into_iter().filter(is_meant).filter_map(|step_run| Some(step_run.gate?.request)));
    if requests.len() > 1 {
        let steps = Vec::from_iter(requests.into_iter().map(|request| request.step)).join(", ");
        return Err(Error::new(
            Code::InvalidRequest,
            format!("several steps of {} need approval", task.id),
            format!("Name one of {steps}."),
        ));
    }
    let hint = format!("See `bidctl task status {}`.", task.id);
    requests
        .pop()
        .ok_or_else(|| Error::new(Code::WrongState, format!("{} is not waiting for that approval", task.id), hint))
}

fn sign(home: &Home, request: &ApprovalRequest, signing: &Signing, output: Output) -> Result<ApprovalDecision> {
    let key = PrivateKey::read(&find_key(home, signing.key.as_deref())?)?;
    if !output.json {
        output::note(&format!(
            "{} step {}, in {}:\n{:#}",
            request.task,
            request.step,
            request.dir.display(),
            json!(request.work)
        ));
        let question = format!("{} this as {}?", if signing.deny { "Deny" } else { "Approve" }, key.public.name());
        if !signing.yes && std::io::stdin().is_terminal() && !confirm(&question, output)? {
            return Err(Error::new(Code::ApprovalRequired, "nothing was signed", "The step is still waiting."));
        }
    }
    request.decide(&key, !signing.deny, Timestamp::now())
}

fn key_file(home: &Home, name: &Path) -> PathBuf {
    home.keys().join(name).with_added_extension("key")
}

pub fn find_key(home: &Home, given: Option<&Path>) -> Result<PathBuf> {
    let mut kept =
        Vec::from_iter(std::fs::read_dir(home.keys()).into_iter().flatten().flatten().map(|entry| entry.path()));
    if let Some(given) = given {
        return [given.to_owned(), key_file(home, given)].into_iter().find(|file| file.is_file()).ok_or_else(|| {
            let names = Vec::from_iter(kept.iter().filter_map(|file| file.file_stem()?.to_str())).join(", ");
            let hint =
                format!("Give a key's file, or the name of one from `bidctl approve keygen` (you have: {names}).");
            Error::new(Code::InvalidKey, format!("there is no key {}", given.display()), hint)
        });
    }
    let hint = "Name yours with --key. `bidctl approve keygen NAME` makes one.";
    match kept.pop() {
        Some(only) if kept.is_empty() => Ok(only),
        _ => Err(Error::new(Code::InvalidKey, "it is not clear which key is yours", hint)),
    }
}

async fn submit(client: &Client, decision: ApprovalDecision, output: Output) -> Result<()> {
    let (id, step) = (decision.task.to_string(), decision.step.clone());
    let view =
        client.instruct(&id, "/approve", Instruction { decision: Some(decision), ..Instruction::default() }).await?;
    let gates = |view: &TaskView| {
        let gates =
            view.effects.iter().filter(|step_run| step_run.step == step).filter_map(|step_run| step_run.gate.as_ref());
        gates.map(|gate| format!("{id} step {step} {gate}.")).collect()
    };
    output.show(&view, gates)
}
