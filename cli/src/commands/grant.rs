use std::collections::BTreeMap;

use bid_core::api::{GrantRequest, GrantView};
use bid_core::grant::{Grant, Limits};
use bid_core::{IoContext, Result};

use crate::args::grant::{GrantCommand, Issue};
use crate::args::read_grant;
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, issue: Issue, output: Output) -> Result<()> {
    if let Some(GrantCommand::Show { file }) = &issue.command {
        return output.show(&client.post("/v1/grants/show", &read_grant(file)?).await?, describe);
    }
    let mut effects: BTreeMap<_, _> = issue.effect_names.into_iter().map(|name| (name, None)).collect();
    for file in &issue.effect_files {
        let definition = super::flow::read(file)?;
        let named = &definition.unresolved;
        let retrievers = named.retrievers.keys().chain(&named.configured_retrievers).map(String::as_str);
        effects.extend(definition.granted_names().chain(retrievers).map(|name| (name.into(), Some(definition.source))));
    }
    let folders = issue.folders.iter().map(|folder| std::path::absolute(folder).at("resolve", folder));
    let limits = Limits {
        folders: (!issue.folders.is_empty()).then(|| folders.collect()).transpose()?,
        executors: (!issue.executors.is_empty()).then(|| issue.executors.into_iter().collect()),
        permission: issue.permission,
        effects: (!effects.is_empty() || !issue.effect_files.is_empty()).then_some(effects),
        tokens: issue.tokens,
        cost_usd: issue.cost,
        depth: issue.depth,
        expires: issue.expires,
    };
    let (from, env) = (issue.from.as_deref().map(read_grant).transpose()?, client.variables()?.only(["USER"]));
    let grant: Grant = client.post("/v1/grants", &GrantRequest { holder: issue.holder, from, limits, env }).await?;
    Output { json: true }.show(&grant, |_| String::new())
}

fn describe(view: &GrantView) -> String {
    let links = view.chain.links().iter().map(ToString::to_string);
    let spent = view.spent.map(|spent| format!("Spent: {} tokens, ${:.4}", spent.tokens, spent.cost_usd));
    Vec::from_iter(links.chain(spent).chain(view.lapse.iter().map(|why| format!("Not in force: {why}")))).join("\n")
}
