use std::collections::BTreeMap;
use std::path::Path;

use bid_core::api::{FlagRequest, GrantRequest, GrantView, LadderRequest, LadderView, RevokeRequest};
use bid_core::grant::{Grant, Limits, Spent};
use bid_core::keys::PrivateKey;
use bid_core::shared::is_name;
use bid_core::{Code, Error, IoContext, Result};

use super::approve::find_key;
use crate::args::grant::{GrantCommand, Issue};
use crate::args::read_grant;
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, issue: Issue, output: Output) -> Result<()> {
    if let Some(command) = issue.command {
        return manage(client, command, output).await;
    }
    let issuer = issue.key.map(|key| PrivateKey::read(&find_key(&client.home, Some(&key))?)).transpose()?;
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
    Output { json: true }.show(&issuer.iter().try_fold(grant, Grant::endorsed)?, |_| String::new())
}

async fn manage(client: &Client, command: GrantCommand, output: Output) -> Result<()> {
    match command {
        GrantCommand::Show { file } => match ladder_name(&file) {
            Some(name) => output.show(&client.get(&ladder_route(name, "")?).await?, describe_ladder),
            None => output.show(&client.post("/v1/grants/show", &read_grant(&file)?).await?, describe),
        },
        GrantCommand::Revoke { file, reason } => output.show(
            &client
                .post("/v1/grants/revoke", &RevokeRequest { grant: file_or_ladder(client, &file).await?, reason })
                .await?,
            describe,
        ),
        GrantCommand::Ladder { name, from, rungs, promote_after, checks } => {
            let rungs = rungs.iter().map(|file| read_grant(file)).collect::<Result<_>>()?;
            let request = LadderRequest { name, from: read_grant(&from)?, rungs, promote_after, checks };
            output.show(&client.post("/v1/ladders", &request).await?, describe_ladder)
        }
        GrantCommand::Flag { name, reason } => {
            output.show(&client.post(&ladder_route(&name, "/flag")?, &FlagRequest { reason }).await?, describe_ladder)
        }
    }
}

fn ladder_name(file: &Path) -> Option<&str> {
    file.to_str().filter(|name| is_name(name) && !file.is_file())
}

/// The grant in a file, or the present one of the ladder with that name.
pub async fn file_or_ladder(client: &Client, file: &Path) -> Result<Grant> {
    let Some(name) = ladder_name(file) else { return read_grant(file) };
    let ladder: LadderView = client.get(&ladder_route(name, "")?).await?;
    let hint = "Run this where the store's audit.key is.";
    ladder.grant.ok_or(Error::new(Code::InvalidKey, "this Runner cannot sign the ladder's grant", hint))
}

fn ladder_route(name: &str, action: &str) -> Result<String> {
    let unknown =
        || Error::new(Code::UnknownLadder, format!("there is no ladder {name:?}"), "`bidctl grant ladder` makes one.");
    is_name(name).then(|| format!("/v1/ladders/{name}{action}")).ok_or_else(unknown)
}

fn describe_ladder(view: &LadderView) -> String {
    let LadderView { name, rung, rungs, streak, promote_after, .. } = view;
    let progress = if *rung < rungs.len() {
        format!(", with {streak} of the {promote_after} clean tasks that earn the next")
    } else {
        String::new()
    };
    let mut lines = vec![format!("{name} is on rung {rung} of {}{progress}.", rungs.len())];
    lines.extend(
        (1..)
            .zip(rungs)
            .map(|(number, limits)| format!("{} {number}. {limits}", if number == *rung { '>' } else { ' ' })),
    );
    lines.extend(view.checks.iter().map(|check| format!("Check: {check}")));
    lines.extend(view.last_reset.iter().map(|reason| format!("Last reset: {reason}")));
    lines.extend(standing(view.spent, view.lapse.as_deref()));
    lines.join("\n")
}

fn standing(spent: Option<Spent>, lapse: Option<&str>) -> impl Iterator<Item = String> {
    let spent = spent.map(|spent| format!("Spent: {} tokens, ${:.4}", spent.tokens, spent.cost_usd));
    spent.into_iter().chain(lapse.map(|why| format!("Not in force: {why}")))
}

fn describe(view: &GrantView) -> String {
    let links = view.chain.links().iter().map(ToString::to_string);
    Vec::from_iter(links.chain(standing(view.spent, view.lapse.as_deref()))).join("\n")
}
