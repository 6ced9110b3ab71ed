//! `bidctl trigger …`.

use std::path::{Path, PathBuf};

use bid_core::api::Submission;
use bid_core::shared::is_name;
use bid_core::trigger::{Action, FireRequest, Fired, Schedule, Source, Trigger, TriggerView};
use bid_core::{Code, Error, Expression, IoContext, Result};
use bid_installer::setup::{Machine, NO_SERVICE};
use serde_json::{Value, json};

use super::flow;
use crate::args::trigger::{NewTrigger, TriggerCommand};
use crate::args::{Options, text_or_stdin};
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, command: TriggerCommand, output: Output) -> Result<()> {
    let nothing = json!({});
    match command {
        TriggerCommand::Add(new) => {
            let mut view: TriggerView = client.post("/v1/triggers", &definition(client, *new)?).await?;
            if !Machine::find(client.home.clone()).is_ok_and(|machine| machine.has_service()) {
                view.warnings.push(format!("{NO_SERVICE}. `bidctl setup --service` adds one."));
            }
            output.show(&view, describe)
        }
        TriggerCommand::List => {
            output.show(&client.get::<Vec<TriggerView>>("/v1/triggers").await?, |all| match &all[..] {
                [] => "There are no triggers.".into(),
                all => Vec::from_iter(all.iter().map(headline)).join("\n"),
            })
        }
        TriggerCommand::Show { name } => output.show(&client.get(&route(&name, "")?).await?, describe),
        TriggerCommand::Pause { name } => {
            output.show(&client.post(&route(&name, "/pause")?, &nothing).await?, headline)
        }
        TriggerCommand::Resume { name } => {
            output.show(&client.post(&route(&name, "/resume")?, &nothing).await?, headline)
        }
        TriggerCommand::Remove { name } => output
            .show::<Value>(&client.post(&route(&name, "/remove")?, &nothing).await?, |_| format!("Removed {name}.")),
        TriggerCommand::Fire { name, key, data } => {
            let request = FireRequest { key, data: data.map(text_or_stdin).transpose()?.unwrap_or_default() };
            output.show(&client.post(&route(&name, "/fire")?, &request).await?, |fired: &Fired| {
                fired.id.map_or("Nothing was started, as its --when is false.".into(), |id| id.to_string())
            })
        }
    }
}

fn route(name: &str, action: &str) -> Result<String> {
    let unknown = || {
        Error::new(Code::UnknownTrigger, format!("there is no trigger {name:?}"), "`bidctl trigger list` shows them.")
    };
    is_name(name).then(|| format!("/v1/triggers/{name}{action}")).ok_or_else(unknown)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).at("resolve", path)
}

fn definition(client: &Client, mut new: NewTrigger) -> Result<Trigger> {
    let usage = |problem: String| Error::new(Code::Usage, problem, "Add --help to see the usage.");
    let key = new.options.key.take().map(Expression::try_from).transpose().map_err(usage)?;
    let source = match new.cron {
        Some(cron) => Source::Schedule(Schedule {
            cron,
            zone: new.zone.unwrap_or_else(|| jiff::tz::TimeZone::system().iana_name().unwrap_or("UTC").into()),
            missed: new.missed.unwrap_or_default(),
            overlap: new.overlap.unwrap_or_default(),
        }),
        None => Source::Webhook { secret_file: absolute(&new.secret_file.unwrap_or_default())?, key },
    };
    if let Some((name, task)) = new.signal.zip(new.task) {
        if new.options != Options::default() {
            return Err(usage("a signal starts no task, and takes none of a task's flags".into()));
        }
        return Ok(Trigger { name: new.name, source, when: new.when, action: Action::Signal { name, task } });
    }
    let mut submission =
        new.place.locate(new.options.submission(new.prompt.unwrap_or_default(), client.variables()?)?)?;
    if let Some(file) = new.flow {
        let Submission { prompt, files, .. } = flow::submission(client, &file)?;
        submission = Submission { prompt, files, flow: true, ..submission };
    }
    // It outlives any task that adds it.
    submission.parent = None;
    for (name, file) in new.secrets {
        submission.secret_files.insert(name, absolute(file.as_ref())?);
    }
    let action = Action::Start { submission: submission.into(), inputs: new.inputs.into_iter().collect() };
    Ok(Trigger { name: new.name, source, when: new.when, action })
}

fn headline(view: &TriggerView) -> String {
    let source = match (&view.schedule, &view.url) {
        (Some(schedule), _) => format!("\"{}\" in {}", schedule.cron, schedule.zone),
        (None, Some(url)) => url.clone(),
        (None, None) => "a webhook, not listening".into(),
    };
    let next = view.next.map(|time| format!(", next at {time}")).unwrap_or_default();
    let missed = view.last.as_ref().filter(|last| last.problem.is_some());
    let failure = missed.map(|last| format!(", last firing {}", last.outcome)).unwrap_or_default();
    format!("{}: {source}{}{failure}", view.name, if view.paused { ", paused" } else { &next })
}

fn describe(view: &TriggerView) -> String {
    let mut lines = vec![headline(view), format!("  Does: {}", view.action)];
    lines.extend(view.dir.iter().map(|dir| format!("  In: {}", dir.display())));
    lines.extend(view.when.iter().map(|when| format!("  When: {when}")));
    lines.extend(view.schedule.iter().map(|it| format!("  Missed: {}. Overlap: {}.", it.missed, it.overlap)));
    lines.extend(view.last.iter().map(|Fired { outcome, at, id, problem }| {
        let detail = id.map(|id| id.to_string()).or(problem.clone()).map(|it| format!(": {it}")).unwrap_or_default();
        format!("  Last, at {at:.0}: {outcome}{detail}")
    }));
    lines.extend(view.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.join("\n")
}
