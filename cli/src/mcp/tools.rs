//! The tools, their arguments, and the routes that they become.

use std::path::{Path, PathBuf};

use bid_core::api::{EffectCall, EmitRequest, Instruction, NewState, Submission};
use bid_core::config::{Config, Permission, Privilege, Variables};
use bid_core::outcome::Answer;
use bid_core::shared::Registry;
use bid_core::spec::{Dispatcher, Step};
use bid_core::{Code, Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::McpServer;
use super::caller::Caller;
use super::guard::Needs;
use super::reading::read;
use crate::args::{DEFAULT_PATH, current_project, parent_task};
use crate::commands::{changes, flow, state};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Tool {
    Submit,
    Handoff,
    Send,
    Rebase,
    Status,
    List,
    Report,
    Diff,
    Logs,
    Usage,
    Respond,
    Recover,
    Retry,
    Reassign,
    Close,
    Undo,
    Apply,
    Flow,
    Effect,
    StateCheck,
    StateCreate,
    StateEmit,
    StateShow,
}

const WORK: &str = "executor model checks protect confirm steps title permission isolate base manager worker reviewer panel agree escalate key after source_platform session_id";

impl Tool {
    /// Its description, and its required and optional arguments.
    fn describe(self) -> (&'static str, &'static str, Vec<&'static str>) {
        let (description, required, optional) = match self {
            Self::Submit => ("Start a background task. It returns once the task is accepted.", "prompt", "dir best_of"),
            Self::Handoff => ("Continue a finished task's work, in the same folder.", "id prompt", ""),
            Self::Send => {
                ("Correct a running task, or go on with a stopped one in the same session.", "id message", "interrupt")
            }
            Self::Rebase => ("Have a task's executor merge its isolated work with the project as it is now.", "id", ""),
            Self::Logs => ("What a task's executor said, ran and edited.", "id", ""),
            Self::Usage => ("Tokens and cost, by executor and by project.", "", ""),
            Self::Status => ("A task's state, steps, question and changed files.", "id", "wait_seconds"),
            Self::List => ("Recent tasks, those that need the user first.", "", "search unapplied"),
            Self::Report => ("A task's report, with its executor's final message.", "id", ""),
            Self::Diff => ("A task's changes as a patch.", "id", ""),
            Self::Respond => ("Give the user's answer to a task's question.", "id answer input", ""),
            Self::Recover => ("Continue a task that needs recovery.", "id", ""),
            Self::Retry => ("Start a failed or closed task again.", "id", ""),
            Self::Reassign => ("Give a task that is not running to another executor.", "id executor", ""),
            Self::Close => ("End a live task. Its work is kept.", "id", ""),
            Self::Undo => ("Take a task's changes back.", "id", "dry_run markers keep"),
            Self::Apply => {
                ("Merge an isolated task's changes into the project.", "id", "dry_run markers keep branch pr")
            }
            Self::Flow => ("Start a flow file. It needs the user's approval.", "file", "dir inputs key title"),
            Self::Effect => ("Call one of your task's effects. A repeat gives the first result.", "name", "arguments"),
            Self::StateCheck => ("Prove that a registry's events commute, or get a counterexample.", "registry", ""),
            Self::StateCreate => ("Make a shared state from a registry.", "state registry", ""),
            Self::StateEmit => ("Apply an event to a shared state.", "state event", "key"),
            Self::StateShow => ("A shared state's values and events, or all states'.", "", "state"),
        };
        let work = if matches!(self, Self::Submit | Self::Handoff) { WORK } else { "" };
        (description, required, [required, optional, work].into_iter().flat_map(str::split_whitespace).collect())
    }

    fn only_reads(self) -> bool {
        matches!(
            self,
            Self::Status
                | Self::List
                | Self::Report
                | Self::Diff
                | Self::Logs
                | Self::Usage
                | Self::StateCheck
                | Self::StateShow
        )
    }
}

fn schema(argument: &str) -> Value {
    let (kind, description) = match argument {
        "id" => ("string", "Such as 4XMC-001. A bare code means its newest iteration."),
        "prompt" => ("string", "All that the executor needs to know. It sees nothing else."),
        "dir" => ("string", "The project folder, or `default path` for a new one. Default: your own folder."),
        "executor" => ("string", "codex, claude, hermes, gemini, opencode, local or one from the user's config"),
        "model" => ("string", "The model that the executor uses, only if the user named one"),
        "best_of" => ("array", "Executors that each try it in a copy. The status names the `winner`."),
        "base" => ("string", "The branch or commit to start from, in a private copy. It needs the user's approval."),
        "message" => ("string", "The user's correction, or their next request"),
        "interrupt" => ("boolean", "Cut the present turn short"),
        "markers" => ("boolean", "Write what does not merge between conflict markers"),
        "keep" => ("array", "Paths to leave as the project has them"),
        "branch" => ("string", "Commit to this new branch instead. It needs the user's approval."),
        "pr" => ("boolean", "Also push the branch, and open a pull request"),
        "search" => ("string", "Words that the request must have"),
        "unapplied" => ("boolean", "Only isolated work that is still to be applied"),
        "manager" | "worker" | "reviewer" | "escalate" => ("string", "An executor for that role, in a mixed team"),
        "panel" => ("array", "Further Reviewers"),
        "agree" => ("integer", "How many of all the Reviewers must accept. Default: all."),
        "checks" => ("array", "Shell commands that must pass for the task to complete"),
        "protect" => ("array", "Paths that the task may not change, as patterns of a .gitignore"),
        "confirm" => ("boolean", "Fail unless something that failed before the work passes after it"),
        "steps" => ("array", "Steps that the executor must report on"),
        "title" => ("string", "A short name for lists"),
        "permission" => ("string", "safe, full or inherit. The last two need the user's approval."),
        "isolate" => ("boolean", "Work in a private copy, to be merged with `apply`"),
        "key" => ("string", "Repeating a call with the same key gives the same result"),
        "after" => ("string", "Start once this task has completed"),
        "source_platform" => ("string", "Your own name, for the report"),
        "session_id" => ("string", "Your conversation's id, only if you know it"),
        "wait_seconds" => ("integer", "Wait up to this long, at most 50, for it to end or need the user"),
        "answer" => ("string", "Text, a choice's label, or approve or deny"),
        "input" => ("string", "The question's id, such as q1"),
        "file" => ("string", "The flow's TOML file"),
        "inputs" => ("object", "Values, as text, for the flow's inputs"),
        "name" => ("string", "As the task's brief lists it"),
        "arguments" => ("object", "The effect's arguments, by name"),
        "state" => ("string", "The shared state's name"),
        "registry" => ("string", "A registry's TOML text"),
        "event" => ("string", "As `state_show` lists it"),
        _ => ("boolean", "Only say what would change"),
    };
    let mut schema = json!({"type": kind, "description": description});
    if kind == "array" {
        schema["items"] = json!({"type": "string"});
    }
    schema
}

pub fn is_offered(server: &McpServer, tool: Tool) -> bool {
    if tool == Tool::Effect { parent_task().is_some() } else { !server.effects_only }
}

pub fn list(server: &McpServer) -> Vec<Value> {
    let entry = |tool: Tool| {
        let (description, required, arguments) = tool.describe();
        let properties: Map<_, _> = arguments.into_iter().map(|name| (name.to_owned(), schema(name))).collect();
        let required: Vec<_> = required.split_whitespace().collect();
        let input =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        json!({"name": tool.to_string(), "description": description, "inputSchema": input, "annotations": {"readOnlyHint": tool.only_reads()}})
    };
    Tool::iter().filter(|tool| is_offered(server, *tool)).map(entry).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub id: String,
    dir: Option<PathBuf>,
    steps: Vec<String>,
    source_platform: Option<String>,
    session_id: Option<String>,
    pub wait_seconds: u64,
    answer: String,
    input: Option<String>,
    dry_run: bool,
    message: Option<String>,
    interrupt: bool,
    markers: bool,
    keep: Vec<String>,
    branch: Option<String>,
    pr: bool,
    pub search: Option<String>,
    pub unapplied: bool,
    file: PathBuf,
    name: String,
    arguments: Map<String, Value>,
    state: String,
    registry: String,
    event: String,
    /// The rest have the same names in a submission.
    #[serde(flatten)]
    work: Map<String, Value>,
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidRequest, problem.to_string(), "The tool's input schema describes its arguments.")
}

fn arguments(tool: Tool, given: &Value) -> Result<(Arguments, Submission)> {
    let ((_, required, known), mut given) = (tool.describe(), given.as_object().cloned().unwrap_or_default());
    // Models fill in optional arguments with nothing.
    given.retain(|_, value| !value.is_null() && *value != "");
    if let Some(name) = given.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(invalid(format!("{tool} takes no `{name}`")));
    }
    if let Some(name) = required.split_whitespace().find(|name| !given.contains_key(*name)) {
        return Err(invalid(format!("{tool} needs `{name}`")));
    }
    let mut arguments: Arguments = serde_json::from_value(given.into()).map_err(invalid)?;
    let submission = serde_json::from_value(std::mem::take(&mut arguments.work).into()).map_err(invalid)?;
    Ok((arguments, submission))
}

pub async fn call(caller: &Caller<'_>, tool: Tool) -> Result<Value> {
    let (client, (arguments, mut submission)) = (&caller.server.client, arguments(tool, &caller.params["arguments"])?);
    match tool {
        Tool::Effect => {
            return Ok(json!(
                flow::call_effect(client, &EffectCall { name: arguments.name, arguments: arguments.arguments }).await?
            ));
        }
        Tool::StateCheck => return Ok(json!(Registry::parse(&arguments.registry, "the registry")?.check()?)),
        Tool::StateCreate => {
            return client.post("/v1/states", &NewState { name: arguments.state, registry: arguments.registry }).await;
        }
        Tool::StateEmit => {
            return client
                .post(
                    &state::route(&arguments.state, "/emit")?,
                    &EmitRequest { event: arguments.event, key: submission.key },
                )
                .await;
        }
        Tool::StateShow if arguments.state.is_empty() => {
            return Ok(json!({"states": client.get::<Value>("/v1/states").await?}));
        }
        Tool::StateShow => return client.get(&state::route(&arguments.state, "")?).await,
        _ if tool.only_reads() => return read(client, tool, arguments).await,
        _ => {}
    }
    let config = Config::load(&client.home.config)?;
    let env = Variables::of_submitter(&config);
    let mut needs = Needs::new(caller, &config, &env);
    submission.steps = (1..).zip(&arguments.steps).map(|(id, step)| Step { id, description: step.clone() }).collect();
    submission.env = env.clone();
    submission.parent = parent_task();
    submission.sandboxed_caller = true;
    submission.dispatcher = dispatcher(caller, &arguments);
    let roles =
        [&submission.executor, &submission.manager, &submission.worker, &submission.reviewer, &submission.escalate];
    roles
        .into_iter()
        .flatten()
        .chain(&submission.panel)
        .chain(&submission.best_of)
        .try_for_each(|name| needs.executor(name))?;
    if let Some(base) = &submission.base {
        needs.add(Privilege::Branches, format!("check out {base}, which runs the filters in that repository's config"));
    }
    if matches!(tool, Tool::Submit | Tool::Flow) {
        if tool == Tool::Flow {
            let Submission { prompt, env, files, .. } = flow::submission(client, &arguments.file)?;
            submission.files = files;
            submission.prompt = prompt;
            submission.env = env;
            submission.flow = true;
            needs.flows();
        } else if !submission.best_of.is_empty() {
            // This one reviews, unless another is named.
            needs.executor(&config.default_executor)?;
        } else {
            needs.executor(submission.executor.get_or_insert(config.default_executor.clone()))?;
        }
        // Never the config's default, which the user chose for their own tasks.
        needs.permission(*submission.permission.get_or_insert(Permission::Safe));
        submission.managed = arguments.dir.as_deref() == Some(Path::new(DEFAULT_PATH));
        if !submission.managed {
            needs.folder(submission.dir.insert(real_folder(arguments.dir.map(|dir| env.expand(&dir)))?));
        }
        let inputs: String = submission.inputs.iter().map(|(name, value)| format!("\n{name} = {value}")).collect();
        let files: String = submission.files.iter().map(|(name, text)| format!("\n{name}:\n{text}")).collect();
        needs.approve(caller, &format!("{}{inputs}{files}", submission.prompt)).await?;
        return client.post("/v1/tasks", &submission).await;
    }

    // By its full id from here on, so that what was approved is what is acted on.
    let mut task = client.task(&arguments.id).await?;
    if let Some(winner) =
        task.winner.filter(|_| matches!(tool, Tool::Handoff | Tool::Send | Tool::Rebase | Tool::Apply | Tool::Undo))
    {
        task = client.task(&winner.to_string()).await?;
    }
    match (&arguments.branch, arguments.pr) {
        (Some(name), false) => needs.add(Privilege::Branches, format!("commit to the branch {name}")),
        (Some(name), true) => {
            needs.add(Privilege::Branches, format!("commit to the branch {name}, push it and open a pull request"))
        }
        (None, true) => return Err(invalid("`pr` needs `branch`")),
        (None, false) => {}
    }
    needs.folder(&task.dir.canonicalize().unwrap_or(task.dir.clone()));
    let answer = match &task.question {
        Some(asked) if tool == Tool::Respond => Some(asked.read(&arguments.answer)?),
        _ => None,
    };
    if let (Some(Answer::Approved), Some(asked)) = (&answer, &task.question) {
        needs.add(Privilege::PermissionAnswers, format!("approve a task's {} request: {}", asked.kind, asked.text));
    }
    if !matches!(tool, Tool::Close | Tool::Undo | Tool::Apply) && answer != Some(Answer::Denied) {
        needs.permission(submission.permission.unwrap_or(task.permission));
        if task.flow || !task.callable.is_empty() {
            needs.flows();
        }
        if submission.executor.is_none() {
            needs.team(&task);
            // A `--best-of` names the executors of its tries.
            task.executor.split(',').filter(|name| *name != task.executor).try_for_each(|name| needs.executor(name))?;
            // A handoff reads its team's settings afresh.
            if matches!(tool, Tool::Handoff | Tool::Send | Tool::Rebase) {
                task.team.iter().try_for_each(|name| needs.executor(name))?;
            }
        }
    }
    // An answer is judged by the question that is open now, so it can be for no other.
    if tool == Tool::Respond && task.question.as_ref().map(|asked| &asked.id) != arguments.input.as_ref() {
        return Err(Error::new(Code::StaleInput, format!("{} is not asking that", task.id), "See its status."));
    }
    let words =
        format!("{}{}{}", submission.prompt, arguments.answer, arguments.message.as_deref().unwrap_or_default());
    needs.approve(caller, &format!("{tool} {}: {}\n{words}", task.id, task.title)).await?;
    let route = format!("/v1/tasks/{}/{tool}", task.id);
    if tool == Tool::Handoff {
        return client.post(&route, &submission).await;
    }
    let Arguments { answer, input, dry_run, message, interrupt, markers, keep, branch, pr, .. } = arguments;
    submission.env.inherit(&task.secrets);
    let instruction = Instruction {
        env: submission.env,
        answer: Some(answer),
        input,
        executor: submission.executor,
        dry_run,
        message,
        interrupt,
        markers,
        keep,
        branch,
        sandboxed_caller: true,
        ..Instruction::default()
    };
    if pr {
        return Ok(json!(changes::apply_one(client, &task.id.to_string(), &instruction, true).await?));
    }
    client.post(&route, &instruction).await
}

fn real_folder(dir: Option<PathBuf>) -> Result<PathBuf> {
    let dir = dir.map_or_else(current_project, Ok)?;
    let missing = |error| {
        Error::new(
            Code::MissingFolder,
            format!("cannot use {}: {error}", dir.display()),
            "Give an existing folder, or `default path`.",
        )
    };
    dir.canonicalize().map_err(missing)
}

/// Only what the caller has stated. Codex passes on a stale id of Claude Code's, so that is believed from no other client.
fn dispatcher(caller: &Caller, arguments: &Arguments) -> Dispatcher {
    let client = caller.name.clone();
    let of_claude =
        if client.as_deref() == Some("claude-code") { std::env::var("CLAUDE_CODE_SESSION_ID").ok() } else { None };
    let stated = caller.params["_meta"]["threadId"].as_str().map(str::to_owned).or(of_claude);
    Dispatcher {
        platform: arguments.source_platform.clone().or(client),
        session_id: stated.or(arguments.session_id.clone()),
    }
}
