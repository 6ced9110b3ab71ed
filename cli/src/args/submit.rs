//! The flags that describe a task, and the submission that they become.

use std::io::Read;
use std::path::{Path, PathBuf};

use bid_core::api::Submission;
use bid_core::config::{Permission, Variables, environment};
use bid_core::flow::{FlowDefinition, FlowForm};
use bid_core::grant::Grant;
use bid_core::spec::{Dispatcher, parse_steps};
use bid_core::{Code, Error, IoContext, Result, TaskId, limits, schema, text};
use clap::Args;
use serde::de::DeserializeOwned;

/// AgentBC's way to ask for a managed folder.
pub const DEFAULT_PATH: &str = "default path";

#[derive(Args)]
pub struct Request {
    /// What to do, or - to read it from standard input
    #[arg(required_unless_present = "batch")]
    pub prompt: Option<String>,
    /// Queue every request in this file, one a line or as a YAML list
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    pub batch: Option<PathBuf>,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Place {
    /// The project folder [default: BID_WORKSPACE, else the current folder]
    #[arg(long, alias = "customer-path", value_name = "PATH")]
    dir: Option<PathBuf>,
    /// Work in a new folder that BID makes
    #[arg(long, conflicts_with = "dir")]
    managed: bool,
    /// Let any Runner take it that has its executors and secrets
    #[arg(long, help_heading = "Runners")]
    anywhere: bool,
    /// Run it on this Runner
    #[arg(long, value_name = "RUNNER", conflicts_with = "anywhere", help_heading = "Runners")]
    on: Option<String>,
}

#[derive(Args)]
pub struct Workspace {
    /// The project folder [default: BID_WORKSPACE, else ./workspace]
    #[arg(long, value_name = "PATH")]
    dir: Option<PathBuf>,
}

#[derive(Args, Default, PartialEq)]
pub struct Options {
    /// Who does it: local, codex, claude, hermes, gemini, opencode or one from your config
    #[arg(long, aliases = ["assignee", "to"], value_name = "NAME")]
    executor: Option<String>,
    /// The model that the executor uses for this task
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Give it to each of these executors, in a copy each, and pick the best result
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    best_of: Vec<String>,
    /// A shell command that must pass for the task to complete. Repeatable
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// Paths that the task may not change, as in a .gitignore. Repeatable
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Fail unless something that failed before the work passes after it
    #[arg(long)]
    confirm: bool,
    /// Let the checks use sockets and the network
    #[arg(long)]
    check_network: bool,
    /// Work in a private copy, to be merged back with `task apply`
    #[arg(long)]
    isolate: bool,
    /// Work in the folder itself, even if .bid.toml says to isolate
    #[arg(long)]
    in_place: bool,
    /// Work in a private copy of this branch or commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// What an agent may do: safe, full or inherit [default: safe]
    #[arg(long, alias = "permission-mode", value_name = "MODE", value_parser = permission)]
    permission: Option<Permission>,
    /// A YAML or JSON file of steps
    #[arg(long, value_name = "FILE")]
    steps: Option<PathBuf>,
    /// A TOML file of side effects that the agent may call, each at most once
    #[arg(long, value_name = "FILE")]
    effects: Option<PathBuf>,
    /// Work within the limits of this file from `bidctl grant`
    #[arg(long, value_name = "FILE")]
    grant: Option<PathBuf>,
    /// Repeating a submission with the same key gives the same task
    #[arg(long)]
    pub key: Option<String>,
    /// Start only once this task has completed
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// A short name for lists and reports
    #[arg(long)]
    pub title: Option<String>,
    /// Run an agent under the Manager/Worker/Reviewer loop
    #[arg(long = "loop", help_heading = "Teams")]
    looped: bool,
    /// Who plans
    #[arg(long, value_name = "NAME", help_heading = "Teams")]
    manager: Option<String>,
    /// Who writes
    #[arg(long, value_name = "NAME", help_heading = "Teams")]
    worker: Option<String>,
    /// Who reviews. Repeat it for a panel
    #[arg(long = "reviewer", value_name = "NAME", help_heading = "Teams")]
    reviewers: Vec<String>,
    /// How many of the panel must accept [default: all]
    #[arg(long, value_name = "K", help_heading = "Teams")]
    agree: Option<usize>,
    /// Who gets the items that the Worker cannot finish
    #[arg(long, value_name = "NAME", help_heading = "Teams")]
    escalate: Option<String>,
    /// A TOML file of tools. With it, a model converses and calls them, in place of editing files
    #[arg(long, value_name = "FILE", help_heading = "Tools")]
    tools: Option<PathBuf>,
    /// A JSON Schema that the model's answer must satisfy
    #[arg(long, value_name = "FILE", help_heading = "Tools")]
    output_schema: Option<PathBuf>,
    /// The most replies that it may take to answer [default: 30]
    #[arg(long, value_name = "N", help_heading = "Tools")]
    max_turns: Option<u32>,
    /// Ask this retriever about the request first, and show the executor what it finds. Repeatable
    #[arg(long, value_name = "NAME", help_heading = "Tools")]
    retrieve: Vec<String>,
    /// How many documents a retriever gives [default: 5]
    #[arg(long, value_name = "K", help_heading = "Tools")]
    top: Option<u32>,
    /// An image for the agent to look at. Repeatable
    #[arg(long = "image", value_name = "FILE", help_heading = "Context")]
    images: Vec<PathBuf>,
    /// A file for the agent to read. Repeatable
    #[arg(long = "input-file", value_name = "FILE", help_heading = "Context")]
    input_files: Vec<PathBuf>,
    /// The program that is dispatching this task, for the report
    #[arg(long, value_name = "NAME", help_heading = "Context")]
    source_platform: Option<String>,
    /// Its conversation id, for the report
    #[arg(long, value_name = "ID", help_heading = "Context")]
    session_id: Option<String>,
    #[command(flatten)]
    pub authority: Authority,
}

#[derive(Args, Default, PartialEq)]
pub struct Authority {
    /// Work within the present grant of this ladder, and count on it
    #[arg(long, value_name = "NAME", conflicts_with = "grant", hide_short_help = true, help_heading = "Authority")]
    pub ladder: Option<String>,
    /// Whom the work is for, as its evidence will say
    #[arg(long, value_name = "NAME", hide_short_help = true, help_heading = "Authority")]
    pub on_behalf_of: Option<String>,
}

pub fn permission(text: &str) -> Result<Permission, &'static str> {
    text.parse().map_err(|_| "use safe, full or inherit")
}

impl Options {
    pub fn submission(self, prompt: String, mut env: Variables) -> Result<Submission> {
        let prompt = text_or_stdin(prompt)?;
        let read_steps = |path: &Path| parse_steps(&read_file(path, limits::REQUEST_BYTES)?);
        let mut read_effects = |form, path: &Path| {
            let source = read_file(path, limits::PROMPT_BYTES)?;
            env.inherit(FlowDefinition::parse_as(form, &source, &path.to_string_lossy())?.secrets);
            Ok(source)
        };
        let effects = self.effects.map(|path| read_effects(FlowForm::Effects, &path)).transpose()?;
        let tools = self.tools.map(|path| read_effects(FlowForm::Tools, &path)).transpose()?;
        let read_schema =
            |path: &Path| schema::parse_file(&read_file(path, limits::PROMPT_BYTES)?, &path.to_string_lossy());
        let absolute = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| std::path::absolute(path).at("resolve", path)).collect::<Result<_>>()
        };
        Ok(Submission {
            prompt,
            title: self.title,
            isolate: self.isolate,
            in_place: self.in_place,
            base: self.base,
            model: self.model,
            best_of: self.best_of,
            executor: self.executor,
            r#loop: self.looped,
            manager: self.manager,
            worker: self.worker,
            reviewer: self.reviewers.first().cloned(),
            panel: self.reviewers.into_iter().skip(1).collect(),
            agree: self.agree,
            escalate: self.escalate,
            permission: self.permission,
            checks: self.checks,
            protect: self.protect,
            confirm: self.confirm,
            check_network: self.check_network,
            steps: self.steps.as_deref().map(read_steps).transpose()?.unwrap_or_default(),
            key: self.key,
            after: self.after.as_deref().map(str::parse).transpose()?,
            parent: parent_task(),
            grant: self.grant.as_deref().map(read_grant).transpose()?,
            dispatcher: Dispatcher { platform: self.source_platform, session_id: self.session_id },
            images: absolute(self.images)?,
            input_files: absolute(self.input_files)?,
            effects,
            tools,
            output_schema: self.output_schema.as_deref().map(read_schema).transpose()?,
            max_turns: self.max_turns,
            retrieve: self.retrieve,
            top: self.top,
            ladder: self.authority.ladder,
            on_behalf_of: self.authority.on_behalf_of,
            env,
            ..Submission::default()
        })
    }
}

impl Place {
    pub fn locate(self, submission: Submission) -> Result<Submission> {
        let submission = Submission { anywhere: self.anywhere, on: self.on, ..submission };
        if self.managed || self.dir.as_deref() == Some(Path::new(DEFAULT_PATH)) {
            return Ok(Submission { managed: true, ..submission });
        }
        let dir = match self.dir.or_else(workspace_variable) {
            Some(dir) => std::path::absolute(submission.env.expand(&dir)).at("resolve", &dir)?,
            None => current_project()?,
        };
        Ok(Submission { dir: Some(dir), ..submission })
    }

    /// For a `run` with no prompt, which can only go on with what `init` was told.
    pub fn into_workspace(self, options: &Options) -> Result<Workspace> {
        if self.managed || self.anywhere || self.on.is_some() || *options != Options::default() {
            return Err(Error::new(Code::Usage, "these flags need a prompt", "Say what the task should do."));
        }
        Ok(Workspace { dir: self.dir })
    }
}

impl Workspace {
    pub fn is_named(&self) -> bool {
        self.dir.is_some() || workspace_variable().is_some()
    }

    pub fn folder(&self) -> Result<PathBuf> {
        let dir = self.dir.clone().or_else(workspace_variable).unwrap_or_else(|| "workspace".into());
        std::path::absolute(&dir).at("resolve", &dir)
    }
}

fn workspace_variable() -> Option<PathBuf> {
    std::env::var_os("BID_WORKSPACE").filter(|dir| !dir.is_empty()).map(PathBuf::from)
}

pub fn parent_task() -> Option<TaskId> {
    std::env::var(environment::TASK_ID).ok()?.parse().ok()
}

pub fn current_project() -> Result<PathBuf> {
    let here = std::env::current_dir().at("find", "the current folder")?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if here.parent().is_none() || home.as_ref() == Some(&here) {
        let message = format!("{} is your home or the root folder, and unlikely to be the project", here.display());
        return Err(Error::new(
            Code::UnsafeFolder,
            message,
            "Change to the project, name it with --dir, or use --managed.",
        ));
    }
    Ok(here)
}

pub fn text_or_stdin(text: String) -> Result<String> {
    if text == "-" { read_bounded(std::io::stdin(), "standard input", limits::PROMPT_BYTES) } else { Ok(text) }
}

pub fn read_file(path: &Path, limit: usize) -> Result<String> {
    read_bounded(std::fs::File::open(path).at("open", path)?, &path.to_string_lossy(), limit)
}

/// JSON that `bidctl COMMAND` printed.
pub fn read_printed<T: DeserializeOwned>(file: &Path, command: &str) -> Result<T> {
    serde_json::from_str(text::without_bom(&read_file(file, limits::REQUEST_BYTES)?)).map_err(|error| {
        Error::new(
            Code::InvalidRequest,
            format!("{}: {error}", file.display()),
            format!("Give what `bidctl {command}` printed."),
        )
    })
}

pub fn read_grant(file: &Path) -> Result<Grant> {
    read_printed(file, "grant")
}

/// Stops reading at the limit, so endless input is refused at once.
fn read_bounded(source: impl Read, name: &str, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).at("read", name)?;
    limits::require_at_most(name, bytes.len(), limit)?;
    std::io::read_to_string(&bytes[..]).at("read", name)
}
