use std::path::Path;
use std::process::ExitCode;

use bid_core::api::Note;
use bid_core::replay::{Divergence, LiveCheck, ReplayRequest, Replayed, replay};
use bid_core::text::one_line;
use bid_core::{Code, Error, Result, audit, limits};

use crate::args::read_file;
use crate::client::{Client, task_route};
use crate::output::Output;

pub async fn run(client: &Client, task: &str, request: ReplayRequest, output: Output) -> Result<ExitCode> {
    // No id has a dot or a slash.
    let found = if Path::new(task).is_file() || task.contains(['.', '/']) {
        if request.live_checks {
            let hint = "Give the task's id, on the machine that has its snapshots.";
            return Err(Error::new(Code::Usage, "an evidence file holds no snapshot to run a check in", hint));
        }
        let (id, entries) = audit::entries_in(&read_file(task.as_ref(), limits::EVIDENCE_BYTES)?)?;
        if !output.json {
            crate::output::note("note: a replay checks no signature. `bidctl audit verify` does.");
        }
        replay(id, entries, request.until)?
    } else {
        client.post(&task_route(task, "/replay")?, &request).await?
    };
    output.show(&found, describe).map(|()| u8::from(!found.identical).into())
}

pub async fn graph(client: &Client, id: &str, output: Output) -> Result<()> {
    output.show(&client.get(&task_route(id, "/graph")?).await?, |graph: &Note| graph.text.clone())
}

fn describe(found: &Replayed) -> String {
    let mut lines = vec![match &found.divergence {
        None => format!(
            "{}: every decision is made the same way ({} of its {} entries).",
            found.id, found.decisions, found.entries
        ),
        Some(Divergence { entry, recorded, replayed }) => {
            format!("{} differs at entry {entry}.\n  recorded: {recorded}\n  replayed: {replayed}", found.id)
        }
    }];
    if !found.reworded.is_empty() {
        let numbers = Vec::from_iter(found.reworded.iter().map(u32::to_string)).join(", ");
        lines.push(format!("Only a prompt's words differ in the entries {}.", one_line(&numbers, 300)));
    }
    for LiveCheck { entry, command, passed_then, passes_now, output } in &found.checks {
        let (then, now) =
            (if *passed_then { "passed" } else { "failed" }, if *passes_now { "passes" } else { "fails" });
        lines.push(format!("Entry {entry}: `{}` {then} then, and {now} now.", one_line(command, 100)));
        lines.extend(output.iter().map(|output| output.trim_end().to_owned()));
    }
    lines.join("\n")
}
