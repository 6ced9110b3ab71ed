//! Flows, approvals and the audit.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::task::EXIT_CODES;
use super::{Authority, Place};

#[derive(Subcommand)]
pub enum FlowCommand {
    /// Submit a flow, show its progress, and exit with its outcome
    #[command(after_help = EXIT_CODES)]
    Run(FlowRequest),
    /// Submit a flow, and print its id once it is on disk
    Submit(FlowRequest),
    /// Write a commented example
    Init {
        #[arg(default_value = "flow.toml")]
        file: PathBuf,
    },
    /// Validate a flow, say what each step does after a crash, and test its assertions
    #[command(after_help = "It exits 1 if the file is invalid, an assertion fails or a gate is weakened.")]
    Check(FlowCheck),
}

#[derive(Args)]
pub struct FlowRequest {
    pub file: PathBuf,
    #[command(flatten)]
    pub place: Place,
    /// Replace a default in the file's [input] table. Repeatable
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = assignment)]
    pub inputs: Vec<(String, String)>,
    /// Work within the limits of this file from `bidctl grant`
    #[arg(long, value_name = "FILE")]
    pub grant: Option<PathBuf>,
    /// Repeating a submission with the same key gives the same task
    #[arg(long)]
    pub key: Option<String>,
    /// Start only once this task has completed
    #[arg(long, value_name = "ID")]
    pub after: Option<String>,
    /// A short name for lists and reports [default: the flow's name]
    #[arg(long)]
    pub title: Option<String>,
    #[command(flatten)]
    pub authority: Authority,
}

#[derive(Args)]
pub struct FlowCheck {
    pub file: PathBuf,
    /// Also test this, such as "every path to deploy passes 2 of 3 approvals". Repeatable
    #[arg(long = "assert", value_name = "CLAIM")]
    pub assertions: Vec<String>,
    /// Flag whatever is less protected than in this earlier version
    #[arg(long, value_name = "OLD_FILE")]
    pub diff: Option<PathBuf>,
    /// Print only a Mermaid flowchart
    #[arg(long)]
    pub mermaid: bool,
}

#[derive(Args)]
pub struct Signal {
    pub id: String,
    pub name: String,
    /// Becomes the waiting step's output
    pub data: Option<String>,
    /// Tells it from an earlier signal of the same name. A repeat has no effect
    #[arg(long)]
    pub key: Option<String>,
}

#[derive(Args)]
pub struct Effect {
    pub name: String,
    #[arg(value_name = "ARGUMENT=VALUE", value_parser = assignment)]
    pub arguments: Vec<(String, String)>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Approve {
    #[command(subcommand)]
    pub command: Option<ApproveCommand>,
    #[arg(required = true)]
    pub id: Option<String>,
    /// Needed if several steps are waiting
    pub step: Option<String>,
    #[command(flatten)]
    pub signing: Signing,
}

#[derive(Args)]
pub struct Signing {
    /// Your private key: its file, or the name that keygen was given [default: the only one]
    #[arg(long)]
    pub key: Option<PathBuf>,
    /// Refuse the step. This is final
    #[arg(long)]
    pub deny: bool,
    /// On a terminal, do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum ApproveCommand {
    /// Make an approver's key, and print the public half for a flow's `approvers`
    Keygen {
        name: String,
        /// Where the private half goes [default: BID's own folder]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print what a step needs approved, for someone on another machine
    Request { id: String, step: Option<String> },
    /// Sign such a request, and print the decision. It needs no Runner
    Sign {
        request: PathBuf,
        #[command(flatten)]
        signing: Signing,
    },
    /// Hand in such a decision
    Submit { decision: PathBuf },
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Print the journal's public key
    Key,
    /// Print the journal's size and root hash, signed
    Checkpoint,
    /// Print one file that proves all that a task did
    Evidence {
        #[arg(required_unless_present_any = ["states", "grant"])]
        id: Option<String>,
        /// Add all of this shared state, and of those that it is linked to. Repeatable
        #[arg(long = "state", value_name = "NAME")]
        states: Vec<String>,
        /// Add proof of whether this grant is still current
        #[arg(long, value_name = "FILE|LADDER")]
        grant: Option<PathBuf>,
        /// Add proof that the journal continues the auditor's checkpoints
        #[arg(long, value_name = "CHECKPOINT")]
        since: Option<PathBuf>,
    },
    /// Print a proof that one entry is in the journal, which reveals nothing of its content
    Prove {
        id: String,
        /// Its number within the task [default: the last]
        #[arg(long)]
        entry: Option<usize>,
        /// The last entry of this step
        #[arg(long, value_name = "NAME", conflicts_with = "entry")]
        step: Option<String>,
        /// Prove all of that step with its content, and nothing else of the task
        #[arg(long, requires = "step")]
        disclose: bool,
    },
    /// Print a proof that the journal has only grown since a checkpoint, or since each in a file of them
    Consistency { checkpoint: PathBuf },
    /// Check any of those files. It needs no Runner, home or network
    Verify {
        file: PathBuf,
        /// The journal's public key, from somewhere that you trust
        #[arg(long, value_name = "KEY_FILE")]
        key: PathBuf,
        /// Also hold it to your own list of flows, registries, issuers, executors and assertions
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Refuse it if it is older than these checkpoints, or contradicts one
        #[arg(long, value_name = "CHECKPOINT")]
        since: Option<PathBuf>,
    },
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("use NAME=VALUE")
}
