//! Triggers.

use std::path::PathBuf;

use bid_core::Expression;
use bid_core::trigger::{Missed, Overlap};
use clap::{ArgGroup, Args, Subcommand};

use super::flow::assignment;
use super::{Options, Place};

#[derive(Subcommand)]
pub enum TriggerCommand {
    /// Add a schedule or a webhook. What it starts is frozen now
    #[command(after_help = "With --webhook, --key is an expression that takes the place of the delivery's id.")]
    Add(Box<NewTrigger>),
    /// List the triggers, and when each next fires
    List,
    /// Show a trigger and its last firing
    Show { name: String },
    /// Stop it from firing
    Pause { name: String },
    /// Let it fire again. What fell due meanwhile is not made up for
    Resume { name: String },
    /// Remove it. Its tasks stay
    Remove { name: String },
    /// Fire it now, even if it is paused
    Fire {
        name: String,
        /// Firing again with the same key gives the same task
        #[arg(long)]
        key: Option<String>,
        /// JSON that stands for a delivery's body, or - to read it from standard input
        #[arg(long, value_name = "JSON")]
        data: Option<String>,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true)), group(ArgGroup::new("action").required(true)))]
pub struct NewTrigger {
    pub name: String,
    /// Fire at these times: minute, hour, day, month and weekday
    #[arg(long, value_name = "LINE", group = "source", conflicts_with = "key")]
    pub cron: Option<String>,
    /// The time zone of that line [default: this machine's]
    #[arg(long, conflicts_with = "webhook")]
    pub zone: Option<String>,
    /// Which times fire that passed while no Runner ran: last, skip or all [default: last]
    #[arg(long, value_name = "RULE", conflicts_with = "webhook", value_parser = missed)]
    pub missed: Option<Missed>,
    /// When the last task has not ended: skip or queue [default: skip]
    #[arg(long, value_name = "RULE", conflicts_with = "webhook", value_parser = overlap)]
    pub overlap: Option<Overlap>,
    /// Fire for each signed POST to /hooks/NAME
    #[arg(long, group = "source", requires = "secret_file")]
    pub webhook: bool,
    /// The file that holds the secret that deliveries are signed with
    #[arg(long, value_name = "FILE", conflicts_with = "cron")]
    pub secret_file: Option<PathBuf>,
    /// Fire only when this holds, such as "body.ref == 'refs/heads/main'"
    #[arg(long, value_name = "EXPRESSION", value_parser = expression)]
    pub when: Option<Expression>,
    /// Run this flow
    #[arg(long, value_name = "FILE", group = "action")]
    pub flow: Option<PathBuf>,
    /// Start this task, which takes the flags of `run`
    #[arg(long, value_name = "TEXT", group = "action")]
    pub prompt: Option<String>,
    /// Send this signal, with the delivery's body as its data
    #[arg(long, value_name = "NAME", group = "action", requires = "task", conflicts_with_all = ["inputs", "secrets", "dir", "managed"])]
    pub signal: Option<String>,
    /// The id of the task to signal, such as body.task
    #[arg(long, value_name = "EXPRESSION", conflicts_with_all = ["flow", "prompt"], value_parser = expression)]
    pub task: Option<Expression>,
    /// A flow's input, or data for a prompt, such as sha=body.after. Repeatable
    #[arg(long = "input", value_name = "NAME=EXPRESSION", value_parser = computed)]
    pub inputs: Vec<(String, Expression)>,
    /// The file that holds a variable which the task needs. Repeatable
    #[arg(long = "secret", value_name = "NAME=FILE", value_parser = assignment)]
    pub secrets: Vec<(String, String)>,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub options: Options,
}

fn missed(text: &str) -> Result<Missed, &'static str> {
    text.parse().map_err(|_| "use last, skip or all")
}

fn overlap(text: &str) -> Result<Overlap, &'static str> {
    text.parse().map_err(|_| "use skip or queue")
}

fn expression(text: &str) -> Result<Expression, String> {
    text.to_owned().try_into()
}

fn computed(text: &str) -> Result<(String, Expression), String> {
    let (name, source) = assignment(text)?;
    Ok((name, expression(&source)?))
}
