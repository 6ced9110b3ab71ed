//! The command line. It is a public contract: commands and flags may be added, never changed.

pub mod flow;
pub mod grant;
pub mod help;
pub mod list;
#[cfg(test)]
mod reference;
pub mod state;
mod submit;
mod task;
pub mod trigger;

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Args, Parser, Subcommand};

pub use submit::{
    Authority, DEFAULT_PATH, Options, Place, Request, Workspace, current_project, parent_task, read_file, read_grant,
    read_printed, text_or_stdin,
};
pub use task::{Apply, Colour, Logs, Settle, TaskCommand};

/// Hand work to a local model or a coding agent, and walk away.
#[derive(Parser)]
#[command(name = "bidctl", version)]
pub struct Cli {
    /// Print JSON, errors included
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

// Deferred, because building every command's arguments is much of a short command's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Submit a task, show its progress, and exit with its outcome
    #[command(after_help = task::EXIT_CODES)]
    Run {
        /// What to do, or - to read it from standard input. Without it, this is `resume`
        prompt: Option<String>,
        /// Queue every request in this file, one a line or as a YAML list, and wait for them all
        #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "stream"])]
        batch: Option<PathBuf>,
        /// Show a model's text as it is written
        #[arg(long)]
        stream: bool,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// List tasks, newest first
    #[command(alias = "ls")]
    List(list::List),
    /// Show a task. With no id, show the one that `init` planned here, or else all that are under way
    Status {
        #[arg(conflicts_with = "dir")]
        id: Option<String>,
        #[command(flatten)]
        place: Workspace,
    },
    /// Show what a task did
    Logs(Logs),
    /// Total the tokens and the cost, by executor and by project
    Usage(list::Scope),
    /// Plan a task as docs/todo.md, for you to edit before `resume` runs it
    Init {
        /// What to do, or - to read it from standard input
        prompt: String,
        #[command(flatten)]
        place: Workspace,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Go on with the task that `init` planned
    #[command(after_help = task::EXIT_CODES)]
    Resume(Workspace),
    /// List that task's states, or return to one
    #[command(subcommand)]
    Vc(VcCommand),
    /// Submit, follow and manage tasks
    #[command(subcommand)]
    Task(Box<TaskCommand>),
    /// Run steps whose side effects happen at most once
    #[command(subcommand)]
    Flow(flow::FlowCommand),
    /// Start tasks on a schedule, or from signed webhooks
    #[command(subcommand)]
    Trigger(trigger::TriggerCommand),
    /// Send a signal to a flow. It is applied once, however often it is sent
    Signal(flow::Signal),
    /// Sign an approval or a denial of a step
    Approve(flow::Approve),
    /// For a task's agent: call one of the task's effects
    Effect(flow::Effect),
    /// Print a signed grant: the limits within which a task, and all that it dispatches, may work
    Grant(Box<grant::Issue>),
    /// Share state between tasks, so that the order of events does not matter
    #[command(subcommand)]
    State(state::StateCommand),
    /// Prove what happened, and check such proofs
    #[command(subcommand)]
    Audit(flow::AuditCommand),
    /// Kill the Runner in the middle of a payment, in a throwaway home
    Demo,
    /// Control the background Runner, which otherwise starts on demand
    #[command(subcommand)]
    Runner(RunnerCommand),
    /// Keep the journal in PostgreSQL, so that several Runners can share it
    #[command(subcommand)]
    Store(StoreCommand),
    /// Show or change settings
    Config {
        #[command(subcommand)]
        command: Option<ConfigCommand>,
    },
    /// Set up or probe a model
    #[command(subcommand)]
    Model(ModelCommand),
    /// Manage what is kept about finished tasks
    #[command(subcommand)]
    Record(RecordCommand),
    /// Open the page where you follow, review and land your tasks
    View {
        /// Only print the address
        #[arg(long)]
        no_open: bool,
        /// Make no link that lets the page act
        #[arg(long)]
        read_only: bool,
        /// On this port of 127.0.0.1 [default: any free one]
        #[arg(long)]
        port: Option<u16>,
        /// Close the page's server, and revoke its address and its sessions
        #[arg(long, conflicts_with = "port")]
        stop: bool,
    },
    /// Connect BID to your agents, pick a default executor and install completions
    Setup {
        #[command(flatten)]
        consent: Consent,
        /// Also start the Runner at login, through launchd or systemd
        #[arg(long)]
        service: bool,
    },
    /// Remove what setup added
    Uninstall(Uninstall),
    /// Check that everything works, and say how to fix what does not
    #[command(after_help = "Exit codes: 0 healthy, 1 warning, 2 unavailable")]
    Doctor {
        /// Also try the sandbox, ending a process tree, undo and a notification, in a throwaway home
        #[arg(long)]
        self_test: bool,
    },
    /// Serve the task commands over MCP, on standard input and output
    Mcp {
        /// Offer only the effects of the task that started this
        #[arg(long, hide = true)]
        effects: bool,
    },
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
    #[command(name = bid_runner::supervisor::SUBCOMMAND, hide = true)]
    Supervise { folder: PathBuf },
    #[command(name = bid_adapters::request::HELPER, hide = true)]
    Request,
    #[command(name = bid_adapters::mcp::HELPER, hide = true)]
    McpRequest,
    #[command(name = bid_adapters::desktop::helper::HELPER, hide = true)]
    Notify,
    #[command(name = bid_adapters::acp::HELPER, hide = true)]
    Acp {
        #[arg(required = true, last = true)]
        argv: Vec<String>,
    },
    #[command(name = bid_adapters::sandbox::HELPER, hide = true)]
    Confine {
        /// The policy, then the command. As one list, so that no word of the command is read as a flag of ours.
        #[arg(num_args = 2.., required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Uninstall {
    #[command(flatten)]
    pub consent: Consent,
    /// Also remove the journal, reports, logs and snapshots, which --yes keeps
    #[arg(long)]
    pub remove_records: bool,
    /// Also remove managed folders and private copies, which --yes keeps
    #[arg(long)]
    pub remove_artifacts: bool,
    /// Also remove downloaded models, which --yes keeps
    #[arg(long)]
    pub remove_models: bool,
}

#[derive(Subcommand)]
pub enum VcCommand {
    /// List the states s0, s1, … and what led to each
    Log(Workspace),
    /// Return the files and the plan to a state. Later states are kept
    Rollback {
        state: String,
        /// Only say what would change
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        place: Workspace,
    },
}

#[derive(Subcommand)]
pub enum RunnerCommand {
    /// Start it in the background, unless it is running
    Start,
    /// Stop it. Runs go on, and the next Runner picks them up
    Stop {
        /// Close running and queued tasks first
        #[arg(long)]
        cancel: bool,
    },
    /// Say whether it is running, without starting it
    Status,
    /// List the Runners that share this one's store
    List,
    /// Have a Runner take no more tasks from others, and hand on those of its own that can move
    Drain {
        /// [default: this one]
        name: Option<String>,
        /// Let it take tasks again
        #[arg(long)]
        undo: bool,
    },
    /// Run it in the foreground
    Serve {
        /// Leave the terminal, and tell the starting client on standard output how the start went
        #[arg(long, hide = true)]
        detach: bool,
    },
}

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Make the store in the database that `store.url_file` names, unless it is there
    Init,
    /// Move this home's journal into that database, which must be empty. Its proofs stay valid
    Import,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print every setting, defaults included
    Show,
    /// Print one setting
    Get { key: String },
    /// Change a setting, such as executor.claude.budget_usd. Tasks already submitted keep theirs
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Return a setting to its default
    Unset { key: String },
    /// Print the config file's path
    Path,
}

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Get llama.cpp and a model, and make them the `local` executor. --help lists the models by the memory they need
    Pull {
        #[arg(default_value = bid_installer::MODELS[0].name, value_parser = bid_installer::MODELS.map(|model| PossibleValue::new(model.name).help(model.about)))]
        model: String,
        /// Download nothing if `local` already works, or a model server is running on this machine
        #[arg(long)]
        if_needed: bool,
    },
    /// Measure how often a model obeys the rules that are only asked of it
    Probe {
        #[arg(long, value_name = "NAME", default_value = "local")]
        executor: String,
        /// Replies to grade for each rule
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
        samples: u16,
    },
}

#[derive(Subcommand)]
pub enum RecordCommand {
    /// Drop finished tasks' run logs and applied copies. Reports and the journal stay
    Clean {
        /// Only list the tasks
        #[arg(long)]
        dry_run: bool,
    },
}
