use std::path::Path;
use std::process::ExitCode;

use bid_core::api::{EmitRequest, Emitted, NewState, SharedView};
use bid_core::journal::Entry;
use bid_core::shared::{Registry, StateEvent, in_words, is_name};
use bid_core::{Code, Error, Result, limits};

use crate::args::read_file;
use crate::args::state::StateCommand;
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, command: StateCommand, output: Output) -> Result<ExitCode> {
    match command {
        StateCommand::Check { file } => {
            let findings = read(&file)?.1.check()?;
            return output.show(&findings, ToString::to_string).map(|()| u8::from(!findings.ok).into());
        }
        StateCommand::Create { name, file } => {
            output.show(&client.post("/v1/states", &NewState { name, registry: read(&file)?.0 }).await?, headline)
        }
        StateCommand::Emit { name, event, key } => {
            output.show(&client.post(&route(&name, "/emit")?, &EmitRequest { event, key }).await?, emitted)
        }
        StateCommand::Show { name: Some(name) } => output.show(&client.get(&route(&name, "")?).await?, describe),
        StateCommand::Show { name: None } => {
            output.show(&client.get::<Vec<SharedView>>("/v1/states").await?, |states| match &states[..] {
                [] => "There are no states.".into(),
                states => Vec::from_iter(states.iter().map(headline)).join("\n"),
            })
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

pub fn route(name: &str, action: &str) -> Result<String> {
    let unknown =
        || Error::new(Code::UnknownState, format!("there is no state {name:?}"), "`bidctl state show` lists them.");
    is_name(name).then(|| format!("/v1/states/{name}{action}")).ok_or_else(unknown)
}

fn read(file: &Path) -> Result<(String, Registry)> {
    let source = read_file(file, limits::PROMPT_BYTES)?;
    Registry::parse(&source, &file.to_string_lossy()).map(|registry| (source, registry))
}

fn headline(view: &SharedView) -> String {
    format!("{}: {}", view.name, in_words(&view.values))
}

fn emitted(emitted: &Emitted) -> String {
    let lead = match (emitted.repeated, emitted.applied) {
        (true, _) => "That key was used before, and gave",
        (false, true) => "Applied",
        (false, false) => "Its guard is false, so nothing changed",
    };
    format!("{lead}: {}", in_words(&emitted.values))
}

fn describe(view: &SharedView) -> String {
    let line = |entry: &Entry<StateEvent>| {
        let StateEvent::Emitted { event, key, by, applied, .. } = &entry.event else { return None };
        let notes = [
            key.as_ref().map(|key| format!(", key {key:?}")),
            by.map(|task| format!(", by {task}")),
            (!applied).then(|| ", not applied".into()),
        ];
        Some(format!("\n  {:.0} {event}{}", entry.at, String::from_iter(notes.into_iter().flatten())))
    };
    format!(
        "{}\nEvents: {}{}",
        headline(view),
        view.events.join(", "),
        String::from_iter(view.recent.iter().filter_map(line))
    )
}
