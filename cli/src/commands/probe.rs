//! `model probe`: how often a model obeys the rules that are only asked of it.

use bid_core::Result;
use bid_core::api::{ProbeRequest, ProbeSample};
use bid_core::config::WorkerStyle;
use bid_core::team::probes::{PROBES, suitable_style};
use serde::Serialize;

use crate::client::Client;
use crate::output::{self, Output};

#[derive(Serialize)]
struct Tally {
    probe: &'static str,
    obeyed: usize,
    samples: Vec<ProbeSample>,
    /// On the probes of tools: the style that they show, together, to suit the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    worker_style: Option<WorkerStyle>,
}

pub async fn run(client: &Client, executor: String, samples: u16, output: Output) -> Result<()> {
    let (request, mut tallies) =
        (ProbeRequest { executor: Some(executor.clone()), env: client.variables()? }, Vec::new());
    let of_tools = Vec::from_iter(PROBES.iter().filter(|probe| probe.is_of_tools()).map(|probe| probe.id));
    for probe in PROBES.map(|probe| probe.id) {
        let mut taken: Vec<ProbeSample> = Vec::new();
        for _ in 0..samples {
            taken.push(client.post(&format!("/v1/probes/{probe}"), &request).await?);
        }
        let obeyed = taken.iter().filter(|sample| sample.obeyed).count();
        if !output.json {
            output::print(&format!("{probe:<26} {obeyed} of {samples}\n"))?;
        }
        tallies.push(Tally { probe, obeyed, samples: taken, worker_style: None });
    }
    let obeyed = tallies.iter().filter(|tally| of_tools.contains(&tally.probe)).map(|tally| tally.obeyed).sum();
    let style = suitable_style(obeyed, of_tools.len() * usize::from(samples));
    tallies
        .iter_mut()
        .filter(|tally| of_tools.contains(&tally.probe))
        .for_each(|tally| tally.worker_style = Some(style));
    output.show(&tallies, |_| {
        format!(
            "The Worker style `{style}` suits it: `bidctl config set executor.{executor}.worker_style {style}`\n\
            docs/rulebook.md explains each rule, and --json shows the replies."
        )
    })
}
