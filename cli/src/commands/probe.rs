//! `model probe`: how often a model obeys the rules that are only asked of it.

use bid_core::Result;
use bid_core::api::{ProbeRequest, ProbeSample};
use bid_core::team::probes::PROBES;
use serde::Serialize;

use crate::client::Client;
use crate::output::{self, Output};

#[derive(Serialize)]
struct Tally {
    probe: &'static str,
    obeyed: usize,
    samples: Vec<ProbeSample>,
}

pub async fn run(client: &Client, executor: String, samples: u16, output: Output) -> Result<()> {
    let (request, mut tallies) = (ProbeRequest { executor: Some(executor), env: client.variables()? }, Vec::new());
    for probe in PROBES.map(|probe| probe.id) {
        let mut taken: Vec<ProbeSample> = Vec::new();
        for _ in 0..samples {
            taken.push(client.post(&format!("/v1/probes/{probe}"), &request).await?);
        }
        let obeyed = taken.iter().filter(|sample| sample.obeyed).count();
        if !output.json {
            output::print(&format!("{probe:<24} {obeyed} of {samples}\n"))?;
        }
        tallies.push(Tally { probe, obeyed, samples: taken });
    }
    output.show(&tallies, |_| "docs/rulebook.md explains each rule, and --json shows the replies.".into())
}
