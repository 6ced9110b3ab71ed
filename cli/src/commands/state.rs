use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bid_core::api::{EmitRequest, Emitted, NewState, SharedView};
use bid_core::journal::Entry;
use bid_core::shared::{Registry, Sources, StateEvent, in_words, is_name, require_no_cycle};
use bid_core::{Code, Error, Result, limits};

use crate::args::read_file;
use crate::args::state::StateCommand;
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, command: StateCommand, output: Output) -> Result<ExitCode> {
    match command {
        StateCommand::Check { files } => return check(&files, output),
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

fn check(files: &[PathBuf], output: Output) -> Result<ExitCode> {
    let mut registries = Sources::new();
    for file in files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if registries.insert(name.clone(), read(file)?.1).is_some() {
            return Err(Error::new(Code::Usage, format!("two files are named {name}"), "Name each after its state."));
        }
    }
    require_no_cycle(&registries)?;
    let check = |(name, registry): (&String, &Registry)| Ok((name.clone(), registry.check_with(&registries)?));
    let all = registries.iter().map(check).collect::<Result<BTreeMap<_, _>>>()?;
    match Vec::from_iter(all.values())[..] {
        [findings] => output.show(findings, ToString::to_string),
        _ => output.show(&all, |all| {
            Vec::from_iter(all.iter().map(|(name, findings)| format!("{name}: {findings}"))).join("\n")
        }),
    }?;
    Ok(u8::from(all.values().any(|findings| !findings.ok)).into())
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
        "{}\nIt takes the events: {}{}",
        headline(view),
        view.events.join(", "),
        String::from_iter(view.recent.iter().filter_map(line))
    )
}
