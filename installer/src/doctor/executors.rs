//! Whether an executor would work for a task submitted from this shell.

use std::io::Read;
use std::path::Path;

use bid_adapters::model::{Endpoint, Flavour};
use bid_core::config::{Agent, AgentKind, Backend, Config, Executor, Model, Source, Variables};

use super::{Diagnosis, Health};
use crate::setup::machine::{on_path, program_of};

/// Less than this does not hold the files that a Worker is shown.
const SMALL_CONTEXT: u64 = 8192;

/// What is wrong, and its fix.
type Problem = (String, String);

/// Whether the user has said where to find it, and so expects it to work.
pub fn is_set_up(config: &Config, variables: &Variables, name: &str) -> bool {
    let located = |entry: &bid_core::config::ExecutorEntry| {
        entry.endpoint.is_some()
            || entry.gguf.is_some()
            || entry.argv.is_some()
            || entry.kind.is_some()
            || !entry.endpoints.is_empty()
    };
    config.executor.get(name).is_some_and(located) || name == "local" && variables.get("BID_MODEL_ENDPOINT").is_some()
}

pub async fn examine(config: &Config, variables: &Variables, name: &str) -> Diagnosis {
    let label = format!("executor {name}");
    let executor = match config.executor(name, variables) {
        Ok(executor) => executor,
        Err(error) => return Diagnosis::failure(&label, Health::Warning, error),
    };
    let first = examine_one(&executor, name, is_set_up(config, variables, name), variables).await;
    if first.status != Health::Ok {
        return first;
    }
    for fallback in executor.endpoints().skip(1) {
        let finding = examine_one(fallback, name, true, variables).await;
        if finding.status != Health::Ok {
            return finding;
        }
    }
    first
}

async fn examine_one(executor: &Executor, name: &str, is_expected: bool, variables: &Variables) -> Diagnosis {
    let label = format!("executor {name}");
    let key = match executor.api_key(variables) {
        Ok(key) => key,
        Err(error) => return Diagnosis::failure(&label, Health::Warning, error),
    };
    let (found, missing) = match &executor.backend {
        Backend::Flow => unreachable!("no configured executor is a flow"),
        Backend::Agent(agent) => (
            self::agent(agent, variables),
            (format!("{} is not on your PATH", agent.argv[0]), format!("Install it, or set `executor.{name}.argv`.")),
        ),
        Backend::Model(model) => {
            let place = if let Source::Endpoint(url) = &model.source { url } else { "" };
            let fix = "Start the server or correct its `endpoint`. `bidctl model pull` sets one up.";
            (self::model(model, key, variables).await, (format!("no server answers at {place}"), fix.into()))
        }
    };
    match found {
        Some(Ok(detail)) if executor.is_unconfined() => {
            Diagnosis::ok(&label, format!("{detail}; it has no real safe mode"))
        }
        Some(Ok(detail)) => Diagnosis::ok(&label, detail),
        Some(Err((detail, fix))) => Diagnosis::problem(&label, Health::Warning, detail, fix),
        None if is_expected => Diagnosis::problem(&label, Health::Warning, missing.0, missing.1),
        None => Diagnosis::problem(&label, Health::Absent, missing.0, missing.1),
    }
}

fn agent(agent: &Agent, variables: &Variables) -> Option<Result<String, Problem>> {
    let program = program_of(agent, variables)?;
    if let Some(missing) = interpreter(&program).filter(|interpreter| on_path(interpreter, variables).is_none()) {
        return Some(Err((
            format!("{} needs {missing}, which is not on your PATH", program.display()),
            format!("Install {missing}."),
        )));
    }
    let sandbox_tools: &[&str] =
        if agent.kind == AgentKind::Claude && cfg!(target_os = "linux") { &["bwrap", "socat"] } else { &[] };
    Some(match sandbox_tools.iter().find(|tool| on_path(tool, variables).is_none()) {
        Some(missing) => Err((format!("its safe mode needs {missing}"), "Install bubblewrap and socat.".into())),
        None if agent.kind == AgentKind::Claude && variables.get("ANTHROPIC_API_KEY").is_some() => {
            Ok(format!("{}; it will bill ANTHROPIC_API_KEY, and not a subscription", program.display()))
        }
        None => Ok(program.display().to_string()),
    })
}

/// What a script's first line asks for.
fn interpreter(program: &Path) -> Option<String> {
    let mut start = [0; 256];
    let size = std::fs::File::open(program).and_then(|mut file| file.read(&mut start)).ok()?;
    let line = String::from_utf8_lossy(start[..size].strip_prefix(b"#!")?).lines().next()?.to_owned();
    line.split_whitespace()
        .find(|word| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('='))
        .map(str::to_owned)
}

async fn model(model: &Model, key: Option<String>, variables: &Variables) -> Option<Result<String, Problem>> {
    let could_speculate;
    let (place, context, takes_grammar) = match &model.source {
        Source::Mock => return Some(Ok("a scripted stand-in (BID_BACKEND=mock)".into())),
        Source::Gguf(server) => {
            let program = on_path(&server.program.to_string_lossy(), variables);
            if let Some(missing) = [(&server.gguf, server.gguf.is_file()), (&server.program, program.is_some())]
                .iter()
                .find(|(_, exists)| !exists)
            {
                return Some(Err((format!("{} is missing", missing.0.display()), "Run `bidctl model pull`.".into())));
            }
            could_speculate = !server.args.iter().any(|arg| arg.starts_with("--spec"));
            (server.gguf.display().to_string(), Some(server.context_tokens.into()), true)
        }
        Source::Endpoint(url) => {
            let endpoint = Endpoint::new(url, model.api, &model.name, key).ok()?;
            let server = endpoint.identify(model.context_tokens.map(u64::from)).await;
            could_speculate = server.flavour == Flavour::LlamaCpp && endpoint.speculates().await == Some(false);
            let is_listed = server
                .models
                .iter()
                .any(|listed| listed.trim_end_matches(":latest") == model.name.trim_end_matches(":latest"));
            match server.status? {
                401 | 403 => {
                    return Some(Err((
                        format!("{url} refuses the key"),
                        "Check `api_key_env` or `api_key_file`.".into(),
                    )));
                }
                _ if server.flavour != Flavour::LlamaCpp && !server.models.is_empty() && !is_listed => {
                    let offered = bid_core::text::one_line(&server.models.join(", "), 200);
                    return Some(Err((
                        format!("{url} has no model {}", model.name),
                        format!("Set its `model` to one of {offered}."),
                    )));
                }
                _ => (
                    url.clone(),
                    server.context_tokens.or(model.context_tokens.map(u64::from)),
                    server.flavour != Flavour::Other,
                ),
            }
        }
    };
    let size = context.map_or("an unknown context".into(), |tokens| format!("a context of {tokens} tokens"));
    let detail = format!(
        "{place}, with {size} and {}",
        if model.grammar.unwrap_or(takes_grammar) { "grammars" } else { "no grammars" }
    );
    Some(match context {
        Some(..SMALL_CONTEXT) => Err((detail, format!("Give it a context of at least {SMALL_CONTEXT} tokens."))),
        _ if could_speculate => Ok(format!(
            "{detail}; llama-server may write edits faster with {}",
            bid_adapters::llama::SPECULATION.join(" ")
        )),
        _ => Ok(detail),
    })
}
