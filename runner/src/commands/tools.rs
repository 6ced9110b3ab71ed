//! Freezing what a conversation needs: its tools, with those that MCP servers list, its retrievers and its schema.

use std::collections::BTreeMap;
use std::path::Path;

use bid_adapters::mcp;
use bid_adapters::process::Invocation;
use bid_core::api::Submission;
use bid_core::config::{Config, environment};
use bid_core::flow::{FlowDefinition, FlowSpec, ListedTool, McpServer, StepRole, USUAL_DOCUMENTS};
use bid_core::run::Role;
use bid_core::spec::{ConversationSpec, Spec, Team, USUAL_TURNS};
use bid_core::task::Task;
use bid_core::{Code, Error, IoContext, Result, limits, schema, text};

use crate::Runner;

/// The tools of each server, by its name.
pub type Listings = BTreeMap<String, Vec<ListedTool>>;

/// Asks the servers of a submission's tools file for their tools. `spec` is what it comes to without them.
pub fn list(runner: &Runner, spec: &Spec, submission: &Submission) -> Result<Listings> {
    let Some(FlowSpec { definition, .. }) = spec.effects.as_deref() else { return Ok(Listings::new()) };
    let mut env = spec.env.clone();
    env.inherit(environment::PROXIES);
    env.0.extend(submission.env.only(&definition.secrets).0);
    let argv = vec![runner.bidctl.to_string_lossy().into_owned(), mcp::HELPER.into()];
    // A managed folder is made only when its task starts.
    let cwd = if spec.dir.is_dir() { &spec.dir } else { Path::new("/") };
    let helper = Invocation { argv, cwd: cwd.into(), env, stdin: String::new() };
    let servers = definition.unresolved.servers.iter().map(|source| &source.server);
    servers.map(|server| Ok((server.name.clone(), list_one(&helper, server)?))).collect()
}

fn list_one(helper: &Invocation, server: &McpServer) -> Result<Vec<ListedTool>> {
    let request = serde_json::to_vec(&mcp::Request::List(server.clone())).map_err(Error::internal)?;
    let output = helper.output(&request).at("run", &helper.argv[0])?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        let said = text::clip(String::from_utf8_lossy(&output.stderr).trim(), 1500);
        let message = format!("[mcp.{}]: its tools could not be listed: {said}", server.name);
        Error::new(Code::ToolServerFailed, message, "Check its `argv` or `url`, and that it starts by itself.")
    })
}

/// Makes steps of what the file and the flags only name. Servers with no listing are left as they are.
pub fn resolve(
    definition: &mut FlowDefinition,
    config: &Config,
    submission: &Submission,
    listings: &Listings,
) -> Result<()> {
    let named = definition.unresolved.clone();
    for source in &named.servers {
        if let Some(listed) = listings.get(&source.server.name) {
            definition.add_mcp_tools(source, listed.clone())?;
        }
    }
    let top = submission.top.unwrap_or(USUAL_DOCUMENTS);
    let as_tools = named.retrievers.keys().chain(&named.configured_retrievers).map(|name| (name, false));
    for (name, is_upfront) in as_tools.chain(submission.retrieve.iter().map(|name| (name, true))) {
        let entry = named.retrievers.get(name).or(config.retriever.get(name)).ok_or_else(|| {
            let hint = format!("Add [retriever.{name}] to the config or the tools file. docs/tools.md describes it.");
            Error::new(Code::InvalidRequest, format!("there is no retriever {name}"), hint)
        })?;
        let role = if is_upfront {
            StepRole::Retrieval { top, optional: entry.optional }
        } else {
            StepRole::Retriever { top }
        };
        if !definition.steps.iter().any(|step| step.name == *name && step.role == role && is_upfront) {
            definition.add_retriever(name, entry, role).map_err(|problem| {
                Error::new(Code::InvalidConfig, format!("[retriever.{name}]: {problem}"), "docs/tools.md describes it.")
            })?;
        }
    }
    Ok(())
}

/// The one model that `team` comes to, for a conversation.
pub fn alone(team: &Team) -> Result<Team> {
    match team.executor(Role::Worker) {
        model if model.model().is_some() => Ok(Team::Solo(Box::new(model.clone()))),
        agent => {
            let message = format!("{} is an agent, and only a model takes --tools or --output-schema", agent.name);
            Err(Error::new(Code::InvalidRequest, message, "Name a model with --executor."))
        }
    }
}

/// `None` unless the submission converses, or gives a model the next iteration of one that did.
pub fn conversation(
    submission: &Submission,
    team: &Team,
    previous: Option<&Task>,
) -> Result<Option<Box<ConversationSpec>>> {
    let earlier = previous.and_then(|task| task.spec.conversation.as_deref());
    if !submission.converses() && (earlier.is_none() || team.executor(Role::Worker).model().is_none()) {
        let refusal =
            || Error::new(Code::InvalidRequest, "--max-turns is for a conversation", "Add --tools, or leave it out.");
        return submission.max_turns.map_or(Ok(None), |_| Err(refusal()));
    }
    super::submit::require_plain_conversation(submission)?;
    submission.output_schema.iter().try_for_each(|schema| schema::require_usable(schema, "the output schema"))?;
    let mut history = earlier.map(|earlier| earlier.history.clone()).unwrap_or_default();
    history.extend(previous.map(Task::question_and_answer));
    while history.iter().map(|(question, answer)| question.len() + answer.len()).sum::<usize>()
        > 2 * limits::PROMPT_BYTES
    {
        history.remove(0);
    }
    Ok(Some(Box::new(ConversationSpec {
        output_schema: submission.output_schema.clone().or_else(|| earlier?.output_schema.clone()),
        max_turns: submission.max_turns.or(earlier.map(|earlier| earlier.max_turns)).unwrap_or(USUAL_TURNS),
        history,
    })))
}
